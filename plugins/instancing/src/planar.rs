//! Sprites and 2D meshes.
//!
//! They are blended in the order of their z, which no culling on the GPU would keep. So each frame
//! reads the tables, writes the records that Bevy's own 2D pipelines take, sorted within each
//! *batch* (an image, or a mesh and a material), and draws as many at a time as the order allows.

mod draw;
mod extract;
mod frame;
mod pipeline;
mod proxies;
mod quads;
mod queue;
mod records;
mod rows;
mod runs;
mod scene;

use bevy_app::{App, PostUpdate};
use bevy_asset::{AssetEventSystems, embedded_asset};
use bevy_core_pipeline::core_2d::Transparent2d;
use bevy_ecs::prelude::*;
use bevy_render::{
    ExtractSchedule, GpuResourceAppExt, Render, RenderApp, RenderSystems,
    render_phase::{DrawFunctions, sort_phase_system},
};
use bevy_sprite_render::ExtractedSprites;
use bevy_transform::{TransformSystems, components::GlobalTransform};

use crate::{InstancingSystems, stats, swarms};

/// Whether an entity is among those that are drawn here.
pub(crate) fn draws(world: &World, entity: Entity) -> bool {
    let (reader, transform) = (
        world.get_resource::<runs::Reader>(),
        world.get::<GlobalTransform>(entity),
    );
    let mut found = false;
    if let Some((reader, transform)) = reader.zip(transform) {
        reader.visit(world, |run| {
            found |= matches!(run.rows.places, rows::Places::Entities(all) if all.as_ptr_range().contains(&core::ptr::from_ref(transform)));
        });
    }
    found
}

/// Does nothing in an app without Bevy's sprite renderer.
pub(crate) fn add_to(app: &mut App) {
    let Some(render_app) = app.get_sub_app_mut(RenderApp).filter(|render_app| {
        let world = render_app.world();
        world.contains_resource::<ExtractedSprites>()
            && world.contains_resource::<DrawFunctions<Transparent2d>>()
    }) else {
        return;
    };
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
    app.init_resource::<runs::Reader>()
        .init_resource::<proxies::Proxies>()
        .add_systems(
            PostUpdate,
            proxies::maintain
                .in_set(InstancingSystems::Assign)
                .after(swarms::find_parts)
                .before(TransformSystems::Propagate)
                .before(AssetEventSystems)
                .ambiguous_with_all(),
        );
}
