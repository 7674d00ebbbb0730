//! Choosing what to render on.

use std::sync::Arc;

use bevy::{
    render::{
        renderer::{RenderAdapter, RenderAdapterInfo, RenderInstance, RenderQueue, WgpuWrapper},
        settings::{RenderCreation, WgpuSettings},
    },
    tasks::block_on,
};
use wgpu::{AdapterInfo, Backends, Features, Instance, InstanceDescriptor, Limits};

/// What an app without a window renders on.
#[derive(Clone)]
pub enum Device {
    /// The adapter that Bevy picks with these settings.
    Adapter(Box<WgpuSettings>),
    /// wgpu's `noop` backend, which does all of the CPU's work and none of the GPU's. Its buffers
    /// are process memory.
    Noop,
}

impl Device {
    /// The adapter that Bevy picks by default.
    pub fn adapter() -> Self {
        Self::Adapter(Box::default())
    }

    /// Describes that adapter, if there is one. Bevy panics if there is none.
    pub fn find_adapter() -> Option<AdapterInfo> {
        Some(Self::request_adapter()?.get_info())
    }

    /// The limits of that adapter, if there is one.
    pub fn adapter_limits() -> Option<Limits> {
        Some(Self::request_adapter()?.limits())
    }

    fn request_adapter() -> Option<wgpu::Adapter> {
        let settings = WgpuSettings::default();
        let instance = Instance::new(InstanceDescriptor {
            backends: settings.backends?,
            ..InstanceDescriptor::new_without_display_handle()
        });
        let options = wgpu::RequestAdapterOptions {
            power_preference: settings.power_preference,
            ..Default::default()
        };
        block_on(instance.request_adapter(&options)).ok()
    }

    pub(crate) fn into_creation(self) -> RenderCreation {
        match self {
            Self::Adapter(settings) => RenderCreation::Automatic(settings),
            Self::Noop => noop(),
        }
    }
}

fn noop() -> RenderCreation {
    let mut descriptor = InstanceDescriptor::new_without_display_handle();
    descriptor.backends = Backends::NOOP;
    descriptor.backend_options.noop.enable = true;
    // These validate each indirect draw, which costs CPU time on every backend.
    descriptor.flags = WgpuSettings::default().instance_flags;
    let instance = Instance::new(descriptor);
    let adapter = block_on(instance.request_adapter(&Default::default()))
        .expect("the noop backend has an adapter");

    let unwanted = Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES
        | Features::MAPPABLE_PRIMARY_BUFFERS
        | Features::all_experimental_mask();
    let (device, queue) = block_on(adapter.request_device(&wgpu::DeviceDescriptor {
        required_features: adapter.features() - unwanted,
        required_limits: desktop_limits(),
        ..Default::default()
    }))
    .expect("the noop adapter has every feature");
    RenderCreation::manual(
        device.into(),
        RenderQueue(Arc::new(WgpuWrapper::new(queue))),
        RenderAdapterInfo(WgpuWrapper::new(adapter.get_info())),
        RenderAdapter(Arc::new(WgpuWrapper::new(adapter))),
        RenderInstance(Arc::new(WgpuWrapper::new(instance))),
    )
}

/// Those of a desktop GPU, on which Bevy's materials are bindless. The noop adapter's own are so large that Bevy aborts on them.
fn desktop_limits() -> Limits {
    Limits {
        max_texture_dimension_2d: 16_384,
        max_texture_array_layers: 2048,
        max_bind_groups: 8,
        max_sampled_textures_per_shader_stage: 1 << 16,
        max_samplers_per_shader_stage: 1 << 12,
        max_storage_buffers_per_shader_stage: 64,
        max_storage_textures_per_shader_stage: 64,
        max_uniform_buffers_per_shader_stage: 64,
        max_dynamic_uniform_buffers_per_pipeline_layout: 16,
        max_binding_array_elements_per_shader_stage: 1 << 19,
        max_binding_array_sampler_elements_per_shader_stage: 1 << 17,
        max_storage_buffer_binding_size: (1 << 31) - 4,
        max_buffer_size: (1 << 31) - 4,
        max_vertex_attributes: 32,
        max_inter_stage_shader_variables: 31,
        max_color_attachment_bytes_per_sample: 128,
        max_compute_workgroup_storage_size: 32_768,
        max_compute_invocations_per_workgroup: 1024,
        max_compute_workgroup_size_x: 1024,
        max_compute_workgroup_size_y: 1024,
        max_immediate_size: 256,
        ..Limits::default()
    }
}
