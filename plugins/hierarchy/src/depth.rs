//! Depth markers.
//!
//! A marker says that an entity is so many levels below its root, and that transforms reach it:
//! it and all its ancestors have one and are enabled. Whoever hands out a marker only guesses.
//! Transform propagation checks every entity in the [`DepthLog`] before it trusts any.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_groups::internal::{GroupKey, acquire};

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

/// The depth of a child of `parent`, or `None` if it is too deep for a marker.
pub fn child_depth(world: &World, parent: Option<Entity>) -> Option<usize> {
    let Some(parent) = parent else {
        return Some(0);
    };
    let depth = world.ancestors(parent).take(MAX_MARKED_DEPTH).count() + 1;
    (depth <= MAX_MARKED_DEPTH).then_some(depth)
}

/// The marker for a depth. Roots need none: they have tables of their own for lack of `ChildOf`.
pub fn depth_marker(world: &mut World, depth: usize) -> Option<ComponentId> {
    if !(1..=MAX_MARKED_DEPTH).contains(&depth) || !world.contains_resource::<DepthLog>() {
        return None;
    }
    acquire(world, GroupKey::Depth(u8::try_from(depth).ok()?))
}
