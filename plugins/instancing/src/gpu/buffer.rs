//! GPU buffers that follow the size of their contents.

use core::{marker::PhantomData, ops::Range};

use bevy_render::render_resource::Buffer;
use bytemuck::Pod;
use wgpu::{BindingResource, BufferDescriptor, BufferUsages};

use super::{Failure, Gpu};

const MIN_BYTES: u64 = 256;
/// No device needs a coarser alignment for the offset of a binding.
pub(crate) const BINDING_ALIGNMENT: usize = 256;

/// How much of a buffer may stand empty, as a share of what it holds. It grows by half that.
#[derive(Clone, Copy)]
pub(crate) enum Slack {
    Quarter = 4,
    Half = 2,
}

#[derive(Default)]
pub(crate) struct ElasticBuffer(Option<Buffer>);

impl ElasticBuffer {
    pub(crate) fn get(&self) -> Option<&Buffer> {
        self.0.as_ref()
    }

    pub(crate) fn binding(&self) -> Option<BindingResource<'_>> {
        Some(self.get()?.as_entire_binding())
    }

    pub(crate) fn size(&self) -> u64 {
        self.0.as_ref().map_or(0, |buffer| buffer.size())
    }

    /// Makes it hold `bytes`, with some room to grow and not much more. If that takes a new buffer,
    /// this returns the old one.
    pub(crate) fn fit(
        &mut self,
        gpu: &Gpu,
        (label, usage): (&str, BufferUsages),
        bytes: u64,
        slack: Slack,
    ) -> Result<Option<Buffer>, Failure> {
        let bytes = bytes.max(MIN_BYTES);
        let spare = bytes / slack as u64;
        if (bytes..=bytes + spare).contains(&self.size()) {
            return Ok(None);
        }
        let limit = gpu.binding_limit();
        if usage.contains(BufferUsages::STORAGE) && bytes > limit {
            return Err(Failure::OutOfMemory);
        }
        // A first buffer is often the last, as in a level that has been loaded.
        let growth = if self.0.is_some() { spare / 2 } else { 0 };
        let size = (bytes + growth).min(limit).max(bytes);
        Ok(self.0.replace(gpu.create_buffer(&BufferDescriptor {
            label: Some(label),
            size: size - size % wgpu::COPY_BUFFER_ALIGNMENT,
            usage,
            mapped_at_creation: false,
        })?))
    }

    /// Keeps it a copy of `values`, of which it lacks those that are `unsent`.
    pub(crate) fn mirror<T: Pod>(
        &mut self,
        gpu: &Gpu,
        values: &[T],
        unsent: impl IntoIterator<Item = Range<usize>>,
    ) -> Result<(), Failure> {
        let before = self.get().map(Buffer::id);
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_DST;
        let bytes = size_of_val(values) as u64;
        self.fit(gpu, ("lineage table", usage), bytes, Slack::Half)?;
        let Some(buffer) = self.get() else {
            return Ok(());
        };
        let send = |range: Range<usize>| {
            let offset = (range.start * size_of::<T>()) as u64;
            (gpu.queue).write_buffer(buffer, offset, bytemuck::cast_slice(&values[range]));
        };
        if before == Some(buffer.id()) {
            unsent.into_iter().for_each(send);
        } else {
            send(0..values.len());
        }
        Ok(())
    }

    /// Replaces its contents, which are small and may vary much from frame to frame.
    pub(crate) fn write(
        &mut self,
        gpu: &Gpu,
        usage: BufferUsages,
        bytes: &[u8],
    ) -> Result<(), Failure> {
        self.fit_loosely(gpu, usage, bytes.len() as u64)?;
        (self.0.iter()).for_each(|buffer| gpu.queue.write_buffer(buffer, 0, bytes));
        Ok(())
    }

    /// For contents that are small, and whose length may vary much from frame to frame.
    pub(crate) fn fit_loosely(
        &mut self,
        gpu: &Gpu,
        usage: BufferUsages,
        bytes: u64,
    ) -> Result<(), Failure> {
        if !(bytes..=bytes.max(MIN_BYTES) * 4).contains(&self.size()) || self.0.is_none() {
            let kind = ("lineage parameters", usage | BufferUsages::COPY_DST);
            self.fit(gpu, kind, bytes, Slack::Half)?;
        }
        Ok(())
    }
}

