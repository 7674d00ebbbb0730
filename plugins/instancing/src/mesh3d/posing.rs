//! Lists the slots that need a pose in this frame, and gives each its matrices.
//!
//! A slot is posed once, however many views may see it. If the poses outgrow one binding, the cells
//! are cut into *shelves* of equal length, and each shelf that is needed gets a buffer.

mod kernel;

use alloc::collections::BTreeMap;
use core::ops::Range;

use bevy_lineage_spatial::internal::ShownCell;
use bevy_lineage_support::internal::set_bits;
use bevy_math::Vec4;

use super::horizon::Overflow;
use crate::{
    compat::pbr::views::View,
    model::ModelId,
    store::{Store, shapes::Shapes},
};

pub(super) use kernel::PoseKernel;

/// The first matrices are zeros, for the meshes that have no pose. Bevy binds no fewer.
const BLANK_MATRICES: u64 = bevy_pbr::MAX_JOINTS as u64;
/// In place of a view's index: the GPU is not to test the slots against any view.
pub(super) const ANY_VIEW: usize = 31;
/// The most workgroups that every device can dispatch at once.
const MOST_ITEMS: usize = 65_535;

/// The most matrices of all buffers together.
const MOST_MATRICES: u64 = 1 << 24;
/// With so many bits of a cell's index, all cells are on one shelf.
const ONE_SHELF: u32 = 26;

/// Some slots of one cell that have one model.
struct Item {
    cell: u32,
    model: ModelId,
    slots: u64,
    /// Zero if there is no room for them.
    first_matrix: u32,
    matrices: u32,
}

/// Items on one page of the store, and one shelf.
pub(super) struct PoseBatch {
    page: u32,
    shelf: u32,
    /// In the lists.
    items_at: u32,
    item_count: u32,
}

#[derive(Clone, Copy)]
pub(super) struct PosingCheckpoint {
    items: usize,
    requests: usize,
}

#[derive(Default)]
pub(super) struct Posing {
    /// By cell: the slots that have been asked for, and the views that have asked.
    asked: Vec<(u64, u32)>,
    /// Each cell with the slots that a request has added.
    requests: Vec<(u32, u64)>,
    items: Vec<Item>,
    /// The matrices of all shelves, and the most that there is room for.
    total: u64,
    limit: u64,
    /// The matrices of each shelf that has any, and the most that one has room for.
    shelves: BTreeMap<u32, u64>,
    shelf_limit: u64,
    /// How often the length of a shelf has been halved.
    halvings: u32,
    is_shelf_full: bool,
    batches: Vec<PoseBatch>,
    /// Where the views and the places of the motions are in the lists.
    views_at: u32,
    motions: Range<u32>,
}

impl Posing {
    pub(super) fn begin(&mut self, store: &Store, shelf_limit: u64, limit: u64) {
        if !core::mem::take(&mut self.is_shelf_full) {
            self.lengthen_shelves();
        }
        for (cell, _) in self.requests.drain(..) {
            self.asked[cell as usize] = (0, 0);
        }
        let cells = if store.shapes.has_rigs() {
            store.cells.len()
        } else {
            0
        };
        self.asked.resize(cells as usize, (0, 0));
        self.items.clear();
        self.batches.clear();
        self.shelves.clear();
        (self.total, self.shelf_limit, self.limit) = (0, shelf_limit, limit.min(MOST_MATRICES));
    }

    /// The bits of a cell's index that tell its place on its shelf.
    pub(super) fn shelf_bits(&self) -> u32 {
        ONE_SHELF - self.halvings
    }

    #[inline]
    pub(super) fn shelf_of(&self, cell: u32) -> u32 {
        cell >> self.shelf_bits()
    }

    /// Goes by the last frame, and leaves room to spare so that it does not go back and forth.
    fn lengthen_shelves(&mut self) {
        if self.total < self.shelf_limit / 2 {
            self.halvings = 0;
        } else if self.shelves.values().all(|&it| it < self.shelf_limit / 4) {
            self.halvings = self.halvings.saturating_sub(1);
        }
    }

    /// Returns whether a shelf was too full, so that the frame must be planned again.
    pub(super) fn shorten_shelves(&mut self, store: &Store) -> bool {
        if self.is_shelf_full {
            let used_bits = store.cells.len().next_power_of_two().ilog2();
            self.halvings = ONE_SHELF - self.shelf_bits().min(used_bits).saturating_sub(1);
        }
        self.is_shelf_full
    }

    /// Finds room for the poses of some slots of a cell. Returns the first of their matrices.
    fn reserve(&mut self, cell: u32, matrices: u32) -> Result<u32, Overflow> {
        let (matrices, may_be_halved) = (u64::from(matrices), self.halvings < ONE_SHELF);
        let taken = self
            .shelves
            .entry(self.shelf_of(cell))
            .or_insert(BLANK_MATRICES);
        if self.total + matrices > self.limit {
            return Err(Overflow);
        } else if *taken + matrices > self.shelf_limit {
            self.is_shelf_full = may_be_halved;
            return may_be_halved.then_some(0).ok_or(Overflow);
        }
        self.total += matrices;
        Ok(core::mem::replace(taken, *taken + matrices) as u32)
    }

