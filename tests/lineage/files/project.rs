//! An app with an asset folder of its own, and the components that the files name.

use std::{
    collections::HashMap,
    ops::{Deref, DerefMut},
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use bevy::{
    app::TerminalCtrlCHandlerPlugin,
    asset::{
        AssetLoadError, LoadState,
        io::{
            AssetSourceBuilder, AssetSourceEvent, AssetSourceId, AssetWatcher,
            file::FileAssetReader,
        },
    },
    log::LogPlugin,
    prelude::*,
    render::{RenderPlugin, settings::WgpuSettings},
    scene::ScenePlugin,
    winit::WinitPlugin,
};
use bevy_lineage::{asset::LoadError, prelude::*};
use tempfile::TempDir;

use crate::{
    fixture::{Attack, Game},
    logs,
};

#[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Component)]
pub enum Weapon {
    #[default]
    Sword,
    Bow(u32),
    Staff {
        power: f32,
        spell: String,
    },
}

/// It has no default.
#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component)]
pub struct Stats {
    pub strength: u32,
    pub speed: f32,
}

#[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Component, Default)]
pub struct Inventory {
    pub items: Vec<String>,
    pub prices: HashMap<String, u32>,
    pub spare: Option<Weapon>,
    pub slots: [u8; 2],
    pub mark: (char, bool),
}

#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component)]
pub struct Aim(#[entities] pub Entity);

/// Counts the `InstanceReady` events of each entity.
#[derive(Resource, Default)]
struct Announced(HashMap<Entity, u32>);

pub struct Project {
    pub game: Game,
    pub folder: TempDir,
    /// Stands in for the file watcher, which takes a third of a second.
    notify: Arc<OnceLock<Box<dyn Fn(PathBuf) + Send + Sync>>>,
}

impl Deref for Project {
    type Target = Game;

    fn deref(&self) -> &Game {
        &self.game
    }
}

impl DerefMut for Project {
    fn deref_mut(&mut self) -> &mut Game {
        &mut self.game
    }
}

struct Watcher;

impl AssetWatcher for Watcher {}

fn watching() -> AssetPlugin {
    AssetPlugin {
        watch_for_changes_override: Some(true),
        ..default()
    }
}

fn add_light_plugins(app: &mut App, assets: AssetPlugin) {
    app.add_plugins((MinimalPlugins, TransformPlugin, assets, ScenePlugin))
        .add_plugins((bevy::mesh::MeshPlugin, ImagePlugin::default()))
        .init_asset::<StandardMaterial>()
        .register_asset_reflect::<StandardMaterial>()
        .register_type::<MeshMaterial3d<StandardMaterial>>();
}

impl Project {
    pub fn new() -> Self {
        Self::build(true, |app, _| add_light_plugins(app, watching()))
    }

    /// With Bevy's animation too.
    pub fn animated() -> Self {
        Self::build(true, |app, _| {
            add_light_plugins(app, watching());
            app.add_plugins(AnimationPlugin);
        })
    }

    /// With Bevy's own file watcher.
    pub fn watched() -> Self {
        Self::build(false, |app, file_path| {
            add_light_plugins(
                app,
                AssetPlugin {
                    file_path,
                    ..watching()
                },
            )
        })
    }

    /// With all of Bevy's plugins, but no device.
    pub fn full() -> Self {
        Self::build(true, |app, _| {
            let no_device = WgpuSettings {
                backends: None,
                ..default()
            };
            let plugins = DefaultPlugins
                .set(watching())
                .set(RenderPlugin {
                    render_creation: no_device.into(),
                    ..default()
                })
                .disable::<WinitPlugin>()
                .disable::<LogPlugin>()
                .disable::<TerminalCtrlCHandlerPlugin>();
            app.add_plugins(plugins);
        })
    }

    fn build(own_watcher: bool, add_plugins: impl FnOnce(&mut App, String)) -> Self {
        logs::install();
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let notify = Arc::<OnceLock<Box<dyn Fn(PathBuf) + Send + Sync>>>::default();
        let mut app = App::new();
        if own_watcher {
            let (root, slot) = (folder.path().to_owned(), notify.clone());
            let source = AssetSourceBuilder::new(move || Box::new(FileAssetReader::new(&root)));
            app.register_asset_source(
                AssetSourceId::Default,
                source.with_watcher(move |sender| {
                    _ = slot.set(Box::new(move |path| {
                        _ = sender.try_send(AssetSourceEvent::ModifiedAsset(path))
                    }));
                    Some(Box::new(Watcher))
                }),
            );
        }
        add_plugins(&mut app, folder.path().to_str().unwrap().to_owned());
        app.add_plugins((LineagePlugins, logs::watch))
            .share_component::<Attack>()
            .init_resource::<Announced>()
            .add_observer(
                |event: On<InstanceReady>, mut announced: ResMut<Announced>| {
                    *announced.0.entry(event.entity).or_default() += 1;
                },
            );
        app.finish();
        app.cleanup();
        // A missing renderer is no news.
        _ = [bevy::log::Level::WARN, bevy::log::Level::ERROR].map(logs::take);
        Self {
            game: Game { app },
            folder,
            notify,
        }
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let file = self.folder.path().join(path);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, content).unwrap();
    }

    /// Writes a file, and lets the app hear of it.
    pub fn save(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write(path, content);
        self.notify.get().unwrap()(path.into());
    }

    pub fn server(&self) -> AssetServer {
        self.resource::<AssetServer>().clone()
    }

    pub fn load(&self, path: &str) -> Handle<PrefabAsset> {
        self.server().load_prefab(path.to_owned())
    }

    #[track_caller]
    pub fn until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !done(self) {
            assert!(
                start.elapsed().as_secs() < 60,
                "it does not happen: {:#?}",
                logs::take(bevy::log::Level::ERROR)
            );
            self.update();
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    pub fn announcements(&self, entity: Entity) -> u32 {
        self.resource::<Announced>()
            .0
            .get(&entity)
            .copied()
            .unwrap_or(0)
    }

    /// The prefab, or the message of whatever keeps it from loading.
    #[track_caller]
    pub fn outcome(&mut self, handle: &Handle<PrefabAsset>) -> Result<Entity, String> {
        let look = |project: &mut Self| {
            let loaded = project.resource::<LoadedPrefabs>();
            match (project.server().load_state(handle), loaded.error(handle)) {
                (LoadState::Failed(error), _) => Some(Err(message(&error))),
                (_, Some(error)) => Some(Err(error.to_string())),
                _ => loaded.get(handle).map(Ok),
            }
        };
        self.until(|project| look(project).is_some());
        look(self).unwrap()
    }

    /// A complete instance.
    #[track_caller]
    pub fn instance(&mut self, path: &str) -> Entity {
        let handle = self.load(path);
        let instance = self.add(PrefabSource(handle.clone()));
        self.outcome(&handle)
            .unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(self.announcements(instance), 1);
        instance
    }

    /// An instance of one of these `prefabs`, which are saved as `main.prefab.ron`.
    #[track_caller]
    pub fn instance_of(&mut self, name: &str, prefabs: &str) -> Entity {
        self.write(MAIN, file_of(prefabs));
        self.instance(&format!("{MAIN}#{name}"))
    }

    /// Saves other `prefabs` as `main.prefab.ron`, and waits until they have been built.
    #[track_caller]
    pub fn edit(&mut self, prefabs: &str) {
        let mark = format!("mark {}", self.change_tick().get());
        self.save(MAIN, file_of(&format!("{mark:?}: (), {prefabs}")));
        self.until(|project| project.prefab_named(&mark).is_some());
    }

    pub fn prefab_named(&self, name: &str) -> Option<Entity> {
        let mut prefabs = self.prefabs().into_iter();
        prefabs.find(|&prefab| {
            self.get::<Name>(prefab)
                .is_some_and(|other| other.as_str() == name)
        })
    }

    pub fn prefab_entities(&mut self) -> usize {
        self.query_filtered::<(), With<Prefab>>().iter(self).count()
    }

    pub fn color(&self, entity: Entity) -> Srgba {
        let material = self
            .get_shared::<MeshMaterial3d<StandardMaterial>>(entity)
            .unwrap();
        self.resource::<Assets<StandardMaterial>>()
            .get(material)
            .unwrap()
            .base_color
            .into()
    }
}

/// Without the backtrace that Bevy appends under `RUST_BACKTRACE`, in which any word may stand.
fn message(error: &AssetLoadError) -> String {
    match error {
        AssetLoadError::AssetLoaderPanic { .. } => panic!("{error}"),
        AssetLoadError::AssetLoaderError(failure) => {
            (failure.error().downcast_ref()).map_or_else(|| error.to_string(), LoadError::to_string)
        }
        _ => error.to_string(),
    }
}

pub const MAIN: &str = "main.prefab.ron";

pub fn file_of(prefabs: &str) -> String {
    format!("(prefabs: {{\n{prefabs}\n}})")
}
