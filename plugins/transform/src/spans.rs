//! Finds the rows whose `Transform` has changed.

use bevy_ecs::change_detection::Tick;
use bevy_lineage_support::internal::{BLOCK, ChangeWindow, set_bits, with_wide_vectors};

const BLOCKS_PER_SPAN: usize = 64;
/// The most rows that one task takes at a time.
pub(crate) const SPAN: usize = BLOCK * BLOCKS_PER_SPAN;

/// One bit for each row of a span.
#[derive(Clone)]
pub(crate) struct RowSet {
    blocks: [u64; BLOCKS_PER_SPAN],
    count: usize,
}

impl RowSet {
    pub(crate) const EMPTY: Self = Self {
        blocks: [0; BLOCKS_PER_SPAN],
        count: 0,
    };

    /// Makes this the set of changed `ticks`, or of all of them if there is no window.
    pub(crate) fn scan(&mut self, ticks: &[Tick], window: Option<ChangeWindow>) {
        if window.is_some_and(|window| !window.any(ticks)) {
            self.count = 0;
            return;
        }
        *self = Self::EMPTY;
        with_wide_vectors(
            #[inline(always)]
            || {
                for (block, ticks) in self.blocks.iter_mut().zip(ticks.chunks(BLOCK)) {
                    *block = window.map_or(u64::MAX >> (BLOCK - ticks.len()), |window| {
                        window.mask(ticks)
                    });
                    self.count += block.count_ones() as usize;
                }
            },
        );
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub(crate) fn contains(&self, row: usize) -> bool {
        self.count > 0 && self.blocks[row / BLOCK] >> (row % BLOCK) & 1 != 0
    }

    #[inline(always)]
    pub(crate) fn for_each(&self, mut visit: impl FnMut(usize)) {
        if self.count == 0 {
            return;
        }
        for (index, &block) in self.blocks.iter().enumerate() {
            for bit in set_bits(block) {
                visit(index * BLOCK + bit);
            }
        }
    }
}
