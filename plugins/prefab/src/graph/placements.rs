//! Parts that do nothing but put a prefab somewhere, as the trees of a level do.
//!
//! Each such part is a node of its own, so each of its instances has another base. That would leave
//! 10,000 trees without a common table. But a *placement* shares nothing that its prefab does not,
//! and has the same parts. So its instances join that prefab's group: they get its marker, and are
//! drawn and visited with its other instances.

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_groups::internal::{GroupKey, MarkerPool, note_arrivals};

use super::{
    inheritors::{Inheritors, instances_with_base},
    links::base_of,
    node::{Node, Prefabs, Value, node_mut},
};
use crate::{copy::remove_all, instanced_log::log_if_instanced, policy::Policy};

/// Lets the parts of a prefab be placements. It must have no parts yet.
pub fn allow_placements(world: &mut World, prefab: Entity) {
    if let Some(node) = node_mut(world, prefab) {
        node.placing.allows_placements = true;
    }
}

/// The prefab with whose instances those of `base` are grouped. For all but placements it is
/// `base`.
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

/// The values that an instance does not own a copy of. All instances in a group must agree in
/// these.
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
    // A variant has a copy of each placement, and the copy places the same prefab.
    let group = (above.placing.group)
        .or((parent.placing.allows_placements && above.parent.is_none()).then_some(base))?;
    let [own, inherited] = [node, above].map(|it| it.parts.iter().map(|part| part.entity));
    (traits(node).eq(traits(above)) && own.eq(inherited)).then_some(group)
}

/// Finds out whether a node that has just been resolved is a placement. Returns whether its group
/// has changed.
pub(super) fn regroup(world: &mut World, entity: Entity) -> bool {
    let group = placed_prefab(world.resource(), entity);
    let Some(node) = node_mut(world, entity).filter(|node| node.placing.group != group) else {
        return false;
    };
    node.placing.group = group;
    if let Some(prefab) = group.and_then(|group| node_mut(world, group))
        && !core::mem::replace(&mut prefab.placing.has_placements, true)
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
