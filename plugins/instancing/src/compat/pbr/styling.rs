//! Has Bevy draw its own 3D meshes as [`StockStyles`] says.

use bevy_app::SubApp;
use bevy_core_pipeline::{
    core_3d::{AlphaMask3d, Opaque3d, Transparent3d},
    deferred::{AlphaMask3dDeferred, Opaque3dDeferred},
    prepass::{AlphaMask3dPrepass, Opaque3dPrepass},
};
use bevy_ecs::prelude::*;
use bevy_math::UVec2;
use bevy_pbr::{
    MeshPipeline, MeshUniform, RenderMeshInstances, Shadow, Transmissive3d,
    collect_meshes_for_gpu_building,
};
use bevy_render::{GpuResourceAppExt, Render, RenderSystems, sync_world::MainEntity};

use super::{fades, inputs};
use crate::{
    Stage,
    compat::{
        shaders::{EditedShaders, TINTED, pack_tint},
        styles::{Record, StockStyles, style_records},
    },
};

pub(crate) fn add_to(render_app: &mut SubApp) {
    render_app
        .init_gpu_resource::<inputs::SecondInputs>()
        .init_gpu_resource::<fades::Fades>()
        .add_systems(
            Render,
            (
                fades::fade
                    .run_if(fades::any_fade)
                    .in_set(Stage::Fade)
                    .after(RenderSystems::PrepareAssets)
                    .before(RenderSystems::PrepareMeshes),
                inputs::link_inputs
                    .in_set(RenderSystems::PrepareMeshes)
                    .after(collect_meshes_for_gpu_building),
            )
                .in_set(Stage::Tint)
                .ambiguous_with_all(),
        )
        .edit_schedule(Render, |schedule| {
            let graph = schedule.graph_mut();
            style_records!(graph, batch_and_prepare_binned_render_phase, MeshPipeline:
                Opaque3d, AlphaMask3d, Shadow, Opaque3dPrepass, AlphaMask3dPrepass,
                Opaque3dDeferred, AlphaMask3dDeferred);
            style_records!(graph, batch_and_prepare_sorted_render_phase, MeshPipeline:
                Transparent3d, Transmissive3d);
        });
}

/// Whether the shaders that a styled mesh passes through have all been edited.
pub(crate) fn are_styles_read(edited: EditedShaders, meshes: Option<&RenderMeshInstances>) -> bool {
    let has_inputs = matches!(meshes, Some(RenderMeshInstances::GpuBuilding(_)));
    edited.read_solid() && (edited.read_inputs() || !has_inputs)
}

impl Record for MeshUniform {
    #[inline]
    fn styled(mut self, styles: &StockStyles, entity: MainEntity) -> Self {
        let Some(styled) = styles.solid.get(&entity) else {
            return self;
        };
        match pack_tint(styled.values).filter(|_| self.lightmap_uv_rect == UVec2::ZERO) {
            Some(packed) => (self.lightmap_uv_rect, self.flags) = (packed, self.flags | TINTED),
            None => {
                (
                    self.local_from_world_transpose_a,
                    self.local_from_world_transpose_b,
                ) = styled.as_normals();
                self.flags |= styled.flags;
            }
        }
        self
    }
}
