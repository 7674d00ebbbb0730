//! Loads and keeps the prefab files that only a save knows of.

use bevy_asset::{AssetPath, AssetServer, Handle};
use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::names_file;
use bevy_lineage_prefab::{PrefabWorldExt, internal::awaited_labels};
use bevy_platform::collections::HashMap;
use tracing::error;

use crate::{LoadedPrefabs, PrefabAsset, PrefabAssetServerExt};

/// The prefabs that a loaded component or swarm names. The game that saved them held a handle, and
/// nothing tells when the last such value has gone.
#[derive(Resource, Default)]
struct Pinned(HashMap<AssetPath<'static>, Handle<PrefabAsset>>);

/// Keeps a prefab from a file for as long as the app runs.
pub fn pin(world: &mut World, prefab: Entity) {
    let path = world
        .get_resource::<LoadedPrefabs>()
        .and_then(|it| it.path(prefab).cloned());
    if let Some((path, server)) = path.zip(world.get_resource::<AssetServer>().cloned()) {
        let mut pinned = world.get_resource_or_init::<Pinned>();
        pinned
            .0
            .entry(path)
            .or_insert_with_key(|path| server.load_prefab(path.clone()));
    }
}

/// Loads the prefabs that instances from Bevy's world serialization wait for. Each handle comes
/// with whether its failure has been logged.
pub(crate) fn load_awaited(
    world: &mut World,
    mut loading: Local<HashMap<&'static str, (Handle<PrefabAsset>, bool)>>,
) {
    let awaited = awaited_labels(world, |label| {
        names_file(label) && AssetPath::try_parse(label).is_ok()
    });
    for (_, (handle, _)) in loading.extract_if(|label, _| !awaited.contains(label)) {
        let prefab = world
            .get_resource::<LoadedPrefabs>()
            .and_then(|it| it.get(&handle));
        if let Some(prefab) = prefab.filter(|&it| world.instances_of(it).is_empty()) {
            pin(world, prefab);
        }
    }
    let server = world.resource::<AssetServer>();
    for label in awaited {
        let (handle, is_logged) = loading
            .entry(label)
            .or_insert_with(|| (server.load_prefab(label), false));
        let has_error = world
            .get_resource::<LoadedPrefabs>()
            .is_some_and(|it| it.error(&*handle).is_some());
        let has_failed = has_error
            || server.load_state(&*handle).is_failed()
            || server.dependency_load_state(&*handle).is_failed();
        if has_failed && !core::mem::replace(is_logged, true) {
            error!(
                "Some loaded instances share nothing yet, because their prefab `{label}` cannot be loaded. Mend its file."
            );
        }
    }
}
