//! Keeps the 3D instances on the GPU from frame to frame, sorted by where they are.
//!
//! Each mesh that is drawn has a *slot* of 64 bytes there, and keeps it however its entity moves
//! among tables. A *cell* is 64 neighbouring slots whose meshes are near each other, with a box
//! around them. The CPU culls the cells, so the GPU meets only the slots that may be in view.
//!
//! There is no grid, and so no scale to tune. The newcomers of a frame are clustered among
//! themselves. A mesh that moves out of its cell's box makes the box grow. [`tidy`] clusters cells
//! again when they have become loose or empty, a few in each frame.

mod boxes;
pub(crate) mod cells;
mod changes;
mod cluster;
mod inputs;
mod seats;
mod swarms;
mod tidy;
pub(crate) mod upload;

use bevy_ecs::prelude::*;
use bevy_lineage_groups::internal::{ChangeWindow, recycle, reset};

use crate::{
    batch::{bounds::MeshBounds, groups::GroupId},
    gpu::{Failure, Gpu},
    registry::NONE,
    source::Sources,
};
use boxes::{Extent, is_unbounded};
use cells::{Cells, Lot};
use cluster::{Item, Kind, sort_into_cells};
use inputs::{Input, Inputs};
use seats::{Owner, Pending, Seats};

#[derive(Default)]
pub(crate) struct Store {
    pub(crate) cells: Cells,
    pub(crate) pages: upload::Pages,
    seats: Seats,
    swarms: swarms::SeatedSwarms,
    /// Indexed by group.
    extents: Vec<Extent>,
    /// What is uploaded in this frame, whatever its change ticks say.
    pending: Vec<Pending>,
    tidier: tidy::Tidier,
    /// Memory that is kept from frame to frame.
    spare_inputs: Vec<Option<Input<'static>>>,
    spare_jobs: Vec<changes::Job<'static>>,
    notices: Vec<Vec<changes::Notice>>,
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
        inputs.add_tables(world, &sources.resolver);
        let resized = self.follow_groups(sources, world.resource());

        let before = self.cells.live();
        let mut newcomers = self.follow_entities(sources);
        self.swarms.follow(
            world,
            sources,
            (&mut self.seats, &mut self.cells),
            &mut inputs,
            &mut newcomers,
        );
        (self.tidier).note_changes(before - self.cells.live(), newcomers.len());
        self.cells.reclaim();
        let arrivals = newcomers.len();
        self.seat_anew(world, &inputs, newcomers, None);
        self.reseat_groups(world, &inputs, &resized);
        while let Some(job) = self.tidier.next_job(&self.cells) {
            let slots = job.cells.iter().flat_map(|&cell| self.cells.slots_of(cell));
            let movers = self.unseat(slots.collect());
            self.seat_anew(world, &inputs, movers, Some(job.size_class));
        }

        let mut jobs = recycle(core::mem::take(&mut self.spare_jobs));
        let scene = changes::Scene {
            world,
            inputs: &inputs,
            seats: &self.seats,
            cells: &self.cells,
            extents: &self.extents,
        };
        scene.find_jobs(&self.pending, &mut jobs);
        let sent = (self.pages).upload(gpu, &scene, &jobs, arrivals, &mut self.notices);
        self.spare_jobs = recycle(jobs);
        self.spare_inputs = recycle(inputs.into_memory());
        self.end_frame();
        sent
    }

    fn end_frame(&mut self) {
        for notices in &mut self.notices {
            for notice in &*notices {
                if let Some(is_shown) = notice.is_shown {
                    self.cells.set_shown(notice.slot, is_shown);
                    let owner = self.cells.owner_of(notice.slot);
                    self.seats.get_mut(owner).set_shown(is_shown);
                }
                if let Some(bounds) = notice.bounds {
                    self.cells.widen(notice.slot / cells::CELL as u32, bounds);
                    self.tidier.note_changes(0, 1);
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
    }

    /// Notes the groups' bounds. Returns, in order, the groups whose members' boxes are now wrong.
    fn follow_groups(&mut self, sources: &Sources, bounds: &MeshBounds) -> Vec<GroupId> {
        let mut resized = Vec::new();
        for &id in sources.groups.changed() {
            let index = id as usize;
            if self.extents.len() <= index {
                self.extents.resize(index + 1, Extent::UNBOUNDED);
            }
            if let Some(group) = sources.groups.get(id) {
                let has_range = group.key.settings.range.is_some();
                let is_resized = self.extents[index].follow(bounds.of(&group.key), has_range);
                // A new group has no slots to search for.
                if is_resized && group.value.is_extracted {
                    resized.push(id);
                }
            } else {
                self.extents[index] = Extent::UNBOUNDED;
            }
        }
        resized.sort_unstable();
        resized
    }

    /// Frees the slots of the entities that have left. Returns those that need one.
    fn follow_entities(&mut self, sources: &Sources) -> Vec<Pending> {
        let mut newcomers = Vec::new();
        for &index in &sources.members.left {
            self.seats.vacate(Owner::entity(index), &mut self.cells);
        }
        for &index in &sources.members.touched {
            let Some((_, group)) = sources.members.drawn(index) else {
                continue;
            };
            let owner = Owner::entity(index);
            let seat = self.seats.get_mut(owner);
            if seat.is_pending() {
                continue;
            }
            seat.set_group(group);
            seat.set_pending(true);
            let before = seat.slot;
            if before == NONE {
                newcomers.push(Pending { owner, before });
            } else {
                self.cells.regroup(before, group);
                self.pending.push(Pending { owner, before });
            }
        }
        newcomers
    }

    fn reseat_groups(&mut self, world: &World, inputs: &Inputs, groups: &[GroupId]) {
        if groups.is_empty() {
            return;
        }
        let is_resized = |&slot: &u32| groups.binary_search(&self.cells.group_of(slot)).is_ok();
        let slots = (0..self.cells.len()).flat_map(|cell| self.cells.slots_of(cell));
        let movers = self.unseat(slots.filter(is_resized).collect());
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
            let extent = &self.extents[self.seats.get(pending.owner).group() as usize];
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
        sort_into_cells(&mut items);

        let lot = self.cells.new_lot();
        for kind in items.chunk_by(|a, b| a.kind == b.kind) {
            for items in kind.chunks(cells::CELL) {
                // A few newcomers share a cell with those of the next frames.
                let shares = old_size.is_none()
                    && items.len() < cells::CELL
                    && items[0].kind != Kind::Unbounded;
                let mut cell = NONE;
                for item in items {
                    if shares {
                        cell = self.cells.open_cell();
                    } else if cell == NONE {
                        cell = self.cells.add_cell();
                    }
                    let owner = owners[item.index()].owner;
                    let seat = self.seats.get_mut(owner);
                    seat.set_shown(true);
                    seat.slot = self.cells.occupy(cell, owner, seat.group(), item.bounds());
                }
                if !shares {
                    self.cells
                        .close(cell, lot, old_size.unwrap_or(Lot::ANY_SIZE));
                }
            }
        }
        self.pending.extend(owners);
    }
}
