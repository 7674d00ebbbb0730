//! Keeps the 3D instances on the GPU from frame to frame, sorted by where they are.
//!
//! Each mesh or model that is drawn has a *slot* of 64 bytes there, and keeps it however its entity
//! moves among tables. A *cell* is 64 neighbouring slots whose meshes are near each other, with a
//! box around them. The CPU culls the cells, so the GPU meets only the slots that may be in view.
//!
//! There is no grid, and so no scale to tune. The newcomers of a frame are clustered among
//! themselves. A mesh that moves out of its cell's box makes the box grow. The tidier clusters cells
//! again when they have become loose or empty, a few in each frame.

mod changes;
mod covers;
mod digests;
mod growth;
mod inputs;
pub(crate) mod leaves;
pub(crate) mod motions;
mod needs;
pub(crate) mod playbacks;
pub(crate) mod rigs;
mod scattered;
mod seats;
pub(crate) mod shapes;
mod side_table;
pub(crate) mod stances;
mod swarms;
mod table;
pub(crate) mod upload;
mod wearers;

use core::{ops::Range, time::Duration};

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{
    Poses,
    boxes::{self, Extent, is_unbounded},
};
use bevy_lineage_spatial::internal::{CELL, Cells, Content, Item, Kind, Lot, Tidier, fill_cells};
use bevy_lineage_support::internal::{ChangeWindow, NONE, recycle, reset};
use bevy_math::Affine3A;
use bevy_platform::collections::HashMap;
use bytemuck::Pod;

use crate::{
    batch::{bounds::MeshBounds, groups::DrawGroupId},
    gpu::{Failure, Gpu},
    model::outfits::Outfits,
    source::{Sources, rows::Rows},
};
use changes::Notice;
use inputs::{Input, Inputs};
use needs::Needs;
use seats::{Owner, Pending, Seats};
use shapes::Shapes;
use side_table::{SideTable, Values};

pub(crate) use changes::{DRESSED, HAS_STYLE, HIDDEN};

#[derive(Default)]
pub(crate) struct Store {
    pub(crate) cells: Cells,
    pub(crate) pages: upload::Pages,
    pub(crate) shapes: Shapes,
    pub(crate) growth: growth::Growth,
    /// Whether `AutoLod` holds for any draw group.
    pub(crate) has_levels: bool,
    pub(crate) styles: SideTable<3>,
    pub(crate) playbacks: SideTable<3>,
    pub(crate) motions: motions::Motions,
    pub(crate) stances: stances::Stances,
    pub(crate) table: table::Table,
    pub(crate) wearers: wearers::Wearers,
    pub(crate) bends: scattered::Scattered<3>,
    /// What the bends that were written in this frame have as their frame.
    pub(crate) bend_frame: u32,
    /// The moments that this frame and the one before show.
    pub(crate) moments: [Duration; 2],
    seats: Seats,
    swarms: swarms::SeatedSwarms,
    /// This and the next are indexed by draw group.
    extents: Vec<Extent>,
    needs: Vec<Needs>,
    /// What is uploaded in this frame, whatever its change ticks say.
    pending: Vec<Pending>,
    tidier: Tidier,
    /// Memory that is kept from frame to frame.
    spare_inputs: Vec<Option<Input<'static>>>,
    spare_jobs: Vec<changes::Job<'static>>,
    notices: Vec<changes::Notices>,
}

fn sorted<T: Ord>(mut list: Vec<T>) -> Vec<T> {
    list.sort_unstable();
    list
}

