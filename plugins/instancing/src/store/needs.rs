//! What the CPU must know of a slot besides its box, which depends on the slot's content.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Needs {
    /// Its meshes may have to be sorted, by where each is.
    pub(crate) sorting: bool,
    /// It has levels of detail, which are picked by how much it is enlarged.
    pub(crate) levels: bool,
}

impl Needs {
    pub(super) fn with(self, other: Self) -> Self {
        Self {
            sorting: self.sorting || other.sorting,
            levels: self.levels || other.levels,
        }
    }
}

/// The least and the most that any slot with levels of detail is enlarged, or has been.
///
/// They tell a view which levels a cell may need room for. The GPU keeps to them too, so a bin
/// cannot overflow. They are kept as bits, which for positive numbers sort as the numbers do.
pub(crate) struct Stretches([AtomicU32; 2]);

impl Default for Stretches {
    fn default() -> Self {
        Self([f32::MAX.to_bits(), 0].map(AtomicU32::new))
    }
}

impl Stretches {
    #[inline]
    pub(super) fn note(&self, stretch: f32) {
        let (bits, [least, most]) = (stretch.to_bits(), &self.0);
        // Games hide things by scaling them to nothing.
        if stretch.is_normal() && !(least.load(Relaxed)..=most.load(Relaxed)).contains(&bits) {
            least.fetch_min(bits, Relaxed);
            most.fetch_max(bits, Relaxed);
        }
    }

    pub(super) fn get(&self) -> Option<[f32; 2]> {
        let [least, most] = self.0.each_ref().map(|it| f32::from_bits(it.load(Relaxed)));
        (least <= most).then_some([least, most])
    }
}
