//! Finds instances by where they are, with or without a renderer.
//!
//! The *index* has an *entry* for each entity that shows something, for each instance's root, and
//! for each member of a swarm. An entry is a box in the world, and a *figure*: what is in that box.
//! All entries that look alike share one figure. The entries are kept in cells like the renderer's
//! slots, and by the same code, but not in the same cells: those are in the render world, and lack
//! what is not drawn by instancing in 3D.
//!
//! The index is made when a system first needs it, and follows the world once a frame. It keeps
//! copies of all that it needs of prefabs, cameras and swarms, so a system that asks may write
//! those.

mod body;
mod entries;
mod figure;
mod index;
mod outline;
mod param;
mod reader;
mod region;
mod swarms;
mod sweep;
mod view;

use bevy_app::{App, PostUpdate};
use bevy_asset::AssetEventSystems;
use bevy_camera::visibility::VisibilitySystems;
use bevy_ecs::prelude::*;
use bevy_transform::TransformSystems;

use crate::InstancingSystems;
pub(crate) use index::Index;
pub use param::InstanceSearch;
#[cfg(feature = "picking")]
pub(crate) use {
    body::{Joints, Piece},
    reader::{Awake, Reader, Target},
    view::View,
};

pub(crate) fn add_to(app: &mut App) {
    if let Some(wanted) = app.world_mut().remove_resource::<reader::WantedEarly>() {
        Index::wake(app.world_mut(), wanted.with_swarms);
    }
    app.add_systems(
        PostUpdate,
        index::follow
            .run_if(resource_exists::<Index>)
            .in_set(InstancingSystems::Index)
            .after(InstancingSystems::Assign)
            .after(InstancingSystems::Bounds)
            .after(InstancingSystems::Place)
            .after(bevy_camera::visibility::check_visibility_gpu_culling)
            .after(TransformSystems::Propagate)
            .after(VisibilitySystems::UpdateFrusta)
            .after(AssetEventSystems)
            .ambiguous_with_all(),
    );
}
