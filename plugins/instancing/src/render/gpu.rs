//! The pipelines and the buffers, which a lost device takes with it.

use bevy_ecs::prelude::*;
use bevy_render::{
    render_resource::{
        BindGroupLayout, BindGroupLayoutEntries, ComputePipeline,
        binding_types::{
            storage_buffer_read_only_sized, storage_buffer_sized, uniform_buffer_sized,
        },
    },
    renderer::RenderDevice,
};
use tracing::error;
use wgpu::{BufferUsages, CommandEncoder, ShaderStages};

use super::{
    buffer::{ElasticBuffer, OutOfMemory, Uniforms},
    changes::Job,
    layout::{ROW_BYTES, TRANSFORM_BYTES, Update},
    staging::Staging,
};

/// The most that one of the shaders binds.
pub(super) const STORAGE_BUFFERS: u32 = 5;

pub(super) struct Kernel {
    pub(super) layout: BindGroupLayout,
    pub(super) pipeline: ComputePipeline,
}

pub(super) struct Kernels {
    pub(super) scatter: Kernel,
    pub(super) cull: Kernel,
}

impl Kernels {
    /// Compiled on the spot, because an upload that had to wait for them would be lost.
    pub(super) fn new(device: &RenderDevice) -> Self {
        let module = device.create_and_validate_shader_module(wgpu::ShaderModuleDescriptor {
            label: Some("lineage instances"),
            source: wgpu::ShaderSource::Wgsl(include_str!("instances.wgsl").into()),
        });
        let kernel = |name: &str, entries: &[wgpu::BindGroupLayoutEntry]| {
            let layout = device.create_bind_group_layout(name, entries);
            let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label: Some(name),
                bind_group_layouts: &[Some(&layout)],
                immediate_size: 0,
            });
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(name),
                layout: Some(&pipeline_layout),
                module: &module,
                entry_point: Some(name),
                compilation_options: Default::default(),
                cache: None,
            });
            Kernel { layout, pipeline }
        };
        let (written, read) = (
            storage_buffer_sized(false, None),
            storage_buffer_read_only_sized(false, None),
        );
        let params = uniform_buffer_sized(true, None);
        let stage = ShaderStages::COMPUTE;
        Self {
            scatter: kernel(
                "scatter",
                &BindGroupLayoutEntries::sequential(stage, (written, written, params, read)),
            ),
            cull: kernel(
                "cull",
                &BindGroupLayoutEntries::with_indices(
                    stage,
                    (
                        (0, written),
                        (1, written),
                        (4, params),
                        (5, read),
                        (6, written),
                        (7, written),
                    ),
                ),
            ),
        }
    }
}

/// What one view of a page is culled into.
#[derive(Default)]
pub(super) struct Output {
    pub(super) draws: ElasticBuffer,
    pub(super) records: ElasticBuffer,
}

/// As many instances as one binding holds.
#[derive(Default)]
pub(super) struct Page {
    pub(super) rows: ElasticBuffer,
    pub(super) previous: ElasticBuffer,
    /// The slots that may be in use.
    pub(super) slots: u32,
    /// The number of each group's slots.
    pub(super) counts: Vec<u32>,
    pub(super) groups: ElasticBuffer,
    /// The draws with no instances yet.
    pub(super) empty_draws: ElasticBuffer,
    /// One for a camera and each of its shadow cascades. Cameras and lights take turns with them.
    pub(super) outputs: Vec<Output>,
}

impl Page {
    /// Makes room for `slots`, and keeps what the old ones hold.
    pub(super) fn resize(
        &mut self,
        device: &RenderDevice,
        encoder: &mut CommandEncoder,
        slots: u32,
    ) -> Result<(), OutOfMemory> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        for (buffer, stride) in [
            (&mut self.rows, ROW_BYTES),
            (&mut self.previous, TRANSFORM_BYTES),
        ] {
            if let Some(old) = buffer.fit(
                device,
                "lineage instances",
                usage,
                u64::from(slots) * stride,
            )? && let Some(new) = buffer.get()
            {
                encoder.copy_buffer_to_buffer(
                    &old,
                    0,
                    new,
                    0,
                    u64::from(self.slots.min(slots)) * stride,
                );
            }
        }
        self.slots = slots;
        Ok(())
    }

    fn bytes(&self) -> u64 {
        let outputs = self
            .outputs
            .iter()
            .flat_map(|output| [&output.draws, &output.records]);
        let own = [&self.rows, &self.previous, &self.groups, &self.empty_draws];
        own.into_iter()
            .chain(outputs)
            .map(ElasticBuffer::size)
            .sum()
    }
}

#[derive(Resource, Default)]
pub(super) struct Gpu {
    /// Made for the first instance, so a device that cannot run them never sees them.
    pub(super) kernels: Option<Kernels>,
    pub(super) pages: Vec<Page>,
    pub(super) updates: ElasticBuffer,
    pub(super) staging: Staging,
    /// The last transforms of the instances that have been given another slot.
    pub(super) carried: Vec<Update>,
    pub(super) scatter_params: Uniforms,
    pub(super) cull_params: Uniforms,
    pub(super) spare_jobs: Vec<Job<'static>>,
    /// Whether the pages hold every slot that was uploaded.
    pub(super) is_filled: bool,
    pub(super) frame: u32,
    /// The number of slots at which memory ran out. Nothing is tried until there are fewer.
    pub(super) failed_at: Option<u32>,
}

impl Gpu {
    pub(super) fn bytes(&self) -> u64 {
        let shared = [
            &self.updates,
            &self.scatter_params.buffer,
            &self.cull_params.buffer,
        ]
        .map(ElasticBuffer::size);
        self.pages
            .iter()
            .map(Page::bytes)
            .chain(shared)
            .sum::<u64>()
            + self.staging.bytes()
    }

    pub(super) fn release_upload_buffers(&mut self) {
        (self.updates, self.staging) = Default::default();
    }

    /// Gives all the memory back, so that Bevy can go on drawing everything else.
    pub(super) fn give_up(&mut self, slots: u32) {
        error!(
            "Instanced prefabs are not drawn, because the GPU has no memory for {slots} instances. \
             They come back once there are fewer. Despawn some, or use fewer shadow cascades."
        );
        *self = Self {
            kernels: self.kernels.take(),
            failed_at: Some(slots),
            ..Self::default()
        };
    }
}
