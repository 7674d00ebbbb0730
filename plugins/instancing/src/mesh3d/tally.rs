//! How many meshes of each draw a block of cells has, kept for as long as the block stays the same.
//!
//! A view that sees most of a block adds these few numbers up, in place of its 2,048 slots.

use bevy_lineage_spatial::internal::{Block, Cells};
use bevy_lineage_support::internal::{NONE, set_bits};

use super::catalog::Catalog;
use crate::{batch::groups::DrawGroupId, store::Store};

const NO_DISTANCE: [f32; 2] = [f32::INFINITY, 0.0];

#[derive(Default)]
pub(super) struct Tally {
    /// The versions of the block, the catalog and the shapes when it was made.
    versions: [u64; 3],
    pub(super) records: u32,
    /// Each draw with its number of meshes.
    pub(super) draws: Vec<(u32, u32)>,
    /// The distances at which all of the meshes are drawn. It is empty if one never is or has
    /// levels of detail, or if a model is too large to be counted whole.
    pub(super) range: [f32; 2],
}

#[derive(Default)]
pub(super) struct Tallies {
    /// Indexed by block.
    all: Vec<Tally>,
    /// By draw: one more than its place in the tally that is being made, or zero.
    places: Vec<u32>,
}

impl Tallies {
    pub(super) fn fit(&mut self, cells: &Cells, catalog: &Catalog) {
        self.all.resize_with(cells.blocks().len(), Tally::default);
        self.places.resize(catalog.draws.id_limit(), 0);
    }

    /// The tally that [`Self::of`] has last returned for a block.
    pub(super) fn known(&self, block: &Block) -> &Tally {
        &self.all[block.index]
    }

    pub(super) fn of(&mut self, block: &Block, catalog: &Catalog, store: &Store) -> &Tally {
        let shapes = &store.shapes;
        let versions = [block.version, catalog.version, shapes.version];
        let tally = &mut self.all[block.index];
        if core::mem::replace(&mut tally.versions, versions) == versions {
            return tally;
        }
        tally.draws.clear();
        (tally.records, tally.range) = (0, [0.0, f32::INFINITY]);
        for cell in block.cells() {
            for slot in set_bits(cell.shown & !cell.models) {
                tally.add(cell.contents[slot].0, 1, catalog, &mut self.places);
            }
            let mut has_dressed = false;
            for (model, slots) in cell.by_model(cell.shown & cell.models) {
                let shape = shapes.get(model);
                has_dressed |= shape.is_dressed;
                if shape.is_large {
                    tally.range = NO_DISTANCE;
                    continue;
                }
                for &(group, leaves) in shape.groups() {
                    tally.add(
                        group,
                        leaves * slots.count_ones(),
                        catalog,
                        &mut self.places,
                    );
                }
            }
            for (group, meshes) in store
                .wearers
                .groups_in(cell.index, shapes)
                .filter(|_| has_dressed)
            {
                tally.add(group, meshes, catalog, &mut self.places);
            }
        }
        for &(draw, _) in &tally.draws {
            self.places[draw as usize] = 0;
        }
        tally
    }
}

impl Tally {
    #[inline]
    fn add(&mut self, group: DrawGroupId, meshes: u32, catalog: &Catalog, places: &mut [u32]) {
        let draw = catalog.draw_of[group as usize];
        let Some(place) = places.get_mut(draw as usize) else {
            self.range = NO_DISTANCE;
            return;
        };
        if *place == 0 {
            self.draws.push((draw, 0));
            *place = self.draws.len() as u32;
        }
        self.draws[*place as usize - 1].1 += meshes;
        self.records += meshes;
        if catalog.leveled > 0 && catalog.params[group as usize].coarser != NONE {
            self.range = NO_DISTANCE;
        }
        if catalog.ranged > 0 {
            let [start, end] = catalog.params[group as usize].range;
            self.range = [self.range[0].max(start), self.range[1].min(end)];
        }
    }
}
