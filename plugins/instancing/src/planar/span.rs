//! A *span* is some rows of one batch, which one thread takes at a time.

use bevy_camera::visibility::RenderLayers;
use bevy_math::Vec3A;

use super::{quads::Reach, records::Style};
use crate::{model::Distances, source::runs::Selection};

/// The most rows of a span.
pub(super) const SPAN: usize = 2048;
pub(super) const PARALLEL_ROWS: usize = 1 << 14;

#[derive(Clone, Copy, Hash)]
pub(super) enum Shape {
    /// With the index of the sprite's frames.
    Sprite(usize),
    /// `faded` tells which of the rows it shows, if they have tints. `flags` are those of a record
    /// with a styling.
    Mesh { faded: Option<bool>, flags: u32 },
}

pub(super) struct Span<'w> {
    pub(super) selection: Selection<'w>,
    pub(super) layers: &'w RenderLayers,
    pub(super) range: Option<Distances>,
    pub(super) batch: usize,
    /// Its place among the spans as they were found.
    pub(super) order: usize,
    pub(super) shape: Shape,
    /// `None` if it is never culled.
    pub(super) reach: Option<Reach>,
    /// A hash of where its rows are, and of all that goes into their records and has no change tick
    /// among them. It finds the same span in the next frame.
    pub(super) signature: u64,
    /// The index of what has been written in its table or its swarm.
    pub(super) writes: usize,
    /// Where its origins go, if it may turn out to be flat.
    pub(super) first_flat: Option<u32>,
    /// The z of all its rows, if they are sorted as one.
    pub(super) z: Option<f32>,
    /// If it is flat, and has been written.
    pub(super) style: Option<Style>,
}

impl Span<'_> {
    #[inline]
    pub(super) fn faded(&self) -> Option<bool> {
        match self.shape {
            Shape::Mesh { faded, .. } => faded,
            Shape::Sprite(_) => None,
        }
    }

    #[inline]
    pub(super) fn reach_of(&self, row: usize) -> Option<Vec3A> {
        let (reach, anchor) = (self.reach?, self.selection.rows.anchors.get(row));
        Some(reach.centered + Vec3A::from((anchor.0.abs() * reach.anchored).extend(0.0)))
    }
}
