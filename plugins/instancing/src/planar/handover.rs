//! Puts the records of 2D meshes into Bevy's buffer, where any material's draw function finds them.
//!
//! Bevy fills that buffer from its start in each frame. Ours lie behind that, and stay until they
//! change. A device without storage buffers has many small ones, and gets all records in each
//! frame.

use bevy_ecs::prelude::*;
use bevy_render::{
    batching::no_gpu_preprocessing::BatchedInstanceBuffer,
    render_phase::PhaseItemExtraIndex,
    render_resource::{BufferId, BufferVec, GpuArrayBuffer},
};
use bevy_sprite_render::Mesh2dUniform;
use tracing::error;

use super::{
    extract::Buffers,
    frame::{Frame, HandedOver},
};
use crate::{
    compat::sprite::records::MeshRecord,
    gpu::{Failure, Gpu},
};

const RECORD: usize = size_of::<MeshRecord>();

/// Where our records are in Bevy's storage buffer.
#[derive(Resource, Default)]
pub(super) struct Tail {
    buffer: Option<BufferId>,
    /// The index of the first record of each stack.
    starts: [usize; 2],
    has_failed: bool,
}

pub(super) fn hand_over_meshes(
    mut frame: ResMut<Frame>,
    mut buffer: ResMut<BatchedInstanceBuffer<Mesh2dUniform>>,
    (mut tail, ours, gpu): (ResMut<Tail>, Res<Buffers>, Res<Gpu>),
) {
    let frame = &mut *frame;
    frame.handed_over.clear();
    let count: usize = frame.stacks.iter().map(|it| it.mesh_count).sum();
    if count == 0 {
        return *tail = Tail::default();
    }
    if let GpuArrayBuffer::Storage(storage) = &mut buffer.0 {
        let sent = tail.send((frame, &ours), storage, count, &gpu);
        if matches!(sent, Err(Failure::OutOfMemory)) && !tail.has_failed {
            error!(
                "Instanced 2D meshes are not drawn, because the GPU has no memory for {count} of \
                 them. They come back once fewer are in view."
            );
        }
        tail.has_failed = sent.is_err();
        frame.handed_over.extend(sent.ok().map(|()| HandedOver {
            ours: 0..count as u32,
            first: tail.starts[0] as u32,
            binding: PhaseItemExtraIndex::None,
        }));
        return;
    }
    for (ours, &record) in (0..).zip(frame.stacks.iter().flat_map(|it| &it.meshes)) {
        let place = buffer.push(record.into());
        let binding = PhaseItemExtraIndex::maybe_dynamic_offset(place.dynamic_offset);
        match frame.handed_over.last_mut() {
            Some(last) if last.binding == binding => last.ours.end += 1,
            _ => frame.handed_over.push(HandedOver {
                ours: ours..ours + 1,
                first: place.index,
                binding,
            }),
        }
    }
}

impl Tail {
    fn send(
        &mut self,
        (frame, ours): (&mut Frame, &Buffers),
        storage: &mut BufferVec<Mesh2dUniform>,
        count: usize,
        gpu: &Gpu,
    ) -> Result<(), Failure> {
        let (bevys, mut start) = (storage.len(), self.starts[0]);
        if start < bevys || start + count > storage.capacity() {
            let limit = gpu.binding_limit() as usize / RECORD;
            let spare = (limit.checked_sub(bevys + count)).ok_or(Failure::OutOfMemory)?;
            start = bevys + (bevys / 2 + 64).min(spare);
            storage.reserve(limit.min(start + count + count / 4), &gpu.device);
        }
        let buffer = storage.buffer().ok_or(Failure::DeviceLost)?;
        let is_same_buffer = self.buffer.take() == Some(buffer.id());
        for (index, stack) in frame.stacks.iter_mut().enumerate() {
            let has_moved = core::mem::replace(&mut self.starts[index], start) != start;
            if stack.mesh_count > 0 && (has_moved || !is_same_buffer || !stack.are_meshes_sent) {
                ours.stacks[index]
                    .meshes
                    .send_to(gpu, buffer, (start * RECORD) as u64)?;
            }
            stack.are_meshes_sent = true;
            start += stack.mesh_count;
        }
        self.buffer = Some(buffer.id());
        Ok(())
    }
}
