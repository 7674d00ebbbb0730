//! Giving an entity its bases, other bases, or none.

use bevy_ecs::{component::ComponentId, prelude::*};

use super::{
    fold::take_back,
    layout::{History, plan_of_instance},
    loss::is_derived,
    marker::stop_being_instance,
    ownership::{Records, Stamp, note_given, record_of_new},
    release::keep_placement,
    root::{announce, is_part, is_root, live_root},
    spawn::Spawner,
    sync::{Missing, sync_instance},
    underway::hand_out,
};
use crate::{
    components::{Blend, Instanced},
    copy::{Source, copy_all, defer_dependents, remove_all},
    graph::{
        base_of, declared_bases, is_left_to_hooks, is_preview, looks_like_default, merged_base,
        node, sees,
    },
    policy::{Policy, is_look, policy_of},
};

pub(super) fn set_blend(world: &mut World, entity: Entity, (base, blended): (Entity, bool)) {
    let Ok(mut entity) = world.get_entity_mut(entity) else {
        return;
    };
    if blended {
        entity.insert(Blend(base));
    } else if entity.contains::<Blend>() {
        entity.remove::<Blend>();
    }
}

/// Brings an instance in line with the bases that it names now. `implied` are components that it
/// has only as requirements. Returns `false` if that was refused, which has been logged.
pub(crate) fn link(
    world: &mut World,
    entity: Entity,
    previous: Option<Stamp>,
    implied: &[ComponentId],
) -> bool {
    let is_new = match previous {
        // A preview has had no `InstanceReady`.
        Some(it) => node(world, it.base).is_some_and(|it| it.is_preview && it.is_blend),
        None => !is_root(world, entity),
    };
    let base = merged_base(world, entity);
    if let Some(previous) = previous.filter(|_| is_part(world, entity)) {
        keep_placement(world, entity, previous.base);
    }
    let history = previous.map_or(History::Bare, History::Since);
    let plan = base.and_then(|(base, _)| plan_of_instance(world, entity, base, history));
    if base.is_some() && plan.is_none() {
        return false;
    }
    if !world.entities().contains_spawned(entity) {
        return true;
    }

    let label = live_root(world);
    match (base.zip(plan), previous) {
        (Some((base, plan)), None) => hand_out(world, |world| {
            set_blend(world, entity, base);
            Spawner::new(world, &plan, 1).fill(world, entity, label, implied);
        }),
        (Some((base, plan)), Some(previous)) => hand_out(world, |world| {
            if is_preview(world, base.0) {
                take_back(world, (entity, entity), &plan, previous);
            }
            set_blend(world, entity, base);
            sync_instance(world, entity, &plan, previous, implied, Missing::Keep);
        }),
        (None, _) => {
            let is_instance = declared_bases(world, entity).next().is_some();
            return_lent_looks(world, entity);
            stop_being_instance(world, entity);
            if let Ok(mut instance) = world.get_entity_mut(entity) {
                instance.remove::<Instanced>();
            }
            if is_instance && let Ok(mut instance) = world.get_entity_mut(entity) {
                // Without a prefab, all that it has is its own.
                let own = instance.archetype().components().to_vec();
                instance.insert(label);
                let record = record_of_new(world, &own);
                world.resource_mut::<Records>().set(entity, record);
            }
        }
    }
    copy_ordinary_bases(world, entity, if base.is_none() { implied } else { &[] });
    if is_new {
        announce(world, entity);
    }
    true
}

/// An entity that stops being an instance loses its look, even if that was lent to it.
fn return_lent_looks(world: &mut World, entity: Entity) {
    let mut lent = world.entity(entity).archetype().components().to_vec();
    lent.retain(|&id| is_look(world, id) && is_derived(world, entity, id));
    remove_all(world, entity, lent);
}

/// Copies from the bases that are no prefabs what the entity does not have, or has only `implied`.
pub(crate) fn copy_ordinary_bases(world: &mut World, entity: Entity, implied: &[ComponentId]) {
    let ordinary = declared_bases(world, entity).filter(|&base| node(world, base).is_none());
    let mut sources: Vec<Source> = Vec::new();
    for base in ordinary.collect::<Vec<_>>() {
        let Ok(owned) = world
            .get_entity(base)
            .map(|base| base.archetype().components().to_vec())
        else {
            continue;
        };
        // The base may be an instance itself, and shows what it shares.
        let its_prefab = base_of(world, base).and_then(|prefab| node(world, prefab));
        let seen = its_prefab
            .into_iter()
            .flat_map(|prefab| &prefab.values)
            .filter(|value| sees(world, base, value));
        let seen: Vec<_> = seen.map(|value| (value.id, value.author)).collect();

        let is_hook_state = |id| {
            is_left_to_hooks(world, id, &owned) && looks_like_default(world, world.entity(base), id)
        };
        let stated: Vec<_> = owned
            .iter()
            .copied()
            .filter(|&id| !is_hook_state(id))
            .collect();

        for (id, author) in stated.into_iter().map(|id| (id, base)).chain(seen) {
            let inheritable = matches!(
                policy_of(world, id),
                Policy::Copied | Policy::Shared | Policy::Look
            ) && Some(id) != world.component_id::<Name>();
            let own = world
                .get_entity(entity)
                .is_ok_and(|entity| entity.contains_id(id))
                && !implied.contains(&id);
            if inheritable && !own && sources.iter().all(|source| source.id != id) {
                sources.extend(Source::new(world, id, author));
            }
        }
    }
    if !sources.is_empty() && world.entities().contains_spawned(entity) {
        defer_dependents(world, &mut sources);
        let own: Vec<ComponentId> = sources.iter().map(|source| source.id).collect();
        note_given(&mut world.into(), entity, &own);
        // A variant must not take these for the copies that it holds.
        world.increment_change_tick();
        copy_all(world, entity, &sources, &());
    }
}
