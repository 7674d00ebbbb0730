//! Depth markers.
//!
//! A marker says that an entity is so many levels below its root, and that transforms reach it:
//! it and all its ancestors have one and are enabled. It is true when it is handed out. Transform
//! propagation checks every entity in the [`DepthLog`] before it trusts any.

use bevy_ecs::{component::ComponentId, entity_disabling::DefaultQueryFilters, prelude::*};
use bevy_lineage_groups::internal::{Arrivals, GroupKey, acquire};
use bevy_lineage_support::internal::Known;
use bevy_transform::components::{GlobalTransform, Transform};

use crate::tree::Tree;

/// Entities deeper than this have no depth marker.
pub const MAX_MARKED_DEPTH: usize = 32;

/// An entity whose place in the hierarchy has changed.
#[derive(Clone, Copy, Debug)]
pub struct Attachment {
    /// The entity.
    pub entity: Entity,
    /// Whether descendants may have come along.
    pub had_children: bool,
}

/// The entities whose depth may have changed. Depth markers are in use only while this exists.
#[derive(Resource, Default)]
pub struct DepthLog(pub Vec<Attachment>);

/// Whether an entity has a transform and is not disabled.
#[inline]
pub fn passes_transforms(world: &World, entity: Entity) -> bool {
    static LOCAL: Known<Transform> = Known::new();
    static GLOBAL: Known<GlobalTransform> = Known::new();
    static FILTERS: Known<DefaultQueryFilters> = Known::new();
    (world.get_entity(entity).ok().zip(FILTERS.resource(world))).is_some_and(|(entity, filters)| {
        let archetype = entity.archetype();
        LOCAL.is_in(world, archetype)
            && GLOBAL.is_in(world, archetype)
            && !filters.disabling_ids().any(|id| archetype.contains(id))
    })
}

/// The depth of a child of `parent`, unless it is too deep for a marker or no transform reaches it.
pub fn child_depth(world: &World, parent: Option<Entity>) -> Option<u8> {
    let above = core::iter::successors(parent, |&entity| world.parent(entity));
    above
        .take(MAX_MARKED_DEPTH + 1)
        .try_fold(0, |depth: u8, entity| {
            (usize::from(depth) < MAX_MARKED_DEPTH && passes_transforms(world, entity))
                .then_some(depth + 1)
        })
}

/// The marker for a depth. Roots need none: they have tables of their own for lack of `ChildOf`.
pub fn depth_marker(world: &mut World, depth: usize) -> Option<ComponentId> {
    if !(1..=MAX_MARKED_DEPTH).contains(&depth) || !world.contains_resource::<DepthLog>() {
        return None;
    }
    acquire(
        world,
        GroupKey::Depth(u8::try_from(depth).ok()?),
        Arrivals::default(),
    )
}
