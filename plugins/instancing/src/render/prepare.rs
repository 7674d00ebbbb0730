//! Gets the buffers and bind groups ready for each view's culling and draws.

use bevy_camera::primitives::Frustum;
use bevy_core_pipeline::{core_3d::Opaque3d, schedule::RootNonCameraView};
use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_material::RenderPhaseType;
use bevy_math::Vec3;
use bevy_mesh::{BaseMeshPipelineKey, Mesh};
use bevy_pbr::{
    MeshFlags, MeshPipeline, PreparedMaterial, RenderMaterialInstances, ShadowView,
    ViewLightEntities,
};
use bevy_render::{
    erased_render_asset::ErasedRenderAssets,
    mesh::{RenderMesh, RenderMeshBufferInfo, allocator::MeshAllocator},
    render_asset::RenderAssets,
    render_phase::ViewBinnedRenderPhases,
    render_resource::{BindGroupEntries, Buffer, PipelineCache},
    renderer::{RenderDevice, RenderQueue},
    view::{ExtractedView, RenderShadowLodOrigin, RenderVisibilityRanges},
};
use bytemuck::Zeroable;
use wgpu::BufferUsages;

use super::{
    buffer::{OutOfMemory, params_binding},
    draw::{Draws, OutputBindings, PageDraws, ViewSlot},
    extract::ExtractedGroup,
    gpu::{Gpu, Kernels, Output, Page},
    layout::{CullParams, DrawArgs, GroupParams, RECORD_BYTES},
};
use crate::{fallback::Reason, slots::NONE};

/// What Bevy has made of the proxies' assets.
#[derive(SystemParam)]
pub(super) struct ProxyAssets<'w> {
    meshes: Res<'w, RenderAssets<RenderMesh>>,
    allocator: Res<'w, MeshAllocator>,
    material_of: Res<'w, RenderMaterialInstances>,
    materials: Res<'w, ErasedRenderAssets<PreparedMaterial>>,
    ranges: Option<Res<'w, RenderVisibilityRanges>>,
}

/// A group whose assets are ready, its draw, and whether that is indexed. Each page adds where the
/// records start.
type Drawable = (GroupParams, DrawArgs, bool);

impl ProxyAssets<'_> {
    /// Read anew each frame, because Bevy moves meshes and materials within their buffers.
    fn describe(&self, group: &mut ExtractedGroup) -> Option<Drawable> {
        let mesh = self.meshes.get(group.mesh)?;
        let material = self
            .materials
            .get(self.material_of.instances.get(&group.proxy)?.asset_id)?;
        if mesh.key_bits.contains(BaseMeshPipelineKey::MORPH_TARGETS)
            || mesh.layout.0.contains(Mesh::ATTRIBUTE_JOINT_INDEX)
        {
            group.objection = Some(Reason::Deformed);
        } else if !matches!(
            material.properties.render_phase_type,
            RenderPhaseType::Opaque | RenderPhaseType::AlphaMask
        ) {
            group.objection = Some(Reason::Sorted);
        }
        if group.objection.is_some() {
            return None;
        }

        let first_vertex = self.allocator.mesh_vertex_slice(&group.mesh)?.range.start;
        let (args, indexed) = match mesh.buffer_info {
            RenderMeshBufferInfo::Indexed { count, .. } => {
                let first_index = self.allocator.mesh_index_slice(&group.mesh)?.range.start;
                ([count, 0, first_index, first_vertex, 0], true)
            }
            RenderMeshBufferInfo::NonIndexed => ([mesh.vertex_count, 0, first_vertex, 0, 0], false),
        };
        let range_index = self
            .ranges
            .as_ref()
            .and_then(|ranges| ranges.lod_index_for_entity(group.proxy));
        let bounds = group.bounds.unwrap_or_default();
        let params = GroupParams {
            center: bounds.center.into(),
            flags: group.flags.bits()
                | range_index.map_or(MeshFlags::LOD_INDEX_MASK.bits(), |index| index.get().into()),
            half_extents: bounds.half_extents.into(),
            material_slot: material.binding.slot.into(),
            range: group.range.as_ref().map_or([0.0, f32::MAX], |range| {
                [range.start_margin.start, range.end_margin.end]
            }),
            first_vertex,
            first_record: NONE,
        };
        Some((params, args, indexed))
    }
}

