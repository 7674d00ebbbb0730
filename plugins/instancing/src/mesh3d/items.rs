//! Lists what one view may see, as *items*: cells, and chunks of large models. The GPU gives each
//! item one workgroup. `cull.wgsl` describes their words.

use bevy_lineage_groups::internal::set_bits;
use bevy_math::Affine3A;
use smallvec::SmallVec;

use super::{
    catalog::Catalog,
    plan::{Limits, Plan},
    sight::{Sight, overlap},
};
use crate::{
    model::{ModelId, SMALL},
    store::{
        Store,
        boxes::rows_of,
        cells::{BLOCK, Block, CELL, ShownCell},
        shapes::{Chunk, Reach},
    },
};

/// Set in the first word of an item that is a chunk.
pub(super) const CHUNK: u32 = 1 << 31;

/// The view has more meshes than room.
pub(super) struct Overflow;

pub(super) struct Lister<'a> {
    pub(super) plan: &'a mut Plan,
    pub(super) store: &'a Store,
    pub(super) catalog: &'a Catalog,
    pub(super) sight: Sight<'a>,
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
        listed.map(|()| self.used)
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
        if seen.len() >= BLOCK * 3 / 4 && !has_hidden {
            let tally = self.plan.tallies.of(block, catalog, shapes);
            let (records, draws) = (tally.records, tally.draws.len() as u32);
            self.make_room(records, draws)?;
            let plan = &mut *self.plan;
            if plan.has_room_for(records, draws, self.limits)
                && (plan.counts).add_block(block, plan.tallies.known(block), &sight, catalog)
            {
                seen.iter()
                    .for_each(|cell| self.push_cell(cell, cell.shown));
                return Ok(());
            }
        }
        seen.iter().try_for_each(|cell| self.add_cell(cell))
    }

    fn add_cell(&mut self, cell: &ShownCell) -> Result<(), Overflow> {
        let (sight, catalog, shapes) = (self.sight, self.catalog, &self.store.shapes);
        let most = CELL as u32 + cell.models.count_ones() * SMALL as u32;
        self.make_room(most, most.min(catalog.draws.len() as u32))?;
        let distances = (catalog.ranged > 0).then(|| sight.distances(cell.bounds));
        let counts = &mut self.plan.counts;
        let mut wanted = counts.add_meshes(cell, distances, sight.view, catalog);

        let mut large = 0;
        for (model, mut slots) in cell.by_model(cell.models) {
            let shape = shapes.get(model);
            if !shape.reach.outlasts_hiding {
                slots &= cell.shown;
            }
            if shape.is_large {
                large |= slots;
            } else if slots != 0 {
                let groups = (shape.groups(), slots.count_ones());
                if counts.add_leaves(groups, distances, sight.view, catalog) {
                    wanted |= slots;
                }
            }
        }
        self.push_cell(cell, wanted);

        for slot in set_bits(large) {
            if let Some((model, places)) = cell.contents[slot].model().zip(cell.places) {
                let root = Root {
                    slot: self.in_page(cell) * CELL as u32 + slot as u32,
                    place: places[slot],
                    is_hidden: cell.shown >> slot & 1 == 0,
                };
                self.add_large(&root, model)?;
            }
        }
        Ok(())
    }

    fn in_page(&self, cell: &ShownCell) -> u32 {
        cell.index - self.plan.draft.page * self.limits.cells_per_page
    }

    fn push_cell(&mut self, cell: &ShownCell, wanted: u64) {
        if wanted == 0 {
            return;
        }
        let in_page = self.in_page(cell);
        self.plan.push_item(in_page, wanted);
        if self.postpones && wanted & cell.models != 0 {
            self.plan.draft.extras.extend([0; CELL]);
        }
    }

    /// `None` if the view shows none of some meshes. Otherwise their distances, if those matter.
    #[inline]
    fn look_at(&self, reach: &Reach, place: &Affine3A, root: &Root) -> Option<Option<[f32; 2]>> {
        let bounds = reach.bounds_at(place);
        if (root.is_hidden && !reach.outlasts_hiding) || !self.sight.may_see(&bounds) {
            return None;
        }
        let distances = (self.catalog.ranged > 0).then(|| self.sight.distances(&bounds));
        (distances.is_none_or(|it| overlap(it, reach.range))).then_some(distances)
    }

    fn add_large(&mut self, root: &Root, model: ModelId) -> Result<(), Overflow> {
        let shapes = &self.store.shapes;
        let mut unvisited: SmallVec<[_; 8]> = [(model, Affine3A::IDENTITY)].into_iter().collect();
        while let Some((model, offset)) = unvisited.pop() {
            let (shape, place) = (shapes.get(model), root.place * offset);
            if self.look_at(&shape.reach, &place, root).is_none() {
                continue;
            }
            for chunk in &shape.chunks {
                if let Some(distances) = self.look_at(&chunk.reach, &place, root) {
                    let first_leaf = shape.leaves.start + chunk.items.start;
                    self.add_chunk(root, (chunk, first_leaf), offset, distances)?;
                }
            }
            for Chunk { reach, items, .. } in &shape.nested_chunks {
                if self.look_at(reach, &place, root).is_some() {
                    let nested = &shape.nested[items.start as usize..items.end as usize];
                    unvisited.extend(nested.iter().map(|it| (it.model, offset * it.offset)));
                    self.visits += nested.len() as u64;
                    self.make_room(0, 0)?;
                }
            }
        }
        Ok(())
    }

    fn add_chunk(
        &mut self,
        root: &Root,
        (chunk, first_leaf): (&Chunk, u32),
        offset: Affine3A,
        distances: Option<[f32; 2]>,
    ) -> Result<(), Overflow> {
        let leaves = chunk.items.len() as u32;
        self.make_room(leaves, chunk.groups.len() as u32)?;
        let (plan, view) = (&mut *self.plan, self.sight.view);
        if (plan.counts).add_leaves((&chunk.groups, 1), distances, view, self.catalog) {
            plan.push_item(root.slot | CHUNK, u64::MAX >> (CELL as u32 - leaves));
            plan.draft.extras.push(first_leaf);
            (plan.draft.extras).extend(bytemuck::cast::<_, [u32; 12]>(rows_of(offset)));
        } else {
            self.visits += 1;
        }
        Ok(())
    }
}

/// The slot of a large model.
struct Root {
    /// Within its page.
    slot: u32,
    place: Affine3A,
    is_hidden: bool,
}
