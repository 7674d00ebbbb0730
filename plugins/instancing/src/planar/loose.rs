//! Sprites that join Bevy's own.
//!
//! Wherever one of our sprites lies between two of Bevy's, Bevy must end its draw and we must begin
//! one. If that happens for most sprites of a batch, the draws cost more than all else. Such a
//! batch is *loose*: its sprites are given to Bevy as if it had extracted them, and share its
//! draws.

use core::sync::atomic::Ordering::Relaxed;

use bevy_core_pipeline::core_2d::Transparent2d;
use bevy_math::FloatOrd;
use bevy_render::{
    render_phase::{DrawFunctionId, SortedRenderPhase},
    render_resource::CachedRenderPipelineId,
};

use super::frame::{Frame, Layer, Paint};
use crate::compat::sprite::extracted::BevysSprites;

/// Fewer cuts than this cost too little to matter.
const FEWEST_CUTS: usize = 32;
/// A cut costs about as much as Bevy spends on this many sprites.
const SPRITES_PER_CUT: usize = 16;

/// Whether a batch is cut too often by other items, whose z are in order.
pub(super) fn should_be_loose(layers: &[Layer], others: &[FloatOrd], is_loose: bool) -> bool {
    if layers.len().min(others.len()) < FEWEST_CUTS {
        return false;
    }
    let (mut cuts, mut sprites, mut above) = (0, 0, others);
    for layer in layers {
        let passed = above
            .iter()
            .take_while(|&&z| z <= FloatOrd(layer.z))
            .count();
        above = &above[passed..];
        cuts += usize::from(passed > 0);
        sprites += layer.records.count as usize;
    }
    // A batch near the limit must not change sides in every frame.
    cuts *= 1 + usize::from(is_loose);
    cuts >= FEWEST_CUTS && cuts * SPRITES_PER_CUT > sprites
}

/// Adds the sprites of a loose batch to one view.
pub(super) fn join(
    bevys: &mut BevysSprites,
    (frame, batch): (&Frame, usize),
    phase: &mut SortedRenderPhase<Transparent2d>,
    drawn_by: (DrawFunctionId, CachedRenderPipelineId),
) {
    let records = &frame.stacks[frame.batches[batch].stack].loose;
    let sprites = (frame.layers_of(batch).iter())
        .flat_map(|layer| (layer.records.range()).map(|index| (layer.z, records[index as usize])));
    if let Paint::Image(image) = frame.batches[batch].paint
        && bevys.add(image, sprites, phase, drawn_by)
    {
        frame.draw_count.fetch_add(1, Relaxed);
    }
}
