//! Mapped buffers that are used again once the GPU has read them.
//!
//! `Queue::write_buffer_with` allocates anew each time, which for megabytes a frame costs more
//! than filling them.

use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering};

use bevy_render::{
    render_resource::Buffer,
    renderer::{RenderDevice, RenderQueue},
};
use wgpu::{BufferDescriptor, BufferUsages, MapMode, WriteOnly};

use super::buffer::{ElasticBuffer, OutOfMemory, try_create};

/// A buffer that is mapped, or will be when the flag is set.
pub(super) struct StagingBuffer {
    pub(super) buffer: Buffer,
    mapped: Arc<AtomicBool>,
}

#[derive(Default)]
pub(super) struct Staging(Vec<StagingBuffer>);

impl Staging {
    /// A mapped buffer of at least `bytes`.
    pub(super) fn take(
        &mut self,
        device: &RenderDevice,
        bytes: u64,
    ) -> Result<StagingBuffer, OutOfMemory> {
        let is_mapped = |staging: &StagingBuffer| staging.mapped.load(Ordering::Acquire);
        let fits = |staging: &StagingBuffer| (bytes..=bytes * 4).contains(&staging.buffer.size());
        self.0.retain(fits);
        if !self.0.iter().any(is_mapped) {
            // An error is a lost device, which Bevy reports.
            _ = device.poll(wgpu::PollType::Poll);
        }
        if let Some(index) = self.0.iter().position(is_mapped) {
            return Ok(self.0.swap_remove(index));
        }
        let descriptor = BufferDescriptor {
            label: Some("lineage staging"),
            size: (bytes + bytes / 4).min(device.limits().max_buffer_size) / wgpu::MAP_ALIGNMENT
                * wgpu::MAP_ALIGNMENT,
            usage: BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            mapped_at_creation: true,
        };
        Ok(StagingBuffer {
            buffer: try_create(device, &descriptor)?,
            mapped: Arc::default(),
        })
    }

    /// Takes back a buffer whose copy has been submitted.
    pub(super) fn recycle(&mut self, staging: StagingBuffer) {
        staging.mapped.store(false, Ordering::Release);
        let mapped = staging.mapped.clone();
        staging.buffer.map_async(MapMode::Write, .., move |result| {
            mapped.store(result.is_ok(), Ordering::Release)
        });
        self.0.push(staging);
    }

    pub(super) fn bytes(&self) -> u64 {
        self.0.iter().map(|staging| staging.buffer.size()).sum()
    }
}

/// A vertex buffer that is filled anew in each frame.
#[derive(Default)]
pub(crate) struct StagedBuffer {
    buffer: ElasticBuffer,
    staging: Staging,
}

impl StagedBuffer {
    pub(crate) fn get(&self) -> Option<&Buffer> {
        self.buffer.get()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.buffer.size() + self.staging.bytes()
    }

    /// Gives `write` room for `bytes`, and sends as many of them as it returns.
    pub(crate) fn write(
        &mut self,
        device: &RenderDevice,
        queue: &RenderQueue,
        bytes: usize,
        write: impl FnOnce(WriteOnly<[u8]>) -> usize,
    ) -> Result<usize, OutOfMemory> {
        let bytes = bytes as u64;
        if bytes == 0 {
            *self = Self::default();
            return Ok(0);
        }
        if bytes > device.limits().max_buffer_size {
            return Err(OutOfMemory);
        }
        self.buffer.fit(
            device,
            "lineage sprites",
            BufferUsages::VERTEX | BufferUsages::COPY_DST,
            bytes,
        )?;
        let staging = self.staging.take(device, bytes)?;
        let used = write(staging.buffer.get_mapped_range_mut(..bytes).slice(..));
        staging.buffer.unmap();
        if let Some(buffer) = self.buffer.get().filter(|_| used > 0) {
            let mut encoder = device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(&staging.buffer, 0, buffer, 0, used as u64);
            queue.submit([encoder.finish()]);
        }
        self.staging.recycle(staging);
        Ok(used)
    }
}
