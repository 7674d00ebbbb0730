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

/// The staging buffers of one kind of upload. They are all of one size.
#[derive(Default)]
struct Staging(Vec<StagingBuffer>);

impl Staging {
    /// Gives `write` room for `bytes` in a buffer of `size`. Unless it returns zero, `copy` then
    /// adds the commands that read so many bytes of that buffer.
    fn send(
        &mut self,
        gpu: &Gpu,
        [bytes, size]: [u64; 2],
        write: impl FnOnce(WriteOnly<[u8]>) -> usize,
        copy: impl FnOnce(&mut CommandEncoder, &Buffer, u64),
    ) -> Result<usize, Failure> {
        let (staging, used) = self.fill(gpu, [bytes, size], write)?;
        if used > 0 {
            let mut encoder = gpu.encoder();
            copy(&mut encoder, &staging.buffer, used as u64);
            gpu.queue.submit([encoder.finish()]);
        }
        self.give_back(staging);
        Ok(used)
    }

    /// Returns the buffer, ready to be copied from, and what `write` has returned.
    fn fill<R>(
        &mut self,
        gpu: &Gpu,
        [bytes, size]: [u64; 2],
        write: impl FnOnce(WriteOnly<[u8]>) -> R,
    ) -> Result<(StagingBuffer, R), Failure> {
        let staging = self.take_mapped(gpu, size)?;
        // Only now, since taking the buffer may be what makes wgpu notice the loss.
        gpu.check()?;
        let mapped = ..bytes.next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT);
        let result = write(staging.buffer.get_mapped_range_mut(mapped).slice(..));
        staging.buffer.unmap();
        Ok((staging, result))
    }

    /// Every copy from the buffer must have been submitted.
    fn give_back(&mut self, staging: StagingBuffer) {
        staging.is_mapped.store(false, Ordering::Release);
        let is_mapped = staging.is_mapped.clone();
        staging.buffer.map_async(MapMode::Write, .., move |result| {
            is_mapped.store(result.is_ok(), Ordering::Release)
        });
        self.0.push(staging);
    }

    fn keep_those_of(&mut self, size: u64) {
        self.0.retain(|staging| staging.buffer.size() == size);
    }

    fn take_mapped(&mut self, gpu: &Gpu, size: u64) -> Result<StagingBuffer, Failure> {
        let is_mapped = |staging: &StagingBuffer| staging.is_mapped.load(Ordering::Acquire);
        if !self.0.iter().any(is_mapped) {
            // An error is a lost device, which the caller checks for.
            _ = gpu.device.poll(wgpu::PollType::Poll);
        }
        if let Some(index) = self.0.iter().position(is_mapped) {
            return Ok(self.0.swap_remove(index));
        }
        let buffer = gpu.create_buffer(&BufferDescriptor {
            label: Some("lineage staging"),
            size,
            usage: BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            mapped_at_creation: true,
        })?;
        Ok(StagingBuffer {
            buffer,
            is_mapped: Arc::default(),
        })
    }
}

/// Bytes that are written before it is known where they go, and may go to several places in turn.
#[derive(Default)]
pub(crate) struct Parcel {
    contents: Option<(StagingBuffer, u64)>,
    spare: Staging,
}

impl Parcel {
    /// Replaces the contents with the `bytes` that `write` writes. If there is no memory for them,
    /// [`Self::send_to`] says so.
    pub(crate) fn write(
        &mut self,
        gpu: &Gpu,
        bytes: usize,
        write: impl FnOnce(WriteOnly<[u8]>),
    ) -> Result<(), Failure> {
        if bytes == 0 {
            *self = Self::default();
            return Ok(());
        }
        let bytes = bytes as u64;
        let size = (bytes.next_power_of_two().min(gpu.binding_limit())).max(bytes);
        if let Some((old, _)) = self.contents.take() {
            self.spare.give_back(old);
        }
        self.spare.keep_those_of(size);
        match self.spare.fill(gpu, [bytes, size], write) {
            Ok((staging, ())) => self.contents = Some((staging, bytes)),
            Err(Failure::OutOfMemory) => {}
            Err(lost) => return Err(lost),
        }
        Ok(())
    }

    pub(crate) fn send_to(&self, gpu: &Gpu, target: &Buffer, offset: u64) -> Result<(), Failure> {
        let (staging, bytes) = self.contents.as_ref().ok_or(Failure::OutOfMemory)?;
        gpu.check()?;
        let mut encoder = gpu.encoder();
        encoder.copy_buffer_to_buffer(&staging.buffer, 0, target, offset, *bytes);
        gpu.queue.submit([encoder.finish()]);
        Ok(())
    }
}

/// A buffer whose contents are replaced in most frames.
#[derive(Default)]
pub(crate) struct StagedBuffer {
    pub(crate) buffer: ElasticBuffer,
    staging: Staging,
}

impl StagedBuffer {
    pub(crate) fn get(&self) -> Option<&Buffer> {
        self.buffer.get()
    }

    pub(crate) fn bytes(&self) -> u64 {
        let staging = self.staging.0.iter().map(|staging| staging.buffer.size());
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
        self.staging.keep_those_of(self.buffer.size());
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
        let (sizes, target) = ([bytes, self.buffer.size()], self.buffer.get());
        self.staging
            .send(gpu, sizes, write, |encoder, staging, used| {
                if let Some(target) = target {
                    encoder.copy_buffer_to_buffer(staging, 0, target, 0, used);
                    then(encoder, target);
                }
            })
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
}
