//! Lists what one view may see, as *items*: cells, and chunks of large models. The GPU gives each
//! item one workgroup. `meshes.wgsl` describes their words.

use bevy_lineage_spatial::internal::{BLOCK, Block, CELL, ShownCell};
use bevy_lineage_support::internal::set_bits;
use smallvec::SmallVec;

use super::{
    catalog::Catalog,
    horizon::Overflow,
    large::{Found, Root, SeenChunk, push_placement},
    plan::{Limits, Plan},
    sight::Sight,
};
use crate::{lod::MOST_LEVELS, model::SMALL, store::Store};

/// Set in the first word of an item that is a chunk.
pub(super) const CHUNK: u32 = 1 << 31;

pub(super) struct Lister<'a> {
    pub(super) plan: &'a mut Plan,
    pub(super) store: &'a Store,
    pub(super) catalog: &'a Catalog,
    pub(super) sight: Sight<'a>,
    /// Among the plan's views.
    pub(super) view_index: usize,
    pub(super) limits: Limits,
    /// Whether the view culls by occlusion, and so postpones meshes.
    pub(super) postpones: bool,
    pub(super) room: u64,
    /// The records of the portions that are finished.
    pub(super) used: u64,
    /// The nested models that have been looked into. Each counts against the room too, so that a
    /// city which a view's layers leave out cannot take for ever.
    pub(super) visits: u64,
}

