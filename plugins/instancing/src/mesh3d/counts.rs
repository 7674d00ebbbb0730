//! Counts, for each draw, the meshes that one view may show.
//!
//! The GPU keeps only meshes that have been counted, so no bin can overflow.

use bevy_lineage_spatial::internal::{Block, ShownCell};
use bevy_lineage_support::internal::set_bits;

use super::{
    catalog::Catalog,
    sight::{Remoteness, Sight, overlap},
    tally::Tally,
};
use crate::{batch::groups::DrawGroupId, compat::pbr::views::View};

/// In place of a count: the view does not show this draw.
const UNWANTED: u32 = u32::MAX;
/// In place of a count: it has not been asked yet whether the view shows this draw.
const UNMET: u32 = u32::MAX - 1;

#[derive(Default)]
pub(super) struct Counts {
    /// Indexed by draw.
    counts: Vec<u32>,
    /// The draws that are not [`UNMET`].
    met: Vec<u32>,
    total: u32,
}

impl Counts {
    /// Starts again, for another view or portion.
    pub(super) fn reset(&mut self, catalog: &Catalog) {
        for draw in self.met.drain(..) {
            self.counts[draw as usize] = UNMET;
        }
        self.counts.resize(catalog.draws.id_limit(), UNMET);
        self.total = 0;
    }

    pub(super) fn total(&self) -> u32 {
        self.total
    }

    /// No fewer than the draws that have slots.
    pub(super) fn draws_met(&self) -> u32 {
        self.met.len() as u32
    }

    /// The draws that have slots, with their number.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, u32)> {
        let all = self
            .met
            .iter()
            .map(|&draw| (draw, self.counts[draw as usize]));
        all.filter(|(_, count)| (1..UNMET).contains(count))
    }

    /// The count of a draw, if the view shows it.
    #[inline(always)]
    fn wanted(&mut self, draw: u32, view: &View, catalog: &Catalog) -> Option<&mut u32> {
        let count = self.counts.get_mut(draw as usize)?;
        if *count >= UNMET {
            if *count == UNMET {
                self.met.push(draw);
                *count = if catalog.is_shown_in(draw, view) {
                    0
                } else {
                    UNWANTED
                };
            }
            if *count == UNWANTED {
                return None;
            }
        }
        Some(count)
    }

    /// Counts all the slots of a block. Returns `false`, and counts none, if some are not wanted.
    pub(super) fn add_block(
        &mut self,
        block: &Block,
        tally: &Tally,
        sight: &Sight,
        catalog: &Catalog,
    ) -> bool {
        let is_wanted = tally.range[0] < tally.range[1]
            && overlap(sight.distances(block.bounds), tally.range)
            && (tally.draws.iter())
                .all(|&(draw, _)| self.wanted(draw, sight.view, catalog).is_some());
        if is_wanted {
            for &(draw, slots) in &tally.draws {
                self.counts[draw as usize] += slots;
                self.total += slots;
            }
        }
        is_wanted
    }

    /// Counts those of some slots of a cell that have one mesh and are wanted, and returns them.
    pub(super) fn add_meshes(
        &mut self,
        (cell, slots): (&ShownCell, u64),
        remoteness: &Remoteness,
        view: &View,
        catalog: &Catalog,
    ) -> u64 {
        let mut wanted = slots & cell.shown & !cell.models;
        if remoteness.matters() {
            for slot in set_bits(wanted) {
                let is_wanted =
                    self.add_group((cell.contents[slot].0, 1), remoteness, view, catalog);
                wanted &= !(u64::from(!is_wanted) << slot);
            }
            return wanted;
        }
        for slot in set_bits(wanted) {
            match self.wanted(
                catalog.draw_of[cell.contents[slot].0 as usize],
                view,
                catalog,
            ) {
                Some(count) => *count += 1,
                None => wanted &= !(1 << slot),
            }
        }
        self.total += wanted.count_ones();
        wanted
    }

    /// Counts so many leaves of each of some draw groups. Returns whether any is wanted.
    #[inline]
    pub(super) fn add_leaves(
        &mut self,
        groups: impl Iterator<Item = (DrawGroupId, u32)>,
        remoteness: &Remoteness,
        view: &View,
        catalog: &Catalog,
    ) -> bool {
        let before = self.total;
        for leaves in groups {
            self.add_group(leaves, remoteness, view, catalog);
        }
        self.total > before
    }

    /// Counts some meshes of a draw group, once for each level of detail that they may be drawn in.
    /// Returns whether they are wanted.
    #[inline(always)]
    fn add_group(
        &mut self,
        (mut group, meshes): (DrawGroupId, u32),
        remoteness: &Remoteness,
        view: &View,
        catalog: &Catalog,
    ) -> bool {
        if !remoteness.may_be_within(catalog.params[group as usize].range) {
            return false;
        }
        let (before, [least, most]) = (self.total, remoteness.errors.widened().0);
        group = catalog.level_for(group, least);
        loop {
            if let Some(count) = self.wanted(catalog.draw_of[group as usize], view, catalog) {
                *count += meshes;
                self.total += meshes;
            }
            match catalog.next_level(group, most) {
                Some(next) => group = next,
                None => return self.total > before,
            }
        }
    }
}
