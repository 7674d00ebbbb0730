//! Draws sprites from our buffers, and has Bevy draw a proxy's whole batch in its place.

use core::{ops::Range, sync::atomic::Ordering::Relaxed};

use bevy_core_pipeline::core_2d::{AlphaMask2d, Opaque2d, Transparent2d};
use bevy_ecs::{prelude::*, system::lifetimeless::SRes};
use bevy_render::{
    batching::no_gpu_preprocessing::BatchedInstanceBuffer,
    render_asset::RenderAssets,
    render_phase::{
        Draw, DrawError, DrawFunctions, PhaseItem, PhaseItemExtraIndex, RenderCommand,
        RenderCommandResult, RenderCommandState, TrackedRenderPass,
    },
    render_resource::{BindGroupEntries, PipelineCache},
    renderer::RenderDevice,
    texture::GpuImage,
};
use bevy_sprite_render::{Mesh2dUniform, SetSpriteViewBindGroup};

use super::{
    extract::Buffers,
    frame::{Batch, Frame, HandedOver, Paint},
    pipeline::SpritePipelines,
    records::Style,
};
use crate::compat::phases::wrap_draw_functions;

pub(super) fn bind_images(
    mut frame: ResMut<Frame>,
    images: Res<RenderAssets<GpuImage>>,
    (pipelines, cache, device): (Res<SpritePipelines>, Res<PipelineCache>, Res<RenderDevice>),
) {
    for batch in &mut frame.batches {
        if let Paint::Image(id) = batch.paint
            && let Some((image, layout)) = images.get(id).zip(pipelines.image_layout.as_ref())
        {
            let entries = BindGroupEntries::sequential((&image.texture_view, &image.sampler));
            batch.image = Some(device.create_bind_group(
                "lineage sprite",
                &cache.get_bind_group_layout(layout),
                &entries,
            ));
        }
    }
}

/// Adds the mesh records to Bevy's, so that any material's own draw function finds them.
pub(super) fn hand_over_meshes(
    mut frame: ResMut<Frame>,
    mut buffer: ResMut<BatchedInstanceBuffer<Mesh2dUniform>>,
) {
    let Frame {
        meshes,
        handed_over,
        ..
    } = &mut *frame;
    for (ours, record) in (0..).zip(meshes.drain(..)) {
        let place = buffer.push(record);
        let binding = PhaseItemExtraIndex::maybe_dynamic_offset(place.dynamic_offset);
        match handed_over.last_mut() {
            Some(last) if last.binding == binding => last.ours.end += 1,
            _ => handed_over.push(HandedOver {
                ours: ours..ours + 1,
                first: place.index,
                binding,
            }),
        }
    }
}

pub(super) type DrawSprites = (SetSpriteViewBindGroup<0>, DrawQuads);

pub(super) struct DrawQuads;

impl RenderCommand<Transparent2d> for DrawQuads {
    type Param = (SRes<Frame>, SRes<Buffers>, SRes<PipelineCache>);
    type ViewQuery = ();
    type ItemQuery = ();

    fn render<'w>(
        item: &Transparent2d,
        (): (),
        _: Option<()>,
        (frame, buffers, cache): (Res<'w, Frame>, Res<'w, Buffers>, Res<'w, PipelineCache>),
        pass: &mut TrackedRenderPass<'w>,
    ) -> RenderCommandResult {
        let (frame, buffers, cache) =
            (frame.into_inner(), buffers.into_inner(), cache.into_inner());
        let Some((item, indices)) = frame
            .items
            .get(item.entity().index_u32() as usize)
            .zip(buffers.indices.get())
        else {
            return RenderCommandResult::Skip;
        };
        pass.set_index_buffer(indices.slice(..), wgpu::IndexFormat::Uint32);
        for &(batch, records) in &frame.draws[item.draws.clone()] {
            let (buffer, pipeline) = match records.style {
                None => (&buffers.records, item.pipelines[0]),
                Some(style) if frame.styles[style as usize].has_sides() => {
                    (&buffers.flat, item.pipelines[1])
                }
                Some(_) => (&buffers.flat, item.pipelines[2]),
            };
            let (Some(image), Some(vertices), Some(pipeline)) = (
                &frame.batches[batch].image,
                buffer.get(),
                cache.get_render_pipeline(pipeline),
            ) else {
                continue;
            };
            pass.set_render_pipeline(pipeline);
            pass.set_bind_group(1, image, &[]);
            pass.set_vertex_buffer(0, vertices.slice(..));
            if let Some((style, styles)) = records.style.zip(buffers.styles.get()) {
                let start = u64::from(style) * size_of::<Style>() as u64;
                let sides = match frame.styles[style as usize].has_sides() {
                    true => styles.slice(start + Style::SIDES_OFFSET..),
                    false => vertices.slice(frame.sides_start..),
                };
                pass.set_vertex_buffer(1, sides);
                pass.set_vertex_buffer(2, styles.slice(start..));
            }
            pass.draw_indexed(0..6, 0, records.range());
            frame.draw_count.fetch_add(1, Relaxed);
        }
        RenderCommandResult::Success
    }
}

