//! What was drawn, in numbers.

use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

/// What instanced rendering did in the last frame.
#[derive(Resource, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Resource, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[non_exhaustive]
pub struct InstancingStats {
    /// The draw groups that are drawn, each of one mesh and one material, or of one image.
    /// Visibility ranges and levels of detail add none.
    pub groups: usize,
    /// The meshes and sprites in those draw groups, hidden instances included. A folded instance or
    /// a member of a swarm counts once for each that it shows.
    pub instances: usize,
    /// The entities that cannot be drawn by instancing, and that Bevy draws one by one.
    pub fallbacks: usize,
    /// The draw calls of all views and passes, of which a multi-draw is one. It lags a frame behind
    /// the others.
    pub draws: usize,
    /// The bytes that were sent to the GPU: instance data, and what has changed in the lists of the views.
    /// Those lists lag a frame behind.
    pub uploaded_bytes: usize,
    /// The size of the GPU buffers.
    pub gpu_bytes: u64,
    /// The meshes and prefabs whose levels of [`AutoLod`](crate::AutoLod) are still being made.
    pub simplifying: usize,
    /// The animation clips that are still being baked.
    pub baking: usize,
}

/// The 3D and the 2D extraction each add their share.
pub(crate) fn reset(mut world: ResMut<bevy_render::MainWorld>) {
    *world.resource_mut() = InstancingStats::default();
}
