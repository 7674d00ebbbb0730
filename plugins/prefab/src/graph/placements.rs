//! The entries of a scene that only place a prefab.
//!
//! Each entry is a node of its own, so that it keeps its entity when its file is reloaded. But a
//! *placement* shares nothing that its prefab does not, and has the same parts. Its instances therefore
//! join that prefab's *group*: they get its marker, and are drawn and visited with its other instances.

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_groups::internal::{GroupKey, MarkerPool, note_arrivals};

use super::{
    inheritors::{Inheritors, instances_with_base},
    links::base_of,
    node::{Node, Prefabs, Value, node_mut},
};
use crate::{copy::remove_all, instanced_log::log_if_instanced, policy::Policy};

/// Tells that the parts of a prefab are the entries of a scene. It must have none yet.
pub fn set_scene(world: &mut World, prefab: Entity) {
    if let Some(node) = node_mut(world, prefab) {
        node.is_scene = true;
    }
}

/// The prefab with whose instances those of `base` are grouped. For all but placements it is `base`.
pub fn group_of(world: &World, base: Entity) -> Entity {
    (world.get_resource::<Prefabs>()).map_or(base, |prefabs| prefabs.group_of(base))
}

/// The instances of some prefabs and of their placements.
pub fn instances_in_groups(world: &World, groups: &EntityHashSet) -> Vec<Entity> {
    let prefabs = world.resource::<Prefabs>();
    let all = prefabs.closure(groups.iter().copied(), |node| {
        let dependents = node.dependents.iter().copied();
        dependents.filter(|&it| prefabs.group_of(it) != it)
    });
    instances_with_base(world, &all.union(groups).copied().collect())
}

/// What decides more of an instance than the values that it owns.
fn traits(node: &Node) -> impl Iterator<Item = (ComponentId, Entity, bool)> {
    let is_trait = |value: &&Value| !matches!(value.policy, Policy::Copied | Policy::Private);
    (node.values.iter().filter(is_trait)).map(|value| (value.id, value.author, value.owned))
}

fn placed_prefab(prefabs: &Prefabs, entity: Entity) -> Option<Entity> {
    let node = prefabs.nodes.get(&entity)?;
    let (&[base], parent) = (&node.bases[..], prefabs.nodes.get(&node.parent?)?) else {
        return None;
    };
    let above = prefabs.nodes.get(&base)?;
    // A variant of a scene has a copy of each entry.
    let group = (above.group).or((parent.is_scene && above.parent.is_none()).then_some(base))?;
    let [own, inherited] = [node, above].map(|it| it.parts.iter().map(|part| part.entity));
    (traits(node).eq(traits(above)) && own.eq(inherited)).then_some(group)
}

/// Finds out whether a node that has just been resolved is a placement. Returns whether its group has changed.
pub(super) fn regroup(world: &mut World, entity: Entity) -> bool {
    let group = placed_prefab(world.resource(), entity);
    let Some(node) = node_mut(world, entity).filter(|node| node.group != group) else {
        return false;
    };
    node.group = group;
    if let Some(prefab) = group.and_then(|group| node_mut(world, group))
        && !core::mem::replace(&mut prefab.has_placements, true)
    {
        *world.resource_mut() = Inheritors::default();
    }
    true
}

/// Takes the marker of their former group from the instances of some nodes.
pub(super) fn leave_groups(world: &mut World, nodes: &EntityHashSet) {
    for instance in instances_with_base(world, nodes) {
        let Some((found, base)) = world
            .get_entity(instance)
            .ok()
            .zip(base_of(world, instance))
        else {
            continue;
        };
        let mut markers = world.resource::<MarkerPool>().of(found.archetype());
        let stale = markers
            .find(|&(_, key)| matches!(key, GroupKey::Base(it) if it != group_of(world, base)));
        drop(markers);
        remove_all(world, instance, stale.map(|(id, _)| id));
        note_arrivals(world, 1);
        log_if_instanced(&mut world.into(), instance);
    }
}
