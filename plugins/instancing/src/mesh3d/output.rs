//! Puts the plan on the GPU, with the buffers that culling writes and the draws read.

use core::sync::atomic::AtomicUsize;

use bevy_lineage_spatial::internal::{CELL, Content};
use bevy_math::{Mat4, Vec2};
use bevy_platform::collections::HashMap;
use bevy_render::{
    render_resource::{
        BindGroup, BindGroupEntries, BindGroupLayout, BindGroupLayoutEntries, Buffer, BufferId,
        ComputePipeline,
        binding_types::{
            storage_buffer_read_only_sized, storage_buffer_sized, texture_2d, uniform_buffer_sized,
        },
    },
    view::RetainedViewEntity,
};
use bytemuck::{Pod, Zeroable};
use wgpu::{
    BindGroupEntry, BindingResource, BufferBinding, BufferUsages, Features, ShaderModule,
    ShaderStages, TextureSampleType,
};

use super::{
    catalog::Catalog,
    items::CHUNK,
    plan::{Batch, Limits, Plan, PlannedView, Portion},
    posing::PoseKernel,
};
use crate::{
    compat::pbr::{
        pipelines::{Joints, Pipeline},
        record::{JOINT_BINDINGS, RECORD_BYTES, record_wgsl},
    },
    gpu::{
        Failure, Gpu,
        buffer::{BINDING_ALIGNMENT, ElasticBuffer, RecentPeak, Slack, Uniforms},
    },
    lod::MOST_LEVELS,
    store::{DRESSED, HAS_STYLE, HIDDEN, Store, shapes::LeafParams, upload::SLOTS_WGSL},
};

/// This many records take a whole number of [`BINDING_ALIGNMENT`]s.
const ALIGNED_RECORDS: u32 = BINDING_ALIGNMENT as u32 >> RECORD_BYTES.trailing_zeros();
/// More would need one very large block of memory.
const MAX_RECORDS: u64 = 1 << 21;

pub(super) fn limits_of(gpu: &Gpu, store: &Store, plan: &Plan) -> Limits {
    let names_first_instance = (gpu.device.features()).contains(Features::INDIRECT_FIRST_INSTANCE);
    Limits {
        cells_per_page: store.pages.cells_per_page(),
        records_per_buffer: (gpu.binding_limit() / RECORD_BYTES).min(MAX_RECORDS) as u32,
        pose_matrices: PoseKernel::limit(gpu, plan.has_motion_vectors()),
        bin_alignment: (!names_first_instance).then_some(ALIGNED_RECORDS),
    }
}

/// `Portion` in `meshes.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct PortionParams {
    planes: [[f32; 4]; 6],
    reach: [f32; 4],
    clip_from_world: [f32; 16],
    last_clip_from_world: [f32; 16],
    viewport: [[f32; 2]; 2],
    lod_origin: [f32; 3],
    upload: u32,
    eye: [f32; 3],
    first_record: u32,
    tolerance: [f32; 2],
    stretches: [f32; 2],
    items_at: u32,
    extras_at: u32,
    table_at: u32,
    bins_at: u32,
    bin_count: u32,
    first_slot: u32,
    page_slots: u32,
    item_count: u32,
    arguments_at: u32,
    poses_at: u32,
    previous_at: u32,
    writes_styles: u32,
    outfits_at: u32,
    shelf: u32,
    shelf_bits: u32,
    padding: u32,
}

/// The entry points of `cull.wgsl`.
pub(super) struct Kernels {
    buffers: BindGroupLayout,
    pyramid: BindGroupLayout,
    pub(super) cull: ComputePipeline,
    module: ShaderModule,
    /// `cull_early` and `cull_late`. They are compiled for the first view that has a pyramid.
    pub(super) occluding: Option<[ComputePipeline; 2]>,
    pub(super) begin_late: ComputePipeline,
    pub(super) join: ComputePipeline,
    pub(super) place_sorted: ComputePipeline,
}

