//! Brings the GPU's instances up to date, and tells the render world of the groups.

use core::num::NonZero;

use bevy_asset::AssetId;
use bevy_camera::{primitives::Aabb, visibility::VisibilityRange};
use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_lineage_groups::internal::ChangeWindow;
use bevy_mesh::Mesh;
use bevy_pbr::MeshFlags;
use bevy_render::{
    MainWorld,
    render_resource::BindGroupEntries,
    renderer::{RenderDevice, RenderQueue},
    sync_world::MainEntity,
};
use wgpu::BufferUsages;

use super::{
    buffer::{ElasticBuffer, OutOfMemory, params_binding},
    changes::{JOB, Job, find_jobs, write_jobs},
    draw::Draws,
    gpu::{Gpu, Kernels, Page},
    layout::{ScatterParams, UNIFORM_STRIDE, Update, WORKGROUP, binding_limit},
};
use crate::{
    InstancingStats,
    assign::{Instances, with_instances},
    bounds::MeshBounds,
    fallback::Reason,
    group::Group,
    slots::Slots,
};

/// The most updates that are staged at a time.
const MAX_UPLOAD: u64 = 1 << 19;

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
        instances.drop_departed(world);
        exchange_groups(world, instances, &mut draws);

        let slots = &mut instances.slots;
        let mut uploaded_bytes = 0;
        if gpu
            .failed_at
            .is_none_or(|failed_at| slots.limit() < failed_at)
        {
            match upload(world, slots, &mut gpu, &device, &queue, window) {
                Ok(bytes) => (uploaded_bytes, gpu.failed_at) = (bytes, None),
                Err(OutOfMemory) => gpu.give_up(slots.limit()),
            }
        }
        slots.uploaded();

        let mut stats = InstancingStats {
            draws: draws.take_count(),
            uploaded_bytes,
            gpu_bytes: gpu.bytes(),
            ..InstancingStats::default()
        };
        for (_, group) in instances.groups.iter() {
            match group.fallback {
                Some(_) => stats.fallbacks += group.members,
                None => {
                    (stats.groups, stats.instances) =
                        (stats.groups + 1, stats.instances + group.members)
                }
            }
        }
        *world.resource_mut() = stats;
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

/// Returns the number of bytes that were sent.
fn upload(
    world: &World,
    slots: &mut Slots,
    gpu: &mut Gpu,
    device: &RenderDevice,
    queue: &RenderQueue,
    window: ChangeWindow,
) -> Result<usize, OutOfMemory> {
    gpu.frame = gpu.frame.wrapping_add(1);
    if slots.limit() == 0 {
        gpu.pages.clear();
        gpu.updates = ElasticBuffer::default();
        gpu.is_filled = true;
        return Ok(0);
    }
    if !core::mem::replace(&mut gpu.is_filled, true) {
        slots.resend_all(world);
    }
    gpu.kernels.get_or_insert_with(|| Kernels::new(device));
    resize_pages(slots, gpu, device, queue)?;

    let jobs = find_jobs(world, slots, window);
    let limit = (binding_limit(&device.limits()) / size_of::<Update>() as u64)
        .clamp(JOB as u64, MAX_UPLOAD) as usize;
    let (mut rest, mut total) = (&jobs[..], 0);
    while !rest.is_empty() {
        let mut count = 0;
        let fitting = rest.iter().take_while(|job| {
            let fits = count + job.len() <= limit;
            count += if fits { job.len() } else { 0 };
            fits
        });
        let batch;
        (batch, rest) = rest.split_at(fitting.count());
        scatter(world, slots, gpu, device, queue, batch)?;
        total += count;
    }
    if total == 0 {
        gpu.updates = ElasticBuffer::default();
    }
    Ok(total * size_of::<Update>())
}

fn resize_pages(
    slots: &Slots,
    gpu: &mut Gpu,
    device: &RenderDevice,
    queue: &RenderQueue,
) -> Result<(), OutOfMemory> {
    gpu.pages.resize_with(
        slots.limit().div_ceil(slots.page_size) as usize,
        Page::default,
    );
    let mut encoder = None;
    for (index, page) in (0..).zip(&mut gpu.pages) {
        let wanted = slots.page_size.min(slots.limit() - index * slots.page_size);
        if wanted != page.slots {
            let encoder =
                encoder.get_or_insert_with(|| device.create_command_encoder(&Default::default()));
            page.resize(device, encoder, wanted)?;
        }
        page.counts.clear();
        page.counts
            .extend(slots.counts.get(index as usize).into_iter().flatten());
    }
    if let Some(encoder) = encoder {
        queue.submit([encoder.finish()]);
    }
    Ok(())
}

/// Sends the updates of some jobs in one copy. A compute pass then puts each into its slot.
fn scatter(
    world: &World,
    slots: &Slots,
    gpu: &mut Gpu,
    device: &RenderDevice,
    queue: &RenderQueue,
    jobs: &[Job],
) -> Result<(), OutOfMemory> {
    let count: usize = jobs.iter().map(Job::len).sum();
    let bytes = (count * size_of::<Update>()) as u64;
    gpu.updates.fit(
        device,
        "lineage updates",
        BufferUsages::STORAGE | BufferUsages::COPY_DST,
        bytes,
    )?;
    let params = (0..)
        .zip(&gpu.pages)
        .map(|(index, page): (u32, _)| ScatterParams {
            first_slot: index * slots.page_size,
            slots: page.slots,
            updates: count as u32,
            frame: gpu.frame,
        });
    gpu.scatter_params.write_params(device, queue, params)?;
    let (Some(updates), Some(params), Some(kernels), Some(size)) = (
        gpu.updates.get(),
        gpu.scatter_params.get(),
        &gpu.kernels,
        NonZero::new(bytes),
    ) else {
        return Ok(());
    };

    let scope = device
        .wgpu_device()
        .push_error_scope(wgpu::ErrorFilter::OutOfMemory);
    let staging = queue.write_buffer_with(updates, 0, size);
    drop(scope);
    write_jobs(world, slots, jobs, staging.ok_or(OutOfMemory)?.slice(..));

    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
        label: Some("lineage scatter"),
        timestamp_writes: None,
    });
    pass.set_pipeline(&kernels.scatter.pipeline);
    for (index, page) in gpu.pages.iter().enumerate() {
        if let (Some(rows), Some(previous)) = (page.rows.get(), page.previous.get()) {
            let entries = BindGroupEntries::sequential((
                rows.as_entire_binding(),
                previous.as_entire_binding(),
                params_binding::<ScatterParams>(params),
                updates.as_entire_binding(),
            ));
            let bind_group =
                device.create_bind_group("lineage scatter", &kernels.scatter.layout, &entries);
            pass.set_bind_group(0, &*bind_group, &[(index * UNIFORM_STRIDE) as u32]);
            pass.dispatch_workgroups((count as u32).div_ceil(WORKGROUP), 1, 1);
        }
    }
    drop(pass);
    queue.submit([encoder.finish()]);
    Ok(())
}
