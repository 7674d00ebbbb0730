//! Lets the observers pass over the parts of a tree that a spawner builds whole.
//!
//! Each would otherwise look up several resources and components for every part, to find that
//! there is nothing to do.

use core::cell::Cell;

use bevy_ecs::{archetype::ArchetypeId, event::EntityComponentsTrigger, prelude::*};

#[derive(Clone, Copy)]
struct Filling {
    entity: Entity,
    /// Its archetype before the insert, which tells that insert from any that observers add.
    from: ArchetypeId,
    is_part: bool,
}

const NOBODY: Filling = Filling {
    entity: Entity::PLACEHOLDER,
    from: ArchetypeId::EMPTY,
    is_part: false,
};

thread_local! {
    /// Observers run on the thread of the insert, and a resource would cost as much as it saves.
    static FILLING: Cell<Filling> = const { Cell::new(NOBODY) };
}

/// Runs `fill`, which gives a new entity of the archetype `from` its place in the hierarchy. For a
/// part, the caller vouches that its parent lists it already, and that a depth marker on it is
/// true.
#[inline]
pub fn fill_fresh(entity: Entity, from: ArchetypeId, is_part: bool, fill: impl FnOnce()) {
    FILLING.set(Filling {
        entity,
        from,
        is_part,
    });
    fill();
    FILLING.set(NOBODY);
}

/// Whether `fill` is at work on an entity.
#[inline]
pub fn is_being_filled(entity: Entity) -> bool {
    FILLING.get().entity == entity
}

/// Whether an event is that insert.
#[inline]
pub fn is_fresh(entity: Entity, trigger: &EntityComponentsTrigger) -> bool {
    is_being_filled(entity)
        && (trigger.old_archetype).is_some_and(|old| old.id() == FILLING.get().from)
}

/// Whether an event is that insert of a part.
#[inline]
pub fn is_fresh_part(entity: Entity, trigger: &EntityComponentsTrigger) -> bool {
    FILLING.get().is_part && is_fresh(entity, trigger)
}
