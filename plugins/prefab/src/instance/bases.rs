//! Giving an entity its bases, other bases, or none.

use bevy_ecs::{component::ComponentId, prelude::*};

use super::{
    refresh::{Missing, sync_instance},
    spawn::{Spawner, announce},
    stamp::{Stamp, in_own_tick, is_root},
    tags::stop_being_instance,
};
use crate::{
    Instanced, IsA, Mixins, Prefab,
    components::{Blend, InstanceRoot, intern},
    copy::{Source, copy_all, defer_dependents},
    link::declared_bases,
    plan::plan_for,
    policy::{Policy, policy_of},
    registry::{Node, Prefabs, node},
    resolve::resolve,
};

/// The name by which a saved instance of `prefab` finds it again. Only a top-level prefab has one.
pub(super) fn root_label(world: &World, prefab: Entity) -> InstanceRoot {
    let name = world
        .get::<Name>(prefab)
        .filter(|_| node(world, prefab).is_some_and(|node| node.parent.is_none()));
    InstanceRoot(name.map_or("", |name| intern(name)))
}

pub(super) fn label_of_instance(world: &World, entity: Entity) -> InstanceRoot {
    world
        .get::<IsA>(entity)
        .map_or_else(InstanceRoot::default, |is_a| root_label(world, is_a.0))
}

/// The one prefab that stands for all those among an entity's bases, and whether it is a blend.
pub(super) fn merged_base(world: &mut World, entity: Entity) -> Option<(Entity, bool)> {
    let prefabs = world.resource::<Prefabs>();
    let bases: Vec<Entity> = declared_bases(world, entity)
        .filter(|&base| prefabs.contains(base))
        .collect();
    match bases[..] {
        [] => return None,
        [only] if world.get::<IsA>(entity) == Some(&IsA(only)) => return Some((only, false)),
        _ => {}
    }
    if let Some(&blend) = prefabs
        .blends
        .get(&bases)
        .filter(|&&blend| prefabs.contains(blend))
    {
        return Some((blend, true));
    }
    let blend = world.spawn_empty().id();
    let mut prefabs = world.resource_mut::<Prefabs>();
    prefabs.nodes.insert(
        blend,
        Node {
            anonymous: true,
            ..Node::default()
        },
    );
    prefabs.blends.insert(bases.clone(), blend);
    crate::link::quietly(world, blend, |blend| {
        blend.insert((Prefab, Mixins(bases)));
    });
    resolve(world, [blend]);
    Some((blend, true))
}

pub(super) fn set_blend(world: &mut World, entity: Entity, (base, blended): (Entity, bool)) {
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        match blended {
            true => entity.insert(Blend(base)),
            false if entity.contains::<Blend>() => entity.remove::<Blend>(),
            false => &mut entity,
        };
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
    let is_new = previous.is_none() && !is_root(world, entity);
    let base = merged_base(world, entity);
    let plan = base.and_then(|(base, _)| plan_for(world, base));
    if base.is_some() && plan.is_none() {
        return false;
    }
    if !world.entities().contains_spawned(entity) {
        return true;
    }

    let label = label_of_instance(world, entity);
    match (base.zip(plan), previous) {
        (Some((base, plan)), None) => in_own_tick(world, |world| {
            set_blend(world, entity, base);
            Spawner::new(world, &plan, 1).fill(world, entity, label, implied);
        }),
        (Some((base, plan)), Some(previous)) => in_own_tick(world, |world| {
            set_blend(world, entity, base);
            sync_instance(world, entity, &plan, previous, implied, Missing::Keep);
        }),
        (None, _) => {
            let is_instance = declared_bases(world, entity).next().is_some();
            stop_being_instance(world, entity);
            let mut entity = world.entity_mut(entity);
            entity.remove::<Instanced>();
            if is_instance {
                entity.insert(label);
            }
        }
    }
    copy_ordinary_bases(world, entity, if base.is_none() { implied } else { &[] });
    if is_new {
        announce(world, entity);
    }
    true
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
        let its_prefab = super::base_of(world, base).and_then(|prefab| node(world, prefab));
        let seen = its_prefab
            .into_iter()
            .flat_map(|prefab| &prefab.values)
            .filter(|value| crate::shared::sees(world, base, value));
        let seen: Vec<_> = seen.map(|value| (value.id, value.author)).collect();

        for (id, author) in owned.into_iter().map(|id| (id, base)).chain(seen) {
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
        // The copies are the entity's own, so they must not have the tick of its `IsA`.
        world.increment_change_tick();
        copy_all(world, entity, &sources, &());
    }
}