impl Kernels {
    fn new(gpu: &Gpu) -> Self {
        let (read, written) = (
            storage_buffer_read_only_sized(false, None),
            storage_buffer_sized(false, None),
        );
        let (params, stage) = (uniform_buffer_sized(true, None), ShaderStages::COMPUTE);
        let entries = (params, read, read, read, written, read, written, read, read);
        let buffers = (gpu.device).create_bind_group_layout(
            "lineage cull",
            &BindGroupLayoutEntries::sequential(stage, entries),
        );
        let depths = texture_2d(TextureSampleType::Float { filterable: false });
        let pyramid = (gpu.device).create_bind_group_layout(
            "lineage occlusion",
            &BindGroupLayoutEntries::single(stage, depths),
        );
        let bits = [
            ("MODEL", Content::MODEL),
            ("HIDDEN", HIDDEN),
            ("HAS_STYLE", HAS_STYLE),
            ("DRESSED", DRESSED),
            ("CHUNK", CHUNK),
            ("TAKES_ROOT_TAG", LeafParams::TAKES_ROOT_TAG),
            ("ALWAYS_SHOWN", LeafParams::ALWAYS_SHOWN),
            ("ON_BONE", LeafParams::ON_BONE),
            ("SKINNED", LeafParams::SKINNED),
        ];
        let bits = bits.map(|(name, bit)| format!("const {name}: u32 = {bit}u;\n"));
        let source = [
            &bits.concat(),
            &record_wgsl(),
            SLOTS_WGSL,
            include_str!("meshes.wgsl"),
            include_str!("cull.wgsl"),
        ]
        .concat();
        let module = gpu.shader("lineage cull", &source);
        Self {
            cull: gpu.kernel(&module, "cull", &[&buffers]),
            occluding: None,
            begin_late: gpu.kernel(&module, "begin_late", &[&buffers]),
            join: gpu.kernel(&module, "join", &[&buffers]),
            place_sorted: gpu.kernel(&module, "place_sorted", &[&buffers]),
            module,
            buffers,
            pyramid,
        }
    }
}

#[derive(Default)]
struct Records {
    buffer: ElasticBuffer,
    recent: RecentPeak,
}

/// What Bevy's mesh shaders are bound to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RecordKey {
    records: BufferId,
    first_record: u32,
    joints: Joints,
    poses: Option<BufferId>,
}

#[derive(Default)]
pub(super) struct Output {
    pub(super) kernels: Option<Kernels>,
    groups: ElasticBuffer,
    params: Uniforms<PortionParams>,
    /// `meshes.wgsl` describes it. It has the arguments of the draws too, since a shader may bind
    /// only eight buffers.
    pub(super) lists: ElasticBuffer,
    pub(super) posing: PoseKernel,
    records: Vec<Records>,
    /// By the page, the shelf and the buffer of records.
    cull_bindings: HashMap<(usize, u32, usize), BindGroup>,
    /// Indexed by view.
    pub(super) pyramid_bindings: Vec<Option<BindGroup>>,
    /// Each with whether this frame needs it.
    record_bindings: HashMap<RecordKey, (BindGroup, bool)>,
    pub(super) binds_each_bin: bool,
    /// Where each view with a pyramid looked in this frame, and in the one before.
    matrices: [HashMap<RetainedViewEntity, Mat4>; 2],
    pub(super) draw_count: AtomicUsize,
}

impl Output {
    pub(super) fn take_draw_count(&mut self) -> usize {
        core::mem::take(self.draw_count.get_mut())
    }

    pub(super) fn bytes(&self) -> u64 {
        let records = self.records.iter().map(|records| &records.buffer);
        let buffers = records.chain([&self.groups, &self.lists]);
        buffers.map(ElasticBuffer::size).sum::<u64>() + self.params.size() + self.posing.bytes()
    }

    pub(super) fn cull_binding(&self, portion: &Portion) -> Option<&BindGroup> {
        self.cull_bindings
            .get(&(portion.page, portion.shelf, portion.buffer))
    }

    fn poses(&self, shelf: u32) -> Option<&Buffer> {
        self.posing.poses(shelf)?.matrices.get()
    }

    fn record_key(&self, batch: &Batch, joints: Joints) -> Option<RecordKey> {
        Some(RecordKey {
            records: self.records.get(batch.buffer)?.buffer.get()?.id(),
            first_record: if self.binds_each_bin {
                batch.first_record
            } else {
                0
            },
            joints,
            poses: self.poses(batch.shelf).map(Buffer::id),
        })
    }

    pub(super) fn record_binding(&self, batch: &Batch, joints: Joints) -> Option<&BindGroup> {
        let key = self.record_key(batch, joints)?;
        Some(&self.record_bindings.get(&key)?.0)
    }

