//! Lists what one view may see, as *items*: cells, and chunks of large models. The GPU gives each
//! of their slots or leaves one thread.

use bevy_lineage_spatial::internal::{BLOCK, Block, CELL, ShownCell};
use bevy_lineage_support::internal::{NONE, set_bits};
use smallvec::SmallVec;

use super::{
    catalog::Catalog,
    horizon::Overflow,
    large::{Found, Root, SeenChunk, push_placement},
    plan::{Item, Limits, Plan},
    sight::{Errors, Remoteness, Sight},
    switches::Switches,
    thinning,
};
use crate::{
    batch::groups::DrawGroupId,
    lod::MOST_LEVELS,
    model::SMALL,
    store::{Store, shapes::Shape},
};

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
    pub(super) switches: &'a Switches,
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
        let has_levels = sight.tolerance.is_some() && seen.iter().any(|it| it.grain.stretch > 0.0);
        let is_on_one_shelf = 1 << self.plan.posing.shelf_bits() >= BLOCK;
        if seen.len() >= BLOCK * 3 / 4 && !has_hidden && is_on_one_shelf && !has_levels {
            self.go_to_shelf_of(&seen[0]);
            let tally = self.plan.tallies.of(block, catalog, self.store);
            let (records, draws) = (tally.records, tally.draws.len() as u32);
            self.make_room(records, draws)?;
            let plan = &mut *self.plan;
            if plan.has_room_for(records, draws, self.limits)
                && (plan.counts).add_block(block, plan.tallies.known(block), &sight, catalog)
            {
                return (seen.iter()).try_for_each(|cell| {
                    self.push_cell(cell, cell.shown, (Errors::default(), 1.0))
                });
            }
        }
        seen.iter().try_for_each(|cell| self.add_cell(cell))
    }

    fn add_cell(&mut self, cell: &ShownCell) -> Result<(), Overflow> {
        let (remoteness, grain) = (self.sight.remoteness(cell.bounds), cell.grain);
        let (mut slots, size) = (
            cell.shown | cell.models,
            grain.size + self.sight.margin * 2.0,
        );
        if slots & grain.thinned != 0
            && let Some((kept, enlargement)) =
                thinning::of_cell(cell.index, size, remoteness.errors.0[0])
            && !thinning::may_be_tiles(
                (slots & grain.thinned).count_ones(),
                grain.size,
                cell.bounds,
            )
        {
            self.add_slots(
                (cell, slots & grain.thinned & kept),
                remoteness,
                enlargement,
            )?;
            slots &= !grain.thinned;
        }
        self.add_slots((cell, slots), remoteness, 1.0)
    }

    fn add_slots(
        &mut self,
        (cell, slots): (&ShownCell, u64),
        in_world: Remoteness,
        enlargement: f32,
    ) -> Result<(), Overflow> {
        if slots == 0 {
            return Ok(());
        }
        let (sight, catalog, shapes) = (self.sight, self.catalog, &self.store.shapes);
        self.go_to_shelf_of(cell);
        let garments = self.store.wearers.groups_in(cell.index, shapes);
        let worn: u32 = garments.clone().map(|it| it.1).sum();
        let per_model = SMALL as u32 * (1 + u32::from(sight.tolerance.is_some()));
        let most =
            (CELL as u32 + (slots & cell.models).count_ones() * per_model + worn) * self.levels();
        self.make_room(most, most.min(catalog.draws.len() as u32))?;
        let remoteness = &in_world.within([cell.grain.shrinking.recip(), cell.grain.stretch]);
        let counts = &mut self.plan.counts;
        let mut wanted = counts.add_meshes((cell, slots), remoteness, sight.view, catalog);

        let (mut large, mut far_slots, mut dressed, mut of_garments) =
            (0, 0_u64, 0, [f32::MAX, 0.0_f32]);
        for (model, mut slots) in cell.by_model(slots & cell.models) {
            let (shape, switch) = (shapes.get(model), self.switches.of(model));
            if !shape.reach.outlasts_hiding {
                slots &= cell.shown;
            }
            let [least, most] = remoteness.errors.0;
            if sight.view.is_shadow() && thinning::casts_no_shadow(shape, least) {
                continue;
            } else if shape.is_dressed {
                let [least, most] = shape.own_stretches();
                (dressed, of_garments) = (
                    dressed | slots,
                    [of_garments[0].min(least), of_garments[1].max(most)],
                );
                continue;
            } else if shape.is_large {
                let is_far = |&slot: &usize| {
                    least >= switch
                        || (most >= switch
                            && root_in(cell, slot)
                                .is_some_and(|it| it.is_far(shape, switch, &sight)))
                };
                let far = set_bits(slots)
                    .filter(is_far)
                    .fold(0, |mask, slot| mask | 1 << slot);
                large |= slots & !(far * u64::from(!shape.has_remainder));
                far_slots |= far;
                slots = far;
            }
            let near = (least < switch && !shape.is_large).then(|| shape.groups());
            let far = shape
                .far
                .as_ref()
                .filter(|_| most >= switch)
                .map(|it| &it.groups[..]);
            let groups = near.into_iter().chain(far).flatten();
            let groups = groups.map(|&(group, leaves)| (group, leaves * slots.count_ones()));
            if slots != 0
                && counts.add_leaves(
                    groups,
                    &remoteness.within(shape.own_stretches()),
                    sight.view,
                    catalog,
                )
            {
                wanted |= slots;
            }
        }
        if dressed != 0
            && counts.add_leaves(
                garments,
                &remoteness.within(of_garments),
                sight.view,
                catalog,
            )
        {
            wanted |= dressed;
        }
        self.push_cell(cell, wanted, (remoteness.errors, enlargement))?;

        for slot in set_bits(large) {
            if let Some(mut root) = root_in(cell, slot) {
                root.is_merged = far_slots >> slot & 1 == 1;
                root.search(
                    (shapes, self.switches),
                    &sight,
                    |_| true,
                    |found| match found {
                        Found::Chunk(seen) => {
                            let wanted = u64::MAX >> (CELL - seen.chunk.items.len());
                            self.add_chunk(
                                (cell, slot),
                                &seen,
                                wanted,
                                seen.chunk.groups.iter().copied(),
                            )
                        }
                        Found::Far(seen, shape, far) => {
                            self.add_far((cell, slot), seen, shape, far)
                        }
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
        self.sight.tolerance.map_or(1, |_| MOST_LEVELS as u32 + 1)
    }

    fn in_page(&self, cell: &ShownCell) -> u32 {
        cell.index - self.plan.draft.page * self.limits.cells_per_page
    }

    fn push_cell(
        &mut self,
        cell: &ShownCell,
        wanted: u64,
        (errors, enlargement): (Errors, f32),
    ) -> Result<(), Overflow> {
        if wanted == 0 {
            return Ok(());
        }
        let (first_word, styles) = (
            self.in_page(cell),
            self.store.styles.first_entry(cell.index),
        );
        (self.plan).push_item(Item {
            first_word,
            wanted,
            styles,
            errors,
            enlargement,
        });
        (self.plan.posing).request(cell, wanted, self.view_index, &self.store.shapes)
    }

    /// Adds the merged meshes of some nested models of a chunk, one row of them at a time.
    fn add_far(
        &mut self,
        slot: (&ShownCell, usize),
        mut seen: SeenChunk,
        shape: &Shape,
        far: u64,
    ) -> Result<(), Overflow> {
        let (leaves, chunk) = (&self.store.shapes.leaves, seen.chunk);
        let is_whole = far.count_ones() as usize == chunk.items.len()
            && shape.nested_far.len() == shape.nested.len();
        for row in shape.nested_far.clone().step_by(shape.nested.len()) {
            seen.first_leaf = shape.leaves.start + row + chunk.items.start;
            if is_whole {
                return self.add_chunk(slot, &seen, far, chunk.groups.iter().copied());
            }
            let groups = set_bits(far).map(|it| (leaves[seen.first_leaf as usize + it].group, 1));
            self.add_chunk(slot, &seen, far, groups.filter(|it| it.0 != NONE))?;
        }
        Ok(())
    }

    fn add_chunk(
        &mut self,
        (cell, slot): (&ShownCell, usize),
        seen: &SeenChunk,
        wanted: u64,
        groups: impl Iterator<Item = (DrawGroupId, u32)>,
    ) -> Result<(), Overflow> {
        let draws = groups.size_hint().1.unwrap_or(CELL) as u32;
        self.make_room(wanted.count_ones() * self.levels(), draws * self.levels())?;
        let first_word = (self.in_page(cell) * CELL as u32 + slot as u32) | CHUNK;
        let (plan, view) = (&mut *self.plan, self.sight.view);
        if (plan.counts).add_leaves(groups, &seen.remoteness, view, self.catalog) {
            let (styles, errors) = (
                self.store.styles.first_entry(cell.index),
                seen.remoteness.errors,
            );
            plan.push_item(Item {
                first_word,
                wanted,
                styles,
                errors,
                enlargement: 1.0,
            });
            plan.draft.extras.push(seen.first_leaf);
            push_placement(&mut plan.draft.extras, seen.placement);
            (plan.posing).request(cell, 1 << slot, self.view_index, &self.store.shapes)?;
        } else {
            self.visits += 1;
        }
        Ok(())
    }
}

fn root_in(cell: &ShownCell, slot: usize) -> Option<Root> {
    Some(Root {
        model: cell.contents[slot].model()?,
        place: cell.places?[slot],
        is_hidden: cell.shown >> slot & 1 == 0,
        is_merged: false,
    })
}
