//! Has Bevy draw its own sprites and 2D meshes as [`StockStyles`] says.

use bevy_app::SubApp;
use bevy_color::{ColorToComponents, LinearRgba};
use bevy_core_pipeline::core_2d::{AlphaMask2d, Opaque2d, Transparent2d};
use bevy_ecs::prelude::*;
use bevy_math::Vec4;
use bevy_render::{GpuResourceAppExt, Render, RenderSystems, sync_world::MainEntity};
use bevy_sprite_render::{ExtractedSprites, Mesh2dPipeline, Mesh2dUniform};

use super::fades;
use crate::{
    Stage,
    compat::{
        shaders::glowing_sprite,
        styles::{Record, StockStyles, style_records},
    },
};

pub(crate) fn add_to(render_app: &mut SubApp) {
    render_app
        .init_gpu_resource::<fades::Fades>()
        .add_systems(
            Render,
            (fades::fade, tint_sprites)
                .chain()
                .after(Stage::Fade)
                .after(RenderSystems::PrepareAssets)
                .before(RenderSystems::PrepareMeshes)
                .in_set(Stage::Tint)
                .ambiguous_with_all(),
        )
        .edit_schedule(Render, |schedule| {
            let graph = schedule.graph_mut();
            style_records!(graph, batch_and_prepare_binned_render_phase, Mesh2dPipeline:
                Opaque2d, AlphaMask2d);
            style_records!(graph, batch_and_prepare_sorted_render_phase, Mesh2dPipeline:
                Transparent2d);
        });
}

fn tint_sprites(styles: Res<StockStyles>, sprites: Option<ResMut<ExtractedSprites>>) {
    if styles.sprites.is_empty() {
        return;
    }
    let Some(mut sprites) = sprites else {
        return;
    };
    for sprite in &mut sprites.sprites {
        if let Some(&[tint, glow]) = styles.sprites.get(&MainEntity::from(sprite.main_entity)) {
            let color = sprite.color.to_vec4() * tint;
            sprite.color = LinearRgba::from_vec4(if glow == Vec4::ZERO {
                color
            } else {
                glowing_sprite(color, glow)
            });
        }
    }
}

impl Record for Mesh2dUniform {
    #[inline]
    fn styled(mut self, styles: &StockStyles, entity: MainEntity) -> Self {
        if let Some(styled) = styles.flat.get(&entity) {
            (
                self.local_from_world_transpose_a,
                self.local_from_world_transpose_b,
            ) = styled.as_normals();
            self.flags |= styled.flags;
        }
        self
    }
}
