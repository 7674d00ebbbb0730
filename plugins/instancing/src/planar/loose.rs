//! Sprites that join Bevy's own.
//!
//! Wherever one of our sprites lies between two of Bevy's, Bevy must end its draw and we must begin
//! one. If that happens for most sprites of a batch, the draws cost more than all else. Such a
//! batch is *loose*: its sprites are given to Bevy as if it had extracted them, and share its
//! draws.

use core::sync::atomic::Ordering::Relaxed;

use bevy_color::{ColorToComponents, LinearRgba};
use bevy_core_pipeline::core_2d::Transparent2d;
use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_math::{Affine3A, FloatOrd, Mat4, Rect, Vec2, Vec4};
use bevy_render::{
    render_asset::RenderAssets,
    render_phase::{DrawFunctionId, PhaseItemExtraIndex, SortedRenderPhase},
    render_resource::{CachedRenderPipelineId, SpecializedRenderPipelines},
    texture::GpuImage,
};
use bevy_sprite_render::{ExtractedSprite, ExtractedSpriteKind, ExtractedSprites, SpritePipeline};

use super::frame::{Frame, Layer, Paint};
use crate::compat::sorted::key_of;

/// Fewer cuts than this cost too little to matter.
const FEWEST_CUTS: usize = 32;
/// A cut costs about as much as Bevy spends on this many sprites.
const SPRITES_PER_CUT: usize = 16;

/// Whether a batch is cut too often by other items, whose z are in order.
pub(super) fn should_be_loose(layers: &[Layer], others: &[FloatOrd], is_loose: bool) -> bool {
    if layers.len().min(others.len()) < FEWEST_CUTS {
        return false;
    }
    let (mut cuts, mut sprites, mut above) = (0, 0, others);
    for layer in layers {
        let passed = above
            .iter()
            .take_while(|&&z| z <= FloatOrd(layer.z))
            .count();
        above = &above[passed..];
        cuts += usize::from(passed > 0);
        sprites += layer.records.count as usize;
    }
    // A batch near the limit must not change sides in every frame.
    cuts *= 1 + usize::from(is_loose);
    cuts >= FEWEST_CUTS && cuts * SPRITES_PER_CUT > sprites
}

#[derive(SystemParam)]
pub(super) struct BevysSprites<'w> {
    extracted: ResMut<'w, ExtractedSprites>,
    images: Res<'w, RenderAssets<GpuImage>>,
    pub(super) pipelines: ResMut<'w, SpecializedRenderPipelines<SpritePipeline>>,
}

impl BevysSprites<'_> {
    /// Adds the sprites of a loose batch to one view.
    pub(super) fn join(
        &mut self,
        (frame, batch): (&Frame, usize),
        phase: &mut SortedRenderPhase<Transparent2d>,
        (draw_function, pipeline): (DrawFunctionId, CachedRenderPipelineId),
    ) {
        let Paint::Image(image) = frame.batches[batch].paint else {
            return;
        };
        let Some(size) = self.images.get(image).map(|it| it.size_2d().as_vec2()) else {
            return;
        };
        let records = &frame.stacks[frame.batches[batch].stack].loose;
        for layer in frame.layers_of(batch) {
            for index in layer.records.range() {
                let [x, y, z, color, [u, v, across, down]] = records[index as usize];
                let rows = Mat4::from_cols_array_2d(&[x, y, z, Vec4::W.into()]);
                let extracted_index = self.extracted.sprites.len();
                let key = key_of(extracted_index);
                self.extracted.sprites.push(ExtractedSprite {
                    main_entity: key,
                    render_entity: key,
                    transform: Affine3A::from_mat4(rows.transpose()).into(),
                    color: LinearRgba::from_f32_array(color),
                    image_handle_id: image,
                    flip_x: false,
                    flip_y: false,
                    // The record places a unit square by its corner. A flipped rect is inside out.
                    kind: ExtractedSpriteKind::Single {
                        anchor: Vec2::splat(-0.5),
                        rect: Some(Rect {
                            min: Vec2::new(u, v + down) * size,
                            max: Vec2::new(u + across, v) * size,
                        }),
                        scaling_mode: None,
                        custom_size: Some(Vec2::ONE),
                    },
                });
                phase.add_transient(Transparent2d {
                    sort_key: FloatOrd(layer.z),
                    entity: (key, key.into()),
                    pipeline,
                    draw_function,
                    batch_range: 0..0,
                    extracted_index,
                    extra_index: PhaseItemExtraIndex::None,
                    indexed: true,
                });
            }
        }
        frame.draw_count.fetch_add(1, Relaxed);
    }
}
