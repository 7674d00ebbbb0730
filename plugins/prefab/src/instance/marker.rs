//! Keeps an instance's marker true when its base changes.

use bevy_ecs::prelude::*;
use bevy_lineage_groups::internal::{GroupKey, MarkerPool, mark, note_arrivals};

use crate::{
    components::{Blend, Carrier, IsA},
    copy::remove_all,
    graph::{group_of, node_mut, note_instances, set_tags},
    label::InstanceRoot,
};

/// Leaves an instance with the marker of `base`, if that has one, and with no other base's.
pub(super) fn set_marker(world: &mut World, entity: Entity, base: Option<Entity>) {
    let Ok(entity_ref) = world.get_entity(entity) else {
        return;
    };
    let markers = world.resource::<MarkerPool>();
    let wanted = base.and_then(|base| markers.get(GroupKey::Base(group_of(world, base))));
    let stale = (markers.of(entity_ref.archetype()))
        .find(|&(id, key)| matches!(key, GroupKey::Base(_)) && Some(id) != wanted);
    remove_all(world, entity, stale.map(|(id, _)| id));
    if let Some(base) = base
        && let Some(node) = node_mut(world, base)
    {
        node.used = true;
        if !wanted.is_some_and(|marker| mark(world, entity, marker)) {
            note_arrivals(world, 1);
        }
        note_instances(world, [(base, entity)]);
    }
}

pub(super) fn stop_being_instance(world: &mut World, entity: Entity) {
    if !world.get_entity(entity).is_ok_and(|entity| {
        entity.contains::<IsA>()
            || entity.contains::<InstanceRoot>()
            || entity.contains::<Blend>()
            || entity.contains::<Carrier>()
    }) {
        return;
    }
    set_marker(world, entity, None);
    set_tags(world, entity, None);
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        entity.remove::<(InstanceRoot, Blend, Carrier)>();
    }
}
