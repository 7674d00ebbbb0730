//! Draws sprites from our buffers, and has Bevy draw a proxy's whole batch in its place.

use core::{ops::Range, sync::atomic::Ordering::Relaxed};

use bevy_core_pipeline::core_2d::Transparent2d;
use bevy_ecs::{prelude::*, system::lifetimeless::SRes};
use bevy_render::{
    render_asset::RenderAssets,
    render_phase::{
        DrawFunctions, RenderCommand, RenderCommandResult, RenderCommandState, TrackedRenderPass,
    },
    render_resource::{BindGroupEntries, CachedRenderPipelineId, PipelineCache},
    renderer::RenderDevice,
    sync_world::MainEntity,
    texture::GpuImage,
};
use bevy_sprite_render::SetSpriteViewBindGroup;

use super::{
    extract::Buffers,
    frame::{BUSY, CALM, Frame, Paint},
    pipeline::SpritePipelines,
    records::Style,
};
use crate::compat::{
    items::index_of,
    sprite::routing::{Call, Item, Routes, route_draws},
};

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

impl Routes for Frame {
    fn route(&self, item: Item, mut call: impl FnMut(Call)) -> bool {
        match item {
            Item::Sorted(_, Some(index)) if let Some(draws) = self.items.get(index) => {
                for draw in &self.draws[draws.clone()] {
                    if let Paint::Proxy(proxy) = self.batches[draw.batch].paint {
                        let proxy = Some((proxy, draw.pipeline));
                        self.draw_meshes((draw.batch, draw.records.range()), proxy, &mut call);
                    }
                }
                true
            }
            // Bevy's own item for a proxy stands for nothing.
            Item::Sorted(entity, _) => self.batch_of_proxy.contains_key(&entity),
            Item::Unsorted(entity) => {
                let Some(&batch) = self.batch_of_proxy.get(&entity) else {
                    return false;
                };
                let layers = self.layers_of(batch);
                if let Some((first, last)) = layers.first().zip(layers.last()) {
                    let records = first.records.first..last.records.range().end;
                    self.draw_meshes((batch, records), None, &mut call);
                }
                true
            }
        }
    }
}

impl Frame {
    /// Makes a call for each of Bevy's buffers that some records of a batch lie in.
    fn draw_meshes(
        &self,
        (batch, records): (usize, Range<u32>),
        proxy: Option<(MainEntity, CachedRenderPipelineId)>,
        call: &mut impl FnMut(Call),
    ) {
        let is_busy = self.batches[batch].stack == BUSY;
        let before = self.stacks[CALM].mesh_count as u32 * u32::from(is_busy);
        let records = records.start + before..records.end + before;
        let from = (self.handed_over).partition_point(|part| part.ours.end <= records.start);
        let parts = self.handed_over[from..].iter();
        for part in parts.take_while(|part| part.ours.start < records.end) {
            let [start, end] = [records.start, records.end].map(|ours| {
                ours.clamp(part.ours.start, part.ours.end) - part.ours.start + part.first
            });
            call(Call {
                proxy,
                records: start..end,
                binding: part.binding.clone(),
            });
            self.draw_count.fetch_add(1, Relaxed);
        }
    }
}

pub(super) fn install(world: &mut World) {
    route_draws::<Frame>(world);
    let sprites = RenderCommandState::<Transparent2d, DrawSprites>::new(world);
    (world.resource::<DrawFunctions<Transparent2d>>().write()).add_with::<DrawSprites, _>(sprites);
}
