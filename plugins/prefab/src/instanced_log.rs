//! Tells the renderer of new [`Instanced`](crate::Instanced) entities.
//!
//! An observer of `Add` would have Bevy look every component of every part up in a map.

use bevy_ecs::{prelude::*, world::DeferredWorld};
use bevy_transform::components::GlobalTransform;

use crate::components::Instanced;

/// The entities that may have got or lost `Instanced`, or be drawn differently. They are listed only
/// while this exists.
#[derive(Resource, Default)]
pub struct InstancedLog(pub Vec<Entity>);

/// Where some entities were in the last frame, in which their meshes were drawn in another way: they
/// have been folded or unfolded. They are listed only while this exists.
#[derive(Resource, Default)]
pub struct FormerPlaces(pub Vec<(Entity, GlobalTransform)>);

/// Lists an instance that has gone, or has gained or lost a component that matters to its look.
pub fn log_if_instanced(world: &mut DeferredWorld, entity: Entity) {
    if world.get::<Instanced>(entity).is_some()
        && let Some(mut log) = world.get_resource_mut::<InstancedLog>()
        && log.0.last() != Some(&entity)
    {
        log.0.push(entity);
    }
}