impl Store {
    /// Brings the slots up to date with the main world. Returns the number of bytes that were sent.
    pub(crate) fn update(
        &mut self,
        world: &World,
        sources: &Sources,
        gpu: &Gpu,
        window: ChangeWindow,
    ) -> Result<usize, Failure> {
        let _span = tracing::debug_span!("upload_instances").entered();
        let mut inputs = Inputs::new(recycle(core::mem::take(&mut self.spare_inputs)), window);
        inputs.add_tables(world, sources);
        let (resized, needy) = self.follow_groups(sources, world.resource());
        self.has_levels = sources.levels.are_any();
        let changed = sorted([&resized[..], &needy].concat());
        let reshaped = (self.shapes).follow(world, sources, (&self.extents, &self.needs), &changed);
        let contents = |groups: Vec<DrawGroupId>, models: Vec<Content>| {
            sorted(
                groups
                    .into_iter()
                    .map(Content::of_group)
                    .chain(models)
                    .collect(),
            )
        };
        let (resized, needy) = (
            contents(resized, reshaped.unlike),
            contents(needy, reshaped.needy),
        );

        self.moments =
            (world.get_resource::<Poses>()).map_or_else(Default::default, |it| [it.now, it.before]);
        let before = self.cells.live();
        let mut newcomers = self.follow_entities(sources);
        self.swarms.follow(
            (world, self.moments[0]),
            sources,
            (&mut self.seats, &mut self.cells),
            &mut inputs,
            (&mut newcomers, &mut self.pending),
        );
        (self.tidier).note_changes(before - self.cells.live(), newcomers.len());
        self.cells.reclaim();
        let arrivals = newcomers.len();
        self.seat_anew(world, &inputs, newcomers, None);
        let former = self.find_former_places(sources);
        self.reseat(world, &inputs, &resized);
        self.meet_needs(world, &inputs, &needy);
        for cell in self.growth.sweep(reshaped.growth, &self.cells) {
            self.refit(world, &inputs, cell);
        }
        while let Some(job) = self.tidier.next_job(&self.cells) {
            let slots = job.cells.iter().flat_map(|&cell| self.cells.slots_of(cell));
            let movers = self.unseat(slots.collect());
            self.seat_anew(world, &inputs, movers, Some(job.size_class));
        }

        let slots = self.pending.iter().map(|it| self.seats.get(it.owner).slot);
        let outfits = &sources.models.outfits;
        (self.wearers).follow(
            (&self.cells, &self.shapes),
            (&inputs, outfits),
            slots,
            reshaped.is_resorted,
        );

        let mut jobs = recycle(core::mem::take(&mut self.spare_jobs));
        let scene = changes::Scene {
            world,
            inputs: &inputs,
            seats: &self.seats,
            cells: &self.cells,
            extents: &self.extents,
            needs: &self.needs,
            shapes: &self.shapes,
            growth: &self.growth,
        };
        scene.find_jobs(&self.pending, &mut jobs);
        let sent = (self.pages).upload(gpu, &scene, (&former, &jobs), arrivals, &mut self.notices);
        self.spare_jobs = recycle(jobs);
        let sent = sent
            .and_then(|bytes| Ok(bytes + self.update_side_tables(world, sources, gpu, &inputs)?))
            .and_then(|bytes| Ok(bytes + self.update_table(gpu, outfits)?));
        self.end_frame();
        self.note_stances(world, sources, &inputs);
        self.spare_inputs = recycle(inputs.into_memory());
        sent
    }

