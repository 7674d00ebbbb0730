//! A GPU buffer that follows the size of its contents.

use bevy_render::{
    render_resource::Buffer,
    renderer::{RenderDevice, RenderQueue},
};
use bytemuck::Pod;
use wgpu::{BufferDescriptor, BufferUsages, ErrorFilter};

use super::layout::{UNIFORM_STRIDE, binding_limit};

const MIN_BYTES: u64 = 256;

/// The device has no room for a buffer.
pub(crate) struct OutOfMemory;

pub(crate) fn try_create(
    device: &RenderDevice,
    descriptor: &BufferDescriptor,
) -> Result<Buffer, OutOfMemory> {
    // Outside a scope, Bevy would quit on this error.
    let scope = device
        .wgpu_device()
        .push_error_scope(ErrorFilter::OutOfMemory);
    let buffer = device.create_buffer(descriptor);
    let error = bevy_tasks::futures::now_or_never(scope.pop()).flatten();
    error.map_or(Ok(buffer), |_| Err(OutOfMemory))
}

#[derive(Default)]
pub(crate) struct ElasticBuffer(Option<Buffer>);

impl ElasticBuffer {
    pub(crate) fn get(&self) -> Option<&Buffer> {
        self.0.as_ref()
    }

    pub(crate) fn size(&self) -> u64 {
        self.0.as_ref().map_or(0, |buffer| buffer.size())
    }

    /// Makes it hold `bytes`, with some room to grow and not much more. If that takes a new buffer,
    /// this returns the old one.
    pub(crate) fn fit(
        &mut self,
        device: &RenderDevice,
        label: &str,
        usage: BufferUsages,
        bytes: u64,
    ) -> Result<Option<Buffer>, OutOfMemory> {
        let bytes = bytes.max(MIN_BYTES);
        if (bytes..=bytes * 2).contains(&self.size()) {
            return Ok(None);
        }
        // A first buffer is often the last, as in a level that has been loaded.
        let slack = if self.0.is_some() { bytes / 4 } else { 0 };
        let size = (bytes + slack)
            .min(binding_limit(&device.limits()))
            .max(bytes);

        let descriptor = BufferDescriptor {
            label: Some(label),
            size: size - size % wgpu::COPY_BUFFER_ALIGNMENT,
            usage,
            mapped_at_creation: false,
        };
        Ok(self.0.replace(try_create(device, &descriptor)?))
    }

    /// Replaces its contents.
    pub(crate) fn write(
        &mut self,
        device: &RenderDevice,
        queue: &RenderQueue,
        usage: BufferUsages,
        bytes: &[u8],
    ) -> Result<(), OutOfMemory> {
        self.fit(
            device,
            "lineage parameters",
            usage | BufferUsages::COPY_DST,
            bytes.len() as u64,
        )?;
        if let Some(buffer) = self.get() {
            queue.write_buffer(buffer, 0, bytes);
        }
        Ok(())
    }
}

/// A buffer of uniforms, [`UNIFORM_STRIDE`] apart.
#[derive(Default)]
pub(crate) struct Uniforms {
    pub(crate) buffer: ElasticBuffer,
    bytes: Vec<u8>,
}

impl Uniforms {
    pub(crate) fn write<T: Pod>(
        &mut self,
        device: &RenderDevice,
        queue: &RenderQueue,
        params: impl IntoIterator<Item = T>,
    ) -> Result<(), OutOfMemory> {
        let bytes = &mut self.bytes;
        bytes.clear();
        for params in params {
            bytes.extend_from_slice(bytemuck::bytes_of(&params));
            bytes.resize(bytes.len().next_multiple_of(UNIFORM_STRIDE), 0);
        }
        self.buffer
            .write(device, queue, BufferUsages::UNIFORM, bytes)
    }
}

/// One of the uniforms in a buffer. A dynamic offset picks which.
pub(crate) fn params_binding<T>(buffer: &Buffer) -> wgpu::BindingResource<'_> {
    wgpu::BindingResource::Buffer(wgpu::BufferBinding {
        buffer,
        offset: 0,
        size: core::num::NonZero::new(size_of::<T>() as u64),
    })
}
