//! Turns Bevy's draw of a proxy into one indirect draw of its group.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bevy_core_pipeline::{
    core_3d::{AlphaMask3d, Opaque3d, Transparent3d},
    deferred::{AlphaMask3dDeferred, Opaque3dDeferred},
    prepass::{AlphaMask3dPrepass, Opaque3dPrepass},
};
use bevy_ecs::{
    entity::EntityHashMap,
    prelude::*,
    system::{ReadOnlySystemParam, lifetimeless::SRes},
};
use bevy_pbr::{
    DrawDepthOnlyPrepass, DrawMaterial, DrawPrepass, MATERIAL_BIND_GROUP_INDEX,
    SetMaterialBindGroup, SetMeshViewBindGroup, SetMeshViewBindingArrayBindGroup,
    SetPrepassEmptyMaterialBindGroup, SetPrepassViewBindGroup, SetPrepassViewEmptyBindGroup,
    Shadow, Transmissive3d,
};
use bevy_render::{
    mesh::{RenderMesh, RenderMeshBufferInfo, allocator::MeshAllocator},
    render_asset::RenderAssets,
    render_phase::{
        CachedRenderPipelinePhaseItem, Draw, DrawError, DrawFunctions, PhaseItem, RenderCommand,
        RenderCommandResult, RenderCommandState, SetItemPipeline, TrackedRenderPass,
    },
    render_resource::{BindGroup, Buffer},
    sync_world::MainEntityHashMap,
};

use super::{extract::ExtractedGroup, layout::DrawArgs};
use crate::group::GroupId;

/// The index of the bind group in which Bevy's shaders expect the mesh records.
const MESH_BIND_GROUP: usize = 2;

/// One output of one page.
pub(super) struct OutputBindings {
    pub(super) cull: BindGroup,
    pub(super) mesh: BindGroup,
    pub(super) draws: Buffer,
}

#[derive(Default)]
pub(super) struct PageDraws {
    /// Whether each group has anything to draw on this page.
    pub(super) drawn: Vec<bool>,
    pub(super) outputs: Vec<OutputBindings>,
}

pub(super) struct ViewSlot {
    /// Its place among the views' parameters.
    pub(super) index: usize,
    pub(super) output: usize,
}

/// What is drawn in this frame.
#[derive(Resource, Default)]
pub(super) struct Draws {
    /// Indexed by [`GroupId`].
    pub(super) groups: Vec<Option<ExtractedGroup>>,
    pub(super) group_of_proxy: MainEntityHashMap<GroupId>,
    pub(super) views: EntityHashMap<ViewSlot>,
    pub(super) pages: Vec<PageDraws>,
    count: AtomicUsize,
}

impl Draws {
    pub(super) fn take_count(&mut self) -> usize {
        core::mem::take(self.count.get_mut())
    }
}

/// Stands in for Bevy's `SetMeshBindGroup` and `DrawMesh`.
struct DrawGroup;

impl<P: PhaseItem> RenderCommand<P> for DrawGroup {
    type Param = (
        SRes<Draws>,
        SRes<RenderAssets<RenderMesh>>,
        SRes<MeshAllocator>,
    );
    type ViewQuery = Entity;
    type ItemQuery = ();

    fn render<'w>(
        item: &P,
        view: Entity,
        _: Option<()>,
        (draws, meshes, allocator): (
            Res<'w, Draws>,
            Res<'w, RenderAssets<RenderMesh>>,
            Res<'w, MeshAllocator>,
        ),
        pass: &mut TrackedRenderPass<'w>,
    ) -> RenderCommandResult {
        let (draws, allocator) = (draws.into_inner(), allocator.into_inner());
        let mut draw = || {
            let id = *draws.group_of_proxy.get(&item.main_entity())? as usize;
            let (mesh, view) = (
                draws.groups.get(id)?.as_ref()?.mesh,
                draws.views.get(&view)?,
            );
            pass.set_vertex_buffer(0, allocator.mesh_vertex_slice(&mesh)?.buffer.slice(..));
            let indexed = match meshes.get(mesh)?.buffer_info {
                RenderMeshBufferInfo::Indexed { index_format, .. } => {
                    pass.set_index_buffer(
                        allocator.mesh_index_slice(&mesh)?.buffer.slice(..),
                        index_format,
                    );
                    true
                }
                RenderMeshBufferInfo::NonIndexed => false,
            };

            let offset = (id * size_of::<DrawArgs>()) as u64;
            for page in draws
                .pages
                .iter()
                .filter(|page| page.drawn.get(id) == Some(&true))
            {
                let output = page.outputs.get(view.output)?;
                pass.set_bind_group(MESH_BIND_GROUP, &output.mesh, &[]);
                match indexed {
                    true => pass.draw_indexed_indirect(&output.draws, offset),
                    false => pass.draw_indirect(&output.draws, offset),
                }
                draws.count.fetch_add(1, Relaxed);
            }
            Some(())
        };
        draw().map_or(RenderCommandResult::Skip, |()| RenderCommandResult::Success)
    }
}

