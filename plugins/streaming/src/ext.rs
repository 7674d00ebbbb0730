//! The methods that start streams.

use bevy_ecs::{bundle::NoBundleEffect, prelude::*};

use crate::{
    despawn::Despawning,
    queue::{Work, enqueue},
    spawn::Spawning,
};

/// Streaming methods on [`Commands`]. Each returns the stream's entity.
pub trait StreamingCommandsExt {
    /// Spawns an instance of `prefab` for each bundle. An instance is complete in the frame in
    /// which it appears. The iterator is advanced within the budget, so it may work its bundles
    /// out. The stream waits while the prefab is still loading.
    fn stream_instances<I>(&mut self, prefab: Entity, bundles: I) -> EntityCommands<'_>
    where
        I: IntoIterator<Item: Bundle<Effect: NoBundleEffect>, IntoIter: Send + 'static>;

    /// The same for plain entities.
    fn stream_spawn<I>(&mut self, bundles: I) -> EntityCommands<'_>
    where
        I: IntoIterator<Item: Bundle<Effect: NoBundleEffect>, IntoIter: Send + 'static>;

    /// Despawns entities with their descendants, children first. An instance goes in one piece,
    /// with all that is attached to it. Entities that have gone meanwhile are skipped.
    fn stream_despawn(&mut self, entities: impl IntoIterator<Item = Entity>) -> EntityCommands<'_>;
}

fn start<'a>(commands: &'a mut Commands, work: impl Work) -> EntityCommands<'a> {
    start_with(commands, |_| work)
}

/// Starts a stream whose work is made from the stream's entity.
pub fn start_with<'a, W: Work>(
    commands: &'a mut Commands,
    make: impl FnOnce(Entity) -> W,
) -> EntityCommands<'a> {
    let stream = commands.spawn_empty().id();
    let work = make(stream);
    commands.entity(stream).insert(work.progress());
    commands.queue(move |world: &mut World| enqueue(world, stream, work));
    commands.entity(stream)
}

impl StreamingCommandsExt for Commands<'_, '_> {
    fn stream_instances<I>(&mut self, prefab: Entity, bundles: I) -> EntityCommands<'_>
    where
        I: IntoIterator<Item: Bundle<Effect: NoBundleEffect>, IntoIter: Send + 'static>,
    {
        start(self, Spawning::new(Some(prefab), bundles.into_iter()))
    }

    fn stream_spawn<I>(&mut self, bundles: I) -> EntityCommands<'_>
    where
        I: IntoIterator<Item: Bundle<Effect: NoBundleEffect>, IntoIter: Send + 'static>,
    {
        start(self, Spawning::new(None, bundles.into_iter()))
    }

    fn stream_despawn(&mut self, entities: impl IntoIterator<Item = Entity>) -> EntityCommands<'_> {
        start(self, Despawning::new(entities.into_iter().collect()))
    }
}
