//! Culls the instances for the camera or light that is about to be drawn.

use bevy_ecs::prelude::*;
use bevy_pbr::ViewLightEntities;
use bevy_render::renderer::{RenderContext, ViewQuery};

use super::{
    draw::Draws,
    gpu::Gpu,
    layout::{DrawArgs, UNIFORM_STRIDE, WORKGROUP},
};

pub(super) fn cull_instances(
    view: ViewQuery<Option<&ViewLightEntities>>,
    gpu: Res<Gpu>,
    draws: Res<Draws>,
    mut context: RenderContext,
) {
    let root = view.entity();
    let Some(kernels) = gpu
        .kernels
        .as_ref()
        .filter(|_| draws.views.contains_key(&root))
    else {
        return;
    };
    let cascades = view
        .into_inner()
        .into_iter()
        .flat_map(|shadows| &shadows.lights);
    let cascades = cascades
        .filter_map(|cascade| draws.views.get(cascade))
        .filter(|slot| slot.output > 0);
    let views = core::iter::once(&draws.views[&root]).chain(cascades);

    let dispatches = views.flat_map(|view| {
        let pages = gpu.pages.iter().zip(&draws.pages).enumerate();
        let first = view.index * gpu.pages.len();
        pages.filter_map(move |(index, (page, prepared))| {
            let (output, empty) = prepared
                .outputs
                .get(view.output)
                .zip(page.empty_draws.get())?;
            Some((
                page,
                prepared,
                output,
                empty,
                (first + index) * UNIFORM_STRIDE,
            ))
        })
    });

    let encoder = context.command_encoder();
    for (_, prepared, output, empty, _) in dispatches.clone() {
        let bytes = prepared.drawn.len() * size_of::<DrawArgs>();
        encoder.copy_buffer_to_buffer(empty, 0, &output.draws, 0, bytes as u64);
    }
    let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
        label: Some("lineage cull"),
        timestamp_writes: None,
    });
    pass.set_pipeline(&kernels.cull.pipeline);
    for (page, _, output, _, params) in dispatches {
        pass.set_bind_group(0, &*output.cull, &[params as u32]);
        pass.dispatch_workgroups(page.slots.div_ceil(WORKGROUP), 1, 1);
    }
}