impl Lister<'_> {
    /// Returns the number of records.
    pub(super) fn list(&mut self) -> Result<u64, Overflow> {
        let (store, sight) = (self.store, self.sight);
        let mut seen = (store.cells.blocks()).filter(|block| sight.may_see(block.bounds));
        let listed = seen.try_for_each(|block| self.add_block(&block));
        self.finish_portion();
        // A horizon that poses have made must not be widened for the sake of spare records.
        let poses = (self.plan.posing.fullness() * self.room as f64) as u64;
        listed.map(|()| self.used.max(poses))
    }

    fn finish_portion(&mut self) {
        self.used += u64::from(self.plan.counts.total());
        (self.plan).finish_portion(self.sight.view, self.catalog, self.limits);
    }

    /// Begins another portion unless this one can take so many more records, of so many draws.
    fn make_room(&mut self, records: u32, draws: u32) -> Result<(), Overflow> {
        if !self.plan.has_room_for(records, draws, self.limits) {
            self.finish_portion();
        }
        if self.used + u64::from(self.plan.counts.total()) + self.visits > self.room {
            return Err(Overflow);
        }
        Ok(())
    }

    /// A portion is bound to the poses of one shelf.
    #[inline]
    fn go_to_shelf_of(&mut self, cell: &ShownCell) {
        let shelf = self.plan.posing.shelf_of(cell.index);
        if shelf != self.plan.draft.shelf {
            if self.plan.posing.uses(self.plan.draft.shelf) {
                self.finish_portion();
            }
            self.plan.draft.shelf = shelf;
        }
    }

    fn add_block(&mut self, block: &Block) -> Result<(), Overflow> {
        let (sight, catalog, shapes) = (self.sight, self.catalog, &self.store.shapes);
        let page = (block.index * BLOCK) as u32 / self.limits.cells_per_page;
        if page != self.plan.draft.page {
            self.finish_portion();
            self.plan.draft.page = page;
        }
        let seen: SmallVec<[_; BLOCK]> = (block.cells())
            .filter(|cell| sight.may_see(cell.bounds))
            .collect();

        // The rest of the block gets room too, which is cheaper than counting slot by slot.
        let has_hidden = shapes.outlast_hiding && seen.iter().any(|it| it.models & !it.shown != 0);
        let is_on_one_shelf = 1 << self.plan.posing.shelf_bits() >= BLOCK;
        if seen.len() >= BLOCK * 3 / 4 && !has_hidden && is_on_one_shelf {
            self.go_to_shelf_of(&seen[0]);
            let tally = self.plan.tallies.of(block, catalog, self.store);
            let (records, draws) = (tally.records, tally.draws.len() as u32);
            self.make_room(records, draws)?;
            let plan = &mut *self.plan;
            if plan.has_room_for(records, draws, self.limits)
                && (plan.counts).add_block(block, plan.tallies.known(block), &sight, catalog)
            {
                return (seen.iter()).try_for_each(|cell| self.push_cell(cell, cell.shown));
            }
        }
        seen.iter().try_for_each(|cell| self.add_cell(cell))
    }

    fn add_cell(&mut self, cell: &ShownCell) -> Result<(), Overflow> {
        let (sight, catalog, shapes) = (self.sight, self.catalog, &self.store.shapes);
        self.go_to_shelf_of(cell);
        let garments = self.store.wearers.groups_in(cell.index, shapes);
        let worn: u32 = garments.clone().map(|it| it.1).sum();
        let most = (CELL as u32 + cell.models.count_ones() * SMALL as u32 + worn) * self.levels();
        self.make_room(most, most.min(catalog.draws.len() as u32))?;
        let remoteness = &sight.remoteness(cell.bounds);
        let counts = &mut self.plan.counts;
        let mut wanted = counts.add_meshes(cell, remoteness, sight.view, catalog);

        let (mut large, mut dressed) = (0, 0);
        for (model, mut slots) in cell.by_model(cell.models) {
            let shape = shapes.get(model);
            if !shape.reach.outlasts_hiding {
                slots &= cell.shown;
            }
            if shape.is_large {
                large |= slots;
            } else if shape.is_dressed {
                dressed |= slots;
            } else if slots != 0 {
                let groups = shape
                    .groups()
                    .iter()
                    .map(|&(group, leaves)| (group, leaves * slots.count_ones()));
                if counts.add_leaves(groups, remoteness, sight.view, catalog) {
                    wanted |= slots;
                }
            }
        }
        if dressed != 0 && counts.add_leaves(garments, remoteness, sight.view, catalog) {
            wanted |= dressed;
        }
        self.push_cell(cell, wanted)?;

        for slot in set_bits(large) {
            if let Some((model, places)) = cell.contents[slot].model().zip(cell.places) {
                let root = Root {
                    model,
                    place: places[slot],
                    is_hidden: cell.shown >> slot & 1 == 0,
                };
                root.search(
                    shapes,
                    &sight,
                    |_| true,
                    |found| match found {
                        Found::Chunk(seen) => self.add_chunk((cell, slot), &seen),
                        Found::Nested(count) => {
                            self.visits += count as u64;
                            self.make_room(0, 0)
                        }
                    },
                )?;
            }
        }
        Ok(())
    }

    /// The most records that one mesh may need room for.
    fn levels(&self) -> u32 {
        self.sight.detail.map_or(1, |_| MOST_LEVELS as u32 + 1)
    }

    fn in_page(&self, cell: &ShownCell) -> u32 {
        cell.index - self.plan.draft.page * self.limits.cells_per_page
    }

    fn push_cell(&mut self, cell: &ShownCell, wanted: u64) -> Result<(), Overflow> {
        if wanted == 0 {
            return Ok(());
        }
        let in_page = self.in_page(cell);
        (self.plan).push_item(in_page, wanted, self.store.styles.first_entry(cell.index));
        if self.postpones && wanted & cell.models != 0 {
            self.plan.draft.extras.extend([0; CELL]);
        }
        (self.plan.posing).request(cell, wanted, self.view_index, &self.store.shapes)
    }

    fn add_chunk(
        &mut self,
        (cell, slot): (&ShownCell, usize),
        seen: &SeenChunk,
    ) -> Result<(), Overflow> {
        let (leaves, groups) = (seen.chunk.items.len() as u32, &seen.chunk.groups);
        self.make_room(leaves * self.levels(), groups.len() as u32 * self.levels())?;
        let bit = 1 << slot;
        let slot = self.in_page(cell) * CELL as u32 + slot as u32;
        let (plan, view) = (&mut *self.plan, self.sight.view);
        if (plan.counts).add_leaves(groups.iter().copied(), &seen.remoteness, view, self.catalog) {
            let styles = self.store.styles.first_entry(cell.index);
            plan.push_item(slot | CHUNK, u64::MAX >> (CELL as u32 - leaves), styles);
            plan.draft.extras.push(seen.first_leaf);
            push_placement(&mut plan.draft.extras, seen.placement);
            (plan.posing).request(cell, bit, self.view_index, &self.store.shapes)?;
        } else {
            self.visits += 1;
        }
        Ok(())
    }
}
