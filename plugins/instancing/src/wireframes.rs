//! Leaves all instances to Bevy while it is to draw a wireframe for every mesh.

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::lend_all_flat;

use crate::source::Sources;

/// In 2D, and in 3D.
fn are_global(world: &World) -> [bool; 2] {
    let flat = cfg_select! {
        feature = "2d" => world.get_resource::<bevy_sprite_render::Wireframe2dConfig>().is_some_and(|it| it.global),
        _ => false,
    };
    let solid = cfg_select! {
        feature = "3d" => world.get_resource::<bevy_pbr::wireframe::WireframeConfig>().is_some_and(|it| it.global),
        _ => false,
    };
    [flat, solid]
}

pub(crate) fn were_switched(world: &World, mut before: Local<[bool; 2]>) -> bool {
    core::mem::replace(&mut *before, are_global(world)) != *before
}

pub(crate) fn follow(world: &mut World) {
    let [flat, solid] = are_global(world);
    lend_all_flat(world, flat);
    Sources::scope(world, |_, sources| sources.groups.set_wireframes(solid));
}
