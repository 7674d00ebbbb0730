//! Culls and draws the 3D meshes of the store.
//!
//! Draw groups that share a pipeline, the buffers of their meshes and the bind group of their
//! materials form a *batch*, which is one multi-draw. In it, each mesh has a *bin*: one indirect
//! draw, with room for the records of its instances.
//!
//! For each view, [`plan`] culls the cells on the CPU and counts the meshes that are left, which
//! tells which bins the view has and how large each may get. [`cull`] then tests those meshes on
//! the GPU and writes a record for each that passes, and [`draw`] draws the batches. Nothing is
//! read back, so a view that appears or turns shows everything at once.
//!
//! Blended meshes take another way through the same buffers, which [`sorted`] describes.

mod catalog;
mod counts;
mod cull;
mod draw;
mod extract;
mod horizon;
mod items;
mod large;
mod output;
mod plan;
mod posing;
mod prepare;
mod sight;
mod sorted;
mod tally;

use bevy_app::SubApp;
use bevy_core_pipeline::{
    core_2d::Transparent2d,
    core_3d::{Opaque3d, Transparent3d},
    schedule::Core3d,
};
use bevy_ecs::prelude::*;
use bevy_lineage_support::internal::Turn;
use bevy_pbr::{
    MaterialExtractionSystems, MeshExtractionSystems, RenderMaterialInstances, Transmissive3d,
};
use bevy_render::{
    ExtractSchedule, GpuResourceAppExt, Render, RenderSystems,
    render_phase::{DrawFunctions, sort_phase_system},
};
use tracing::error;

use crate::{
    Stage,
    compat::{occlusion::around_passes, phases},
    gpu::Failure,
    stats,
    store::Store,
};

/// All that the render world has of 3D instances. A lost device takes it along.
#[derive(Resource, Default)]
struct Renderer {
    store: Store,
    catalog: catalog::Catalog,
    plan: plan::Plan,
    sorted: sorted::Sorted,
    output: output::Output,
    /// Whether it has been told of all draw groups and members, and now needs only the changes.
    is_filled: bool,
    /// Whether Bevy draws all instances at present.
    stands_back: bool,
    /// The number of meshes in the main world.
    meshes: u64,
    /// The number at which memory ran out. Nothing is tried until there are fewer.
    failed_at: Option<u64>,
}

impl Renderer {
    /// Gives all the memory back, so that Bevy can go on drawing everything else.
    fn give_up(&mut self, failure: Failure) {
        let meshes = self.meshes;
        *self = Self::default();
        if let Failure::OutOfMemory = failure {
            error!(
                "Instanced prefabs are not drawn, because the GPU has no memory for {meshes} instances. \
                 They come back once there are fewer. Despawn some, or use fewer shadow cascades."
            );
            self.failed_at = Some(meshes);
        }
    }
}

/// Whether a render app has Bevy's 3D mesh renderer.
pub(crate) fn is_in(render_app: &SubApp) -> bool {
    let world = render_app.world();
    world.contains_resource::<DrawFunctions<Opaque3d>>()
        && world.contains_resource::<RenderMaterialInstances>()
}

pub(crate) fn add_to(render_app: &mut SubApp) {
    let culling = around_passes(
        cull::cull_early.into_configs(),
        cull::cull_late.into_configs(),
        cull::join_passes.into_configs(),
    );
    render_app
        .init_gpu_resource::<Renderer>()
        // Where the CPU builds Bevy's records, a new mesh may otherwise have another's material for
        // one frame. Unfolding an instance that falls back would flicker.
        .configure_sets(
            ExtractSchedule,
            MeshExtractionSystems.after(MaterialExtractionSystems),
        )
        .add_systems(
            ExtractSchedule,
            extract::extract_instances
                .in_set(Stage::Extract)
                .after(stats::reset)
                .after(Turn::Second)
                .ambiguous_with_all(),
        )
        .add_systems(
            Render,
            (
                prepare::describe_groups,
                (prepare::specialize, prepare::keep_former_looks)
                    .chain()
                    .run_if(prepare::is_waiting),
                prepare::sort_meshes,
            )
                .chain()
                .in_set(RenderSystems::PhaseSort)
                .after(sort_phase_system::<Transparent3d>)
                .after(sort_phase_system::<Transmissive3d>)
                .after(sort_phase_system::<Transparent2d>)
                .ambiguous_with_all(),
        )
        .add_systems(
            Render,
            (
                prepare::list_views,
                prepare::specialize,
                prepare::plan_views,
                prepare::add_phase_items,
            )
                .chain()
                .in_set(RenderSystems::PrepareBindGroups)
                .after(Turn::First)
                .ambiguous_with_all(),
        )
        .add_systems(Core3d, culling.in_set(Stage::Cull).ambiguous_with_all());
    phases::add_draw_command::<draw::DrawBatches>(render_app.world_mut());
    crate::compat::sorted::add_draw_command::<draw::DrawSorted>(render_app.world_mut());
}
