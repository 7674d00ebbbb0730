//! Writes a prefab to its file.

use std::path::PathBuf;

use bevy_app::App;
use bevy_asset::{AssetPath, AssetPlugin, io::AssetSourceId};
use bevy_ecs::prelude::*;
use bevy_egui::egui;
use bevy_lineage_asset::LoadedPrefabs;
use bevy_lineage_save::SaveWorldExt;

/// Where the asset folder is in the file system.
#[derive(Resource)]
pub(crate) struct AssetFolder(PathBuf);

impl AssetFolder {
    pub(crate) fn of(app: &App) -> Self {
        let plugin = app.get_added_plugins::<AssetPlugin>().pop();
        let folder = PathBuf::from(plugin.map_or("assets", |it| &it.file_path));
        #[cfg(not(any(target_family = "wasm", target_os = "android")))]
        let folder = bevy_asset::io::file::FileAssetReader::get_base_path().join(folder);
        Self(folder)
    }
}

/// The file that has been typed for a prefab without one.
#[derive(Default)]
pub(crate) struct Saving {
    typed: Option<String>,
    written: Option<PathBuf>,
}

pub(crate) fn can_be_saved(world: &World, prefab: Entity) -> bool {
    let Some(path) = world
        .get_resource::<LoadedPrefabs>()
        .and_then(|it| it.path(prefab))
    else {
        return true;
    };
    let is_ron = path
        .path()
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("ron"));
    is_ron && path.label().is_some() && *path.source() == AssetSourceId::Default
}

impl Saving {
    /// Returns how a save has ended, if there has been one.
    pub(crate) fn show(
        &mut self,
        ui: &mut egui::Ui,
        world: &mut World,
        prefab: Entity,
    ) -> Option<Result<String, String>> {
        let own = world
            .get_resource::<LoadedPrefabs>()
            .and_then(|it| it.path(prefab))
            .cloned();
        if !can_be_saved(world, prefab) {
            ui.weak("Its file cannot be written from here. Edit a variant of it.");
            return None;
        }
        let name = world.get::<Name>(prefab).map_or("new", Name::as_str);
        let typed = self
            .typed
            .get_or_insert_with(|| format!("{}.prefab.ron", name.to_lowercase()));
        let is_clicked = ui.horizontal(|ui| {
            let is_clicked = ui.button("Save").clicked();
            match &own {
                Some(own) => ui.weak(own.path().display().to_string()),
                None => ui.text_edit_singleline(typed),
            };
            is_clicked
        });
        is_clicked.inner.then_some(())?;
        let file = (world.resource::<AssetFolder>().0)
            .join(own.as_ref().map_or(typed.trim().as_ref(), AssetPath::path));
        if own.is_none() && file.exists() && self.written.as_ref() != Some(&file) {
            return Some(Err(format!(
                "{} is another's file. Type a new name.",
                file.display()
            )));
        }
        let saved = world
            .save_prefabs(&[prefab], &file)
            .map_err(|it| it.to_string());
        Some(saved.map(|()| format!("Saved to {}.", self.written.insert(file).display())))
    }
}
