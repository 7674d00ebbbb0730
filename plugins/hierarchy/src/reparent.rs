//! Reparenting that keeps an entity where it is in the world.

use bevy_ecs::prelude::*;
use bevy_transform::components::{GlobalTransform, Transform};
use tracing::error;

use crate::{cycle, path::full_path, tree::Tree};

/// From the `Transform`s, because `GlobalTransform` is a frame old for whatever has just moved.
fn world_transform(world: &World, entity: Entity) -> GlobalTransform {
    core::iter::once(entity)
        .chain(world.ancestors(entity))
        .map_while(|entity| world.get::<Transform>(entity))
        .fold(GlobalTransform::IDENTITY, |below, &local| {
            GlobalTransform::from(local) * below
        })
}

pub(crate) fn reparent_in_place(world: &mut World, child: Entity, parent: Option<Entity>) {
    let mut above = GlobalTransform::IDENTITY;
    if let Some(parent) = parent {
        if !world.exists(parent) {
            let child = full_path(world, child);
            error!("{child} keeps its place, because its new parent {parent} does not exist.");
            return;
        }
        if cycle::is_within(world, parent, child) {
            cycle::log_refusal(world, child, parent);
            return;
        }
        above = world_transform(world, parent);
    }

    let local = world_transform(world, child).reparented_to(&above);
    if !above.affine().inverse().is_finite()
        && let Some(parent) = parent
    {
        error!(
            "{} keeps its place, because no transform holds it still under {}, which is scaled \
             to zero. Insert `ChildOf` instead.",
            full_path(world, child),
            full_path(world, parent),
        );
        return;
    }
    let mut entity = world.entity_mut(child);
    if let Some(mut transform) = entity.get_mut::<Transform>() {
        // A child that is scaled to zero has no rotation to recover.
        let rotation = Some(local.rotation).filter(|rotation| rotation.is_finite());
        *transform = local.with_rotation(rotation.unwrap_or(transform.rotation));
    }
    match parent {
        Some(parent) => entity.insert(ChildOf(parent)),
        None => entity.remove::<ChildOf>(),
    };
}
