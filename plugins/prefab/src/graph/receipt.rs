//! The one test of whether a copy has been written since it was made.

use bevy_ecs::{change_detection::Tick, component::ComponentId, prelude::*};
use bevy_lineage_support::internal::changed_tick;

/// Says that an entity's component was as it had been given, up to and including a change tick.
///
/// Whoever gives a value moves the world's tick on, so any later write has a newer one. That takes
/// no copy of the value and no `PartialEq`.
#[derive(Clone, Copy)]
pub struct Receipt {
    /// The component.
    pub id: ComponentId,
    /// When it was given.
    pub tick: Tick,
}

impl Receipt {
    /// For a component as it is now, if the entity has it.
    pub fn of(world: &World, entity: Entity, id: ComponentId) -> Option<Self> {
        let tick = changed_tick(world, entity, id)?;
        Some(Self { id, tick })
    }

    /// Whether the entity still has the component, and nothing has written it.
    pub fn is_untouched(self, world: &World, entity: Entity) -> bool {
        changed_tick(world, entity, self.id)
            .is_some_and(|tick| !tick.is_newer_than(self.tick, world.read_change_tick()))
    }
}
