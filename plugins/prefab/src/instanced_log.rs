//! Tells the renderer and the search index of new [`Instanced`](crate::Instanced) entities.
//!
//! An observer of `Add` would have Bevy look every component of every part up in a map.

use bevy_ecs::{prelude::*, world::DeferredWorld};
use bevy_lineage_support::internal::reset;
use bevy_transform::components::GlobalTransform;

use crate::components::Instanced;

/// The entities that may have got or lost `Instanced`, or be drawn differently. They are listed
/// only while this exists.
#[derive(Resource, Default)]
pub struct InstancedLog {
    pub(crate) entities: Vec<Entity>,
    /// For each reader, how many of the entities it has taken.
    taken: Vec<usize>,
}

/// One of those who read the [`InstancedLog`]. Each must go on taking, or the log grows for ever.
#[derive(Clone, Copy)]
pub struct LogReader(usize);

impl InstancedLog {
    /// A reader of what is logged from now on.
    pub fn add_reader(&mut self) -> LogReader {
        self.taken.push(self.entities.len());
        LogReader(self.taken.len() - 1)
    }

    /// What a reader has not taken yet.
    pub fn unread(&self, reader: LogReader) -> &[Entity] {
        &self.entities[self.taken[reader.0]..]
    }

    /// Adds that to a list.
    pub fn take(&mut self, reader: LogReader, list: &mut Vec<Entity>) {
        list.extend(self.unread(reader));
        self.taken[reader.0] = self.entities.len();
        let by_all = self.taken.iter().copied().min().unwrap_or_default();
        self.taken.iter_mut().for_each(|count| *count -= by_all);
        self.entities.drain(..by_all);
        if self.entities.is_empty() {
            reset(&mut self.entities);
        }
    }

    /// Whether an entity is the last that was logged, and no reader has taken it yet.
    fn ends_with(&self, entity: Entity) -> bool {
        self.entities.last() == Some(&entity) && !self.taken.contains(&self.entities.len())
    }
}

/// Where some entities were in the last frame, in which their meshes were drawn in another way:
/// they have been folded or unfolded. They are listed only while this exists.
#[derive(Resource, Default)]
pub struct FormerPlaces(pub Vec<(Entity, GlobalTransform)>);

/// Lists an instance that has gone, or has gained or lost a component that matters to its look.
pub fn log_if_instanced(world: &mut DeferredWorld, entity: Entity) {
    if world.get::<Instanced>(entity).is_some()
        && let Some(mut log) = world.get_resource_mut::<InstancedLog>()
        && !log.ends_with(entity)
    {
        log.entities.push(entity);
    }
}