/// The views that may draw a proxy.
#[derive(SystemParam)]
pub(super) struct Views<'w, 's> {
    cameras: Query<
        'w,
        's,
        (
            Entity,
            &'static ExtractedView,
            Option<&'static ViewLightEntities>,
        ),
    >,
    lights: Query<
        'w,
        's,
        (Entity, &'static ExtractedView),
        (With<ShadowView>, With<RootNonCameraView>),
    >,
    frusta: Query<'w, 's, &'static Frustum>,
    phases: Res<'w, ViewBinnedRenderPhases<Opaque3d>>,
    shadow_lod_origin: Option<Res<'w, RenderShadowLodOrigin>>,
}

impl Views<'_, '_> {
    /// Each view, its output and its parameters. A camera and its cascades need an output each.
    /// Point and spot lights are drawn one after another, so they all use the first.
    fn list(&self, frame: u32, views: &mut Vec<(Entity, usize, CullParams)>) {
        views.clear();
        let mut add = |view, output, lod_origin: Vec3| {
            if let Ok(frustum) = self.frusta.get(view) {
                let params = CullParams {
                    planes: core::array::from_fn(|side| {
                        frustum.half_spaces[side].normal_d().into()
                    }),
                    lod_origin: lod_origin.into(),
                    frame,
                    ..CullParams::zeroed()
                };
                views.push((view, output, params));
            }
        };
        for (camera, view, shadows) in &self.cameras {
            if self.phases.contains_key(&view.retained_view_entity) {
                let cascades = shadows
                    .into_iter()
                    .flat_map(|shadows| &shadows.lights)
                    .copied();
                let own = core::iter::once(camera)
                    .chain(cascades.filter(|&cascade| !self.lights.contains(cascade)));
                own.enumerate().for_each(|(output, each)| {
                    add(each, output, view.world_from_view.translation())
                });
            }
        }
        for (light, view) in &self.lights {
            let origin = self.shadow_lod_origin.as_ref().map(|origin| origin.0);
            add(
                light,
                0,
                origin.unwrap_or_else(|| view.world_from_view.translation()),
            );
        }
    }
}

/// What it takes to make bind groups.
#[derive(SystemParam)]
pub(super) struct Device<'w> {
    device: Res<'w, RenderDevice>,
    queue: Res<'w, RenderQueue>,
    mesh_pipeline: Res<'w, MeshPipeline>,
    pipeline_cache: Res<'w, PipelineCache>,
}

/// Memory that is kept from frame to frame.
#[derive(Default)]
pub(super) struct Scratch {
    drawable: Vec<Option<Drawable>>,
    views: Vec<(Entity, usize, CullParams)>,
    groups: Vec<GroupParams>,
    draws: Vec<DrawArgs>,
}

pub(super) fn prepare_views(
    mut gpu: ResMut<Gpu>,
    mut draws: ResMut<Draws>,
    assets: ProxyAssets,
    views: Views,
    device: Device,
    mut scratch: Local<Scratch>,
) {
    let _span = tracing::debug_span!("prepare_instances").entered();
    scratch.drawable.clear();
    (scratch.drawable).extend(
        draws
            .groups
            .iter_mut()
            .map(|group| assets.describe(group.as_mut()?)),
    );
    draws.views.clear();
    draws.pages.resize_with(gpu.pages.len(), PageDraws::default);
    if gpu.pages.is_empty() {
        return;
    }
    views.list(gpu.frame, &mut scratch.views);
    match prepare_pages(&mut gpu, &mut draws.pages, &mut scratch, &device) {
        Ok(()) => {
            let views = scratch.views.iter().enumerate();
            (draws.views).extend(
                views.map(|(index, &(view, output, _))| (view, ViewSlot { index, output })),
            );
        }
        Err(OutOfMemory) => {
            draws.pages.clear();
            let slots = gpu.pages.iter().map(|page| page.slots).sum();
            gpu.give_up(slots);
        }
    }
}

