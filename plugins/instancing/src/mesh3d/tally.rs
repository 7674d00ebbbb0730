//! How many slots of each draw a block of cells has, kept for as long as the block stays the same.
//!
//! A view that sees most of a block adds these few numbers up, in place of its 2,048 slots.

use bevy_lineage_groups::internal::set_bits;

use super::catalog::Catalog;
use crate::store::cells::{Block, Cells};

#[derive(Default)]
pub(super) struct Tally {
    /// Those of the block and of the catalog when it was made.
    versions: [u64; 2],
    /// Each draw with its number of slots.
    pub(super) draws: Vec<(u32, u32)>,
    /// The distances at which all of the slots are drawn. It is empty if one never is.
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

    pub(super) fn of(&mut self, block: &Block, catalog: &Catalog) -> &Tally {
        let (tally, versions) = (&mut self.all[block.index], [block.version, catalog.version]);
        if core::mem::replace(&mut tally.versions, versions) == versions {
            return tally;
        }
        tally.draws.clear();
        tally.range = [0.0, f32::INFINITY];
        let cells = block.cells();
        for group in cells.flat_map(|cell| set_bits(cell.shown).map(|slot| cell.groups[slot])) {
            let draw = catalog.draw_of[group as usize];
            let Some(place) = self.places.get_mut(draw as usize) else {
                tally.range = [f32::INFINITY, 0.0];
                break;
            };
            if *place == 0 {
                tally.draws.push((draw, 0));
                *place = tally.draws.len() as u32;
            }
            tally.draws[*place as usize - 1].1 += 1;
            if catalog.ranged > 0 {
                let [start, end] = catalog.params[group as usize].range;
                tally.range = [tally.range[0].max(start), tally.range[1].min(end)];
            }
        }
        for &(draw, _) in &tally.draws {
            self.places[draw as usize] = 0;
        }
        tally
    }
}
