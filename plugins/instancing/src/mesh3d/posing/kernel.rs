//! The buffers of `pose.wgsl`, and its one run in each frame.
//!
//! One thread poses one bone. It leaves its local transform in the workgroup's memory, walks up its
//! parents there, and writes each matrix once.

use alloc::collections::BTreeMap;

use bevy_lineage_model::internal::{BendKind, GPU_DEPTH, Mix};
use bevy_lineage_spatial::internal::CELL;
use bevy_render::{
    render_resource::{
        BindGroup, BindGroupEntries, BindGroupLayout, BindGroupLayoutEntries, ComputePipeline,
        binding_types::{
            storage_buffer_read_only_sized, storage_buffer_sized, uniform_buffer_sized,
        },
    },
    renderer::RenderContext,
};
use bytemuck::{Pod, Zeroable};
use wgpu::{BufferUsages, ShaderStages};

use super::{BLANK_MATRICES, MOST_MATRICES, Posing};
use crate::{
    baking::{SHARP, STILL},
    gpu::{
        Failure, Gpu,
        buffer::{BINDING_ALIGNMENT, ElasticBuffer, RecentPeak, Slack, Uniforms},
        kernel::begin_pass,
    },
    store::{
        DRESSED, Store,
        playbacks::{GROUP, HOLDS, REPEATS, moment_words},
        rigs::{IN_HOME, LANES},
        upload::SLOTS_WGSL,
    },
};

const MATRIX_BYTES: u64 = 64;

/// `Batch` in `pose.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct BatchParams {
    now: [u32; 2],
    before: [u32; 2],
    upload: u32,
    previous_at: u32,
    items_at: u32,
    views_at: u32,
    motions_at: u32,
    motion_count: u32,
    poses_at: u32,
    outfits_at: u32,
    bend_frame: u32,
    padding: [u32; 3],
}

#[derive(Default)]
pub(in crate::mesh3d) struct PoseBuffer {
    pub(in crate::mesh3d) matrices: ElasticBuffer,
    /// The first matrix of the poses of the frame before, or zero if no view needs them.
    pub(in crate::mesh3d) previous_at: u32,
    recent: RecentPeak,
}

impl PoseBuffer {
    /// Where the poses of the frame before begin, in bytes.
    pub(in crate::mesh3d) fn previous_offset(&self) -> u64 {
        u64::from(self.previous_at) * MATRIX_BYTES
    }

    fn fit(&mut self, gpu: &Gpu, matrices: u64, needs_previous: bool) -> Result<(), Failure> {
        // A binding may begin only at every so many matrices.
        let step = BINDING_ALIGNMENT as u64 / MATRIX_BYTES;
        let bytes = (matrices.next_multiple_of(step) * MATRIX_BYTES) << u32::from(needs_previous);
        let previous_at = |buffer: &ElasticBuffer| {
            buffer.size() / MATRIX_BYTES / 2 / step * step * u64::from(needs_previous)
        };
        // The blank matrices of the second half must be zeros, which only a new buffer's are.
        if previous_at(&self.matrices) != u64::from(self.previous_at) {
            self.matrices = ElasticBuffer::default();
        }
        let kind = ("lineage poses", BufferUsages::STORAGE);
        self.matrices.fit(gpu, kind, bytes, Slack::Half)?;
        self.previous_at = previous_at(&self.matrices) as u32;
        Ok(())
    }
}

#[derive(Default)]
pub(in crate::mesh3d) struct PoseKernel {
    kernel: Option<(BindGroupLayout, ComputePipeline)>,
    params: Uniforms<BatchParams>,
    motions: ElasticBuffer,
    /// By their shelves. There is at least one if any model has a rig.
    buffers: BTreeMap<u32, PoseBuffer>,
    /// Each with its number of workgroups.
    dispatches: Vec<(BindGroup, u32)>,
}

impl PoseKernel {
    /// The most matrices that one frame's poses may have on one shelf.
    pub(in crate::mesh3d) fn limit(gpu: &Gpu, needs_previous: bool) -> u64 {
        let all = (gpu.binding_limit() / MATRIX_BYTES).min(MOST_MATRICES);
        (all >> u32::from(needs_previous)).saturating_sub(BLANK_MATRICES)
    }

    pub(in crate::mesh3d) fn bytes(&self) -> u64 {
        let poses = self.buffers.values().map(|it| it.matrices.size());
        self.motions.size() + poses.sum::<u64>() + self.params.size()
    }

    /// Any will do for a shelf that has no poses. `None` if no model has a rig.
    pub(in crate::mesh3d) fn poses(&self, shelf: u32) -> Option<&PoseBuffer> {
        self.buffers
            .get(&shelf)
            .or_else(|| self.buffers.values().next())
    }

    pub(in crate::mesh3d) fn free_poses(&mut self) {
        self.dispatches.clear();
        self.buffers.clear();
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
        if !store.shapes.has_rigs() {
            let kernel = self.kernel.take();
            *self = Self {
                kernel,
                ..Self::default()
            };
            return Ok(());
        }
        for &shelf in posing.shelves.keys().chain([&0]) {
            self.buffers.entry(shelf).or_default();
        }
        let mut idle = Vec::new();
        for (&shelf, buffer) in &mut self.buffers {
            let lately = buffer
                .recent
                .note(posing.shelves.get(&shelf).copied().unwrap_or(0));
            idle.extend((lately == 0 && shelf != 0).then_some(shelf));
            let matrices = lately.min(posing.shelf_limit).max(BLANK_MATRICES);
            buffer.fit(gpu, matrices, needs_previous)?;
        }
        self.buffers.retain(|shelf, _| !idle.contains(shelf));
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
            previous_at: self.buffers[&batch.shelf].previous_at,
            items_at: batch.items_at,
            views_at: posing.views_at,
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
                    self.buffers[&batch.shelf].matrices.binding()?,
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

    pub(in crate::mesh3d) fn run(&self, context: &mut RenderContext) {
        if let Some((_, pipeline)) = &self.kernel
            && !self.dispatches.is_empty()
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
    const {
        assert!(
            GPU_DEPTH == 4,
            "`played.wgsl` has a variable for each depth"
        )
    };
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
        ("SHARP", SHARP),
        ("REPEATS", REPEATS),
        ("HOLDS", HOLDS),
        ("GROUP", GROUP),
        ("FADE", Mix::Fade as u32),
        ("ADD", Mix::Add as u32),
        ("LANES", LANES),
        ("IN_HOME", IN_HOME),
        ("DRESSED", DRESSED),
        ("REST", BendKind::Rest as u32),
        ("WHOLE", BendKind::Whole as u32),
    ];
    let bits = bits
        .map(|(name, bit)| format!("const {name}: u32 = {bit}u;\n"))
        .concat();
    let module = gpu.shader(
        "lineage pose",
        &[
            &bits,
            SLOTS_WGSL,
            include_str!("played.wgsl"),
            include_str!("pose.wgsl"),
        ]
        .concat(),
    );
    let pipeline = gpu.kernel(&module, "pose", &[&layout]);
    (layout, pipeline)
}
