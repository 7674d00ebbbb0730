//! Keeps culling right after a model has grown, without visiting its instances in that frame.
//!
//! When a prefab's part moves outwards, the box of every cell with such an instance may be too
//! small. So views add a *margin* to all boxes. Meanwhile a sweep widens a few cells in each frame,
//! and when it is through, the margin goes.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bevy_lineage_spatial::internal::Cells;
use bevy_math::{Affine3A, Vec3A};

/// The cells that are widened in a frame.
const SWEPT_PER_FRAME: usize = 32;

#[derive(Default)]
pub(crate) struct Growth {
    /// In a model's own units: what the present sweep makes up for, and what has come since.
    owed: [f32; 2],
    /// The next cell of the sweep.
    cursor: u32,
    /// The bits of the most that a model's transform stretches it.
    stretch: AtomicU32,
}

impl Growth {
    pub(crate) fn margin(&self) -> f32 {
        (self.owed[0] + self.owed[1]) * f32::from_bits(self.stretch.load(Relaxed))
    }

    #[inline]
    pub(super) fn note_place(&self, place: &Affine3A) {
        let stretch = (place.matrix3.abs() * Vec3A::ONE).max_element();
        // The bits of positive numbers sort as they do. A slot that is not finite is never culled.
        if stretch.to_bits() > self.stretch.load(Relaxed) && stretch.is_finite() {
            self.stretch.fetch_max(stretch.to_bits(), Relaxed);
        }
    }

    /// Takes this frame's growth, and returns the cells to widen.
    pub(super) fn sweep(&mut self, growth: f32, cells: &Cells) -> Vec<u32> {
        self.owed[1] += growth;
        if self.owed[0] == 0.0 {
            (self.owed, self.cursor) = ([self.owed[1], 0.0], 0);
        }
        if self.owed[0] == 0.0 {
            return Vec::new();
        }
        let with_models = (self.cursor..cells.len()).filter(|&cell| cells.has_models(cell));
        let swept: Vec<u32> = with_models.take(SWEPT_PER_FRAME).collect();
        match swept.get(SWEPT_PER_FRAME - 1) {
            Some(last) => self.cursor = last + 1,
            None => self.owed[0] = 0.0,
        }
        swept
    }
}
