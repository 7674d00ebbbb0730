//! Which way of drawing 3D meshes a device allows.

use bevy_camera::{Camera, Camera3d};
use bevy_ecs::prelude::*;
use bevy_lineage_support::internal::TableRef;
use bevy_render::{
    batching::gpu_preprocessing::GpuPreprocessingSupport,
    renderer::{RenderAdapter, RenderAdapterInfo, RenderDevice},
    view::NoIndirectDrawing,
};
use wgpu::{Backend, DownlevelFlags, Features};

/// The most storage buffers that one of our shaders binds.
const STORAGE_BUFFERS: u32 = 8;
/// The most threads in one of their workgroups.
const WORKGROUP: u32 = 64;

/// Whether the device of a render world can cull instances and draw what is left. It is `true`
/// while the device is not known.
pub(crate) fn can_cull(render_world: &World) -> bool {
    let (Some(device), Some(adapter)) = (
        render_world.get_resource::<RenderDevice>(),
        render_world.get_resource::<RenderAdapter>(),
    ) else {
        return true;
    };
    let needed = DownlevelFlags::COMPUTE_SHADERS
        | DownlevelFlags::INDIRECT_EXECUTION
        | DownlevelFlags::VERTEX_STORAGE;
    let limits = device.limits();
    // Bevy knows the drivers whose compute shaders are faulty, which no feature bit tells.
    (render_world.get_resource()).is_none_or(GpuPreprocessingSupport::is_available)
        && adapter.get_downlevel_capabilities().flags.contains(needed)
        && limits.max_storage_buffers_per_shader_stage >= STORAGE_BUFFERS
        && limits.max_compute_workgroup_size_x >= WORKGROUP
}

/// Whether a camera of the main world has `NoIndirectDrawing`, which is how a game gets round a faulty
/// driver. Shadows are shared among cameras, so one such camera speaks for all.
pub(crate) fn is_indirect_drawing_refused(world: &World) -> bool {
    let cameras =
        TableRef::having::<NoIndirectDrawing>(world).filter(|it| it.column::<Camera3d>().is_some());
    (cameras.filter_map(TableRef::column::<Camera>).flatten()).any(|camera| camera.is_active)
}

/// Whether a multi-draw should take its number of draws from a buffer, which is when Bevy's do.
///
/// wgpu then spends no time on each draw. And after one such call, lavapipe goes on reading that
/// buffer in calls of the other kind, which cuts them short.
pub(crate) fn counts_draws_in_buffer(device: &RenderDevice, adapter: &RenderAdapterInfo) -> bool {
    device
        .features()
        .contains(Features::MULTI_DRAW_INDIRECT_COUNT)
        && adapter.backend != Backend::Dx12
}
