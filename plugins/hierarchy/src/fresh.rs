//! Lets the observers pass over the parts of a tree that a spawner builds whole.
//!
//! Each would otherwise look up several resources and components for every part, to find that
//! there is nothing to do.

use core::cell::Cell;

use bevy_ecs::{event::EntityComponentsTrigger, prelude::*};

thread_local! {
    /// Observers run on the thread of the insert. A resource would cost as much as it saves.
    static PART: Cell<Entity> = const { Cell::new(Entity::PLACEHOLDER) };
}

/// Runs `fill`, which gives an empty entity its first components. The caller vouches that its
/// parent lists it already, and that a depth marker on it is true.
#[inline]
pub fn fill_part(part: Entity, fill: impl FnOnce()) {
    PART.set(part);
    fill();
    PART.set(Entity::PLACEHOLDER);
}

/// Whether an event is that first insert.
#[inline]
pub fn is_fresh_part(entity: Entity, trigger: &EntityComponentsTrigger) -> bool {
    PART.get() == entity && (trigger.old_archetype).is_some_and(|old| old.component_count() == 0)
}