    /// Asks for the poses of those of some slots that have a rig.
    #[inline]
    pub(super) fn request(
        &mut self,
        cell: &ShownCell,
        slots: u64,
        view: usize,
        shapes: &Shapes,
    ) -> Result<(), Overflow> {
        let slots = slots & cell.models;
        if slots == 0 {
            return Ok(());
        }
        let Some((asked, views)) = self.asked.get_mut(cell.index as usize) else {
            return Ok(());
        };
        let new = slots & !*asked;
        (*asked, *views) = (*asked | new, *views | 1 << view.min(ANY_VIEW));
        self.requests
            .extend((new != 0).then_some((cell.index, new)));
        let mut result = Ok(());
        // A cell of a city has dozens of models, and splitting it by all of them is slow.
        let has_rig = |&bit: &usize| {
            (cell.contents[bit].model()).is_some_and(|it| shapes.get(it).rig.is_some())
        };
        let rigged = set_bits(new)
            .filter(has_rig)
            .fold(0, |mask, bit| mask | 1 << bit);
        for (model, slots) in cell.by_model(rigged) {
            let Some(rig) = &shapes.get(model).rig else {
                continue;
            };
            let matrices = rig.matrices * slots.count_ones();
            let first_matrix = self
                .reserve(cell.index, matrices)
                .unwrap_or_else(|overflow| {
                    result = Err(overflow);
                    0
                });
            self.items.push(Item {
                cell: cell.index,
                model,
                slots,
                first_matrix,
                matrices,
            });
        }
        result
    }

    /// The share of the room that is taken.
    pub(super) fn fullness(&self) -> f64 {
        self.total as f64 / self.limit.max(1) as f64
    }

    pub(super) fn checkpoint(&self) -> PosingCheckpoint {
        PosingCheckpoint {
            items: self.items.len(),
            requests: self.requests.len(),
        }
    }

    pub(super) fn go_back_to(&mut self, checkpoint: PosingCheckpoint) {
        for (cell, slots) in self.requests.drain(checkpoint.requests..) {
            let (asked, views) = &mut self.asked[cell as usize];
            *asked &= !slots;
            *views *= u32::from(*asked != 0);
        }
        let bits = self.shelf_bits();
        for item in self
            .items
            .drain(checkpoint.items..)
            .filter(|it| it.first_matrix != 0)
        {
            self.total -= u64::from(item.matrices);
            (self.shelves.entry(item.cell >> bits))
                .and_modify(|it| *it -= u64::from(item.matrices));
        }
    }

    /// Whether any pose is on a shelf.
    pub(super) fn uses(&self, shelf: u32) -> bool {
        self.shelves.contains_key(&shelf)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Adds what `pose.wgsl` reads to some lists.
    pub(super) fn finish<'a>(
        &mut self,
        store: &Store,
        views: impl Iterator<Item = &'a View>,
        lists: &mut Vec<u32>,
    ) {
        if self.is_empty() {
            return;
        }
        self.views_at = lists.len() as u32;
        for view in views.take(ANY_VIEW) {
            let lit = view
                .reach
                .map_or(Vec4::NEG_ONE, |(center, radius)| center.extend(radius));
            let vectors = view
                .planes
                .into_iter()
                .chain([lit, view.lod_origin.extend(0.0)]);
            lists.extend(vectors.flat_map(|it| it.to_array().map(f32::to_bits)));
        }
        self.motions.start = lists.len() as u32;
        lists.extend(&store.motions.firsts);
        self.motions.end = lists.len() as u32;

        let (per_page, bits) = (store.pages.cells_per_page(), self.shelf_bits());
        let place = |item: &Item| (item.cell / per_page, item.cell >> bits);
        self.items.sort_by_key(place);
        let pages = (self.items).chunk_by(|a, b| place(a) == place(b));
        for items in pages.flat_map(|page| page.chunks(MOST_ITEMS)) {
            self.batches.push(PoseBatch {
                page: items[0].cell / per_page,
                shelf: items[0].cell >> bits,
                items_at: lists.len() as u32,
                item_count: items.len() as u32,
            });
            for item in items {
                let rig = store.shapes.get(item.model).rig.as_ref();
                lists.extend([
                    item.cell % per_page,
                    item.slots as u32,
                    (item.slots >> 32) as u32,
                    item.first_matrix,
                    rig.map_or(0, |rig| store.table.rigs_at() + rig.first_word),
                    store.playbacks.first_entry(item.cell),
                    self.asked[item.cell as usize].1,
                ]);
            }
        }
    }
}
