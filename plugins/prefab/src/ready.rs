//! The events that say that an instance is complete, or has grown.

use bevy_ecs::{
    event::{Trigger, trigger_entity_internal},
    observer::{CachedObservers, TriggerContext},
    prelude::*,
    world::DeferredWorld,
};

/// Triggered on the root of an instance, once, when its components and parts are all there.
///
/// An observer that starts to watch a complete instance gets the event then, so
/// `commands.spawn(IsA(prefab)).observe(..)` does not miss it.
#[derive(EntityEvent, Clone, Copy, Debug, PartialEq, Eq)]
#[entity_event(trigger = InstanceReadyTrigger)]
pub struct InstanceReady {
    /// The root of the instance.
    pub entity: Entity,
}

/// Triggered on an instance when a re-base, a refresh, `unfold()` or `insert_at` has given it new
/// parts. They are complete by then, and have their overrides.
#[derive(EntityEvent, Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartsAdded {
    /// The root of the instance, or the nested instance that was changed.
    pub entity: Entity,
    /// The new entities, parents first.
    pub parts: Vec<Entity>,
}

/// The [`Trigger`] of [`InstanceReady`].
#[derive(Debug, Default)]
pub struct InstanceReadyTrigger {
    /// The one observer to run, if it came after the others had run.
    pub(crate) latecomer: Option<Entity>,
}

#[expect(unsafe_code, reason = "Bevy runs observers through untyped pointers")]
// SAFETY: it is the trigger type of `InstanceReady`, and passes on that event and itself.
unsafe impl Trigger<InstanceReady> for InstanceReadyTrigger {
    unsafe fn trigger(
        &mut self,
        mut world: DeferredWorld,
        observers: &CachedObservers,
        context: &TriggerContext,
        event: &mut InstanceReady,
    ) {
        let entity = event.entity;
        let Some(observer) = self.latecomer else {
            // SAFETY: the caller promises that the observers and the context are for this event.
            return unsafe {
                trigger_entity_internal(
                    world,
                    observers,
                    event.into(),
                    self.into(),
                    entity,
                    context,
                )
            };
        };
        let runner = observers
            .entity_observers()
            .get(&entity)
            .and_then(|watching| watching.get(&observer));
        if let Some(runner) = runner {
            // SAFETY: as above.
            unsafe {
                // With no observers, this only starts a new trigger. Each observer runs once for
                // each.
                let nobody = &CachedObservers::default();
                trigger_entity_internal(
                    world.reborrow(),
                    nobody,
                    (&mut *event).into(),
                    (&mut *self).into(),
                    entity,
                    context,
                );
                runner(world, observer, context, event.into(), self.into());
            }
        }
    }
}