fn prepare_pages(
    gpu: &mut Gpu,
    prepared: &mut [PageDraws],
    scratch: &mut Scratch,
    device: &Device,
) -> Result<(), OutOfMemory> {
    let views = &scratch.views;
    let params = views.iter().flat_map(|&(.., params)| {
        gpu.pages.iter().map(move |page| CullParams {
            slots: page.slots,
            ..params
        })
    });
    gpu.cull_params
        .write(&device.device, &device.queue, params)?;
    let outputs = views
        .iter()
        .map(|&(_, output, _)| output + 1)
        .max()
        .unwrap_or(0);

    for (page, prepared) in gpu.pages.iter_mut().zip(prepared) {
        // The old bind groups would keep buffers alive while their successors are made.
        prepared.outputs.clear();
        lay_out(page, scratch, outputs, device)?;
        prepared.drawn.clear();
        (prepared.drawn).extend(
            scratch
                .groups
                .iter()
                .map(|group| group.first_record != NONE),
        );
        let kernels = gpu.kernels.as_ref().zip(gpu.cull_params.buffer.get());
        (prepared.outputs).extend(
            page.outputs
                .iter()
                .filter_map(|output| bind(page, output, kernels?, device)),
        );
    }
    Ok(())
}

/// Gives each group its share of a page's records.
fn lay_out(
    page: &mut Page,
    Scratch {
        drawable,
        groups,
        draws,
        ..
    }: &mut Scratch,
    outputs: usize,
    Device { device, queue, .. }: &Device,
) -> Result<(), OutOfMemory> {
    let hidden = GroupParams {
        first_record: NONE,
        ..GroupParams::zeroed()
    };
    groups.clear();
    groups.resize(drawable.len(), hidden);
    draws.clear();
    draws.resize(drawable.len(), DrawArgs::default());
    let mut records = 0;
    for (index, (&count, drawable)) in page.counts.iter().zip(drawable).enumerate() {
        if let Some((params, mut args, indexed)) = drawable.filter(|_| count > 0) {
            args[if indexed { 4 } else { 3 }] = records;
            (groups[index], draws[index]) = (
                GroupParams {
                    first_record: records,
                    ..params
                },
                args,
            );
            records += count;
        }
    }

    let draw_bytes: &[u8] = bytemuck::cast_slice(draws);
    page.groups.write(
        device,
        queue,
        BufferUsages::STORAGE,
        bytemuck::cast_slice(groups),
    )?;
    page.empty_draws
        .write(device, queue, BufferUsages::COPY_SRC, draw_bytes)?;
    page.outputs
        .resize_with(if records > 0 { outputs } else { 0 }, Output::default);
    // Sized for all members, so that assets which load one by one do not reallocate it each time.
    let members: u32 = page.counts.iter().sum();
    for output in &mut page.outputs {
        let usage = BufferUsages::STORAGE | BufferUsages::INDIRECT | BufferUsages::COPY_DST;
        output
            .draws
            .fit(device, "lineage draws", usage, draw_bytes.len() as u64)?;
        output.records.fit(
            device,
            "lineage records",
            BufferUsages::STORAGE,
            u64::from(members) * RECORD_BYTES,
        )?;
    }
    Ok(())
}

fn bind(
    page: &Page,
    output: &Output,
    (kernels, params): (&Kernels, &Buffer),
    device: &Device,
) -> Option<OutputBindings> {
    let (draws, records) = (output.draws.get()?, output.records.get()?);
    let entries = BindGroupEntries::with_indices((
        (0, page.rows.get()?.as_entire_binding()),
        (1, page.previous.get()?.as_entire_binding()),
        (4, params_binding::<CullParams>(params)),
        (5, page.groups.get()?.as_entire_binding()),
        (6, draws.as_entire_binding()),
        (7, records.as_entire_binding()),
    ));
    let layouts = &device.mesh_pipeline.mesh_layouts;
    Some(OutputBindings {
        cull: device
            .device
            .create_bind_group("lineage cull", &kernels.cull.layout, &entries),
        mesh: layouts.model_only(
            &device.device,
            &device.pipeline_cache,
            &records.as_entire_binding(),
        ),
        draws: draws.clone(),
    })
}
