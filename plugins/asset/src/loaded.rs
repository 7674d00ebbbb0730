//! What the library tells the app of its prefabs.

use alloc::sync::Arc;

use bevy_asset::{AssetId, AssetPath};
use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_prefab::{Prefab, internal::is_prefab_loading};
use bevy_platform::collections::HashMap;

use crate::{LoadError, PrefabAsset};

/// The entities of the prefabs that have been loaded from files.
///
/// They are prefabs like any other: `IsA` and `spawn_instances` take them. The plugin despawns
/// them when their file has no handle, instance or variant left.
#[derive(Resource, Default)]
pub struct LoadedPrefabs {
    pub(crate) prefabs: HashMap<AssetId<PrefabAsset>, Entity>,
    pub(crate) errors: HashMap<AssetId<PrefabAsset>, Arc<LoadError>>,
    pub(crate) paths: EntityHashMap<AssetPath<'static>>,
}

impl LoadedPrefabs {
    /// The prefab, once its file and those of its bases have loaded.
    pub fn get(&self, asset: impl Into<AssetId<PrefabAsset>>) -> Option<Entity> {
        self.prefabs.get(&asset.into()).copied()
    }

    /// Why the latest version of a file that could be read has not been built, such as a missing
    /// base. A file that cannot be read at all fails in the `AssetServer`.
    pub fn error(&self, asset: impl Into<AssetId<PrefabAsset>>) -> Option<&LoadError> {
        self.errors.get(&asset.into()).map(|error| &**error)
    }

    /// The path that a prefab was loaded from.
    pub fn path(&self, prefab: Entity) -> Option<&AssetPath<'static>> {
        self.paths.get(&prefab)
    }
}

/// Triggered on a prefab that can now be instantiated whole: one of a file when it has been built
/// for the first time, and a variant when the file of its [`PrefabSource`](crate::PrefabSource) has
/// come.
#[derive(EntityEvent, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PrefabLoaded {
    /// The prefab. [`LoadedPrefabs::path`] tells its file, if it is from one.
    pub entity: Entity,
}

/// The prefabs whose [`PrefabLoaded`] is still to come.
#[derive(Resource, Default)]
pub(crate) struct Unannounced(pub(crate) Vec<Entity>);

pub(crate) fn any_unannounced(unannounced: Res<Unannounced>) -> bool {
    !unannounced.0.is_empty()
}

pub(crate) fn announce(world: &mut World) {
    for entity in core::mem::take(&mut world.resource_mut::<Unannounced>().0) {
        if is_prefab_loading(world, entity) {
            world.resource_mut::<Unannounced>().0.push(entity);
        } else if world.get::<Prefab>(entity).is_some() {
            world.trigger(PrefabLoaded { entity });
            world.flush();
        }
    }
}
