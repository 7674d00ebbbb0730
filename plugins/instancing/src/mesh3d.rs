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
mod kernels;
mod large;
mod output;
mod plan;
mod posing;
mod prepare;
mod sight;
mod sorted;
mod switches;
mod tally;
mod thinning;

use bevy_app::{App, PostUpdate, SubApp};
use bevy_asset::AssetEventSystems;
use bevy_camera::visibility::{VisibilitySystems, check_visibility_ranges};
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
    ExtractSchedule, GpuResourceAppExt, Render, RenderApp, RenderSystems,
    render_phase::{DrawFunctions, sort_phase_system},
};
use bevy_transform::TransformSystems;
use tracing::error;

use crate::{
    Stage,
    compat::pbr::{occlusion::around_passes, phases},
    gpu::Failure,
    source, stats,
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
    /// Whether levels of detail were being made in the last frame.
    has_simplified: bool,
    /// The number of meshes in the main world.
    meshes: u64,
    /// The number at which memory ran out. Nothing is tried until there are fewer.
    failed_at: Option<u64>,
}

impl Renderer {
    /// For when the device has had no memory for one of the buffers, and it is not known which.
    fn start_with_less(&mut self) {
        if !self.plan.horizons.economise_blindly() {
            return self.give_up(Failure::OutOfMemory);
        }
        let horizons = core::mem::take(&mut self.plan.horizons);
        *self = Self::default();
        self.plan.horizons = horizons;
    }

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

/// Does nothing and returns `false` in an app without Bevy's 3D mesh renderer.
pub(crate) fn add_to(app: &mut App) -> bool {
    let render_app = app.sub_app_mut(RenderApp);
    let world = render_app.world();
    let is_drawn = world.contains_resource::<DrawFunctions<Opaque3d>>()
        && world.contains_resource::<RenderMaterialInstances>();
    if is_drawn {
        add_drawing(render_app);
        add_upkeep(app);
    }
    is_drawn
}

/// Follows the edits of meshes and materials, and moves the stand-ins.
fn add_upkeep(app: &mut App) {
    app.add_systems(
        PostUpdate,
        source::assets::follow_assets
            .run_if(source::assets::must_follow_assets)
            .in_set(Stage::Bounds)
            .after(AssetEventSystems)
            .before(source::measure_meshes)
            .ambiguous_with_all(),
    )
    .add_systems(
        PostUpdate,
        source::stand_ins::place_stand_ins
            .run_if(source::has_stand_ins)
            .in_set(Stage::Place)
            .after(Stage::Bounds)
            .after(TransformSystems::Propagate)
            .after(VisibilitySystems::VisibilityPropagate)
            .before(VisibilitySystems::CheckVisibility)
            .before(VisibilitySystems::CalculateBounds)
            .before(check_visibility_ranges)
            .ambiguous_with_all(),
    );
}

fn add_drawing(render_app: &mut SubApp) {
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
    crate::compat::pbr::sorted::add_draw_command::<draw::DrawSorted>(render_app.world_mut());
}
