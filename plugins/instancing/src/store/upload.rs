//! The slots on the GPU, and the sending of updates to them.
//!
//! Motion vectors need last frame's transform only of what has moved. The scatter pass leaves that
//! in the buffer of updates, so a still mesh stores none.

use bevy_lineage_spatial::internal::{BLOCK, CELL};
use bevy_math::Affine3A;
use bevy_render::render_resource::{
    BindGroupEntries, BindGroupLayout, BindGroupLayoutEntries, Buffer, ComputePipeline,
    binding_types::{storage_buffer_sized, uniform_buffer_sized},
};
use bytemuck::{Pod, Zeroable};
use wgpu::{BindingResource, BufferUsages, CommandEncoder, ShaderStages};

use super::changes::{JOB, Job, Notices, Scene, Update};
use crate::gpu::{
    Failure, Gpu,
    buffer::{ElasticBuffer, RecentPeak, Slack, Uniforms},
    kernel::{WORKGROUP, begin_pass},
    staging::StagedBuffer,
};

/// The declarations of `Slot` and `Update`.
pub(crate) const SLOTS_WGSL: &str = include_str!("slots.wgsl");
const SLOT_BYTES: u64 = 64;
const UPDATE_BYTES: u64 = size_of::<Update>() as u64;
/// The most slots in a page, and the most updates at a time. A page grows by copying, which needs
/// room for the old and the new buffer at once. Every device can dispatch this many threads.
const MAX_PAGE: u64 = 1 << 21;

/// `Page` in `scatter.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PageParams {
    first_slot: u32,
    slots: u32,
    updates: u32,
    upload: u32,
}

/// As many whole blocks of cells as one binding holds.
#[derive(Default)]
struct Page {
    buffer: ElasticBuffer,
    slots: u32,
}

#[derive(Default)]
pub(crate) struct Pages {
    pages: Vec<Page>,
    page_slots: u32,
    updates: StagedBuffer,
    /// Of the bytes for meshes that had a slot before. A large spawn does not count.
    recent_motion: RecentPeak,
    params: Uniforms<PageParams>,
    /// Counts the uploads, and the frames that had none.
    upload: u32,
    /// Made for the first instance, so a device that cannot run it never sees it.
    kernel: Option<(BindGroupLayout, ComputePipeline)>,
}

impl Pages {
    pub(crate) fn cells_per_page(&self) -> u32 {
        self.page_slots / CELL as u32
    }

