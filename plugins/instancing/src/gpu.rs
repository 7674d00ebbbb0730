//! The device, and the buffers and compute shaders that 2D and 3D both build on.

pub(crate) mod buffer;
pub(crate) mod kernel;
pub(crate) mod mapped;
pub(crate) mod refusals;
pub(crate) mod staging;

use bevy_ecs::prelude::*;
use bevy_render::{
    render_resource::Buffer,
    renderer::{RenderDevice, RenderQueue},
};
use wgpu::{BufferDescriptor, BufferSize, BufferUsages, COPY_BUFFER_ALIGNMENT, ErrorFilter};

/// Why the GPU has not got what it should.
pub(crate) enum Failure {
    OutOfMemory,
    /// Bevy reports this, and the app's `RenderErrorPolicy` decides what comes next.
    DeviceLost,
}

/// The device that all our buffers are on.
///
/// After a recovery, Bevy has its new device a frame before our resources are made anew. Old
/// buffers must never meet that one, so nothing of ours asks Bevy for the device.
#[derive(Resource, Clone)]
pub(crate) struct Gpu {
    pub(crate) device: RenderDevice,
    pub(crate) queue: RenderQueue,
    pub(crate) refusals: refusals::Refusals,
    probe: Buffer,
}

impl FromWorld for Gpu {
    fn from_world(world: &mut World) -> Self {
        let device = world.resource::<RenderDevice>().clone();
        let probe = device.create_buffer(&BufferDescriptor {
            label: Some("lineage probe"),
            size: COPY_BUFFER_ALIGNMENT,
            usage: BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        Self {
            device,
            queue: world.resource::<RenderQueue>().clone(),
            refusals: Default::default(),
            probe,
        }
    }
}

impl Gpu {
    /// Extraction goes on while the device is lost, and wgpu panics when a buffer of such a device
    /// is mapped. This write is the one call that says so quietly.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        let size = const { BufferSize::new(COPY_BUFFER_ALIGNMENT).unwrap() };
        let written = self.queue.write_buffer_with(&self.probe, 0, size);
        written.map(drop).ok_or(Failure::DeviceLost)
    }

    /// The size of the largest storage buffer that a shader can bind.
    pub(crate) fn binding_limit(&self) -> u64 {
        let limits = self.device.limits();
        (limits.max_storage_buffer_binding_size).min(limits.max_buffer_size)
    }

    pub(crate) fn create_buffer(&self, descriptor: &BufferDescriptor) -> Result<Buffer, Failure> {
        if descriptor.size > self.device.limits().max_buffer_size {
            return Err(Failure::OutOfMemory);
        }
        // Outside a scope, Bevy would quit on this error.
        let scope = (self.device.wgpu_device()).push_error_scope(ErrorFilter::OutOfMemory);
        let buffer = self.device.create_buffer(descriptor);
        let mut answer = Box::pin(scope.pop());
        match bevy_tasks::futures::check_ready(&mut answer) {
            Some(Some(_)) => return Err(Failure::OutOfMemory),
            Some(None) => {}
            None => self.refusals.await_answer(answer),
        }
        Ok(buffer)
    }

    pub(crate) fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }
}
