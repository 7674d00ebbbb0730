//! Gives Bevy sprites as if it had extracted and queued them itself.

use bevy_asset::AssetId;
use bevy_color::{ColorToComponents, LinearRgba};
use bevy_core_pipeline::core_2d::Transparent2d;
use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_image::Image;
use bevy_math::{Affine3A, FloatOrd, Mat4, Rect, Vec2, Vec4};
use bevy_render::{
    render_asset::RenderAssets,
    render_phase::{DrawFunctionId, PhaseItemExtraIndex, SortedRenderPhase},
    render_resource::{CachedRenderPipelineId, SpecializedRenderPipelines},
    texture::GpuImage,
};
use bevy_sprite_render::{ExtractedSprite, ExtractedSpriteKind, ExtractedSprites, SpritePipeline};

use super::records::SpriteRecord;
use crate::compat::items::key_of;

#[derive(SystemParam)]
pub(crate) struct BevysSprites<'w> {
    extracted: ResMut<'w, ExtractedSprites>,
    images: Res<'w, RenderAssets<GpuImage>>,
    pub(crate) pipelines: ResMut<'w, SpecializedRenderPipelines<SpritePipeline>>,
}

impl BevysSprites<'_> {
    /// Adds some sprites of one image to one view, each with its z. Returns whether the GPU has the
    /// image.
    pub(crate) fn add(
        &mut self,
        image: AssetId<Image>,
        sprites: impl Iterator<Item = (f32, SpriteRecord)>,
        phase: &mut SortedRenderPhase<Transparent2d>,
        (draw_function, pipeline): (DrawFunctionId, CachedRenderPipelineId),
    ) -> bool {
        let Some(size) = self.images.get(image).map(|it| it.size_2d().as_vec2()) else {
            return false;
        };
        for (depth, [x, y, z, color, [u, v, across, down]]) in sprites {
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
                sort_key: FloatOrd(depth),
                entity: (key, key.into()),
                pipeline,
                draw_function,
                batch_range: 0..0,
                extracted_index,
                extra_index: PhaseItemExtraIndex::None,
                indexed: true,
            });
        }
        true
    }
}
