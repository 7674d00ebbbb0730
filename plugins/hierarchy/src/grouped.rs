//! Children with tables of their own.

use bevy_ecs::{component::ComponentId, lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_lineage_groups::{
    GroupSettings,
    internal::{
        Arrivals, Candidates, GroupKey, Kind, MarkerPool, acquire, mark, note_arrivals, retire,
        unmark,
    },
};
use bevy_lineage_support::internal::{AllowHidden, settings};
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

use crate::{removal::Positions, tree::Tree};

/// Gives this entity's children their own tables and O(1) removal, in exchange for their order.
///
/// It suits a parent of many similar children, such as an army or all the cars of a city. The
/// children are still in [`Children`], in no defined order. It can be added and removed at any
/// time.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use bevy_lineage_hierarchy::GroupedChildren;
/// fn muster(mut commands: Commands) {
///     let army = commands.spawn(GroupedChildren).id();
///     commands.spawn_batch((0..10_000).map(move |_| ChildOf(army)));
/// }
/// ```
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[component(on_add = start_grouping, on_remove = stop_grouping)]
pub struct GroupedChildren;

fn start_grouping(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let Some(mut positions) = world.get_resource_mut::<Positions>() else {
        return;
    };
    positions.track(entity);
    let count = world.children(entity).len();
    if count > 0 {
        world
            .commands()
            .queue(move |world: &mut World| note_arrivals(world, count));
    }
}

fn stop_grouping(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    if let Some(mut positions) = world.get_resource_mut::<Positions>() {
        positions.forget(entity);
        retire(&mut world, GroupKey::Parent(entity));
    }
}

/// The marker for the children of `parent`, once the arrivals have joined.
pub fn parent_marker(world: &mut World, parent: Entity, arrivals: Arrivals) -> Option<ComponentId> {
    world.get::<GroupedChildren>(parent)?;
    let key = GroupKey::Parent(parent);
    if let Some(marker) = world.resource::<MarkerPool>().get(key) {
        return Some(marker);
    }
    let present = world.children(parent).len();
    let count = present.saturating_add(arrivals.count);
    if !(world.resource::<MarkerPool>()).repays(key, count, &settings(world)) {
        return None;
    }
    let marker = acquire(world, key, Arrivals { count, ..arrivals });
    note_arrivals(world, if marker.is_some() { present } else { 1 });
    marker
}

pub(crate) fn on_join(world: &mut DeferredWorld, child: Entity, parent: Entity) {
    let marker = world.resource::<MarkerPool>().get(GroupKey::Parent(parent));
    if !marker.is_some_and(|marker| world.entity(child).contains_id(marker)) {
        queue_remark(world, child);
    }
}

pub(crate) fn on_leave(world: &mut DeferredWorld, child: Entity) {
    queue_remark(world, child);
}

/// Leaves `child` with the marker of its parent, if that has one, and with no other parent's.
fn queue_remark(world: &mut DeferredWorld, child: Entity) {
    world.commands().queue(move |world: &mut World| {
        let Ok(entity) = world.get_entity(child) else {
            return;
        };
        let parent = entity.get().map(ChildOf::parent);
        let pool = world.resource::<MarkerPool>();
        let listed = Arrivals {
            base_marker: pool.base_marker(entity.archetype()),
            ..Arrivals::default()
        };
        let stale = pool
            .of(entity.archetype())
            .find(|(_, key)| matches!(*key, GroupKey::Parent(held) if Some(held) != parent));
        if let Some((stale, _)) = stale {
            unmark(world, child, stale);
        }
        if let Some(marker) = parent.and_then(|parent| parent_marker(world, parent, listed))
            && !mark(world, child, marker)
        {
            note_arrivals(world, 1);
        }
    });
}

pub(crate) fn find_unmarked(world: &mut World, candidates: &mut Candidates) {
    let mut parents =
        world.query_filtered::<(Entity, &Children), (With<GroupedChildren>, AllowHidden)>();
    let markers = world.resource::<MarkerPool>();
    let settings = settings::<GroupSettings>(world);
    for (parent, children) in parents.iter(world) {
        let key = GroupKey::Parent(parent);
        let marker = markers.get(key);
        if (marker.is_none() && !markers.repays(key, children.len(), &settings))
            || markers.marked_count(key, world.archetypes()) == children.len()
        {
            continue;
        }
        let unmarked = children.iter().filter(|&child| {
            world.parent(child) == Some(parent)
                && !marker.is_some_and(|marker| world.entity(child).contains_id(marker))
        });
        candidates.add(key, Kind::default(), unmarked);
    }
}

/// Gives new children their position now, so that no later removal has to.
pub(crate) fn index_arrivals(
    mut positions: ResMut<Positions>,
    parents: Query<(Entity, &Children), (With<GroupedChildren>, Changed<Children>, AllowHidden)>,
) {
    for (parent, children) in &parents {
        positions.index_new(parent, children);
    }
}
