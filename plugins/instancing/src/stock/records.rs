//! Where the CPU builds Bevy's records, as it always does in 2D, Bevy's systems for that run with a
//! source of records that adds the styling.

use core::marker::PhantomData;

use bevy_app::SubApp;
use bevy_core_pipeline::{
    core_2d::{AlphaMask2d, Opaque2d, Transparent2d},
    core_3d::{AlphaMask3d, Opaque3d, Transparent3d},
    deferred::{AlphaMask3dDeferred, Opaque3dDeferred},
    prepass::{AlphaMask3dPrepass, Opaque3dPrepass},
};
use bevy_ecs::{
    prelude::*,
    system::{SystemParamItem, lifetimeless::SRes},
};
use bevy_lineage_support::internal::{nodes_of, replace_system};
use bevy_math::UVec2;
use bevy_pbr::{MeshPipeline, MeshUniform, Shadow, Transmissive3d};
use bevy_render::{
    Render,
    batching::{
        GetBatchData, GetFullBatchData,
        gpu_preprocessing::UntypedPhaseIndirectParametersBuffers,
        no_gpu_preprocessing::{
            batch_and_prepare_binned_render_phase as binned,
            batch_and_prepare_sorted_render_phase as sorted,
        },
    },
    sync_world::MainEntity,
};
use bevy_sprite_render::{Mesh2dPipeline, Mesh2dUniform};
use nonmax::NonMaxU32;

use super::StockStyles;
use crate::compat::shaders::{TINTED, pack_tint};

pub(super) fn install(render_app: &mut SubApp) {
    let Some(schedule) = render_app.get_schedule_mut(Render) else {
        return;
    };
    let graph = schedule.graph_mut();
    macro_rules! replace {
        ($system:ident, $pipeline:ty: $($phase:ty),+) => {$(
            for key in nodes_of(graph, $system::<$phase, $pipeline>) {
                replace_system(graph, key, $system::<$phase, WithStyles<$pipeline>>);
            }
        )+};
    }
    replace!(binned, MeshPipeline: Opaque3d, AlphaMask3d, Shadow);
    replace!(binned, MeshPipeline: Opaque3dPrepass, AlphaMask3dPrepass);
    replace!(binned, MeshPipeline: Opaque3dDeferred, AlphaMask3dDeferred);
    replace!(sorted, MeshPipeline: Transparent3d, Transmissive3d);
    replace!(binned, Mesh2dPipeline: Opaque2d, AlphaMask2d);
    replace!(sorted, Mesh2dPipeline: Transparent2d);
}

trait Record {
    fn styled(self, styles: &StockStyles, entity: MainEntity) -> Self;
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
                self.local_from_world_transpose_a = styled.values;
                self.flags |= styled.flags;
            }
        }
        self
    }
}

impl Record for Mesh2dUniform {
    #[inline]
    fn styled(mut self, styles: &StockStyles, entity: MainEntity) -> Self {
        if let Some(styled) = styles.flat.get(&entity) {
            self.local_from_world_transpose_a = styled.values;
            self.flags |= styled.flags;
        }
        self
    }
}

struct WithStyles<P>(PhantomData<P>);

type Comparison<P> = Option<(
    <P as GetBatchData>::BatchSetCompareData,
    <P as GetBatchData>::BatchCompareData,
)>;

impl<P: GetBatchData<BufferData: Record>> GetBatchData for WithStyles<P> {
    type Param = (P::Param, SRes<StockStyles>);
    type BatchCompareData = P::BatchCompareData;
    type BatchSetCompareData = P::BatchSetCompareData;
    type BufferData = P::BufferData;

    fn get_batch_data(
        (param, styles): &SystemParamItem<Self::Param>,
        entity: (Entity, MainEntity),
    ) -> Option<(P::BufferData, Comparison<P>)> {
        let (record, comparison) = P::get_batch_data(param, entity)?;
        Some((record.styled(styles, entity.1), comparison))
    }
}

impl<P: GetFullBatchData<BufferData: Record>> GetFullBatchData for WithStyles<P> {
    type BufferInputData = P::BufferInputData;

    fn get_binned_batch_data(
        (param, styles): &SystemParamItem<Self::Param>,
        entity: MainEntity,
    ) -> Option<P::BufferData> {
        Some(P::get_binned_batch_data(param, entity)?.styled(styles, entity))
    }

    fn get_index_and_compare_data(
        (param, _): &SystemParamItem<Self::Param>,
        entity: MainEntity,
    ) -> Option<(NonMaxU32, Comparison<P>)> {
        P::get_index_and_compare_data(param, entity)
    }

    fn get_binned_index(
        (param, _): &SystemParamItem<Self::Param>,
        entity: MainEntity,
    ) -> Option<NonMaxU32> {
        P::get_binned_index(param, entity)
    }

    fn write_batch_indirect_parameters_metadata(
        indexed: bool,
        first_output: u32,
        batch_set: Option<NonMaxU32>,
        buffers: &mut UntypedPhaseIndirectParametersBuffers,
        offset: u32,
    ) {
        P::write_batch_indirect_parameters_metadata(
            indexed,
            first_output,
            batch_set,
            buffers,
            offset,
        );
    }
}
