//! Freeing the prefabs of files that nothing needs.
//!
//! Files may name each other, so counting references would never free them. Instead, the files that
//! have a handle, an instance, a variant or a pin are kept, with all that they name. The rest go.

use alloc::sync::Arc;

use bevy_asset::{AssetServer, Assets, Handle, UntypedHandle};
use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::subtree};
use bevy_lineage_prefab::internal::authoring::{is_in_use, resolve_after};
use bevy_platform::collections::{HashMap, HashSet};

use crate::{
    PrefabAsset,
    asset::Content,
    build::{File, FileId, Library},
    pinned::Pinned,
};

/// Instances hold no handle, and looking for them is too slow for every frame.
const FRAMES_BETWEEN: u32 = 16;

pub(crate) fn is_due(library: Res<Library>, mut frame: Local<u32>) -> bool {
    *frame = (*frame + 1) % FRAMES_BETWEEN;
    *frame == 0 && !library.files.is_empty()
}

pub(crate) fn collect(world: &mut World) {
    world.resource_scope(|world, mut library: Mut<Library>| {
        let mut pinned = core::mem::take(&mut *world.resource_mut::<Pinned>());
        pinned.forget_despawned(world);
        let unneeded = unneeded_files(world, &library, &mut pinned);
        world.insert_resource(pinned);
        if unneeded.is_empty() {
            return;
        }
        library
            .assets
            .retain(|_, (file, _)| !unneeded.contains(file));
        resolve_after(world, |world| {
            for file in unneeded.iter().filter_map(|id| library.files.remove(id)) {
                file.prefabs
                    .values()
                    .for_each(|built| _ = world.despawn_tree(built.root));
            }
        });
        library.publish(&mut world.get_resource_or_init());
    });
}

fn unneeded_files(world: &World, library: &Library, pinned: &mut Pinned) -> HashSet<FileId> {
    let mut asset_counts = HashMap::<FileId, usize>::new();
    for (file, _) in library.assets.values() {
        *asset_counts.entry(*file).or_default() += 1;
    }
    let mut unneeded: HashSet<FileId> = library.files.keys().copied().collect();
    let keep = |unneeded: &mut HashSet<FileId>, id: FileId| {
        let mut unvisited = vec![id];
        while let Some(id) = unvisited.pop() {
            if unneeded.remove(&id) {
                let file = &library.files[&id];
                unvisited.extend(file.needs.iter().chain(&file.uses));
            }
        }
    };
    for (&id, file) in &library.files {
        if has_handles(world, file, asset_counts.get(&id).copied().unwrap_or(0)) {
            keep(&mut unneeded, id);
        }
    }

    // Files that need each other keep each other only through something outside them.
    let entities = |id: &FileId| {
        let roots = library.files[id].prefabs.values().map(|built| built.root);
        roots.flat_map(|root| subtree(world, root, |_| true))
    };
    let among = unneeded.iter().flat_map(entities).collect();
    for id in unneeded.clone() {
        let mut roots = library.files[&id].prefabs.values().map(|built| built.root);
        if unneeded.contains(&id)
            && (is_in_use(world, entities(&id), &among) || roots.any(|it| pinned.holds(world, it)))
        {
            keep(&mut unneeded, id);
        }
    }
    unneeded
}

/// Whether anything but the library has a handle to one of the file's `asset_count` assets.
fn has_handles(world: &World, file: &File, asset_count: usize) -> bool {
    let assets = world.resource::<Assets<PrefabAsset>>();
    let whole = file
        .handle
        .id()
        .try_typed()
        .ok()
        .and_then(|id| assets.get(id));
    let Some(PrefabAsset(Content::File { prefabs, .. })) = whole else {
        return asset_count > 0
            || world
                .resource::<AssetServer>()
                .load_state(&file.handle)
                .is_loading();
    };
    asset_count > prefabs.len() + 1
        || matches!(&file.handle, UntypedHandle::Strong(handle) if Arc::strong_count(handle) > 1)
        || (prefabs.iter())
            .any(|prefab| matches!(prefab, Handle::Strong(handle) if Arc::strong_count(handle) > 1))
}
