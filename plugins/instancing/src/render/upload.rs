//! Sends the instances that have changed to the GPU.

use bevy_ecs::prelude::*;
use bevy_lineage_groups::internal::{ChangeWindow, recycle};
use bevy_render::{
    render_resource::BindGroupEntries,
    renderer::{RenderDevice, RenderQueue},
};
use wgpu::BufferUsages;

use super::{
    buffer::{OutOfMemory, params_binding},
    changes::{JOB, Job, find_jobs, is_due, present_update, write_jobs},
    gpu::{Gpu, Kernels, Page},
    layout::{ScatterParams, UNIFORM_STRIDE, Update, WORKGROUP, binding_limit},
};
use crate::{slots::Slots, swarm_slots::SwarmSlots};

/// The most updates that are staged at a time.
const MAX_UPLOAD: u64 = 1 << 19;

/// Returns the number of bytes that were sent.
pub(super) fn upload(
    world: &World,
    slots: &mut Slots,
    swarms: &mut SwarmSlots,
    gpu: &mut Gpu,
    device: &RenderDevice,
    queue: &RenderQueue,
    window: ChangeWindow,
) -> Result<usize, OutOfMemory> {
    let _span = tracing::debug_span!("upload_instances").entered();
    gpu.frame = gpu.frame.wrapping_add(1);
    if slots.limit() == 0 {
        gpu.pages.clear();
        gpu.release_upload_buffers();
        gpu.is_filled = true;
        return Ok(0);
    }
    if !core::mem::replace(&mut gpu.is_filled, true) {
        slots.resend_all(world);
        swarms.resend_all();
    }
    gpu.kernels.get_or_insert_with(|| Kernels::new(device));
    resize_pages(slots, gpu, device, queue)?;

    // Two updates of one slot must not be in one pass.
    let carried = core::mem::take(&mut gpu.carried);
    let carried: Vec<Job> = carried.chunks(JOB).map(Job::Ready).collect();
    let mut jobs = recycle(core::mem::take(&mut gpu.spare_jobs));
    find_jobs(world, slots, swarms, window, &mut jobs);
    let by_bytes = binding_limit(&device.limits()) / size_of::<Update>() as u64;
    let limit = by_bytes.clamp(JOB as u64, MAX_UPLOAD) as usize;
    let mut total = 0;
    for batch in [&carried, &jobs]
        .into_iter()
        .flat_map(|jobs| batches(jobs, limit))
    {
        total += scatter(world, slots, gpu, device, queue, batch)?;
    }
    gpu.spare_jobs = recycle(jobs);
    swarms.uploaded(world, |placed| is_due(world, placed, window));
    if total == 0 {
        gpu.release_upload_buffers();
    }
    Ok(total)
}

/// Cuts jobs into runs of at most `limit` updates.
fn batches<'a, 'w>(mut jobs: &'a [Job<'w>], limit: usize) -> impl Iterator<Item = &'a [Job<'w>]> {
    core::iter::from_fn(move || {
        let mut count = 0;
        let fitting = jobs.iter().take_while(|job| {
            count += job.len();
            count <= limit
        });
        jobs.split_off(..fitting.count())
            .filter(|batch| !batch.is_empty())
    })
}

/// Readies the slots for the next frame.
pub(super) fn end_frame(world: &World, slots: &mut Slots, gpu: &mut Gpu) {
    slots.uploaded();
    let moved = slots.compact(world).into_iter();
    gpu.carried = moved
        .map(|entity| present_update(world, slots, entity, true))
        .collect();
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
/// Returns the number of bytes.
fn scatter(
    world: &World,
    slots: &Slots,
    gpu: &mut Gpu,
    device: &RenderDevice,
    queue: &RenderQueue,
    jobs: &[Job],
) -> Result<usize, OutOfMemory> {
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
    gpu.scatter_params.write(device, queue, params)?;
    let (Some(updates), Some(params), Some(kernels)) = (
        gpu.updates.get(),
        gpu.scatter_params.buffer.get(),
        &gpu.kernels,
    ) else {
        return Ok(0);
    };

    let staging = gpu.staging.take(device, bytes)?;
    write_jobs(
        world,
        slots,
        jobs,
        staging.buffer.get_mapped_range_mut(..bytes).slice(..),
    );
    staging.buffer.unmap();

    let mut encoder = device.create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(&staging.buffer, 0, updates, 0, bytes);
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
    gpu.staging.recycle(staging);
    Ok(bytes as usize)
}
