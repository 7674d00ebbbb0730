//! Lists the slots that need a pose in this frame, and gives each its matrices.
//!
//! A slot is posed once, however many views may see it.

mod kernel;

use core::ops::Range;

use bevy_lineage_spatial::internal::ShownCell;
use bevy_lineage_support::internal::set_bits;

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

/// Some slots of one cell that have one model.
struct Item {
    cell: u32,
    model: ModelId,
    slots: u64,
    /// Zero if there is no room for them.
    first_matrix: u32,
}

/// Items on one page of the store.
pub(super) struct PoseBatch {
    page: u32,
    /// In the plan's lists.
    items_at: u32,
    item_count: u32,
}

#[derive(Clone, Copy)]
pub(super) struct PosingCheckpoint {
    items: usize,
    requests: usize,
    matrices: u64,
}

#[derive(Default)]
pub(super) struct Posing {
    /// By cell: the slots that have been asked for, and the views that have asked.
    asked: Vec<(u64, u32)>,
    /// Each cell with the slots that a request has added.
    requests: Vec<(u32, u64)>,
    items: Vec<Item>,
    matrices: u64,
    /// The most matrices that there is room for.
    limit: u64,
    batches: Vec<PoseBatch>,
    /// Where the planes of the views and the places of the motions are in the plan's lists.
    planes_at: u32,
    motions: Range<u32>,
}

impl Posing {
    pub(super) fn begin(&mut self, store: &Store, limit: u64) {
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
        (self.matrices, self.limit) = (BLANK_MATRICES, limit);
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
            let end = self.matrices + u64::from(rig.matrices * slots.count_ones());
            let first_matrix = if end <= self.limit {
                core::mem::replace(&mut self.matrices, end) as u32
            } else {
                result = Err(Overflow);
                0
            };
            self.items.push(Item {
                cell: cell.index,
                model,
                slots,
                first_matrix,
            });
        }
        result
    }

    /// The share of the room that is taken.
    pub(super) fn fullness(&self) -> f64 {
        (self.matrices - BLANK_MATRICES) as f64 / self.limit.max(1) as f64
    }

    pub(super) fn checkpoint(&self) -> PosingCheckpoint {
        PosingCheckpoint {
            items: self.items.len(),
            requests: self.requests.len(),
            matrices: self.matrices,
        }
    }

    pub(super) fn go_back_to(&mut self, checkpoint: PosingCheckpoint) {
        for (cell, slots) in self.requests.drain(checkpoint.requests..) {
            let (asked, views) = &mut self.asked[cell as usize];
            *asked &= !slots;
            *views *= u32::from(*asked != 0);
        }
        self.items.truncate(checkpoint.items);
        self.matrices = checkpoint.matrices;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Adds what `pose.wgsl` reads to the plan's lists.
    pub(super) fn finish<'a>(
        &mut self,
        store: &Store,
        views: impl Iterator<Item = &'a View>,
        lists: &mut Vec<u32>,
    ) {
        if self.is_empty() {
            return;
        }
        self.planes_at = lists.len() as u32;
        let planes = views.take(ANY_VIEW).flat_map(|view| view.planes);
        lists.extend(planes.flat_map(|plane| plane.to_array().map(f32::to_bits)));
        self.motions.start = lists.len() as u32;
        lists.extend(&store.motions.firsts);
        self.motions.end = lists.len() as u32;

        let per_page = store.pages.cells_per_page();
        self.items.sort_by_key(|item| item.cell / per_page);
        let pages = (self.items).chunk_by(|a, b| a.cell / per_page == b.cell / per_page);
        for items in pages.flat_map(|page| page.chunks(MOST_ITEMS)) {
            self.batches.push(PoseBatch {
                page: items[0].cell / per_page,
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
