//! Draws the batches: all that a view has in a phase that is not sorted, or those of one sorted
//! item.

use core::sync::atomic::Ordering::Relaxed;

use bevy_ecs::{
    prelude::*,
    system::{SystemParamItem, lifetimeless::SRes},
};
use bevy_pbr::{MATERIAL_BIND_GROUP_INDEX, MaterialBindGroupAllocators, PrepassViewBindGroup};
use bevy_render::{
    mesh::allocator::MeshAllocator,
    render_phase::{PhaseItem, RenderCommand, RenderCommandResult, TrackedRenderPass},
    render_resource::PipelineCache,
    renderer::{RenderAdapterInfo, RenderDevice},
};

use super::{Renderer, plan::Batch};
use crate::compat::{
    device::counts_draws_in_buffer,
    items::index_of,
    pbr::{phases::MeshPhase, pipelines::Pipeline, record::RECORD_BIND_GROUP},
};

type Resources = (
    SRes<Renderer>,
    SRes<PipelineCache>,
    SRes<MeshAllocator>,
    SRes<MaterialBindGroupAllocators>,
    Option<SRes<PrepassViewBindGroup>>,
    (SRes<RenderDevice>, SRes<RenderAdapterInfo>),
);

pub(super) struct DrawSorted;

impl<P: PhaseItem> RenderCommand<P> for DrawSorted {
    type Param = Resources;
    type ViewQuery = ();
    type ItemQuery = ();

    fn render<'w>(
        item: &P,
        (): (),
        _: Option<()>,
        resources: SystemParamItem<'w, '_, Resources>,
        pass: &mut TrackedRenderPass<'w>,
    ) -> RenderCommandResult {
        let painter = Painter::new(resources);
        let Renderer { plan, output, .. } = painter.renderer;
        let Some(batches) = plan.sorted_batches.get(index_of(item)) else {
            return RenderCommandResult::Skip;
        };
        let draw = |batch: &[Batch]| painter.draw(pass, batch, batch[0].pipelines[0]?);
        let calls = plan.batches[batches.clone()]
            .chunks(1)
            .filter_map(draw)
            .sum();
        output.draw_count.fetch_add(calls, Relaxed);
        RenderCommandResult::Success
    }
}

pub(super) struct DrawBatches;

impl<P: MeshPhase> RenderCommand<P> for DrawBatches {
    type Param = Resources;
    type ViewQuery = Entity;
    type ItemQuery = ();

    fn render<'w>(
        _: &P,
        view: Entity,
        _: Option<()>,
        resources: SystemParamItem<'w, '_, Resources>,
        pass: &mut TrackedRenderPass<'w>,
    ) -> RenderCommandResult {
        let painter = Painter::new(resources);
        let Renderer { plan, output, .. } = painter.renderer;
        let Some(planned) = plan.views.iter().find(|each| each.view.entity == view) else {
            return RenderCommandResult::Skip;
        };
        let mut calls = 0;
        for portion in plan.unsorted_portions(planned) {
            // A pass that only writes depth draws batches together whose materials differ.
            let are_alike = |a: &Batch, b: &Batch| {
                let pipeline = a.pipeline(P::PHASE);
                pipeline.is_some_and(|pipeline| !pipeline.reads_material)
                    && (pipeline, a.geometry.slabs) == (b.pipeline(P::PHASE), b.geometry.slabs)
                    && !output.binds_each_bin
            };
            for alike in plan.batches[portion.batches.clone()].chunk_by(are_alike) {
                let drawn = (alike[0].pipeline(P::PHASE))
                    .and_then(|pipeline| painter.draw(pass, alike, pipeline));
                calls += drawn.unwrap_or(0);
            }
        }
        output.draw_count.fetch_add(calls, Relaxed);
        RenderCommandResult::Success
    }
}

struct Painter<'w> {
    renderer: &'w Renderer,
    cache: &'w PipelineCache,
    meshes: &'w MeshAllocator,
    materials: &'w MaterialBindGroupAllocators,
    prepass: Option<&'w PrepassViewBindGroup>,
    is_counted: bool,
}

impl<'w> Painter<'w> {
    fn new(
        (renderer, cache, meshes, materials, prepass, (device, adapter)): SystemParamItem<
            'w,
            '_,
            Resources,
        >,
    ) -> Self {
        Self {
            renderer: renderer.into_inner(),
            cache: cache.into_inner(),
            meshes: meshes.into_inner(),
            materials: materials.into_inner(),
            prepass: prepass.map(Res::into_inner),
            is_counted: counts_draws_in_buffer(&device, &adapter),
        }
    }

    /// Returns the number of calls. `None` while the pipeline is being compiled, as Bevy's own
    /// meshes wait for it too.
    fn draw(
        &self,
        pass: &mut TrackedRenderPass<'w>,
        batches: &[Batch],
        pipeline: Pipeline,
    ) -> Option<usize> {
        let (batch, output) = (&batches[0], &self.renderer.output);
        let material = if pipeline.reads_material {
            let shading = &self.renderer.catalog.shadings[batch.shading].key;
            let slabs = self.materials.get(&shading.material_type)?;
            slabs.get(batch.material_slab.into())?.bind_group()?
        } else {
            &self.prepass?.empty_bind_group
        };
        pass.set_render_pipeline(self.cache.get_render_pipeline(pipeline.id)?);
        pass.set_bind_group(
            RECORD_BIND_GROUP,
            output.record_binding(batch, pipeline.joints)?,
            &[],
        );
        pass.set_bind_group(MATERIAL_BIND_GROUP_INDEX, material, &[]);
        pass.set_vertex_buffer(
            0,
            self.meshes.mesh_vertex_slice(&batch.mesh)?.buffer.slice(..),
        );

        let (arguments, count_at) = (output.results.get()?, 0);
        let offset = u64::from(batch.arguments_at) * size_of::<u32>() as u64;
        let bins = batches.iter().map(|batch| batch.bins).sum();
        if let Some(format) = batch.geometry.index_format {
            let indices = self.meshes.mesh_index_slice(&batch.mesh)?;
            pass.set_index_buffer(indices.buffer.slice(..), format);
        }
        if batch.is_sorted && (output.binds_each_bin || bins == 1) {
            self.draw_directly(pass, batch);
            return Some(bins as usize);
        }
        // The first of the arguments is a count that is never too low, so `bins` decides.
        match (batch.geometry.index_format, self.is_counted) {
            (Some(_), true) => {
                pass.multi_draw_indexed_indirect_count(arguments, offset, arguments, count_at, bins)
            }
            (Some(_), false) => pass.multi_draw_indexed_indirect(arguments, offset, bins),
            (None, true) => {
                pass.multi_draw_indirect_count(arguments, offset, arguments, count_at, bins)
            }
            (None, false) => pass.multi_draw_indirect(arguments, offset, bins),
        }
        Some(1)
    }

    /// A direct draw can name its first instance on every device.
    fn draw_directly(&self, pass: &mut TrackedRenderPass<'w>, batch: &Batch) {
        let arguments = &self.renderer.plan.arguments[batch.arguments_at as usize..];
        let words = 4 + usize::from(batch.geometry.index_format.is_some());
        for bin in arguments.chunks(words).take(batch.bins as usize) {
            let (count, instances) = (bin[0], bin[words - 1]..bin[words - 1] + bin[1]);
            match batch.geometry.index_format {
                Some(_) => pass.draw_indexed(bin[2]..bin[2] + count, bin[3] as i32, instances),
                None => pass.draw(bin[2]..bin[2] + count, instances),
            }
        }
    }
}