type MaterialGroup = (
    SetItemPipeline,
    SetMeshViewBindGroup<0>,
    SetMeshViewBindingArrayBindGroup<1>,
    SetMaterialBindGroup<MATERIAL_BIND_GROUP_INDEX>,
    DrawGroup,
);
type PrepassView = (
    SetItemPipeline,
    SetPrepassViewBindGroup<0>,
    SetPrepassViewEmptyBindGroup<1>,
);
type PrepassGroup = (
    PrepassView,
    SetMaterialBindGroup<MATERIAL_BIND_GROUP_INDEX>,
    DrawGroup,
);
type DepthOnlyGroup = (
    PrepassView,
    SetPrepassEmptyMaterialBindGroup<MATERIAL_BIND_GROUP_INDEX>,
    DrawGroup,
);
/// For the sorted phases, where a proxy ends up in the frame before its group falls back.
type Nothing = (SetItemPipeline,);

/// Sends proxies to one draw function, and everything else to Bevy's.
struct Router<P> {
    stock: Box<dyn Draw<P>>,
    proxies: Box<dyn Draw<P>>,
}

impl<P: PhaseItem> Draw<P> for Router<P> {
    fn prepare(&mut self, world: &World) {
        self.stock.prepare(world);
        self.proxies.prepare(world);
    }

    fn draw<'w>(
        &mut self,
        world: &'w World,
        pass: &mut TrackedRenderPass<'w>,
        view: Entity,
        item: &P,
    ) -> Result<(), DrawError> {
        match world
            .resource::<Draws>()
            .group_of_proxy
            .contains_key(&item.main_entity())
        {
            true => self.proxies.draw(world, pass, view, item),
            false => self.stock.draw(world, pass, view, item),
        }
    }
}

/// Wraps the draw function that phase `P` has for `Stock`, if it has one.
fn route<P, Stock: 'static, Proxies>(world: &mut World)
where
    P: CachedRenderPipelinePhaseItem,
    Proxies: RenderCommand<P, Param: ReadOnlySystemParam> + Send + Sync + 'static,
{
    let proxies = Box::new(RenderCommandState::<P, Proxies>::new(world));
    let Some(functions) = world.get_resource::<DrawFunctions<P>>() else {
        return;
    };
    let mut functions = functions.write();
    if let Some(id) = functions.get_id::<Stock>() {
        let (all, index) = (&mut functions.draw_functions, id.0 as usize);
        let stock = all.remove(index);
        all.insert(index, Box::new(Router { stock, proxies }));
    }
}

pub(super) fn take_over_proxies(world: &mut World) {
    route::<Opaque3d, DrawMaterial, MaterialGroup>(world);
    route::<AlphaMask3d, DrawMaterial, MaterialGroup>(world);
    route::<Transparent3d, DrawMaterial, Nothing>(world);
    route::<Transmissive3d, DrawMaterial, Nothing>(world);
    route::<Shadow, DrawPrepass, PrepassGroup>(world);
    route::<Shadow, DrawDepthOnlyPrepass, DepthOnlyGroup>(world);
    route::<Opaque3dPrepass, DrawPrepass, PrepassGroup>(world);
    route::<Opaque3dPrepass, DrawDepthOnlyPrepass, DepthOnlyGroup>(world);
    route::<AlphaMask3dPrepass, DrawPrepass, PrepassGroup>(world);
    route::<Opaque3dDeferred, DrawPrepass, PrepassGroup>(world);
    route::<AlphaMask3dDeferred, DrawPrepass, PrepassGroup>(world);
}
