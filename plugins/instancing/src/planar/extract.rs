//! Fills the frame and the GPU's buffers from the main world.

use bevy_ecs::prelude::*;
use bevy_platform::time::Instant;
use bevy_render::{MainWorld, renderer::RenderAdapterInfo};
use tracing::{error, warn};
use wgpu::BufferUsages;

use super::{
    frame::Frame,
    span::Span,
    spans::{Memory, Spans},
    stacking::{Scratch, StackBuffers, Stacker},
};
use crate::{
    InstancingStats,
    gpu::{Failure, Gpu, buffer::ElasticBuffer},
    source::{Sources, runs},
};

const QUAD_INDICES: [u32; 6] = [0, 1, 2, 2, 1, 3];

#[derive(Resource, Default)]
pub(super) struct Buffers {
    pub(super) stacks: [StackBuffers; 2],
    pub(super) indices: ElasticBuffer,
    has_failed: bool,
}

impl Buffers {
    fn bytes(&self) -> u64 {
        let each = self.stacks.iter();
        each.map(|it| it.records.bytes() + it.flat.bytes() + it.styles.size())
            .sum()
    }
}

/// Writes the stacks that have changed. Returns the number of bytes.
fn upload(
    spans: &mut Spans,
    frame: &mut Frame,
    (buffers, gpu): (&mut Buffers, &Gpu),
    scratch: &mut Scratch,
    shares_styles: bool,
) -> Result<usize, Failure> {
    let is_stale = frame.choose_stacks();
    if is_stale == [false; 2] {
        return Ok(0);
    }
    let (spans, frames, shown) = spans.split();
    // The spans that show nothing go last.
    let stack_of = |frame: &Frame, span: &Span| match shown[span.order].1.count {
        0 => usize::MAX,
        _ => frame.batches[span.batch].stack,
    };
    spans.sort_unstable_by_key(|span| (stack_of(frame, span), span.batch, span.order));
    let mut bytes = 0;
    for stack in (0..2).filter(|&stack| is_stale[stack]) {
        let [start, end] =
            [stack, stack + 1].map(|it| spans.partition_point(|span| stack_of(frame, span) < it));
        let stacker = Stacker {
            spans: &mut spans[start..end],
            batches: &mut frame.batches,
            frames,
            shown,
            scratch,
            shares_styles,
        };
        bytes += stacker.fill(&mut frame.stacks[stack], &mut buffers.stacks[stack], gpu)?;
    }
    if buffers.indices.get().is_none() {
        let indices = bytemuck::cast_slice(&QUAD_INDICES);
        buffers.indices.write(gpu, BufferUsages::INDEX, indices)?;
    }
    Ok(bytes)
}

pub(super) fn extract(
    mut world: ResMut<MainWorld>,
    mut frame: ResMut<Frame>,
    (buffers, gpu): (Option<ResMut<Buffers>>, Option<Res<Gpu>>),
    adapter: Res<RenderAdapterInfo>,
    (mut memory, mut scratch): (Local<Memory>, Local<Scratch>),
    (mut has_warned, mut refusal): (Local<bool>, Local<Option<Instant>>),
) {
    let _span = tracing::debug_span!("extract_2d_instances").entered();
    let Some((mut buffers, gpu)) = buffers.zip(gpu) else {
        return;
    };
    if gpu.refusals.is_any_new(&mut refusal) {
        (*frame, *buffers) = Default::default();
    }
    if !Sources::of(&world).is_some_and(|sources| runs::is_needed(&world, sources, true)) {
        if frame.stacks.iter().any(|it| it.rows > 0) || !frame.batches.is_empty() {
            (*frame, *buffers, *memory, *scratch) = Default::default();
        }
        return;
    }
    Sources::scope(&mut world, |world, sources| {
        sources.piles.update(world, &sources.resolver);
    });
    let now = world.increment_change_tick();
    let Some(sources) = Sources::of(&world) else {
        return;
    };
    frame.begin();
    let mut spans = Spans::read((&world, sources), now, &mut frame, &mut memory);
    if !spans.is_whole && !core::mem::replace(&mut *has_warned, true) {
        warn!(
            "Some folded sprites and 2D meshes are not drawn, because there are more than \
             `InstancingSettings::max_visible_meshes`. Spawn fewer, or raise that."
        );
    }
    // To OpenGL, a stride of zero means that the records are packed.
    let shares_styles = adapter.backend != wgpu::Backend::Gl;
    let (rows, device) = (spans.rows, (&mut *buffers, &*gpu));
    let uploaded = upload(&mut spans, &mut frame, device, &mut scratch, shares_styles);
    drop(spans);
    let Ok(uploaded_bytes) = uploaded else {
        if matches!(uploaded, Err(Failure::OutOfMemory)) && !buffers.has_failed {
            error!(
                "Instanced sprites are not drawn, because the GPU has no memory for {rows} of them. \
                 They come back once there are fewer."
            );
        }
        (*frame, *buffers) = Default::default();
        buffers.has_failed = true;
        return;
    };
    buffers.has_failed = false;
    if rows == 0 {
        return *buffers = Buffers::default();
    }

    let mut stats = world.get_resource_or_init::<InstancingStats>();
    stats.groups += frame.batches.len();
    stats.instances = stats.instances.saturating_add(rows);
    stats.draws += core::mem::take(frame.draw_count.get_mut());
    stats.uploaded_bytes += uploaded_bytes;
    stats.gpu_bytes += buffers.bytes();
}
