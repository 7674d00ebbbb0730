//! The method that observes all instances of a prefab.

use bevy_ecs::{prelude::*, system::IntoObserverSystem};

use crate::{instance::observe_instances, sealed::Sealed};

/// Observes the instances of a prefab, on [`EntityWorldMut`] and [`EntityCommands`].
pub trait ObserveInstancesExt: Sealed {
    /// On a prefab or one of its parts: runs an observer for the events of all its instances,
    /// present and future, also through variants and mixins. It lasts as long as the prefab.
    ///
    /// `observe` on a prefab sees only the prefab's own events.
    fn observe_instances<E: EntityEvent, B: Bundle, M>(
        &mut self,
        observer: impl IntoObserverSystem<E, B, M>,
    ) -> &mut Self;
}

impl ObserveInstancesExt for EntityWorldMut<'_> {
    fn observe_instances<E: EntityEvent, B: Bundle, M>(
        &mut self,
        observer: impl IntoObserverSystem<E, B, M>,
    ) -> &mut Self {
        let prefab = self.id();
        self.world_scope(|world| observe_instances(world, prefab, observer));
        self
    }
}

impl ObserveInstancesExt for EntityCommands<'_> {
    fn observe_instances<E: EntityEvent, B: Bundle, M>(
        &mut self,
        observer: impl IntoObserverSystem<E, B, M>,
    ) -> &mut Self {
        self.queue_silenced(|mut entity: EntityWorldMut| {
            entity.observe_instances(observer);
        })
    }
}
