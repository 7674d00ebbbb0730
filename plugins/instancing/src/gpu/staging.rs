//! Mapped buffers that are used again once the GPU has read them.
//!
//! `Queue::write_buffer_with` allocates anew each time, which for megabytes a frame costs more
//! than filling them.

use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering};

use bevy_render::render_resource::Buffer;
use wgpu::{BufferDescriptor, BufferUsages, CommandEncoder, MapMode, WriteOnly};

use super::{
    Failure, Gpu,
    buffer::{ElasticBuffer, Slack},
};

/// A buffer that is mapped, or will be when the flag is set.
struct StagingBuffer {
    buffer: Buffer,
    is_mapped: Arc<AtomicBool>,
}

/// A buffer whose contents are replaced in most frames.
#[derive(Default)]
pub(crate) struct StagedBuffer {
    pub(crate) buffer: ElasticBuffer,
    staging: Vec<StagingBuffer>,
}

impl StagedBuffer {
    pub(crate) fn get(&self) -> Option<&Buffer> {
        self.buffer.get()
    }

    pub(crate) fn bytes(&self) -> u64 {
        let staging = self.staging.iter().map(|staging| staging.buffer.size());
        self.buffer.size() + staging.sum::<u64>()
    }

    /// Makes room for `bytes`, and gives back what is far more than that.
    pub(crate) fn fit(
        &mut self,
        gpu: &Gpu,
        usage: BufferUsages,
        bytes: u64,
    ) -> Result<(), Failure> {
        let kind = ("lineage uploads", usage | BufferUsages::COPY_DST);
        self.buffer.fit(gpu, kind, bytes, Slack::Half)?;
        let size = self.buffer.size();
        self.staging.retain(|staging| staging.buffer.size() == size);
        Ok(())
    }

    /// Gives `write` room for `bytes`, which the buffer has been fitted to, and sends as many of
    /// them as it returns. `then` adds the commands that follow the copy.
    pub(crate) fn send(
        &mut self,
        gpu: &Gpu,
        bytes: u64,
        write: impl FnOnce(WriteOnly<[u8]>) -> usize,
        then: impl FnOnce(&mut CommandEncoder, &Buffer),
    ) -> Result<usize, Failure> {
        let staging = self.take_mapped(gpu)?;
        // Only now, since taking the buffer may be what makes wgpu notice the loss.
        gpu.check()?;
        let mapped = ..bytes.next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT);
        let used = write(staging.buffer.get_mapped_range_mut(mapped).slice(..));
        staging.buffer.unmap();
        if let Some(buffer) = self.get().filter(|_| used > 0) {
            let mut encoder = gpu.encoder();
            encoder.copy_buffer_to_buffer(&staging.buffer, 0, buffer, 0, used as u64);
            then(&mut encoder, buffer);
            gpu.queue.submit([encoder.finish()]);
        }

        staging.is_mapped.store(false, Ordering::Release);
        let is_mapped = staging.is_mapped.clone();
        staging.buffer.map_async(MapMode::Write, .., move |result| {
            is_mapped.store(result.is_ok(), Ordering::Release)
        });
        self.staging.push(staging);
        Ok(used)
    }

    /// Fits a vertex buffer to `bytes`, and sends it what `write` writes.
    pub(crate) fn write_vertices(
        &mut self,
        gpu: &Gpu,
        bytes: usize,
        write: impl FnOnce(WriteOnly<[u8]>) -> usize,
    ) -> Result<usize, Failure> {
        if bytes == 0 {
            *self = Self::default();
            return Ok(0);
        }
        self.fit(gpu, BufferUsages::VERTEX, bytes as u64)?;
        self.send(gpu, bytes as u64, write, |_, _| {})
    }

    fn take_mapped(&mut self, gpu: &Gpu) -> Result<StagingBuffer, Failure> {
        let is_mapped = |staging: &StagingBuffer| staging.is_mapped.load(Ordering::Acquire);
        if !self.staging.iter().any(is_mapped) {
            // An error is a lost device, which the caller checks for.
            _ = gpu.device.poll(wgpu::PollType::Poll);
        }
        if let Some(index) = self.staging.iter().position(is_mapped) {
            return Ok(self.staging.swap_remove(index));
        }
        let buffer = gpu.create_buffer(&BufferDescriptor {
            label: Some("lineage staging"),
            size: self.buffer.size(),
            usage: BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            mapped_at_creation: true,
        })?;
        Ok(StagingBuffer {
            buffer,
            is_mapped: Arc::default(),
        })
    }
}
