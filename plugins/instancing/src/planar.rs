//! Sprites and 2D meshes.
//!
//! They are blended in the order of their z, which no culling on the GPU would keep. So each frame
//! reads the tables, writes the records that Bevy's own 2D pipelines take, sorted within each
//! *batch* (an image, or a mesh and a material), and draws as many at a time as the order allows.

mod draw;
mod extract;
mod frame;
mod pipeline;
mod quads;
mod queue;
mod records;
mod scene;

use bevy_app::{App, SubApp};
use bevy_asset::embedded_asset;
use bevy_core_pipeline::core_2d::Transparent2d;
use bevy_ecs::prelude::*;
use bevy_render::{
    ExtractSchedule, GpuResourceAppExt, Render, RenderApp, RenderSystems,
    render_phase::{DrawFunctions, sort_phase_system},
};
use bevy_sprite_render::ExtractedSprites;

use crate::{InstancingSystems, stats};

/// Whether a render app has Bevy's sprite renderer.
pub(crate) fn is_in(render_app: &SubApp) -> bool {
    let world = render_app.world();
    world.contains_resource::<ExtractedSprites>()
        && world.contains_resource::<DrawFunctions<Transparent2d>>()
}

pub(crate) fn add_to(app: &mut App) {
    let render_app = app.sub_app_mut(RenderApp);
    render_app
        .init_resource::<frame::Frame>()
        .init_gpu_resource::<extract::Buffers>()
        .init_gpu_resource::<pipeline::SpritePipelines>()
        .add_systems(
            ExtractSchedule,
            extract::extract
                .in_set(InstancingSystems::Extract)
                .after(stats::reset)
                .ambiguous_with_all(),
        )
        .add_systems(
            Render,
            (
                queue::queue
                    .in_set(RenderSystems::PhaseSort)
                    .before(sort_phase_system::<Transparent2d>),
                draw::hand_over_meshes.in_set(RenderSystems::PrepareResources),
                draw::bind_images.in_set(RenderSystems::PrepareBindGroups),
            )
                .ambiguous_with_all(),
        );
    draw::install(render_app.world_mut());

    embedded_asset!(app, "planar/flat.wgsl");
}