/// A phase in which proxies are queued.
trait MeshPhase: PhaseItem {
    /// The mesh records that an item of a proxy stands for.
    fn records(&self, frame: &Frame, batch: &Batch) -> Option<Range<u32>>;

    fn with(&self, batch_range: Range<u32>, extra_index: PhaseItemExtraIndex) -> Self;
}

macro_rules! impl_binned_phase {
    ($($phase:ty),+) => {$(
        impl MeshPhase for $phase {
            fn records(&self, frame: &Frame, batch: &Batch) -> Option<Range<u32>> {
                let layers = &frame.layers[batch.stack.clone()];
                Some(layers.first()?.records.first..layers.last()?.records.range().end)
            }

            fn with(&self, batch_range: Range<u32>, extra_index: PhaseItemExtraIndex) -> Self {
                Self { bin_key: self.bin_key.clone(), batch_range, extra_index, ..*self }
            }
        }
    )+};
}
impl_binned_phase!(Opaque2d, AlphaMask2d);

impl MeshPhase for Transparent2d {
    /// Bevy's own item for the proxy has no index, and stands for nothing.
    fn records(&self, frame: &Frame, _: &Batch) -> Option<Range<u32>> {
        let item = frame.items.get(self.entity().index_u32() as usize)?;
        Some(frame.draws[item.draws.clone()].first()?.1.range())
    }

    fn with(&self, batch_range: Range<u32>, extra_index: PhaseItemExtraIndex) -> Self {
        Self {
            batch_range,
            extra_index,
            ..*self
        }
    }
}

/// Wraps one of Bevy's draw functions.
struct Router<P>(Box<dyn Draw<P>>);

impl<P: MeshPhase> Draw<P> for Router<P> {
    fn prepare(&mut self, world: &World) {
        self.0.prepare(world);
    }

    fn draw<'w>(
        &mut self,
        world: &'w World,
        pass: &mut TrackedRenderPass<'w>,
        view: Entity,
        item: &P,
    ) -> Result<(), DrawError> {
        let frame = world.resource::<Frame>();
        let Some(&batch) = frame.batch_of_proxy.get(&item.main_entity()) else {
            return self.0.draw(world, pass, view, item);
        };
        let records = item
            .records(frame, &frame.batches[batch])
            .unwrap_or_default();
        let from = frame
            .handed_over
            .partition_point(|part| part.ours.end <= records.start);
        for part in frame.handed_over[from..]
            .iter()
            .take_while(|part| part.ours.start < records.end)
        {
            let [start, end] = [records.start, records.end].map(|ours| {
                ours.clamp(part.ours.start, part.ours.end) - part.ours.start + part.first
            });
            self.0.draw(
                world,
                pass,
                view,
                &item.with(start..end, part.binding.clone()),
            )?;
            frame.draw_count.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}

/// Each type of material has a draw function of its own, which has no public name.
pub(super) fn install(world: &mut World) {
    wrap_draw_functions(world, Router::<Opaque2d>);
    wrap_draw_functions(world, Router::<AlphaMask2d>);
    wrap_draw_functions(world, Router::<Transparent2d>);
    let sprites = RenderCommandState::<Transparent2d, DrawSprites>::new(world);
    (world.resource::<DrawFunctions<Transparent2d>>().write()).add_with::<DrawSprites, _>(sprites);
}
