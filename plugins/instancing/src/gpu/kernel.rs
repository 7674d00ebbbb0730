//! Compute shaders. They are compiled on the spot, because a frame that waited for Bevy's pipeline
//! cache would lose its uploads.

use bevy_render::render_resource::{BindGroupLayout, ComputePipeline};
use wgpu::ShaderModule;

use super::Gpu;

/// The threads in a workgroup of any kernel but that of the poses.
pub(crate) const WORKGROUP: u32 = 64;

impl Gpu {
    pub(crate) fn shader(&self, label: &str, source: &str) -> ShaderModule {
        (self.device).create_and_validate_shader_module(wgpu::ShaderModuleDescriptor {
            label: Some(label),
            source: wgpu::ShaderSource::Wgsl(source.into()),
        })
    }

    pub(crate) fn kernel(
        &self,
        module: &ShaderModule,
        entry_point: &str,
        layouts: &[&BindGroupLayout],
    ) -> ComputePipeline {
        let layouts: Vec<_> = layouts.iter().map(|&layout| Some(&**layout)).collect();
        let layout = (self.device).create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: Some(entry_point),
            bind_group_layouts: &layouts,
            immediate_size: 0,
        });
        (self.device).create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(entry_point),
            layout: Some(&layout),
            module,
            entry_point: Some(entry_point),
            // Some drivers have one thread do it, and our kernels write before they read.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        })
    }
}

pub(crate) fn begin_pass<'a>(
    encoder: &'a mut wgpu::CommandEncoder,
    label: &str,
) -> wgpu::ComputePass<'a> {
    encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
        label: Some(label),
        timestamp_writes: None,
    })
}