    pub(super) fn prepare(
        &mut self,
        gpu: &Gpu,
        (store, catalog, plan): (&mut Store, &mut Catalog, &Plan),
        (limits, meshes): (Limits, u64),
        record_layout: impl Fn(Joints) -> BindGroupLayout,
    ) -> Result<(), Failure> {
        // The old bind groups would keep buffers alive while their successors are made.
        self.cull_bindings.clear();
        self.pyramid_bindings.clear();
        if store.cells.live() == 0 {
            let kernels = self.kernels.take();
            *self = Self {
                kernels,
                ..Self::default()
            };
            return Ok(());
        }
        self.binds_each_bin = limits.bin_alignment.is_some();
        self.fit_records(gpu, plan, meshes, limits)?;
        (self.posing).fit(gpu, store, &plan.posing, plan.has_motion_vectors())?;
        self.note_matrices(plan);
        if !plan.portions.is_empty() {
            (self.groups).mirror(gpu, &catalog.params, catalog.unsent.take())?;
            self.write_plan(gpu, plan, store)?;
            (self.posing).bind(gpu, store, &plan.posing, (&self.lists, plan.poses_at()))?;
            self.bind_culling(gpu, plan, store);
        }
        self.bind_records(gpu, plan, record_layout);
        Ok(())
    }

    /// Makes way for a smaller plan.
    pub(super) fn free_records(&mut self) {
        self.records.clear();
        self.posing.free_poses();
        self.record_bindings.clear();
    }

    fn fit_records(
        &mut self,
        gpu: &Gpu,
        plan: &Plan,
        meshes: u64,
        limits: Limits,
    ) -> Result<(), Failure> {
        let count = self.records.len().max(plan.buffers.len());
        self.records.resize_with(count, Records::default);
        // What was in view lately counts only as far as it is still there.
        let levels = records_per_mesh(plan);
        let mut possible = meshes.saturating_mul(plan.views.len().max(1) as u64 * levels);
        for (index, records) in self.records.iter_mut().enumerate() {
            let needed = u64::from(plan.buffers.get(index).copied().unwrap_or(0));
            let room = records.recent.note(needed).min(possible).max(needed);
            possible = possible.saturating_sub(limits.records_per_buffer.into());
            let kind = ("lineage records", BufferUsages::STORAGE);
            (records.buffer).fit(gpu, kind, room * RECORD_BYTES, Slack::Half)?;
        }
        Ok(())
    }

    fn note_matrices(&mut self, plan: &Plan) {
        self.matrices.swap(0, 1);
        self.matrices[0].clear();
        self.matrices[0].extend(plan.views.iter().filter_map(|planned| {
            Some((planned.view.id, planned.pyramid.as_ref()?.clip_from_world))
        }));
    }

    fn write_plan(&mut self, gpu: &Gpu, plan: &Plan, store: &Store) -> Result<(), Failure> {
        let parts = [&plan.lists, &plan.arguments].map(|words| bytemuck::cast_slice(words));
        let slots = if store.shapes.has_rigs() {
            store.cells.len() as usize * CELL
        } else {
            0
        };
        let usage = BufferUsages::STORAGE | BufferUsages::INDIRECT;
        (self.lists).write_parts(gpu, usage, &parts, (slots * size_of::<u32>()) as u64)?;
        let posing = &self.posing;
        let params = plan.views.iter().flat_map(|planned| {
            let last = self.matrices[1].get(&planned.view.id);
            let portions = plan.portions[planned.portions.clone()].iter();
            portions.map(move |portion| {
                let previous_at = posing.poses(portion.shelf).map_or(0, |it| it.previous_at);
                params_of(planned, portion, last, (store, plan), previous_at)
            })
        });
        self.params.write(gpu, params)
    }

    fn bind_culling(&mut self, gpu: &Gpu, plan: &Plan, store: &Store) {
        let kernels = self.kernels.get_or_insert_with(|| Kernels::new(gpu));
        if kernels.occluding.is_none() && plan.views.iter().any(|it| it.pyramid.is_some()) {
            let kernel =
                |name| gpu.kernel(&kernels.module, name, &[&kernels.buffers, &kernels.pyramid]);
            kernels.occluding = Some(["cull_early", "cull_late"].map(kernel));
        }
        let bind = |(page, shelf, buffer): (usize, u32, usize)| {
            let entries = BindGroupEntries::sequential((
                self.params.binding()?,
                store.pages.slots(page)?,
                store.pages.updates()?,
                self.groups.binding()?,
                self.lists.binding()?,
                // Without poses or styles, any buffer will do that is only read.
                (self.posing.poses(shelf).and_then(|it| it.matrices.get()))
                    .or(self.groups.get())?
                    .as_entire_binding(),
                self.records[buffer].buffer.binding()?,
                store.table.binding()?,
                store.styles.entries.binding().or(self.groups.binding())?,
            ));
            Some((gpu.device).create_bind_group("lineage cull", &kernels.buffers, &entries))
        };
        for key in plan
            .portions
            .iter()
            .map(|it| (it.page, it.shelf, it.buffer))
        {
            if !self.cull_bindings.contains_key(&key) {
                (self.cull_bindings).extend(Some(key).zip(bind(key)));
            }
        }
        self.pyramid_bindings
            .extend(plan.views.iter().map(|planned| {
                let entries = BindGroupEntries::single(&planned.pyramid.as_ref()?.texture);
                Some((gpu.device).create_bind_group(
                    "lineage occlusion",
                    &kernels.pyramid,
                    &entries,
                ))
            }));
    }

