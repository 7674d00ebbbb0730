//! The tags and the marker that tell queries what an instance inherits.

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_groups::{
    Markers,
    internal::{Candidates, GroupKey, MarkerPool, TableRef, mark, note_arrivals, set_changed_tick},
};

use super::stamp::base_of;
use crate::{
    IsA, Prefab,
    components::{Blend, InstanceRoot},
    copy::{Tag, insert_row, remove_all},
    policy::{Policies, Policy},
    registry::{Prefabs, node, node_mut},
};

/// Leaves an entity with the tags of the components that `base` shares, and no others.
pub(crate) fn set_tags(world: &mut World, entity: Entity, base: Option<Entity>) {
    let Ok(entity_ref) = world.get_entity(entity) else {
        return;
    };
    let base = base.and_then(|base| node(world, base));
    let (mut missing, mut surplus) = (Vec::<Tag>::new(), Vec::new());
    for (&id, &tag) in &world.resource::<Policies>().tags {
        let value = base.and_then(|base| base.value(id));
        let wanted =
            value.is_some_and(|value| value.policy == Policy::Shared && value.author != entity);
        match (wanted, entity_ref.contains_id(tag.id)) {
            (true, false) => missing.push(tag),
            (false, true) => surplus.push(tag.id),
            _ => {}
        }
    }
    remove_all(world, entity, surplus);
    insert_row(world, entity, |row, world| {
        missing.iter().for_each(|tag| tag.push(row, world))
    });
}

/// Leaves an instance with the marker of `base`, if that has one, and with no other base's.
pub(crate) fn set_marker(world: &mut World, entity: Entity, base: Option<Entity>) {
    let Ok(entity_ref) = world.get_entity(entity) else {
        return;
    };
    let markers = world.resource::<Markers>();
    let wanted = base.and_then(|base| markers.get(GroupKey::Base(base)));
    let stale = (markers.of(entity_ref.archetype()))
        .find(|&(id, key)| matches!(key, GroupKey::Base(_)) && Some(id) != wanted);
    remove_all(world, entity, stale.map(|(id, _)| id));
    if let Some(node) = base.and_then(|base| node_mut(world, base)) {
        node.used = true;
        if !wanted.is_some_and(|marker| mark(world, entity, marker)) {
            note_arrivals(world, 1);
        }
    }
}

pub(crate) fn stop_being_instance(world: &mut World, entity: Entity) {
    if !world.get_entity(entity).is_ok_and(|entity| {
        entity.contains::<IsA>() || entity.contains::<InstanceRoot>() || entity.contains::<Blend>()
    }) {
        return;
    }
    set_marker(world, entity, None);
    set_tags(world, entity, None);
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        entity.remove::<(InstanceRoot, Blend)>();
    }
}

/// Makes `SharedRef` report a change: the entity sees another value of component `id` from now on.
pub(crate) fn touch_tag(world: &mut World, entity: Entity, id: ComponentId) {
    let Some(policies) = world.get_resource::<Policies>() else {
        return;
    };
    let tag = match policies.known(id) {
        Some(Policy::Shared) => policies.tags.get(&id).copied(),
        Some(Policy::Look) => Some(policies.instanced),
        _ => None,
    };
    if let Some(tag) = tag {
        let now = world.change_tick();
        set_changed_tick(world, entity, tag.id, now);
    }
}

/// The base of all the rows of a table, if they carry its marker.
pub fn marked_base(world: &World, table: TableRef) -> Option<Entity> {
    let base = base_of(world, *table.entities().first()?)?;
    let marker = world.resource::<Markers>().get(GroupKey::Base(base))?;
    table.has(marker).then_some(base)
}

/// Calls `visit(base, instances, marked)` for each run of neighbouring rows that have one base.
fn for_each_run(world: &World, mut visit: impl FnMut(Entity, &[Entity], bool)) {
    let (Some(is_a), Some(blend), Some(prefab)) = (
        world.component_id::<IsA>(),
        world.component_id::<Blend>(),
        world.component_id::<Prefab>(),
    ) else {
        return;
    };
    let blended = TableRef::with(world, blend);
    let tables = TableRef::with(world, is_a)
        .filter(|table| !table.has(blend))
        .chain(blended);
    for table in tables.filter(|table| !table.has(prefab)) {
        let (blends, links) = (
            table.column::<Blend>(),
            table.column::<IsA>().unwrap_or_default(),
        );
        let base = |row: usize| blends.map_or_else(|| links[row].0, |blends| blends[row].0);
        let entities = table.entities();
        if let Some(base) = marked_base(world, table) {
            visit(base, entities, true);
            continue;
        }
        let mut start = 0;
        for end in 1..=entities.len() {
            if end == entities.len() || base(end) != base(start) {
                visit(base(start), &entities[start..end], false);
                start = end;
            }
        }
    }
}

/// The instances and instance parts whose direct base is one of `bases`, disabled ones included.
pub fn instances_with_base(world: &World, bases: &EntityHashSet) -> Vec<Entity> {
    let mut found = Vec::new();
    if bases
        .iter()
        .any(|&base| node(world, base).is_none_or(|node| node.used))
    {
        for_each_run(world, |base, instances, _| {
            if bases.contains(&base) {
                found.extend_from_slice(instances);
            }
        });
    }
    found
}

/// For when `bases` have gained or lost a shared component.
pub(crate) fn retag_instances(world: &mut World, bases: &EntityHashSet) {
    for instance in instances_with_base(world, bases) {
        set_tags(world, instance, base_of(world, instance));
    }
}

pub(crate) fn find_unmarked(world: &mut World, candidates: &mut Candidates) {
    let prefabs = world.resource::<Prefabs>();
    for_each_run(world, |base, instances, marked| {
        if !marked && prefabs.contains(base) {
            candidates.add(GroupKey::Base(base), instances.iter().copied());
        }
    });
}
