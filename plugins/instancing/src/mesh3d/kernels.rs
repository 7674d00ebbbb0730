//! The compute shaders that cull.

use bevy_lineage_spatial::internal::Content;
use bevy_render::render_resource::{
    BindGroupLayout, BindGroupLayoutEntries, ComputePipeline,
    binding_types::{
        storage_buffer_read_only_sized, storage_buffer_sized, texture_2d, uniform_buffer_sized,
    },
};
use wgpu::{ShaderModule, ShaderStages, TextureSampleType};

use super::items::CHUNK;
use crate::{
    compat::pbr::record::record_wgsl,
    gpu::Gpu,
    store::{DRESSED, HAS_STYLE, HIDDEN, leaves::LeafParams, upload::SLOTS_WGSL},
};

/// The entry points of `cull.wgsl`.
pub(super) struct Kernels {
    pub(super) buffers: BindGroupLayout,
    pub(super) pyramid: BindGroupLayout,
    pub(super) cull: ComputePipeline,
    module: ShaderModule,
    /// `cull_early` and `cull_late`. They are compiled for the first view that has a pyramid.
    pub(super) occluding: Option<[ComputePipeline; 2]>,
    pub(super) begin_late: ComputePipeline,
    pub(super) join: ComputePipeline,
    pub(super) place_sorted: ComputePipeline,
}

impl Kernels {
    pub(super) fn new(gpu: &Gpu) -> Self {
        let (read, written) = (
            storage_buffer_read_only_sized(false, None),
            storage_buffer_sized(false, None),
        );
        let (params, stage) = (uniform_buffer_sized(true, None), ShaderStages::COMPUTE);
        let entries = (params, read, read, read, written, read, written, read, read);
        let buffers = (gpu.device).create_bind_group_layout(
            "lineage cull",
            &BindGroupLayoutEntries::sequential(stage, entries),
        );
        let depths = texture_2d(TextureSampleType::Float { filterable: false });
        let pyramid = (gpu.device).create_bind_group_layout(
            "lineage occlusion",
            &BindGroupLayoutEntries::single(stage, depths),
        );
        let bits = [
            ("MODEL", Content::MODEL),
            ("HIDDEN", HIDDEN),
            ("HAS_STYLE", HAS_STYLE),
            ("DRESSED", DRESSED),
            ("CHUNK", CHUNK),
            ("TAKES_ROOT_TAG", LeafParams::TAKES_ROOT_TAG),
            ("ALWAYS_SHOWN", LeafParams::ALWAYS_SHOWN),
            ("ON_BONE", LeafParams::ON_BONE),
            ("SKINNED", LeafParams::SKINNED),
        ];
        let bits = bits.map(|(name, bit)| format!("const {name}: u32 = {bit}u;\n"));
        let source = [
            &bits.concat(),
            &record_wgsl(),
            SLOTS_WGSL,
            include_str!("meshes.wgsl"),
            include_str!("cull.wgsl"),
        ]
        .concat();
        let module = gpu.shader("lineage cull", &source);
        Self {
            cull: gpu.kernel(&module, "cull", &[&buffers]),
            occluding: None,
            begin_late: gpu.kernel(&module, "begin_late", &[&buffers]),
            join: gpu.kernel(&module, "join", &[&buffers]),
            place_sorted: gpu.kernel(&module, "place_sorted", &[&buffers]),
            module,
            buffers,
            pyramid,
        }
    }

    pub(super) fn prepare_occluding(&mut self, gpu: &Gpu) {
        let kernel = |name| gpu.kernel(&self.module, name, &[&self.buffers, &self.pyramid]);
        (self.occluding).get_or_insert_with(|| ["cull_early", "cull_late"].map(kernel));
    }
}
