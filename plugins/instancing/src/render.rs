//! The render world's side: upload in extraction, culling before each view, and the draws.

pub(crate) mod buffer;
mod changes;
mod cull;
mod draw;
mod extract;
mod gpu;
mod layout;
pub(crate) mod mapped;
mod prepare;
pub(crate) mod staging;
mod upload;

use bevy_app::SubApp;
use bevy_core_pipeline::{
    core_3d::Opaque3d,
    schedule::{Core3d, Core3dSystems},
};
use bevy_ecs::prelude::*;
use bevy_pbr::{
    EARLY_SHADOW_PASS, RenderMaterialInstances, per_view_shadow_pass, shared_shadow_pass,
};
use bevy_render::{
    ExtractSchedule, GpuResourceAppExt, Render, RenderSystems,
    render_phase::DrawFunctions,
    renderer::{RenderAdapter, RenderDevice},
};
use wgpu::{DownlevelFlags, Features};

use crate::{InstancingSystems, stats};

/// Whether a render app has Bevy's 3D mesh renderer.
pub(crate) fn draws_meshes(render_app: &SubApp) -> bool {
    let world = render_app.world();
    world.contains_resource::<DrawFunctions<Opaque3d>>()
        && world.contains_resource::<RenderMaterialInstances>()
}

/// The most instances that one set of buffers holds, or `None` if the device cannot draw groups.
pub(crate) fn page_size(world: &World) -> Option<u32> {
    let device = world.get_resource::<RenderDevice>()?;
    let (limits, adapter) = (device.limits(), world.get_resource::<RenderAdapter>()?);
    let needed = DownlevelFlags::COMPUTE_SHADERS
        | DownlevelFlags::INDIRECT_EXECUTION
        | DownlevelFlags::VERTEX_STORAGE;
    let capable = adapter.get_downlevel_capabilities().flags.contains(needed)
        && adapter.get_info().backend != wgpu::Backend::Gl
        && device
            .features()
            .contains(Features::INDIRECT_FIRST_INSTANCE)
        && limits.max_storage_buffers_per_shader_stage >= gpu::STORAGE_BUFFERS
        && limits.max_compute_workgroup_size_x >= layout::WORKGROUP;

    let by_bytes = layout::binding_limit(&limits) / layout::RECORD_BYTES;
    let by_dispatch =
        u64::from(limits.max_compute_workgroups_per_dimension) * u64::from(layout::WORKGROUP);
    capable.then(|| by_bytes.min(by_dispatch).min(layout::MAX_PAGE) as u32)
}

pub(crate) fn add_to(render_app: &mut SubApp) {
    render_app
        .init_gpu_resource::<gpu::Gpu>()
        .init_resource::<draw::Draws>()
        .add_systems(
            ExtractSchedule,
            extract::extract_instances
                .in_set(InstancingSystems::Extract)
                .after(stats::reset)
                .ambiguous_with_all(),
        )
        .add_systems(
            Render,
            prepare::prepare_views
                .in_set(RenderSystems::PrepareBindGroups)
                .ambiguous_with_all(),
        )
        .add_systems(
            Core3d,
            cull::cull_instances
                .in_set(InstancingSystems::Cull)
                .before(Core3dSystems::Prepass)
                .before(per_view_shadow_pass::<EARLY_SHADOW_PASS>)
                .before(shared_shadow_pass::<EARLY_SHADOW_PASS>)
                .ambiguous_with_all(),
        );
    draw::take_over_proxies(render_app.world_mut());
}
