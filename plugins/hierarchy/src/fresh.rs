//! Lets the observers pass over the parts of a tree that a spawner builds whole.
//!
//! Each would otherwise look up several resources and components for every part, to find that
//! there is nothing to do.

use core::cell::Cell;

use bevy_ecs::{event::EntityComponentsTrigger, prelude::*};

thread_local! {
    /// The entity, and whether it is a part. Observers run on the thread of the insert, and a
    /// resource would cost as much as it saves.
    static FILLING: Cell<(Entity, bool)> = const { Cell::new((Entity::PLACEHOLDER, false)) };
}

/// Runs `fill`, which gives an empty entity its first components. For a part, the caller vouches
/// that its parent lists it already, and that a depth marker on it is true.
#[inline]
pub fn fill_fresh<R>(entity: Entity, is_part: bool, fill: impl FnOnce() -> R) -> R {
    FILLING.set((entity, is_part));
    let result = fill();
    FILLING.set((Entity::PLACEHOLDER, false));
    result
}

/// Whether `fill` is at work on an entity.
#[inline]
pub fn is_being_filled(entity: Entity) -> bool {
    FILLING.get().0 == entity
}

/// Whether an event is that first insert.
#[inline]
pub fn is_fresh(entity: Entity, trigger: &EntityComponentsTrigger) -> bool {
    is_being_filled(entity) && (trigger.old_archetype).is_some_and(|old| old.component_count() == 0)
}

/// Whether an event is that first insert of a part.
#[inline]
pub fn is_fresh_part(entity: Entity, trigger: &EntityComponentsTrigger) -> bool {
    FILLING.get().1 && is_fresh(entity, trigger)
}