    fn bind_records(&mut self, gpu: &Gpu, plan: &Plan, layout: impl Fn(Joints) -> BindGroupLayout) {
        let mut last = None;
        for batch in &plan.batches {
            for Pipeline { joints, .. } in batch.pipelines.into_iter().flatten() {
                let Some(key) = self
                    .record_key(batch, joints)
                    .filter(|&key| last.replace(key) != Some(key))
                else {
                    continue;
                };
                if let Some((_, is_needed)) = self.record_bindings.get_mut(&key) {
                    *is_needed = true;
                } else if let Some(entries) = self.record_entries(batch, key) {
                    let bind_group = (gpu.device).create_bind_group(
                        "lineage records",
                        &layout(joints),
                        &entries,
                    );
                    self.record_bindings.insert(key, (bind_group, true));
                }
            }
        }
        (self.record_bindings).retain(|_, (_, is_needed)| core::mem::take(is_needed));
    }

    fn record_entries(&self, batch: &Batch, key: RecordKey) -> Option<Vec<BindGroupEntry<'_>>> {
        let records = self.records[batch.buffer].buffer.get();
        let wanted = [
            (0, records, u64::from(key.first_record) * RECORD_BYTES),
            (JOINT_BINDINGS[0], self.poses(batch.shelf), 0),
            (
                JOINT_BINDINGS[1],
                self.poses(batch.shelf),
                (self.posing.poses(batch.shelf)).map_or(0, |it| it.previous_offset()),
            ),
        ];
        let entries = wanted.into_iter().take(1 + key.joints as usize);
        let entries = entries.map(|(binding, buffer, offset)| {
            let resource = BindingResource::Buffer(BufferBinding {
                buffer: buffer?,
                offset,
                size: None,
            });
            Some(BindGroupEntry { binding, resource })
        });
        entries.collect()
    }
}

/// The most records that one mesh may have room for in one view.
fn records_per_mesh(plan: &Plan) -> u64 {
    let has_levels = plan.views.iter().any(|view| view.detail.is_some());
    if has_levels {
        MOST_LEVELS as u64 + 1
    } else {
        1
    }
}

fn params_of(
    planned: &PlannedView,
    portion: &Portion,
    last_matrix: Option<&Mat4>,
    (store, plan): (&Store, &Plan),
    previous_at: u32,
) -> PortionParams {
    let (view, pyramid) = (&planned.view, planned.pyramid.as_ref());
    let matrix = pyramid.map_or(Mat4::IDENTITY, |pyramid| pyramid.clip_from_world);
    let viewport = pyramid.map_or([Vec2::ZERO; 2], |pyramid| pyramid.viewport);
    let page_slots = store.pages.cells_per_page() * CELL as u32;
    PortionParams {
        planes: view.planes.map(Into::into),
        reach: (view.reach).map_or([-1.0; 4], |(center, radius)| center.extend(radius).into()),
        clip_from_world: matrix.to_cols_array(),
        last_clip_from_world: last_matrix.unwrap_or(&matrix).to_cols_array(),
        viewport: viewport.map(Into::into),
        lod_origin: view.lod_origin.into(),
        upload: store.pages.latest_upload(),
        items_at: portion.items_at,
        extras_at: portion.extras_at,
        table_at: portion.table_at,
        bins_at: portion.bins_at,
        bin_count: portion.bin_count,
        eye: view.tolerance.eye.into(),
        first_record: portion.first_record.unwrap_or(0),
        tolerance: (planned.detail).map_or([0.0; 2], |it| {
            [it.tolerance.base, it.tolerance.per_distance]
        }),
        stretches: planned.detail.map_or([1.0; 2], |it| it.stretches),
        first_slot: portion.page as u32 * page_slots,
        page_slots,
        item_count: portion.item_count,
        arguments_at: plan.lists.len() as u32,
        poses_at: plan.poses_at() + portion.page as u32 * page_slots,
        previous_at,
        writes_styles: plan.writes_styles.into(),
        outfits_at: store.table.outfits_at(),
        shelf: portion.shelf,
        shelf_bits: plan.posing.shelf_bits(),
        padding: 0,
    }
}
