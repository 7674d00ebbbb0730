//! The buffers of `pose.wgsl`, and its one run in each frame.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bevy_lineage_model::internal::BendKind;
use bevy_lineage_spatial::internal::CELL;
use bevy_render::{
    render_resource::{
        BindGroup, BindGroupEntries, BindGroupLayout, BindGroupLayoutEntries, Buffer,
        ComputePipeline,
        binding_types::{
            storage_buffer_read_only_sized, storage_buffer_sized, uniform_buffer_sized,
        },
    },
    renderer::RenderContext,
};
use bytemuck::{Pod, Zeroable};
use wgpu::{BufferUsages, ShaderStages};

use super::{BLANK_MATRICES, Posing};
use crate::{
    baking::STILL,
    gpu::{
        Failure, Gpu,
        buffer::{BINDING_ALIGNMENT, ElasticBuffer, RecentPeak, Slack, Uniforms},
        kernel::begin_pass,
    },
    store::{
        DRESSED, Store,
        motions::{REPEATS, moment_words},
        upload::SLOTS_WGSL,
    },
};

const MATRIX_BYTES: u64 = 64;
/// More would need one very large block of memory.
const MOST_MATRICES: u64 = 1 << 24;

/// `Batch` in `pose.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct BatchParams {
    now: [u32; 2],
    before: [u32; 2],
    upload: u32,
    previous_at: u32,
    items_at: u32,
    planes_at: u32,
    motions_at: u32,
    motion_count: u32,
    poses_at: u32,
    outfits_at: u32,
    bend_frame: u32,
    padding: [u32; 3],
}

#[derive(Default)]
pub(in crate::mesh3d) struct PoseKernel {
    kernel: Option<(BindGroupLayout, ComputePipeline)>,
    params: Uniforms<BatchParams>,
    motions: ElasticBuffer,
    poses: ElasticBuffer,
    recent: RecentPeak,
    /// The first matrix of the poses of the frame before, or zero if no view needs them.
    pub(in crate::mesh3d) previous_at: u32,
    /// Each with its number of workgroups.
    dispatches: Vec<(BindGroup, u32)>,
    has_run: AtomicBool,
}

impl PoseKernel {
    /// The most matrices that one frame's poses may have.
    pub(in crate::mesh3d) fn limit(gpu: &Gpu, needs_previous: bool) -> u64 {
        let all = (gpu.binding_limit() / MATRIX_BYTES).min(MOST_MATRICES);
        (all >> u32::from(needs_previous)).saturating_sub(BLANK_MATRICES)
    }

    pub(in crate::mesh3d) fn bytes(&self) -> u64 {
        self.motions.size() + self.poses.size() + self.params.size()
    }

    /// `None` if no model has a rig.
    pub(in crate::mesh3d) fn poses(&self) -> Option<&Buffer> {
        self.poses.get()
    }

    /// Where the poses of the frame before begin, in bytes.
    pub(in crate::mesh3d) fn previous_offset(&self) -> u64 {
        u64::from(self.previous_at) * MATRIX_BYTES
    }

    pub(in crate::mesh3d) fn free_poses(&mut self) {
        self.dispatches.clear();
        (self.poses, self.recent) = Default::default();
    }

    /// Makes room for this frame's poses.
    pub(in crate::mesh3d) fn fit(
        &mut self,
        gpu: &Gpu,
        store: &Store,
        posing: &Posing,
        needs_previous: bool,
    ) -> Result<(), Failure> {
        self.dispatches.clear();
        *self.has_run.get_mut() = false;
        if !store.shapes.has_rigs() {
            let kernel = self.kernel.take();
            *self = Self {
                kernel,
                ..Self::default()
            };
            return Ok(());
        }
        // A binding may begin only at every so many matrices.
        let step = BINDING_ALIGNMENT as u64 / MATRIX_BYTES;
        let matrices = self
            .recent
            .note(posing.matrices)
            .min(posing.limit)
            .max(BLANK_MATRICES);
        let bytes = (matrices.next_multiple_of(step) * MATRIX_BYTES) << u32::from(needs_previous);
        let previous_at = |poses: &ElasticBuffer| {
            poses.size() / MATRIX_BYTES / 2 / step * step * u64::from(needs_previous)
        };
        // The blank matrices of the second half must be zeros, which only a new buffer's are.
        if previous_at(&self.poses) != u64::from(self.previous_at) {
            self.poses = ElasticBuffer::default();
        }
        (self.poses).fit(
            gpu,
            ("lineage poses", BufferUsages::STORAGE),
            bytes,
            Slack::Half,
        )?;
        self.previous_at = previous_at(&self.poses) as u32;
        Ok(())
    }