    /// Returns the bytes of the outfits and the bends that it has sent.
    fn update_table(&mut self, gpu: &Gpu, outfits: &Outfits) -> Result<usize, Failure> {
        fn region<T: Pod>(
            all: &[T],
            unsent: impl Iterator<Item = Range<usize>>,
        ) -> table::Region<'_> {
            let in_bytes = unsent.map(|it| it.start * size_of::<T>()..it.end * size_of::<T>());
            (bytemuck::cast_slice(all), in_bytes.collect())
        }
        let Shapes {
            leaves,
            unsent,
            rigs,
            has_unsent_rigs,
            ..
        } = &mut self.shapes;
        let regions = [
            region(leaves, unsent.drain(..)),
            region(
                rigs,
                core::mem::take(has_unsent_rigs)
                    .then_some(0..rigs.len())
                    .into_iter(),
            ),
            region(&outfits.words, outfits.unsent.iter().cloned()),
        ];
        let bytes: usize = regions[2].1.iter().map(Range::len).sum();
        match self.cells.live() {
            0 => self.table = table::Table::default(),
            _ => self.table.update(gpu, regions)?,
        }
        self.bend_frame = outfits.frame;
        if outfits.bend_entries() == 0 {
            self.bends.free();
            return Ok(bytes);
        }
        // An entry has the bend of this frame and that of the one before.
        (self.bends).resize(
            gpu,
            u64::from(outfits.bend_entries()) * size_of::<[[u32; 4]; 6]>() as u64,
        )?;
        Ok(bytes
            + (self.bends).send(
                gpu,
                include_str!("store/bends.wgsl"),
                &outfits.unsent_bends,
                0,
            )?)
    }

    /// What it takes on the GPU.
    pub(crate) fn bytes(&self) -> u64 {
        let side_tables =
            self.styles.entries.bytes() + self.playbacks.entries.bytes() + self.bends.bytes();
        self.pages.bytes() + self.table.bytes() + side_tables
    }

    fn update_side_tables(
        &mut self,
        world: &World,
        sources: &Sources,
        gpu: &Gpu,
        inputs: &Inputs,
    ) -> Result<usize, Failure> {
        self.motions.follow(&sources.bakery);
        let styles = Values {
            are_in: |rows| rows.is_styled(),
            ticks: |all| &all.styling,
            of_row: |rows: &Rows, row, words: &mut Vec<_>| {
                words.extend(
                    rows.styling(row)
                        .values()
                        .map(|it| it.to_array().map(f32::to_bits)),
                );
            },
        };
        let playbacks = Values {
            are_in: |rows| rows.is_played(),
            ticks: |all| &all.playback,
            of_row: |rows: &Rows, row, words: &mut Vec<_>| {
                playbacks::write(
                    rows.playback(row),
                    (&sources.bakery, self.moments[0]),
                    words,
                );
            },
        };
        let (slots, pending) = ((&self.seats, &self.cells), &self.pending);
        Ok(self
            .styles
            .update((world, gpu), inputs, slots, pending, styles)?
            + self
                .playbacks
                .update((world, gpu), inputs, slots, pending, playbacks)?)
    }

    fn end_frame(&mut self) {
        for notices in &mut self.notices {
            for &(slot, ref notice) in &*notices {
                match *notice {
                    Notice::Shown(is_shown) => {
                        self.cells.set_shown(slot, is_shown);
                        let owner = self.cells.owner_of(slot);
                        self.seats.get_mut(owner).set_shown(is_shown);
                    }
                    Notice::Bounds(bounds) => {
                        self.cells.widen(slot / CELL as u32, bounds);
                        self.tidier.note_changes(0, 1);
                    }
                    Notice::Place(place) => self.cells.set_place(slot, place),
                    Notice::Grain(grain) => self.cells.add_grain(slot, grain),
                    Notice::Gone => {
                        self.cells.blank(slot);
                        let owner = self.cells.owner_of(slot);
                        self.seats.get_mut(owner).set_shown(false);
                    }
                }
            }
            reset(notices);
        }
        for pending in &self.pending {
            self.seats.get_mut(pending.owner).set_pending(false);
        }
        reset(&mut self.pending);
        self.cells.reclaim();
        self.cells.refit_blocks();
        self.tidier.end_frame(&self.cells);
        if self.cells.live() == 0 {
            self.growth = Default::default();
        }
    }

    /// Notes the draw groups' bounds and needs. Returns the draw groups whose members' boxes are
    /// now wrong, and those whose members have other needs.
    fn follow_groups(
        &mut self,
        sources: &Sources,
        bounds: &MeshBounds,
    ) -> (Vec<DrawGroupId>, Vec<DrawGroupId>) {
        let (mut resized, mut needy) = (Vec::new(), Vec::new());
        for &id in sources.groups.changed() {
            let index = id as usize;
            if self.extents.len() <= index {
                self.extents.resize(index + 1, Extent::UNBOUNDED);
                self.needs.resize(index + 1, Needs::default());
            }
            if let Some(group) = sources.groups.get(id) {
                let has_range = group.key.settings.range.is_some();
                let is_resized = self.extents[index].follow(bounds.of(&group.key), has_range);
                let needs = Needs {
                    sorting: group.value.may_be_sorted,
                    levels: group.key.settings.has_levels,
                    stays_whole: !group.key.settings.has_levels || group.key.settings.is_skinned,
                };
                let has_other_needs = core::mem::replace(&mut self.needs[index], needs) != needs;
                // A new draw group has no slots to search for.
                if group.value.is_extracted {
                    resized.extend(is_resized.then_some(id));
                    needy.extend(has_other_needs.then_some(id));
                }
            } else {
                self.extents[index] = Extent::UNBOUNDED;
            }
        }
        (resized, needy)
    }

    /// Frees the slots of the entities that have left. Returns those that need one.
    fn follow_entities(&mut self, sources: &Sources) -> Vec<Pending> {
        let mut newcomers = Vec::new();
        for &index in &sources.members.left {
            self.seats.vacate(Owner::entity(index), &mut self.cells);
        }
        for &index in &sources.members.touched {
            let Some(content) = sources.members.drawn(index) else {
                continue;
            };
            let owner = Owner::entity(index);
            let seat = self.seats.get_mut(owner);
            if seat.is_pending() {
                continue;
            }
            seat.set_content(content);
            seat.set_pending(true);
            let before = seat.slot;
            if before == NONE {
                newcomers.push(Pending { owner, before });
            } else {
                self.cells.set_content(before, content);
                self.pending.push(Pending { owner, before });
            }
        }
        newcomers
    }

    /// The new slots of the entities that were drawn in another way in the last frame, with where.
    fn find_former_places(&mut self, sources: &Sources) -> Vec<(u32, Affine3A)> {
        if sources.former_places.is_empty() {
            return Vec::new();
        }
        let places: HashMap<u32, Affine3A> = (sources.former_places.iter())
            .filter(|&&(entity, _)| sources.members.content_of(entity).is_some())
            .map(|(entity, place)| (entity.index_u32(), place.affine()))
            .collect();
        let mut former = Vec::new();
        for Pending { owner, before } in &mut self.pending {
            if (owner.source, *before) == (Owner::ENTITIES, NONE)
                && let Some(&place) = places.get(&owner.index)
            {
                *before = self.seats.get(*owner).slot;
                former.push((*before, place));
            }
        }
        former
    }

    fn extent_of(&self, content: Content) -> &Extent {
        match content.model() {
            Some(model) => &self.shapes.get(model).extent,
            None => &self.extents[content.0 as usize],
        }
    }

    fn note_grain(&mut self, slot: u32, place: &Affine3A) {
        let content = self.cells.content_of(slot);
        let needs = (content.model()).map_or_else(
            || self.needs[content.0 as usize],
            |it| self.shapes.get(it).needs,
        );
        let grain = needs
            .levels
            .then(|| needs.grain_of(slot, place, self.extent_of(content)));
        self.cells.add_grain(slot, grain.unwrap_or_default());
    }

    /// Makes a cell's box hold what its models have grown to.
    fn refit(&mut self, world: &World, inputs: &Inputs, cell: u32) {
        for slot in self.cells.slots_of(cell) {
            if let Some((input, row)) = inputs.find(world, self.cells.owner_of(slot)) {
                let extent = self.extent_of(self.cells.content_of(slot));
                let bounds = boxes::finite(extent.at(&input.rows.place(row)));
                self.cells.widen(cell, bounds);
                self.note_grain(slot, &input.rows.place(row));
            }
        }
    }

    /// The slots that have one of some sorted contents.
    fn slots_with(&self, contents: &[Content]) -> Vec<u32> {
        let cells = 0..if contents.is_empty() {
            0
        } else {
            self.cells.len()
        };
        let has_one = |&slot: &u32| contents.binary_search(&self.cells.content_of(slot)).is_ok();
        (cells
            .flat_map(|cell| self.cells.slots_of(cell))
            .filter(has_one))
        .collect()
    }

    /// Notes or forgets what the slots of some sorted contents now need, or need no more.
    fn meet_needs(&mut self, world: &World, inputs: &Inputs, contents: &[Content]) {
        for slot in self.slots_with(contents) {
            let content = self.cells.content_of(slot);
            let (needs, is_large) = match content.model().map(|model| self.shapes.get(model)) {
                Some(shape) => (shape.needs, shape.is_large),
                None => (self.needs[content.0 as usize], false),
            };
            let Some((input, row)) = inputs.find(world, self.cells.owner_of(slot)) else {
                continue;
            };
            let place = input.rows.place(row);
            if needs.sorting || is_large {
                self.cells.set_place(slot, place);
            } else {
                self.cells.forget_place(slot);
            }
            self.note_grain(slot, &place);
        }
    }

    /// Seats anew the owners of some sorted contents.
    fn reseat(&mut self, world: &World, inputs: &Inputs, contents: &[Content]) {
        let movers = self.unseat(self.slots_with(contents));
        self.seat_anew(world, inputs, movers, Some(Lot::ANY_SIZE));
    }

    /// Takes the owners out of some slots, which nobody else gets in this frame.
    fn unseat(&mut self, slots: Vec<u32>) -> Vec<Pending> {
        let unseat = |slot| {
            let owner = self.cells.owner_of(slot);
            let seat = self.seats.get_mut(owner);
            // One slot must not get two updates in a frame.
            if seat.is_pending() {
                return None;
            }
            seat.set_pending(true);
            self.cells.leave_behind(slot);
            Some(Pending {
                owner,
                before: slot,
            })
        };
        slots.into_iter().filter_map(unseat).collect()
    }

    /// Clusters some owners into new cells. `old_size` is that of the cells which they come from,
    /// or `None` for newcomers.
    fn seat_anew(
        &mut self,
        world: &World,
        inputs: &Inputs,
        owners: Vec<Pending>,
        old_size: Option<i32>,
    ) {
        if owners.is_empty() {
            return;
        }
        let describe = |(index, pending): (usize, &Pending)| {
            let extent = self.extent_of(self.seats.get(pending.owner).content());
            // It may have been despawned at the end of the frame.
            let found = inputs.find(world, pending.owner);
            let place = found.map_or_else(Default::default, |(input, row)| input.rows.place(row));
            let bounds = boxes::finite(extent.at(&place));
            let kind = if is_unbounded(&bounds) {
                Kind::Unbounded
            } else if old_size.is_some() && found.is_some_and(|(at, row)| inputs.moved(at, row)) {
                Kind::Moving
            } else {
                Kind::Still
            };
            Item::new(bounds, kind, index)
        };
        let mut items: Vec<Item> = owners.iter().enumerate().map(describe).collect();
        fill_cells(
            &mut self.cells,
            &mut items,
            old_size,
            |cells, cell, item| {
                let owner = owners[item.index()].owner;
                let seat = self.seats.get_mut(owner);
                seat.set_shown(true);
                seat.slot = cells.occupy(cell, owner, item.bounds());
                cells.set_content(seat.slot, seat.content());
            },
        );
        self.pending.extend(owners);
    }
}
