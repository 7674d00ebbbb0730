//! How our draws get into Bevy's render phases.
//!
//! In 3D, each phase of a view gets one item that is no mesh, whose draw function is ours and draws
//! all the instances. No draw function of Bevy's has to be found, and the build fails if the keys
//! of a phase change.

use bevy_asset::AssetId;
use bevy_core_pipeline::{
    core_3d::{AlphaMask3d, Opaque3d, Opaque3dBatchSetKey, Opaque3dBinKey},
    deferred::{AlphaMask3dDeferred, Opaque3dDeferred},
    prepass::{
        AlphaMask3dPrepass, Opaque3dPrepass, OpaqueNoLightmap3dBatchSetKey,
        OpaqueNoLightmap3dBinKey,
    },
};
use bevy_ecs::{prelude::*, system::ReadOnlySystemParam};
use bevy_mesh::Mesh;
use bevy_pbr::{
    SetMeshViewBindGroup, SetMeshViewBindingArrayBindGroup, SetPrepassViewBindGroup,
    SetPrepassViewEmptyBindGroup, Shadow, ShadowBatchSetKey, ShadowBinKey,
};
use bevy_render::{
    render_phase::{
        BinnedPhaseItem, BinnedRenderPhase, BinnedRenderPhaseType, DrawFunctionId, DrawFunctions,
        InputUniformIndex, RenderCommand, RenderCommandState, ViewBinnedRenderPhases,
    },
    render_resource::CachedRenderPipelineId,
    view::RetainedViewEntity,
};

/// The phases that 3D meshes are drawn in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Opaque,
    Masked,
    OpaquePrepass,
    MaskedPrepass,
    OpaqueDeferred,
    MaskedDeferred,
    Shadow,
    Blended,
    Transmissive,
}

impl Phase {
    pub(crate) fn is_sorted(self) -> bool {
        matches!(self, Self::Blended | Self::Transmissive)
    }
}

/// Bevy's type for a [`Phase`] that is not sorted.
pub(crate) trait MeshPhase: BinnedPhaseItem {
    const PHASE: Phase;
    /// Sets the bind groups of the view.
    type BindView: RenderCommand<Self, Param: ReadOnlySystemParam> + Send + Sync + 'static;

    /// The keys of an item that is drawn by `function`.
    fn keys(function: DrawFunctionId) -> (Self::BatchSetKey, Self::BinKey);
}

pub(super) type MainView = (SetMeshViewBindGroup<0>, SetMeshViewBindingArrayBindGroup<1>);
type PrepassView = (SetPrepassViewBindGroup<0>, SetPrepassViewEmptyBindGroup<1>);

/// Ties each phase to its item, its view's bind groups and its two keys.
macro_rules! mesh_phases {
    ($($phase:ident: $item:ty, $view:ty, $set:ident { $($more:ident)? }, $bin:ident;)+) => {
        $(impl MeshPhase for $item {
            const PHASE: Phase = Phase::$phase;
            type BindView = $view;

            fn keys(draw_function: DrawFunctionId) -> ($set, $bin) {
                let set = $set {
                    pipeline: CachedRenderPipelineId::INVALID,
                    draw_function,
                    material_bind_group_index: None,
                    slabs: Default::default(),
                    $($more: None,)?
                };
                (set, $bin { asset_id: AssetId::<Mesh>::invalid().untyped() })
            }
        })+

        /// Makes `C` the draw function of our item in every phase.
        pub(crate) fn add_draw_command<C>(world: &mut World)
        where
            $(C: RenderCommand<$item, Param: ReadOnlySystemParam>,)+
            C: Send + Sync + 'static,
        {
            $(add_to_phase::<$item, C>(world);)+
        }

        /// Gives our item to each phase of a view that `is_wanted`, and takes it from the others.
        pub(crate) fn set_items(world: &mut World, is_wanted: impl Fn(RetainedViewEntity, Phase) -> bool) {
            $(set_items_of::<$item>(world, &is_wanted);)+
        }
    };
}

mesh_phases! {
    Opaque: Opaque3d, MainView, Opaque3dBatchSetKey { lightmap_slab }, Opaque3dBinKey;
    Masked: AlphaMask3d, MainView, OpaqueNoLightmap3dBatchSetKey {}, OpaqueNoLightmap3dBinKey;
    OpaquePrepass: Opaque3dPrepass, PrepassView, OpaqueNoLightmap3dBatchSetKey {}, OpaqueNoLightmap3dBinKey;
    MaskedPrepass: AlphaMask3dPrepass, PrepassView, OpaqueNoLightmap3dBatchSetKey {}, OpaqueNoLightmap3dBinKey;
    OpaqueDeferred: Opaque3dDeferred, PrepassView, OpaqueNoLightmap3dBatchSetKey {}, OpaqueNoLightmap3dBinKey;
    MaskedDeferred: AlphaMask3dDeferred, PrepassView, OpaqueNoLightmap3dBatchSetKey {}, OpaqueNoLightmap3dBinKey;
    Shadow: Shadow, PrepassView, ShadowBatchSetKey {}, ShadowBinKey;
}

/// The name of our draw function among those of a phase.
struct Instances;

fn add_to_phase<P: MeshPhase, C>(world: &mut World)
where
    C: RenderCommand<P, Param: ReadOnlySystemParam> + Send + Sync + 'static,
{
    let function = RenderCommandState::<P, (P::BindView, C)>::new(world);
    // An app that lacks the draw functions of a phase has no view with that phase either.
    if let Some(functions) = world.get_resource::<DrawFunctions<P>>() {
        functions.write().add_with::<Instances, _>(function);
    }
}

fn set_items_of<P: MeshPhase>(
    world: &mut World,
    is_wanted: impl Fn(RetainedViewEntity, Phase) -> bool,
) {
    let function = (world.get_resource::<DrawFunctions<P>>())
        .map(|functions| functions.read().id::<Instances>());
    let (Some(function), Some(mut phases)) = (
        function,
        world.get_resource_mut::<ViewBinnedRenderPhases<P>>(),
    ) else {
        return;
    };
    let (keys, nobody) = (P::keys(function), Entity::PLACEHOLDER);
    for (&view, phase) in phases.iter_mut() {
        let has_item = phase.non_mesh_items.contains_key(&keys);
        let add = |phase: &mut BinnedRenderPhase<P>, kind| {
            let (set, bin) = keys.clone();
            phase.add(
                set,
                bin,
                (nobody, nobody.into()),
                InputUniformIndex::default(),
                kind,
            );
        };
        match (has_item, is_wanted(view, P::PHASE)) {
            (false, true) => {
                // Bevy skips this phase unless it has a bin for meshes. An empty one will do, and only
                // adding an item can make one.
                if P::PHASE == Phase::OpaqueDeferred {
                    add(phase, BinnedRenderPhaseType::UnbatchableMesh);
                    let bin = phase.unbatchable_meshes.swap_remove(&keys);
                    phase.remove(nobody.into());
                    if let Some(mut bin) = bin {
                        bin.entities.clear();
                        phase.unbatchable_meshes.insert(keys.clone(), bin);
                    }
                }
                add(phase, BinnedRenderPhaseType::NonMesh);
            }
            (true, false) => {
                phase.remove(nobody.into());
                phase.unbatchable_meshes.swap_remove(&keys);
            }
            _ => {}
        }
    }
}
