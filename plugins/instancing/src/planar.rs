//! Sprites and 2D meshes.
//!
//! They are blended in the order of their z, which no culling on the GPU would keep. So the CPU
//! does that work, and does it again only for what has changed:
//!
//! 1. [`spans`] cuts the rows of the tables into spans, each of one *batch*: an image, or a mesh
//!    and a material. [`shown`] finds the rows of each that a camera sees, and whether they have
//!    changed.
//! 2. [`stacking`] sorts the rows of the batches that have changed, and writes the records that
//!    Bevy's own 2D pipelines take. [`frame`] keeps the others.
//! 3. [`queue`] merges the batches by z, and [`draw`] draws as many records at a time as that
//!    allows.

mod draw;
mod extract;
mod frame;
mod handover;
mod loose;
mod pipeline;
mod quads;
mod queue;
mod records;
mod shown;
mod sight;
mod span;
mod spans;
mod stacking;

use bevy_app::App;
use bevy_asset::embedded_asset;
use bevy_core_pipeline::core_2d::Transparent2d;
use bevy_ecs::prelude::*;
use bevy_lineage_support::internal::Turn;
use bevy_render::{
    ExtractSchedule, GpuResourceAppExt, Render, RenderApp, RenderSystems,
    batching::no_gpu_preprocessing::write_batched_instance_buffer,
    render_phase::{DrawFunctions, sort_phase_system},
};
use bevy_sprite_render::{ExtractedSprites, Mesh2dPipeline};

use crate::{Stage, stats};

/// Does nothing and returns `false` in an app without Bevy's sprite renderer.
pub(crate) fn add_to(app: &mut App) -> bool {
    let render_app = app.sub_app_mut(RenderApp);
    let world = render_app.world();
    if !world.contains_resource::<ExtractedSprites>()
        || !world.contains_resource::<DrawFunctions<Transparent2d>>()
    {
        return false;
    }
    render_app
        .init_resource::<frame::Frame>()
        .init_gpu_resource::<frame::Frame>()
        .init_gpu_resource::<handover::Tail>()
        .init_gpu_resource::<extract::Buffers>()
        .init_gpu_resource::<pipeline::SpritePipelines>()
        .add_systems(
            ExtractSchedule,
            extract::extract
                .in_set(Stage::Extract)
                .after(stats::reset)
                .before(Turn::Second)
                .ambiguous_with_all(),
        )
        .add_systems(
            Render,
            (
                queue::queue
                    .in_set(RenderSystems::PhaseSort)
                    .before(sort_phase_system::<Transparent2d>),
                handover::hand_over_meshes
                    .in_set(RenderSystems::PrepareResourcesFlush)
                    .before(write_batched_instance_buffer::<Mesh2dPipeline>),
                draw::bind_images
                    .in_set(RenderSystems::PrepareBindGroups)
                    .in_set(Turn::First),
            )
                .ambiguous_with_all(),
        );
    draw::install(render_app.world_mut());

    embedded_asset!(app, "planar/flat.wgsl");
    true
}
