//! The entity that stands for a piece of queued work.

use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use tracing::error;

/// How far a stream has come. Despawning its entity cancels the rest, and undoes nothing.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[non_exhaustive]
pub struct StreamProgress {
    /// The bundles spawned, the listed entities despawned, or the bytes uploaded.
    pub done: usize,
    /// What `done` will come to. `None` for an iterator that does not know its length, and for an
    /// image that has not been read yet.
    pub total: Option<usize>,
}

impl StreamProgress {
    /// From 0 to 1, if the total is known.
    pub fn fraction(&self) -> Option<f32> {
        self.total.map(|total| {
            if total == 0 {
                1.0
            } else {
                self.done as f32 / total as f32
            }
        })
    }
}

/// Triggered on a stream whose work is all done, just before it is despawned.
#[derive(EntityEvent, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamFinished {
    /// The stream.
    pub entity: Entity,
}

/// Triggered on a stream that cannot go on, just before it is despawned.
#[derive(EntityEvent, Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamFailed {
    /// The stream.
    pub entity: Entity,
    /// The cause and the remedy, which have also been logged.
    pub error: String,
}

pub(crate) fn is_cancelled(world: &World, stream: Entity) -> bool {
    world.get::<StreamProgress>(stream).is_none()
}

pub(crate) fn report(world: &mut World, stream: Entity, progress: StreamProgress) {
    if let Some(mut old) = world.get_mut::<StreamProgress>(stream) {
        old.set_if_neq(progress);
    }
}

pub(crate) fn end(world: &mut World, entity: Entity, result: Result<(), String>) {
    if is_cancelled(world, entity) {
        return;
    }
    match result {
        Ok(()) => world.trigger(StreamFinished { entity }),
        Err(error) => {
            error!("{error}");
            world.trigger(StreamFailed { entity, error });
        }
    }
    world.flush();
    _ = world.try_despawn(entity);
}