    /// `poses_at` is the word of `lists` from which each slot has one, for the place of its pose.
    pub(in crate::mesh3d) fn bind(
        &mut self,
        gpu: &Gpu,
        store: &mut Store,
        posing: &Posing,
        (lists, poses_at): (&ElasticBuffer, u32),
    ) -> Result<(), Failure> {
        if posing.is_empty() {
            return Ok(());
        }
        (self.motions).mirror(gpu, &store.motions.words, store.motions.unsent.take())?;
        let params = posing.batches.iter().map(|batch| BatchParams {
            now: moment_words(store.moments[0]),
            before: moment_words(store.moments[1]),
            upload: store.pages.latest_upload(),
            previous_at: self.previous_at,
            items_at: batch.items_at,
            planes_at: posing.planes_at,
            motions_at: posing.motions.start,
            motion_count: posing.motions.len() as u32,
            poses_at: poses_at + batch.page * store.pages.cells_per_page() * CELL as u32,
            outfits_at: store.table.outfits_at(),
            bend_frame: store.bend_frame,
            padding: [0; 3],
        });
        self.params.write(gpu, params)?;

        let (layout, _) = self.kernel.get_or_insert_with(|| make_kernel(gpu));
        self.dispatches
            .extend(posing.batches.iter().filter_map(|batch| {
                let entries = BindGroupEntries::sequential((
                    self.params.binding()?,
                    store.pages.slots(batch.page as usize)?,
                    store.pages.updates()?,
                    lists.binding()?,
                    // Without playbacks or bends, any buffer will do that is only read.
                    store
                        .playbacks
                        .entries
                        .binding()
                        .or(self.motions.binding())?,
                    self.motions.binding()?,
                    store.table.binding()?,
                    self.poses.binding()?,
                    store.bends.binding().or(self.motions.binding())?,
                ));
                Some((
                    gpu.device
                        .create_bind_group("lineage pose", layout, &entries),
                    batch.item_count,
                ))
            }));
        Ok(())
    }

    /// Only the first call in a frame does anything.
    pub(in crate::mesh3d) fn run(&self, context: &mut RenderContext) {
        if let Some((_, pipeline)) = &self.kernel
            && !self.dispatches.is_empty()
            && !self.has_run.swap(true, Relaxed)
        {
            let mut pass = begin_pass(context.command_encoder(), "lineage pose");
            pass.set_pipeline(pipeline);
            for (index, (buffers, workgroups)) in self.dispatches.iter().enumerate() {
                pass.set_bind_group(0, &**buffers, &[Uniforms::<BatchParams>::offset(index)]);
                pass.dispatch_workgroups(*workgroups, 1, 1);
            }
        }
    }
}

fn make_kernel(gpu: &Gpu) -> (BindGroupLayout, ComputePipeline) {
    let (read, written) = (
        storage_buffer_read_only_sized(false, None),
        storage_buffer_sized(false, None),
    );
    let entries = (
        uniform_buffer_sized(true, None),
        read,
        read,
        written,
        read,
        read,
        read,
        written,
        read,
    );
    let entries = BindGroupLayoutEntries::sequential(ShaderStages::COMPUTE, entries);
    let layout = gpu
        .device
        .create_bind_group_layout("lineage pose", &entries);
    let bits = [
        ("STILL", STILL),
        ("REPEATS", REPEATS),
        ("DRESSED", DRESSED),
        ("REST", BendKind::Rest as u32),
        ("WHOLE", BendKind::Whole as u32),
    ];
    let bits = bits
        .map(|(name, bit)| format!("const {name}: u32 = {bit}u;\n"))
        .concat();
    let module = gpu.shader(
        "lineage pose",
        &[&bits, SLOTS_WGSL, include_str!("pose.wgsl")].concat(),
    );
    let pipeline = gpu.kernel(&module, "pose", &[&layout]);
    (layout, pipeline)
}
