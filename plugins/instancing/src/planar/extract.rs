//! Fills the frame and the GPU's buffers from the main world.

use bevy_ecs::prelude::*;
use bevy_render::{MainWorld, renderer::RenderAdapterInfo};
use tracing::{error, warn};
use wgpu::BufferUsages;

use super::{
    frame::Frame,
    records::{Origin, SpriteRecord},
    scene::{Scene, Scratch},
};
use crate::{
    InstancingStats,
    gpu::{Failure, Gpu, buffer::ElasticBuffer, staging::StagedBuffer},
};

const QUAD_INDICES: [u32; 6] = [0, 1, 2, 2, 1, 3];

#[derive(Resource, Default)]
pub(super) struct Buffers {
    pub(super) records: StagedBuffer,
    pub(super) flat: StagedBuffer,
    pub(super) styles: ElasticBuffer,
    pub(super) indices: ElasticBuffer,
    has_failed: bool,
}

impl Scene<'_> {
    /// Returns the number of bytes.
    fn upload(
        &mut self,
        frame: &mut Frame,
        buffers: &mut Buffers,
        gpu: &Gpu,
    ) -> Result<usize, Failure> {
        let flat_bytes = self.survey(&mut buffers.flat, gpu)?;
        frame.sides_start = (self.flat * size_of::<Origin>()) as u64;
        let sprites = self.stack(frame);
        let record_bytes = sprites * size_of::<SpriteRecord>();
        buffers
            .records
            .write_vertices(gpu, record_bytes, |output| {
                self.write_sprites(output);
                record_bytes
            })?;
        if !frame.styles.is_empty() {
            buffers.styles.write(
                gpu,
                BufferUsages::VERTEX,
                bytemuck::cast_slice(&frame.styles),
            )?;
        }
        if buffers.indices.get().is_none() {
            buffers.indices.write(
                gpu,
                BufferUsages::INDEX,
                bytemuck::cast_slice(&QUAD_INDICES),
            )?;
        }
        Ok(flat_bytes
            + record_bytes
            + size_of_val(&frame.styles[..])
            + size_of_val(&frame.meshes[..]))
    }
}

pub(super) fn extract(
    mut world: ResMut<MainWorld>,
    mut frame: ResMut<Frame>,
    (buffers, gpu): (Option<ResMut<Buffers>>, Option<Res<Gpu>>),
    adapter: Res<RenderAdapterInfo>,
    mut scratch: Local<Scratch>,
    mut has_warned: Local<bool>,
) {
    let _span = tracing::debug_span!("extract_2d_instances").entered();
    frame.clear();
    let Some((mut buffers, gpu)) = buffers.zip(gpu) else {
        return;
    };
    // To OpenGL, a stride of zero means that the records are packed.
    let mut scene = Scene::read(
        &world,
        &mut frame,
        &mut scratch,
        adapter.backend != wgpu::Backend::Gl,
    );
    if !scene.is_whole && !core::mem::replace(&mut *has_warned, true) {
        warn!(
            "Some folded sprites and 2D meshes are not drawn, because there are more than \
             `InstancingSettings::max_visible_meshes`. Spawn fewer, or raise that."
        );
    }
    let rows = scene.rows;
    if rows == 0 {
        return *buffers = Buffers::default();
    }
    let uploaded = scene.upload(&mut frame, &mut buffers, &gpu);
    let Ok(uploaded_bytes) = uploaded else {
        if matches!(uploaded, Err(Failure::OutOfMemory)) && !buffers.has_failed {
            error!(
                "Instanced sprites are not drawn, because the GPU has no memory for {rows} of them. \
                 They come back once there are fewer."
            );
        }
        *buffers = Buffers {
            has_failed: true,
            ..Buffers::default()
        };
        return frame.clear();
    };
    buffers.has_failed = false;
    drop(scene);

    let mut stats = world.get_resource_or_init::<InstancingStats>();
    stats.groups += frame.batches.len();
    stats.instances = stats.instances.saturating_add(rows);
    stats.draws += core::mem::take(frame.draw_count.get_mut());
    stats.uploaded_bytes += uploaded_bytes;
    stats.gpu_bytes += buffers.records.bytes() + buffers.flat.bytes() + buffers.styles.size();
}