/// A buffer whose words are made anew in each frame, and mostly come out as before.
#[derive(Default)]
pub(crate) struct KeptBuffer {
    buffer: ElasticBuffer,
    words: Vec<u32>,
}

impl KeptBuffer {
    /// The words that are compared and sent as one.
    const BLOCK: usize = 64;
    /// Sending so many equal blocks between two changes is cheaper than another write.
    const GAP: usize = 8;

    pub(crate) fn buffer(&self) -> &ElasticBuffer {
        &self.buffer
    }

    pub(crate) fn bytes(&self) -> u64 {
        size_of_val(&self.words[..]) as u64
    }

    /// Returns the bytes that it had to send.
    pub(crate) fn write(
        &mut self,
        gpu: &Gpu,
        usage: BufferUsages,
        words: &[u32],
    ) -> Result<usize, Failure> {
        let before = self.buffer.get().map(Buffer::id);
        // Shaders read four words at a time.
        (self.buffer).fit_loosely(
            gpu,
            usage,
            size_of_val(words).next_multiple_of(16) as u64 + 16,
        )?;
        if before != self.buffer.get().map(Buffer::id) {
            self.words = Vec::new();
        }
        let known = self.words.len().min(words.len());
        self.words.resize(words.len(), 0);
        let mut changes: Vec<Range<usize>> = Vec::new();
        for start in (0..words.len()).step_by(Self::BLOCK) {
            let block = start..words.len().min(start + Self::BLOCK);
            if block.end > known || self.words[block.clone()] != words[block.clone()] {
                match changes
                    .last_mut()
                    .filter(|it| start <= it.end + Self::GAP * Self::BLOCK)
                {
                    Some(last) => last.end = block.end,
                    None => changes.push(block),
                }
            }
        }
        for (range, buffer) in changes.iter().zip(self.buffer.get().into_iter().cycle()) {
            let changed = &words[range.clone()];
            self.words[range.clone()].copy_from_slice(changed);
            (gpu.queue).write_buffer(
                buffer,
                size_of_val(&words[..range.start]) as u64,
                bytemuck::cast_slice(changed),
            );
        }
        Ok(changes.iter().map(Range::len).sum::<usize>() * size_of::<u32>())
    }
}

/// The most that was needed lately. A buffer of that size is not made anew whenever the camera
/// turns, or things move only in every other frame.
#[derive(Default)]
pub(crate) struct RecentPeak {
    /// Of this period, and of the one before.
    peaks: [u64; 2],
    frames: u32,
}

impl RecentPeak {
    const PERIOD: u32 = 30;

    /// Takes this frame's need, and returns the peak.
    pub(crate) fn note(&mut self, need: u64) -> u64 {
        self.frames = (self.frames + 1) % Self::PERIOD;
        if self.frames == 0 {
            self.peaks = [0, self.peaks[0]];
        }
        self.peaks[0] = self.peaks[0].max(need);
        self.peaks[0].max(self.peaks[1])
    }
}

/// A buffer of uniforms, of which a dynamic offset picks one.
pub(crate) struct Uniforms<T> {
    buffer: ElasticBuffer,
    bytes: Vec<u8>,
    kind: PhantomData<T>,
}

impl<T> Default for Uniforms<T> {
    fn default() -> Self {
        Self {
            buffer: ElasticBuffer::default(),
            bytes: Vec::new(),
            kind: PhantomData,
        }
    }
}

impl<T: Pod> Uniforms<T> {
    pub(crate) fn offset(index: usize) -> u32 {
        (index * size_of::<T>().next_multiple_of(BINDING_ALIGNMENT)) as u32
    }

    pub(crate) fn size(&self) -> u64 {
        self.buffer.size()
    }

    pub(crate) fn write(
        &mut self,
        gpu: &Gpu,
        values: impl IntoIterator<Item = T>,
    ) -> Result<(), Failure> {
        let bytes = &mut self.bytes;
        bytes.clear();
        for value in values {
            bytes.extend_from_slice(bytemuck::bytes_of(&value));
            bytes.resize(bytes.len().next_multiple_of(BINDING_ALIGNMENT), 0);
        }
        self.buffer.write(gpu, BufferUsages::UNIFORM, bytes)
    }

    pub(crate) fn binding(&self) -> Option<BindingResource<'_>> {
        Some(BindingResource::Buffer(wgpu::BufferBinding {
            buffer: self.buffer.get()?,
            offset: 0,
            size: core::num::NonZero::new(size_of::<T>() as u64),
        }))
    }
}
