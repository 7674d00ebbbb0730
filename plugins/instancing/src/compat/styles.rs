//! Puts a styling into the records of the meshes that Bevy draws itself.
//!
//! Where the CPU builds those records, as it always does in 2D, Bevy's systems for that are replaced
//! by the same systems with another source of records: [`WithStyles`].

use core::marker::PhantomData;

use bevy_ecs::{
    prelude::*,
    system::{SystemParamItem, lifetimeless::SRes},
};
use bevy_math::Vec4;
use bevy_render::{
    batching::{
        GetBatchData, GetFullBatchData, gpu_preprocessing::UntypedPhaseIndirectParametersBuffers,
    },
    sync_world::{MainEntity, MainEntityHashMap},
};
use nonmax::NonMaxU32;

/// The styling of one mesh, as its record has it.
#[derive(Clone, Copy)]
pub(crate) struct Styled {
    /// The tint, the data and the glow.
    pub(crate) values: [Vec4; 3],
    pub(crate) flags: u32,
}

impl Styled {
    pub(super) fn fades(&self) -> bool {
        self.values[0].w < 1.0
    }

    /// What takes the place of the normal matrix.
    pub(super) fn as_normals(&self) -> ([Vec4; 2], f32) {
        let [tint, data, glow] = self.values;
        ([tint, data], super::shaders::pack_glow(glow))
    }

    /// For a mesh that cannot be blended yet.
    pub(super) fn stay_solid(&mut self) {
        self.values[0].w = 1.0;
    }
}

/// The styling of each entity that Bevy draws in this frame.
#[derive(Resource, Default)]
pub(crate) struct StockStyles {
    pub(crate) solid: MainEntityHashMap<Styled>,
    pub(crate) flat: MainEntityHashMap<Styled>,
    /// The tint and the glow.
    pub(crate) sprites: MainEntityHashMap<[Vec4; 2]>,
    /// The proxies of 2D draw groups, which get their blended pipelines ahead of time.
    pub(crate) flat_proxies: Vec<MainEntity>,
}

/// Has one of Bevy's systems that build records take them from [`WithStyles`], in some phases.
macro_rules! style_records {
    ($graph:ident, $system:ident, $pipeline:ty: $($phase:ty),+) => {{
        use bevy_lineage_support::internal::{nodes_of, replace_system};
        use bevy_render::batching::no_gpu_preprocessing::$system;
        $(for key in nodes_of($graph, $system::<$phase, $pipeline>) {
            replace_system($graph, key, $system::<$phase, crate::compat::styles::WithStyles<$pipeline>>);
        })+
    }};
}
pub(super) use style_records;

pub(super) trait Record {
    fn styled(self, styles: &StockStyles, entity: MainEntity) -> Self;
}

pub(super) struct WithStyles<P>(PhantomData<P>);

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
