//! Loads and keeps the prefab files that only a save knows of.

use bevy_asset::{AssetPath, AssetServer, Handle};
use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_format::internal::names_file;
use bevy_lineage_hierarchy::internal::subtree;
use bevy_lineage_model::internal::SwarmId;
use bevy_lineage_prefab::internal::authoring::{Referrer, awaited_labels};
use bevy_platform::collections::HashMap;
use tracing::error;

use crate::{LoadedPrefabs, PrefabAsset, PrefabAssetServerExt};

/// The prefabs that a loaded component or swarm names. The game that saved them held a handle,
/// which the one that has loaded them lacks. Each comes with what was last found to name it.
#[derive(Resource, Default)]
pub(crate) struct Pinned(EntityHashMap<Option<Referrer>>);

/// Keeps a prefab from a file for as long as a component or a swarm names it.
pub fn pin(world: &mut World, prefab: Entity) {
    if (world.get_resource::<LoadedPrefabs>()).is_some_and(|it| it.path(prefab).is_some()) {
        let mut pinned = world.get_resource_or_init::<Pinned>();
        pinned.0.entry(prefab).or_default();
    }
}

impl Pinned {
    /// Whether a prefab is pinned, and it or one of its parts is still named.
    pub(crate) fn holds(&mut self, world: &World, prefab: Entity) -> bool {
        let Some(known) = self.0.get_mut(&prefab) else {
            return false;
        };
        let tree = subtree(world, prefab, |_| true).into_iter().collect();
        let mut swarms = SwarmId::all(world).filter_map(|swarm| swarm.read(world));
        swarms.any(|swarm| swarm.prefab == prefab) || {
            *known = (known.filter(|it| it.names(world, &tree)))
                .or_else(|| Referrer::find(world, &tree));
            known.is_some()
        }
    }

    pub(crate) fn forget_despawned(&mut self, world: &World) {
        self.0.retain(|&prefab, _| world.get_entity(prefab).is_ok());
    }
}

pub(crate) fn is_loadable(label: &str) -> bool {
    names_file(label) && AssetPath::try_parse(label).is_ok()
}

/// Loads the prefabs that labels name, as those from Bevy's world serialization do. Each handle comes
/// with whether its failure has been logged.
pub(crate) fn load_awaited(
    world: &mut World,
    mut loading: Local<HashMap<&'static str, (Handle<PrefabAsset>, bool)>>,
) {
    let awaited = awaited_labels(world);
    for (_, (handle, _)) in loading.extract_if(|label, _| !awaited.contains(label)) {
        let prefab = world
            .get_resource::<LoadedPrefabs>()
            .and_then(|it| it.get(&handle));
        if let Some(prefab) = prefab {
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
