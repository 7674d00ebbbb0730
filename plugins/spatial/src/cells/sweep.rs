//! Clusters all entries anew, a few in each frame, once searches have become slow.
//!
//! The tidier mends cells where it finds them loose, and puts the new ones wherever there is room.
//! After long walks, that leaves cells which overlap several times, in blocks that span the whole
//! world. A sweep gives the order of a new index back.
//!
//! The renderer has no such sweep, since that would be too many uploads.

use core::ops::Range;

use crate::cells::{
    BLOCK, CELL, Owner,
    cluster::{Item, halve},
};

/// The entries that are seated at a time. They fill one block.
pub(crate) const PIECE: usize = BLOCK * CELL;
/// The frames between two looks at the cost of a search.
const INTERVAL: u32 = 16;
/// About twice the boxes that a search tests in a new index.
const HIGH_COST: usize = 400;

/// Decides when a sweep is worth its time.
#[derive(Default)]
pub(crate) struct Schedule {
    frames: u32,
    /// Whether any cell has changed since the last sweep began.
    pub(crate) is_disturbed: bool,
    /// The cost at which the last sweep began.
    cost_before: Option<usize>,
    /// A cost that sweeping does not lower, as that of a heap at one point.
    floor: usize,
}

impl Schedule {
    /// `cost` tells how many boxes a search tests.
    pub(crate) fn is_due(&mut self, cost: impl Fn() -> usize) -> bool {
        if let Some(before) = self.cost_before.take() {
            let after = cost();
            self.floor = if after * 4 > before * 3 { after } else { 0 };
        }
        self.frames = (self.frames + 1) % INTERVAL;
        if self.frames != 0 || !self.is_disturbed {
            return false;
        }
        let cost = cost();
        self.is_disturbed = false;
        let is_due = cost > HIGH_COST.max(self.floor * 3 / 2);
        self.cost_before = is_due.then_some(cost);
        is_due
    }
}

/// A sweep that is under way.
#[derive(Default)]
pub(crate) struct Sweep {
    /// The entries below this cell have been listed.
    pub(crate) listed: u32,
    owners: Vec<Owner>,
    /// Where the still entries were, and the moving ones.
    items: [Vec<Item>; 2],
    /// What is left of those, the next last. `None` while they are being listed.
    left: Option<Vec<(usize, Range<usize>)>>,
}

impl Sweep {
    pub(crate) fn is_listing(&self) -> bool {
        self.left.is_none()
    }

    pub(crate) fn list(&mut self, owner: Owner, item: impl FnOnce(usize) -> Item) {
        let item = item(self.owners.len());
        self.owners.push(owner);
        self.items[usize::from(item.is_moving())].push(item);
    }

    pub(crate) fn finish_listing(&mut self) {
        self.left = Some(
            (self.items.iter().map(|items| 0..items.len()))
                .enumerate()
                .collect(),
        );
    }

    /// Takes one step, and returns the owners to seat, if any. `None` once the sweep is over.
    pub(crate) fn step(&mut self) -> Option<Vec<Owner>> {
        let left = self.left.as_mut()?;
        loop {
            let (kind, range) = left.pop()?;
            let items = &mut self.items[kind][range.clone()];
            if items.len() <= PIECE {
                return Some(items.iter().map(|item| self.owners[item.index()]).collect());
            }
            let middle = range.start + halve(items, PIECE);
            left.extend([(kind, middle..range.end), (kind, range.start..middle)]);
            // A large split is work enough for one frame.
            if range.len() > 16 * PIECE {
                return Some(Vec::new());
            }
        }
    }
}
