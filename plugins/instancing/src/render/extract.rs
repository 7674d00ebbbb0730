//! Brings the GPU's instances up to date, and tells the render world of the groups.

use bevy_asset::AssetId;
use bevy_camera::{primitives::Aabb, visibility::VisibilityRange};
use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_lineage_groups::internal::ChangeWindow;
use bevy_mesh::Mesh;
use bevy_pbr::MeshFlags;
use bevy_render::{
    MainWorld,
    renderer::{RenderDevice, RenderQueue},
    sync_world::MainEntity,
};

use super::{
    buffer::OutOfMemory,
    draw::Draws,
    gpu::Gpu,
    upload::{end_frame, upload},
};
use crate::{
    InstancingStats,
    assign::{Instances, with_instances},
    bounds::MeshBounds,
    fallback::Reason,
    group::Group,
};

/// A group that has a proxy.
pub(super) struct ExtractedGroup {
    pub(super) proxy: MainEntity,
    pub(super) mesh: AssetId<Mesh>,
    /// `None` if its members are never culled.
    pub(super) bounds: Option<Aabb>,
    pub(super) range: Option<VisibilityRange>,
    pub(super) flags: MeshFlags,
    /// Set by the render world, and read back by the next extraction.
    pub(super) objection: Option<Reason>,
}

pub(super) fn extract_instances(
    mut main_world: ResMut<MainWorld>,
    gpu: Option<ResMut<Gpu>>,
    mut draws: ResMut<Draws>,
    device: Res<RenderDevice>,
    queue: Res<RenderQueue>,
    mut last_run: Local<Tick>,
) {
    let Some(mut gpu) = gpu else {
        return;
    };
    with_instances(&mut main_world, |world, instances| {
        let this_run = world.increment_change_tick();
        let window = ChangeWindow::new(core::mem::replace(&mut *last_run, this_run), this_run);
        exchange_groups(world, instances, &mut draws);

        let slots = &mut instances.slots;
        let mut uploaded_bytes = 0;
        if gpu
            .failed_at
            .is_none_or(|failed_at| slots.limit() < failed_at)
        {
            match upload(
                world,
                slots,
                &mut instances.swarms,
                &mut gpu,
                &device,
                &queue,
                window,
            ) {
                Ok(bytes) => (uploaded_bytes, gpu.failed_at) = (bytes, None),
                Err(OutOfMemory) => gpu.give_up(slots.limit()),
            }
        }
        end_frame(world, slots, &mut gpu);

        let mut stats = world.resource_mut::<InstancingStats>();
        stats.draws += draws.take_count();
        stats.uploaded_bytes += uploaded_bytes;
        stats.gpu_bytes += gpu.bytes();
        stats.instances += instances
            .swarms
            .0
            .values()
            .map(|placed| placed.slots.len())
            .sum::<usize>();
        for (_, group) in instances.groups.iter() {
            match group.fallback {
                Some(_) => stats.fallbacks += group.members,
                None => {
                    stats.groups += 1;
                    stats.instances += group.members;
                }
            }
        }
    });
}

fn exchange_groups(world: &World, instances: &mut Instances, draws: &mut Draws) {
    for (id, group) in instances.groups.iter_mut() {
        let seen = draws.groups.get(id as usize).and_then(Option::as_ref);
        let seen = seen.filter(|seen| group.proxy == Some(seen.proxy.id()));
        group.renderer_objects = seen.and_then(|seen| seen.objection);
    }

    draws.groups.clear();
    draws
        .groups
        .resize_with(instances.groups.id_limit(), || None);
    draws.group_of_proxy.clear();
    for (id, group) in instances.groups.iter() {
        if let Some(extracted) = extract_group(group, world.resource()) {
            draws.group_of_proxy.insert(extracted.proxy, id);
            draws.groups[id as usize] = Some(extracted);
        }
    }
}

fn extract_group(group: &Group, bounds: &MeshBounds) -> Option<ExtractedGroup> {
    let key = &group.key;
    let bounds = key
        .fixed_bounds()
        .or_else(|| *bounds.0.get(&key.mesh)?)
        .filter(|_| key.culled);
    let mut flags = MeshFlags::empty();
    flags.set(MeshFlags::SHADOW_RECEIVER, key.receives_shadows);
    flags.set(
        MeshFlags::TRANSMITTED_SHADOW_RECEIVER,
        key.receives_transmitted_shadows,
    );
    flags.set(MeshFlags::NO_FRUSTUM_CULLING, bounds.is_none());
    flags.set(
        MeshFlags::AABB_BASED_VISIBILITY_RANGE,
        key.range.as_ref().is_some_and(|range| range.use_aabb),
    );
    Some(ExtractedGroup {
        proxy: group.proxy?.into(),
        mesh: key.mesh,
        bounds,
        range: key.range.clone(),
        flags,
        objection: None,
    })
}
