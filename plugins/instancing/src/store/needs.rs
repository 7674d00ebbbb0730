//! What the CPU must know of a slot besides its box, which depends on the slot's content.

use bevy_lineage_model::internal::boxes::{Extent, stretch_of};
use bevy_lineage_spatial::internal::{CELL, Grain};
use bevy_math::Affine3A;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Needs {
    /// Its meshes may have to be sorted, by where each is.
    pub(crate) sorting: bool,
    /// It has levels of detail, which are picked by how much it is enlarged.
    pub(crate) levels: bool,
    /// It cannot stand for others by being enlarged, so it is never thinned out.
    pub(crate) stays_whole: bool,
}

impl Needs {
    pub(super) fn with(self, other: Self) -> Self {
        Self {
            sorting: self.sorting || other.sorting,
            levels: self.levels || other.levels,
            stays_whole: self.stays_whole || other.stays_whole,
        }
    }

    /// What a slot with levels of detail adds to its cell. `extent` is that of its content.
    #[inline]
    pub(super) fn grain_of(self, slot: u32, place: &Affine3A, extent: &Extent) -> Grain {
        let stretch = stretch_of(place);
        // Games hide things by scaling them to nothing.
        let stretch = if stretch.is_normal() {
            stretch
        } else {
            return Grain::default();
        };
        let thins = !self.sorting && !self.stays_whole && extent.is_bounded();
        Grain {
            shrinking: stretch.recip(),
            stretch,
            thinned: u64::from(thins) << (slot as usize % CELL),
            size: if thins {
                extent.longest_side() * stretch
            } else {
                0.0
            },
        }
    }
}
