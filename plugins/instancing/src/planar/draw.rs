//! Draws sprites from our buffers, and has Bevy draw a proxy's whole batch in its place.

use core::{ops::Range, sync::atomic::Ordering::Relaxed};

use bevy_core_pipeline::core_2d::{AlphaMask2d, Opaque2d, Transparent2d};
use bevy_ecs::{prelude::*, system::lifetimeless::SRes};
use bevy_render::{
    render_asset::RenderAssets,
    render_phase::{
        Draw, DrawError, DrawFunctions, PhaseItem, PhaseItemExtraIndex, RenderCommand,
        RenderCommandResult, RenderCommandState, TrackedRenderPass,
    },
    render_resource::{BindGroupEntries, PipelineCache},
    renderer::RenderDevice,
    texture::GpuImage,
};
use bevy_sprite_render::SetSpriteViewBindGroup;

use super::{
    extract::Buffers,
    frame::{BUSY, CALM, Frame, Paint},
    pipeline::SpritePipelines,
    records::Style,
};
use crate::compat::{phases::wrap_draw_functions, sorted::index_of};

pub(super) fn bind_images(
    mut frame: ResMut<Frame>,
    images: Res<RenderAssets<GpuImage>>,
    (pipelines, cache, device): (Res<SpritePipelines>, Res<PipelineCache>, Res<RenderDevice>),
) {
    for batch in &mut frame.batches {
        if let Paint::Image(id) = batch.paint
            && !batch.layers.is_empty()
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
        let Some((draws, indices)) = frame.items.get(index_of(item)).zip(buffers.indices.get())
        else {
            return RenderCommandResult::Skip;
        };
        pass.set_index_buffer(indices.slice(..), wgpu::IndexFormat::Uint32);
        for draw in &frame.draws[draws.clone()] {
            let (batch, records) = (&frame.batches[draw.batch], draw.records);
            let (stack, buffers) = (&frame.stacks[batch.stack], &buffers.stacks[batch.stack]);
            let buffer = records.style.map_or(&buffers.records, |_| &buffers.flat);
            let (Some(image), Some(vertices), Some(pipeline)) = (
                &batch.image,
                buffer.get(),
                cache.get_render_pipeline(draw.pipeline),
            ) else {
                continue;
            };
            pass.set_render_pipeline(pipeline);
            pass.set_bind_group(1, image, &[]);
            pass.set_vertex_buffer(0, vertices.slice(..));
            if let Some((style, styles)) = records.style.zip(buffers.styles.get()) {
                let start = u64::from(style) * size_of::<Style>() as u64;
                let sides = if stack.styles[style as usize].has_sides() {
                    styles.slice(start + Style::SIDES_OFFSET..)
                } else {
                    vertices.slice(stack.sides_start..)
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
    /// If the item stands for instances, calls `draw` with each batch, the records of it, and an
    /// item of its proxy. Returns `false` for any other item.
    fn route(&self, frame: &Frame, draw: impl FnMut(usize, Range<u32>, &Self)) -> bool;

    fn with(&self, batch_range: Range<u32>, extra_index: PhaseItemExtraIndex) -> Self;
}

macro_rules! impl_binned_phase {
    ($($phase:ty),+) => {$(
        impl MeshPhase for $phase {
            fn route(&self, frame: &Frame, mut draw: impl FnMut(usize, Range<u32>, &Self)) -> bool {
                let Some(&batch) = frame.batch_of_proxy.get(&self.main_entity()) else {
                    return false;
                };
                let layers = frame.layers_of(batch);
                if let Some((first, last)) = layers.first().zip(layers.last()) {
                    draw(batch, first.records.first..last.records.range().end, self);
                }
                true
            }

            fn with(&self, batch_range: Range<u32>, extra_index: PhaseItemExtraIndex) -> Self {
                Self { bin_key: self.bin_key.clone(), batch_range, extra_index, ..*self }
            }
        }
    )+};
}
impl_binned_phase!(Opaque2d, AlphaMask2d);

impl MeshPhase for Transparent2d {
    fn route(&self, frame: &Frame, mut draw: impl FnMut(usize, Range<u32>, &Self)) -> bool {
        let is_ours = self.entity() == Entity::PLACEHOLDER;
        let (true, Some(draws)) = (is_ours, frame.items.get(index_of(self))) else {
            // Bevy's own item for a proxy stands for nothing.
            return frame.batch_of_proxy.contains_key(&self.main_entity());
        };
        let mut item = self.with(0..0, PhaseItemExtraIndex::None);
        for one in &frame.draws[draws.clone()] {
            if let Paint::Proxy(proxy) = frame.batches[one.batch].paint {
                (item.entity.1, item.pipeline) = (proxy, one.pipeline);
                draw(one.batch, one.records.range(), &item);
            }
        }
        true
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
        let (frame, mut result, mut count) = (world.resource::<Frame>(), Ok(()), 0);
        let is_ours = item.route(frame, |batch, records, item| {
            let is_busy = frame.batches[batch].stack == BUSY;
            let before = frame.stacks[CALM].meshes.len() as u32 * u32::from(is_busy);
            let records = records.start + before..records.end + before;
            let from = (frame.handed_over).partition_point(|part| part.ours.end <= records.start);
            let parts = frame.handed_over[from..].iter();
            for part in parts.take_while(|part| part.ours.start < records.end) {
                let [start, end] = [records.start, records.end].map(|ours| {
                    ours.clamp(part.ours.start, part.ours.end) - part.ours.start + part.first
                });
                let item = item.with(start..end, part.binding.clone());
                if let Err(error) = self.0.draw(world, pass, view, &item) {
                    result = Err(error);
                }
                count += 1;
            }
        });
        if !is_ours {
            return self.0.draw(world, pass, view, item);
        }
        frame.draw_count.fetch_add(count, Relaxed);
        result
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
