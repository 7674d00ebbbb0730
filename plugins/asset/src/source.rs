//! Instances and variants of prefabs that may still be loading.

use bevy_asset::Handle;
use bevy_ecs::{
    entity::{ComponentCloneCtx, EntityIndexMap, EntityIndexSet, SourceComponent},
    lifecycle::HookContext,
    prelude::*,
    relationship::RelationshipHookMode,
    world::DeferredWorld,
};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{
    IsA, Prefab,
    internal::authoring::{
        forget_implied, refresh_instances, set_base, set_incomplete, share_implied,
    },
};
use bevy_reflect::Reflect;
use tracing::error;

use crate::{LoadedPrefabs, PrefabAsset, loaded::Unannounced};

/// Gives the entity an [`IsA`] of a file's prefab: at once if that has loaded, and otherwise then.
///
/// `InstanceReady` tells when. On a [`Prefab`] it makes a variant, whose instances are refreshed
/// when the base arrives. Inserting another one re-bases the entity.
#[derive(Component, FromTemplate, Reflect, Clone, Debug, PartialEq, Eq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[component(immutable, on_insert = on_insert, clone_behavior = Custom(clone_source))]
pub struct PrefabSource(pub Handle<PrefabAsset>);

/// The entities whose prefab has not loaded, and whether a reason has been logged for each.
#[derive(Resource, Default)]
pub(crate) struct Waiting(EntityIndexMap<bool>);

fn clone_source(value: &SourceComponent, context: &mut ComponentCloneCtx) {
    let Some(value) = value.read::<PrefabSource>() else {
        return;
    };
    let (source, clone) = (context.source(), context.target());
    context.write_target_component(value.clone());
    context.queue_deferred(move |world, _| {
        if (world.get_resource::<Waiting>()).is_some_and(|it| it.0.contains_key(&source)) {
            share_implied(world, source, clone);
        }
    });
}

fn on_insert(mut world: DeferredWorld, context: HookContext) {
    let entity = context.entity;
    // The rest of a saved entity is still to come.
    let is_loading = matches!(context.relationship_hook_mode, RelationshipHookMode::Skip);
    world.commands().queue(move |world: &mut World| {
        if !world.contains_resource::<Waiting>() {
            return error!(
                "{} gets no prefab. Add `AssetPlugin`, and `LineagePlugins` or `PrefabAssetPlugin`.",
                world.path(entity),
            );
        }
        if world.get::<Prefab>(entity).is_some() {
            world.resource_mut::<Unannounced>().0.push(entity);
        }
        if is_loading || !link(world, entity) {
            // What is written from now on is the entity's own.
            world.increment_change_tick();
            world.resource_mut::<Waiting>().0.insert(entity, false);
            set_incomplete(world, entity, world.get::<Prefab>(entity).is_some());
        }
    });
}

/// Returns `false` if the entity has to wait.
fn link(world: &mut World, entity: Entity) -> bool {
    let is_done = insert_base(world, entity);
    if is_done {
        forget_implied(&mut world.into(), entity);
    }
    is_done
}

fn insert_base(world: &mut World, entity: Entity) -> bool {
    let Some(PrefabSource(handle)) = world.get(entity) else {
        return true;
    };
    // The app may have taken it out of the world for a while.
    let loaded = world.get_resource::<LoadedPrefabs>();
    let Some(prefab) = loaded.and_then(|loaded| loaded.get(handle)) else {
        return false;
    };
    match world.get::<IsA>(entity) {
        Some(&IsA(base)) if base == prefab => {}
        // A saved instance has its parts, and links them itself.
        Some(&IsA(base)) if world.get_entity(base).is_err() => set_base(world, entity, prefab),
        _ => _ = world.entity_mut(entity).insert(IsA(prefab)),
    }
    true
}

/// What an entity's [`PrefabSource`] has to do with its `IsA`.
#[derive(Clone, Copy)]
pub enum SourceState {
    /// It will give the entity another `IsA`.
    Loading,
    /// It names the prefab that the `IsA` does.
    Linked,
    /// The `IsA` that it gave has been replaced or removed.
    Overruled,
}

/// `source` is the entity's.
pub fn source_state(world: &World, entity: Entity, source: &PrefabSource) -> SourceState {
    let (base, loaded) = (
        world.get::<IsA>(entity).map(|it| it.0),
        world.get_resource::<LoadedPrefabs>(),
    );
    let is_waiting = (world.get_resource::<Waiting>()).is_some_and(|it| it.0.contains_key(&entity));
    match loaded.and_then(|loaded| loaded.get(&source.0)) {
        Some(prefab) if base == Some(prefab) => SourceState::Linked,
        Some(_) if !is_waiting => SourceState::Overruled,
        // A new handle takes a frame to be known, though its prefab is there already.
        None if base
            .and_then(|base| loaded?.path(base))
            .is_some_and(|path| source.0.path().is_none_or(|it| it == path)) =>
        {
            SourceState::Linked
        }
        _ => SourceState::Loading,
    }
}

pub(crate) fn any_waits(waiting: Res<Waiting>) -> bool {
    !waiting.0.is_empty()
}

pub(crate) fn complete_waiting(world: &mut World) {
    let waiting = core::mem::take(&mut world.resource_mut::<Waiting>().0);
    let mut variants = EntityIndexSet::new();
    for (entity, mut reported) in waiting {
        if link(world, entity) {
            set_incomplete(world, entity, false);
            variants.extend(world.get::<Prefab>(entity).map(|_| entity));
            continue;
        }
        let error = (world.get::<PrefabSource>(entity))
            .and_then(|source| world.get_resource::<LoadedPrefabs>()?.error(&source.0));
        // One with a place in a file has been logged when it was found.
        if let Some(error) = error.filter(|error| !reported && error.position.is_none()) {
            error!(
                "{} waits for its prefab. {}",
                world.path(entity),
                error.message
            );
            reported = true;
        }
        world
            .resource_mut::<Waiting>()
            .0
            .entry(entity)
            .or_insert(reported);
    }
    if !variants.is_empty() {
        refresh_instances(world, &Vec::from_iter(variants));
    }
}