    pub(crate) fn slots(&self, page: usize) -> Option<BindingResource<'_>> {
        self.pages.get(page)?.buffer.binding()
    }

    pub(crate) fn updates(&self) -> Option<BindingResource<'_>> {
        self.updates.buffer.binding()
    }

    /// What the slots that were written last have as their `upload`.
    pub(crate) fn latest_upload(&self) -> u32 {
        self.upload
    }

    pub(crate) fn bytes(&self) -> u64 {
        let pages = self.pages.iter().map(|page| page.buffer.size());
        pages.sum::<u64>() + self.updates.bytes() + self.params.size()
    }

    /// Returns the number of bytes that were sent. `arrivals` of the updates are of new meshes. The
    /// `former` places of some of those go first, each with its slot.
    pub(super) fn upload(
        &mut self,
        gpu: &Gpu,
        scene: &Scene,
        (former, mut jobs): (&[(u32, Affine3A)], &[Job]),
        arrivals: usize,
        notices: &mut Vec<Notices>,
    ) -> Result<usize, Failure> {
        if scene.cells.live() == 0 {
            let kernel = self.kernel.take();
            *self = Self {
                kernel,
                ..Self::default()
            };
            return Ok(0);
        }
        let limit = (gpu.binding_limit() / SLOT_BYTES).clamp(JOB as u64, MAX_PAGE);
        self.page_slots = (limit - limit % (BLOCK * CELL) as u64) as u32;
        self.resize(gpu, scene.cells.len() * CELL as u32)?;

        let total: usize = jobs.iter().map(Job::len).sum();
        let recent = self.recent_motion.note((total - arrivals) as u64);
        let room = recent.min(scene.cells.live() as u64).max(total as u64);
        (self.updates).fit(gpu, BufferUsages::STORAGE, room.min(limit) * UPDATE_BYTES)?;
        for places in former.chunks(limit as usize) {
            let job = [Job::Former(places)];
            self.scatter(gpu, places.len(), |output| {
                scene.write(&job, output, notices)
            })?;
        }
        if jobs.is_empty() {
            self.upload = self.upload.wrapping_add(1);
        }
        // Only the last batch keeps its old transforms. So it is the full one, and has what moves.
        while !jobs.is_empty() {
            let left: usize = jobs.iter().map(Job::len).sum();
            let wanted = (left - 1) % limit as usize + 1;
            let mut count = 0;
            let fitting = jobs.iter().take_while(|job| {
                let fits = count < wanted && count + job.len() <= limit as usize;
                count += if fits { job.len() } else { 0 };
                fits
            });
            let batch;
            (batch, jobs) = jobs.split_at(fitting.count());
            self.scatter(gpu, count, |output| scene.write(batch, output, notices))?;
        }
        Ok((former.len() + total) * UPDATE_BYTES as usize)
    }

    /// Makes room for `slots`, and keeps what the old ones hold.
    fn resize(&mut self, gpu: &Gpu, slots: u32) -> Result<(), Failure> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        (self.pages).resize_with(slots.div_ceil(self.page_slots) as usize, Page::default);
        for (index, page) in (0..).zip(&mut self.pages) {
            let wanted = self.page_slots.min(slots - index * self.page_slots);
            let bytes = |slots| u64::from(slots) * SLOT_BYTES;
            let kind = ("lineage slots", usage);
            let old = page.buffer.fit(gpu, kind, bytes(wanted), Slack::Quarter)?;
            if let Some((old, new)) = old.zip(page.buffer.get()) {
                let mut encoder = gpu.encoder();
                encoder.copy_buffer_to_buffer(&old, 0, new, 0, bytes(wanted.min(page.slots)));
                gpu.queue.submit([encoder.finish()]);
            }
            page.slots = wanted;
        }
        Ok(())
    }

    /// Sends some updates in one copy. A compute pass then puts each into its slot.
    fn scatter(
        &mut self,
        gpu: &Gpu,
        count: usize,
        write: impl FnOnce(wgpu::WriteOnly<[u8]>),
    ) -> Result<(), Failure> {
        self.upload = self.upload.wrapping_add(1);
        let params = (0..)
            .zip(&self.pages)
            .map(|(index, page): (u32, _)| PageParams {
                first_slot: index * self.page_slots,
                slots: page.slots,
                updates: count as u32,
                upload: self.upload,
            });
        self.params.write(gpu, params)?;
        let (layout, pipeline) = self.kernel.get_or_insert_with(|| make_kernel(gpu));

        let dispatch = |encoder: &mut CommandEncoder, updates: &Buffer| {
            let mut pass = begin_pass(encoder, "lineage scatter");
            pass.set_pipeline(pipeline);
            for (index, page) in self.pages.iter().enumerate() {
                if let Some((params, slots)) = self.params.binding().zip(page.buffer.binding()) {
                    let entries =
                        BindGroupEntries::sequential((params, slots, updates.as_entire_binding()));
                    let bind_group =
                        (gpu.device).create_bind_group("lineage scatter", layout, &entries);
                    pass.set_bind_group(0, &*bind_group, &[Uniforms::<PageParams>::offset(index)]);
                    pass.dispatch_workgroups((count as u32).div_ceil(WORKGROUP), 1, 1);
                }
            }
        };
        let bytes = count as u64 * UPDATE_BYTES;
        let write = |output: wgpu::WriteOnly<[u8]>| {
            write(output);
            bytes as usize
        };
        self.updates.send(gpu, bytes, write, dispatch).map(drop)
    }
}

fn make_kernel(gpu: &Gpu) -> (BindGroupLayout, ComputePipeline) {
    let written = storage_buffer_sized(false, None);
    let entries = BindGroupLayoutEntries::sequential(
        ShaderStages::COMPUTE,
        (uniform_buffer_sized(true, None), written, written),
    );
    let layout = (gpu.device).create_bind_group_layout("lineage scatter", &entries);
    let source = [SLOTS_WGSL, include_str!("scatter.wgsl")].concat();
    let module = gpu.shader("lineage scatter", &source);
    let pipeline = gpu.kernel(&module, "scatter", &[&layout]);
    (layout, pipeline)
}
