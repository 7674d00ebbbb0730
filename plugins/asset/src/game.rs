//! Saved games: instances as their differences from their prefabs.
//!
//! A save is a flat list of *entries*. Each is an instance with its parts, or a plain entity. A
//! child that has been attached to something is an entry of its own, which names its parent. So a
//! hierarchy may be of any depth, and loading can stop after any entry.

mod check;
pub(crate) mod document;
mod loading;
mod pinned;
mod settings;
mod spawn;
#[cfg(feature = "streaming")]
mod stream;

use std::path::Path;

use bevy_asset::AssetPath;
use bevy_ecs::prelude::*;

use crate::{
    PrefabFileError, SavePrefabError,
    format::{decode_text, read_game},
    save::{replace_file, write_instances},
    sealed::Sealed,
};
use loading::Loading;
pub(crate) use pinned::load_awaited;
pub use settings::{OnMissing, SaveSettings};
#[cfg(feature = "streaming")]
pub use stream::{InstanceCommandsExt, InstancesLoaded};

/// Saves and loads instances, each as its prefab and what differs from that.
pub trait InstanceSaveExt: Sealed {
    /// The text of some entities and of all that is below them. A root may be an instance, a plain
    /// entity or a swarm. What the text cannot say is an error, unless [`SaveSettings`] leaves it
    /// out.
    fn instances_to_ron(&self, roots: &[Entity]) -> Result<String, SavePrefabError>;

    /// Writes that text to a path of the file system. If that fails, the old file stays whole.
    fn save_instances(
        &self,
        roots: &[Entity],
        path: impl AsRef<Path>,
    ) -> Result<(), SavePrefabError>;

    /// Spawns what a text holds, and returns the roots in the order of saving. On an error it has
    /// spawned nothing. The prefabs must be there already; `load_instances` loads their files.
    fn instances_from_ron(&mut self, text: &str) -> Result<Vec<Entity>, PrefabFileError>;
}

impl InstanceSaveExt for World {
    fn instances_to_ron(&self, roots: &[Entity]) -> Result<String, SavePrefabError> {
        write_instances(self, roots)
    }

    fn save_instances(
        &self,
        roots: &[Entity],
        path: impl AsRef<Path>,
    ) -> Result<(), SavePrefabError> {
        Ok(replace_file(path.as_ref(), &self.instances_to_ron(roots)?)?)
    }

    fn instances_from_ron(&mut self, text: &str) -> Result<Vec<Entity>, PrefabFileError> {
        let (path, on_missing) = (
            AssetPath::from("instances"),
            SaveSettings::of(self).on_missing,
        );
        let (text, registry) = (
            decode_text(text.as_bytes(), &path)?,
            self.get_resource_or_init::<AppTypeRegistry>(),
        );
        let game = read_game(text, &path, &registry.read(), on_missing)?;
        let mut loading = Loading::new(self, game)?;
        while !loading.advance(self, usize::MAX)? {}
        Ok(loading.finish().0)
    }
}
