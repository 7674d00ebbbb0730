//! Puts the plan on the GPU, with the buffers that culling writes and the draws read.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use bevy_lineage_spatial::internal::CELL;
use bevy_math::{Mat4, Vec2};
use bevy_platform::collections::HashMap;
use bevy_render::{
    render_resource::{BindGroup, BindGroupEntries, BindGroupLayout, Buffer, BufferId},
    renderer::RenderContext,
    view::RetainedViewEntity,
};
use bytemuck::{Pod, Zeroable};
use wgpu::{BindGroupEntry, BindingResource, BufferBinding, BufferUsages, Features};

use super::{
    kernels::Kernels,
    plan::{Batch, Limits, Plan, PlannedView, Portion},
    posing::PoseKernel,
};
use crate::{
    compat::pbr::{
        pipelines::{Joints, Pipeline},
        record::{JOINT_BINDINGS, RECORD_BYTES},
    },
    gpu::{
        Failure, Gpu,
        buffer::{BINDING_ALIGNMENT, ElasticBuffer, KeptBuffer, RecentPeak, Slack, Uniforms},
    },
    lod::MOST_LEVELS,
    store::Store,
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
    tolerance: [f32; 4],
    first_record: u32,
    workgroups_at: u32,
    threads: u32,
    models_at: u32,
    items_at: u32,
    extras_at: u32,
    table_at: u32,
    bins_at: u32,
    bin_count: u32,
    first_slot: u32,
    page_slots: u32,
    item_count: u32,
    notes_at: u32,
    poses_at: u32,
    previous_at: u32,
    writes_styles: u32,
    outfits_at: u32,
    shelf: u32,
    shelf_bits: u32,
    padding: u32,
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
    params: Uniforms<PortionParams>,
    lists: KeptBuffer,
    /// What `results` begins with in each frame.
    arguments: KeptBuffer,
    /// All that culling writes besides the records. `meshes.wgsl` describes it.
    pub(super) results: ElasticBuffer,
    /// Whether this frame has yet to begin on the GPU.
    is_fresh: AtomicBool,
    /// What has been sent of the lists and the arguments since this was last taken.
    pub(super) sent_bytes: usize,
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
        let buffers = records.chain([self.lists.buffer(), self.arguments.buffer(), &self.results]);
        buffers.map(ElasticBuffer::size).sum::<u64>() + self.params.size() + self.posing.bytes()
    }

    /// Empties the bins, and poses. Only the first call in a frame does anything.
    pub(super) fn begin_frame(&self, context: &mut RenderContext) {
        if self.is_fresh.swap(false, Relaxed)
            && let Some((from, to)) = self.arguments.buffer().get().zip(self.results.get())
        {
            (context.command_encoder()).copy_buffer_to_buffer(
                from,
                0,
                to,
                0,
                self.arguments.bytes(),
            );
            self.posing.run(context);
        }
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
        (store, plan): (&mut Store, &Plan),
        (limits, meshes): (Limits, u64),
        record_layout: impl Fn(Joints) -> BindGroupLayout,
    ) -> Result<(), Failure> {
        // The old bind groups would keep buffers alive while their successors are made.
        self.cull_bindings.clear();
        *self.is_fresh.get_mut() = false;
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
            self.write_plan(gpu, plan, store)?;
            (self.posing).bind(gpu, store, &plan.posing, (&self.results, plan.poses_at()))?;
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
        let slots = if store.shapes.has_rigs() {
            store.cells.len() as usize * CELL
        } else {
            0
        };
        self.sent_bytes += self.lists.write(gpu, BufferUsages::STORAGE, &plan.lists)?;
        self.sent_bytes += self
            .arguments
            .write(gpu, BufferUsages::COPY_SRC, &plan.arguments)?;
        let bytes = (plan.poses_at() as usize + slots) * size_of::<u32>();
        (self.results).fit_loosely(
            gpu,
            BufferUsages::STORAGE | BufferUsages::INDIRECT,
            bytes as u64,
        )?;
        *self.is_fresh.get_mut() = true;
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
        if plan.views.iter().any(|it| it.pyramid.is_some()) {
            kernels.prepare_occluding(gpu);
        }
        let bind = |(page, shelf, buffer): (usize, u32, usize)| {
            let entries = BindGroupEntries::sequential((
                self.params.binding()?,
                store.pages.slots(page)?,
                store.pages.updates()?,
                self.lists.buffer().binding()?,
                self.results.binding()?,
                // Without poses or styles, any buffer will do that is only read.
                (self.posing.poses(shelf).and_then(|it| it.matrices.get()))
                    .or(self.lists.buffer().get())?
                    .as_entire_binding(),
                self.records[buffer].buffer.binding()?,
                store.table.binding()?,
                store
                    .styles
                    .entries
                    .binding()
                    .or(self.lists.buffer().binding())?,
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
    let has_levels = plan.views.iter().any(|view| view.tolerance.is_some());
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
        tolerance: planned
            .tolerance
            .map_or([0.0; 4], |it| it.as_plane().into()),
        first_record: portion.first_record.unwrap_or(0),
        workgroups_at: portion.workgroups_at,
        threads: portion.threads,
        models_at: plan.models_at,
        first_slot: portion.page as u32 * page_slots,
        page_slots,
        item_count: portion.item_count,
        notes_at: plan.arguments.len() as u32 + portion.notes_at,
        poses_at: plan.poses_at() + portion.page as u32 * page_slots,
        previous_at,
        writes_styles: plan.writes_styles.into(),
        outfits_at: store.table.outfits_at(),
        shelf: portion.shelf,
        shelf_bits: plan.posing.shelf_bits(),
        padding: 0,
    }
}
