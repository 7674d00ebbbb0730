//! Saved games: instances as their differences from their prefabs.
//!
//! A save is a flat list of *entries*. Each is an instance with its parts, or a plain entity. A
//! child that has been attached to something is an entry of its own, which names its parent. So a
//! hierarchy may be of any depth, and loading can stop after any entry.

extern crate alloc;

#[cfg(feature = "streaming")]
mod background;
mod document;
mod identity;
mod limits;
mod loading;
mod member_text;
mod namesakes;
mod omissions;
mod reading;
#[cfg(feature = "regions")]
mod regions;
mod settings;
mod snapshot;
#[cfg(feature = "streaming")]
mod stream;
#[cfg(feature = "streaming")]
mod worker;
mod writing;

use std::path::Path;

use bevy_app::{App, Plugin};
use bevy_asset::AssetPath;
use bevy_camera::visibility::NoAutoAabb;
use bevy_ecs::prelude::*;
use bevy_lineage_asset::{
    LoadError, PrefabAssetPlugin, SaveError,
    internal::{prefabs_to_ron, save_prefabs},
};
use bevy_lineage_format::internal::{Fault, decode_text, replace_file, wait_for};
use bevy_lineage_model::ModelPlugin;
use bevy_lineage_prefab::internal::saving::ignore_in_differences;
use bevy_lineage_support::internal::{add_needed, first_build, observe_directly};

use document::SavedGame;
use loading::Loading;
use reading::read_game;
use writing::{Scope, finish, write_instances};

pub use identity::Unloaded;
#[cfg(feature = "regions")]
pub use regions::{
    Persistent, RegionCommandsExt, RegionEntered, RegionFailed, RegionLoaded, RegionLoader,
    RegionPlane, RegionSettings, RegionUnloaded, RegionWorldExt, RegionsPlugin,
};
pub use settings::{OnMissing, SaveSettings};
pub use snapshot::Snapshot;
#[cfg(feature = "streaming")]
pub use stream::{InstanceCommandsExt, InstancesLoaded};

/// Adds [`SaveSettings`], and lets Bevy's world serialization save the members of swarms whole.
#[derive(Default)]
pub struct SavePlugin;

impl Plugin for SavePlugin {
    fn build(&self, app: &mut App) {
        if first_build::<Self>(app) {
            add_needed::<Self, _>(app, ModelPlugin);
            add_needed::<Self, _>(app, PrefabAssetPlugin)
                .register_type::<SaveSettings>()
                .init_resource::<SaveSettings>()
                .init_resource::<loading::Incomplete>()
                .register_type::<Unloaded>()
                .add_observer(identity::check_ticks)
                .register_type::<NoAutoAabb>()
                .register_type_data::<NoAutoAabb, ReflectComponent>();
            ignore_in_differences::<identity::Identity>(app.world_mut());
            observe_directly(app.world_mut(), &[], writing::spawn_scene_when_enabled);
        }
        member_text::install(app.world_mut());
    }

    /// `AssetPlugin` may have been added after this one.
    fn finish(&self, app: &mut App) {
        member_text::install(app.world_mut());
    }

    fn is_unique(&self) -> bool {
        false
    }
}

/// Saves prefabs and instances on [`World`], each with only what sets it apart from its bases.
pub trait SaveWorldExt {
    /// The text of a `.prefab.ron` file.
    ///
    /// A prefab is saved under its `Name`. A base or another prefab that it refers to is named by its
    /// path if it came from a file, and is otherwise saved along. What a file cannot say is an error.
    ///
    /// It changes the world only by working out what edited prefabs inherit, as the next frame would.
    fn prefabs_to_ron(&mut self, prefabs: &[Entity]) -> Result<String, SaveError>;

    /// Writes that text to a path of the file system. It creates the folder, and if it fails, the
    /// old file stays whole.
    ///
    /// If the app has loaded that file, its other prefabs and its scene stay in it as they are.
    fn save_prefabs(&mut self, prefabs: &[Entity], path: impl AsRef<Path>)
    -> Result<(), SaveError>;

    /// The text of some entities and of all that is below them. A root may be an instance, a plain
    /// entity or a swarm. What the text cannot say is an error, unless [`SaveSettings`] leaves it
    /// out.
    fn instances_to_ron(&self, roots: &[Entity]) -> Result<String, SaveError>;

    /// Writes that text to a path of the file system. It creates the folder, and if it fails, the
    /// old file stays whole.
    fn save_instances(&self, roots: &[Entity], path: impl AsRef<Path>) -> Result<(), SaveError>;

    /// Spawns what a text holds, and returns the roots in the order of saving. On an error it has
    /// spawned nothing. The prefabs must be there already; `load_instances` loads their files.
    fn instances_from_ron(&mut self, text: &str) -> Result<Vec<Entity>, LoadError>;

    /// Records an entity with all that would be despawned with it, its parent, and what refers to it.
    fn snapshot(&mut self, entity: Entity) -> Result<Snapshot, SaveError>;

    /// Spawns what a snapshot shows, after that has been despawned. It is another `Entity`, and the
    /// reflected components that named the old one now name it. A snapshot can be restored again and again.
    fn restore(&mut self, snapshot: &Snapshot) -> Result<Entity, LoadError>;
}

impl SaveWorldExt for World {
    fn prefabs_to_ron(&mut self, prefabs: &[Entity]) -> Result<String, SaveError> {
        prefabs_to_ron(self, prefabs)
    }

    fn save_prefabs(
        &mut self,
        prefabs: &[Entity],
        path: impl AsRef<Path>,
    ) -> Result<(), SaveError> {
        save_prefabs(self, prefabs, path.as_ref())
    }

    fn instances_to_ron(&self, roots: &[Entity]) -> Result<String, SaveError> {
        finish(
            self,
            roots,
            write_instances(self, roots, Scope::Whole)?.draft,
        )
    }

    fn save_instances(&self, roots: &[Entity], path: impl AsRef<Path>) -> Result<(), SaveError> {
        #[cfg(feature = "streaming")]
        background::after_saves(self).map(worker::Reply::wait);
        Ok(replace_file(path.as_ref(), &self.instances_to_ron(roots)?)?)
    }

    fn instances_from_ron(&mut self, text: &str) -> Result<Vec<Entity>, LoadError> {
        let game = read_at_once(self, text, "instances")?;
        let mut loading = Loading::new(self, game)?;
        while !loading.advance(self, usize::MAX)? {}
        Ok(loading.finish(self).0)
    }

    fn snapshot(&mut self, entity: Entity) -> Result<Snapshot, SaveError> {
        snapshot::take(self, entity)
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<Entity, LoadError> {
        snapshot::restore(self, snapshot)
    }
}

/// Errors call the text by `name`.
fn read_at_once<'t>(
    world: &mut World,
    text: &'t str,
    name: &'static str,
) -> Result<SavedGame<'t>, LoadError> {
    let (path, on_missing) = (AssetPath::from(name), SaveSettings::of(world).on_missing);
    let text = decode_text(text.as_bytes(), &path, limits::FILE)?;
    let registry = world.get_resource_or_init::<AppTypeRegistry>().clone();
    let mut game = read_game(text, path, &registry.read(), on_missing)?;
    wait_for(game.prepare_paths(world.get_resource())).unwrap_or_else(|| {
        let message = "Its assets cannot be looked up at once here. Use `load_instances`.";
        Err(game.locate(Fault::new(0, message)))
    })?;
    Ok(game)
}
