//! Entries that only the GPU keeps, and that a kernel puts each change into.

use bevy_render::render_resource::{
    BindGroupEntries, BindGroupLayout, BindGroupLayoutEntries, Buffer, ComputePipeline,
    binding_types::{storage_buffer_read_only_sized, storage_buffer_sized},
};
use wgpu::{
    BindingResource, BufferBinding, BufferSize, BufferUsages, CommandEncoder, ShaderStages,
};

use crate::gpu::{
    Failure, Gpu,
    buffer::{ElasticBuffer, RecentPeak, Slack},
    kernel::{WORKGROUP, begin_pass},
    mapped::fill,
    staging::StagedBuffer,
};

/// Every device can dispatch this many threads.
const MOST_UPDATES: u64 = 1 << 21;

/// Each update has `WORDS` words of 16 bytes, and one more that names its entry.
#[derive(Default)]
pub(crate) struct Scattered<const WORDS: usize> {
    entries: ElasticBuffer,
    updates: StagedBuffer,
    recent: RecentPeak,
    kernel: Option<(BindGroupLayout, ComputePipeline)>,
}

impl<const WORDS: usize> Scattered<WORDS> {
    const UPDATE_BYTES: u64 = (WORDS as u64 + 1) * 16;

    /// `None` if there are no entries.
    pub(crate) fn binding(&self) -> Option<BindingResource<'_>> {
        self.entries.binding()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.entries.size() + self.updates.bytes()
    }

    pub(super) fn free(&mut self) {
        let kernel = self.kernel.take();
        *self = Self {
            kernel,
            ..Self::default()
        };
    }

    pub(super) fn resize(&mut self, gpu: &Gpu, bytes: u64) -> Result<(), Failure> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let old = (self.entries).fit(gpu, ("lineage side table", usage), bytes, Slack::Half)?;
        if let Some((old, new)) = old.zip(self.entries.get()) {
            let mut encoder = gpu.encoder();
            encoder.copy_buffer_to_buffer(&old, 0, new, 0, old.size().min(new.size()));
            gpu.queue.submit([encoder.finish()]);
        }
        Ok(())
    }

    /// `arrivals` of the updates are for slots that were filled anew, which is rare for so many.
    pub(super) fn send(
        &mut self,
        gpu: &Gpu,
        shader: &str,
        unsent: &[[u32; 4]],
        arrivals: usize,
    ) -> Result<usize, Failure> {
        let (total, limit) = (
            unsent.len() / (WORDS + 1),
            (gpu.binding_limit() / Self::UPDATE_BYTES).min(MOST_UPDATES),
        );
        let room = self
            .recent
            .note((total - arrivals) as u64)
            .max(total as u64);
        (self.updates).fit(
            gpu,
            BufferUsages::STORAGE,
            room.min(limit) * Self::UPDATE_BYTES,
        )?;
        let (layout, pipeline) = self
            .kernel
            .get_or_insert_with(|| make_kernel(gpu, WORDS, shader));
        for batch in unsent.chunks(limit as usize * (WORDS + 1)) {
            let bytes = size_of_val(batch);
            let dispatch = |encoder: &mut CommandEncoder, buffer: &Buffer| {
                let Some(entries) = self.entries.binding() else {
                    return;
                };
                let updates = BufferBinding {
                    buffer,
                    offset: 0,
                    size: BufferSize::new(bytes as u64),
                };
                let entries = BindGroupEntries::sequential((updates, entries));
                let bind_group =
                    gpu.device
                        .create_bind_group("lineage side table", layout, &entries);
                let mut pass = begin_pass(encoder, "lineage side table");
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, &*bind_group, &[]);
                pass.dispatch_workgroups(
                    ((batch.len() / (WORDS + 1)) as u32).div_ceil(WORKGROUP),
                    1,
                    1,
                );
            };
            let write = |output: wgpu::WriteOnly<[u8]>| {
                fill(output, batch.iter().copied());
                bytes
            };
            self.updates.send(gpu, bytes as u64, write, dispatch)?;
        }
        Ok(total * Self::UPDATE_BYTES as usize)
    }
}

fn make_kernel(gpu: &Gpu, words: usize, shader: &str) -> (BindGroupLayout, ComputePipeline) {
    let buffers = (
        storage_buffer_read_only_sized(false, None),
        storage_buffer_sized(false, None),
    );
    let entries = BindGroupLayoutEntries::sequential(ShaderStages::COMPUTE, buffers);
    let layout = (gpu.device).create_bind_group_layout("lineage side table", &entries);
    let source = format!("const WORDS = {words};\n{shader}");
    let pipeline = gpu.kernel(
        &gpu.shader("lineage side table", &source),
        "write_entries",
        &[&layout],
    );
    (layout, pipeline)
}
