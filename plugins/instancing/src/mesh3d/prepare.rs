//! The steps from this frame's views to their draws, in the order in which they run.

use bevy_ecs::prelude::*;
use bevy_pbr::MeshPipeline;
use bevy_render::render_resource::PipelineCache;

use super::{Renderer, catalog::Assets, output::limits_of, plan::PlannedView};
use crate::{
    compat::pbr::{
        occlusion::BevyOcclusion,
        phases,
        pipelines::{self, Joints},
        sorted::SortedPhases,
        views::{BevyViews, View},
    },
    gpu::{Failure, Gpu},
};

pub(super) fn describe_groups(mut renderer: ResMut<Renderer>, assets: Assets) {
    renderer.catalog.refresh(&assets);
}

pub(super) fn is_waiting(renderer: Option<Res<Renderer>>) -> bool {
    renderer.is_some_and(|renderer| renderer.catalog.is_waiting())
}

/// It follows [`specialize`], which at this point goes by the views of the last frame.
pub(super) fn keep_former_looks(
    mut renderer: ResMut<Renderer>,
    assets: Assets,
    mut cache: ResMut<PipelineCache>,
) {
    // Some devices compile at once.
    cache.process_queue();
    renderer.catalog.follow_pipelines(&cache);
    renderer.catalog.describe_stale(&assets);
}

pub(super) fn sort_meshes(renderer: ResMut<Renderer>, views: BevyViews, mut phases: SortedPhases) {
    let _span = tracing::debug_span!("sort_instances").entered();
    let Renderer {
        store,
        catalog,
        plan,
        sorted,
        ..
    } = renderer.into_inner();
    sorted.clear();
    sorted.horizons.limit = plan.horizons.room();
    if catalog.sorted > 0 && store.cells.live() > 0 {
        for camera in views.cameras() {
            sorted.add_camera(&camera, (store, catalog), plan.lod_error, &mut phases);
        }
    }
}

pub(super) fn list_views(
    mut renderer: ResMut<Renderer>,
    views: BevyViews,
    mut occlusion: BevyOcclusion,
    mut found: Local<Vec<View>>,
) {
    let Renderer { store, plan, .. } = &mut *renderer;
    plan.views.clear();
    if store.cells.live() == 0 {
        return;
    }
    views.list(&mut found);
    plan.views.extend(found.drain(..).map(|view| {
        let has_late_pass = occlusion.has_late_pass(&view);
        PlannedView {
            pyramid: has_late_pass.then(|| occlusion.pyramid(&view)).flatten(),
            has_late_pass,
            view,
            tolerance: None,
            portions: 0..0,
        }
    }));
    plan.share_out_room();
}

/// Asks for the pipelines of what is out of view too, so that they are ready when a camera turns.
pub(super) fn specialize(world: &mut World, mut passes: Local<Vec<pipelines::Pass>>) {
    world.resource_scope(|world, renderer: Mut<Renderer>| {
        let Renderer { catalog, plan, .. } = renderer.into_inner();
        passes.clear();
        let all = plan.views.iter().flat_map(|planned| planned.view.passes);
        for pass in all.flatten() {
            if !passes.contains(&pass) {
                passes.push(pass);
            }
        }
        for entry in catalog.shadings.iter_mut() {
            let (key, shading) = (&entry.key, &mut entry.value);
            for &pass in &*passes {
                if shading.pipelines.iter().all(|known| known.0 != pass) {
                    let pipeline = pipelines::specialize(world, key, &shading.material, pass);
                    shading.pipelines.push((pass, pipeline));
                }
            }
        }
    });
}

pub(super) fn plan_views(
    mut renderer: ResMut<Renderer>,
    gpu: Res<Gpu>,
    mesh_pipeline: Res<MeshPipeline>,
    cache: Res<PipelineCache>,
) {
    let _span = tracing::debug_span!("prepare_instances").entered();
    let Renderer {
        store,
        catalog,
        plan,
        sorted,
        output,
        meshes,
        ..
    } = &mut *renderer;
    let limits = limits_of(&gpu, store, plan);
    let layouts = &mesh_pipeline.mesh_layouts;
    let layout = |joints| {
        cache.get_bind_group_layout(match joints {
            Joints::None => &layouts.model_only,
            Joints::Present => &layouts.skinned,
            Joints::Both => &layouts.skinned_motion,
        })
    };
    loop {
        plan.make(store, catalog, sorted, limits);
        if plan.posing.shorten_shelves(store) {
            continue;
        }
        match output.prepare(&gpu, (store, plan), (limits, *meshes), layout) {
            Ok(()) => return,
            Err(Failure::OutOfMemory) if plan.horizons.economise() => output.free_records(),
            Err(failure) => return renderer.give_up(failure),
        }
    }
}

pub(super) fn add_phase_items(world: &mut World) {
    world.resource_scope(|world, renderer: Mut<Renderer>| {
        let plan = &renderer.plan;
        phases::set_items(world, |id, phase| {
            let planned = plan.views.iter().find(|planned| planned.view.id == id);
            let portions = planned
                .into_iter()
                .flat_map(|it| plan.unsorted_portions(it));
            let mut batches = portions.flat_map(|portion| &plan.batches[portion.batches.clone()]);
            batches.any(|batch| batch.pipeline(phase).is_some())
        });
    });
}
