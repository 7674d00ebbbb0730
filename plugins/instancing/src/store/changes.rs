//! Finds the meshes that have changed, a table at a time, and writes their updates.
//!
//! It scans the ticks of `GlobalTransform`, and is not told by propagation what has moved. A game
//! may write that component itself, and a million ticks take 0.16 ms.

use core::ops::Range;

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::boxes::{Extent, finite, holds, rows_of};
use bevy_lineage_spatial::internal::{CELL, Cells, Content, Grain};
use bevy_lineage_support::internal::{
    BLOCK, ChangeWindow, NONE, for_each_parallel, set_bits, with_wide_vectors,
};
use bevy_math::{Affine3A, bounding::Aabb3d};
use bytemuck::{Pod, Zeroable};
use wgpu::WriteOnly;

use super::{
    growth::Growth,
    inputs::{Changes, Input, Inputs, Ticks},
    needs::Needs,
    seats::{Pending, Seat, Seats},
    shapes::Shapes,
};
use crate::{
    gpu::mapped::{put, share_out},
    source::rows::{Places, Rows},
};

const BLOCKS_PER_JOB: usize = 32;
/// The most updates that one job writes.
pub(super) const JOB: usize = BLOCK * BLOCKS_PER_JOB;
const PARALLEL_ROWS: usize = 1 << 17;
const PARALLEL_UPDATES: usize = 1 << 13;

/// Set in the content of a hidden slot, of whose model some leaves may still be shown.
pub(crate) const HIDDEN: u32 = Content::MODEL << 1;
/// Set in the content of a slot that has an entry among the styles.
pub(crate) const HAS_STYLE: u32 = Content::MODEL << 2;

/// Set in the content of a slot that has an outfit. The rest then tells where that is, and the
/// outfit names the model.
pub(crate) const DRESSED: u32 = Content::MODEL >> 1;

/// The new contents of one slot, as `slots.wgsl` has it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Update {
    /// The first three rows of the matrix.
    transform: [[f32; 4]; 3],
    slot: u32,
    content: u32,
    tag: u32,
    /// The slot that has the mesh's last transform, or [`NONE`].
    before: u32,
}

impl Update {
    /// An update that no page takes.
    const NOTHING: Self = Self {
        transform: [[0.0; 4]; 3],
        slot: NONE,
        content: NONE,
        tag: 0,
        before: NONE,
    };
}

/// What a cell has to hear of one of its slots.
pub(super) enum Notice {
    Shown(bool),
    /// It has left the cell's box.
    Bounds(Aabb3d),
    /// It has a large model, or meshes that are sorted.
    Place(Affine3A),
    Grain(Grain),
    /// Its entity was despawned at the end of the frame.
    Gone,
}

/// Each with its slot.
pub(super) type Notices = Vec<(u32, Notice)>;

/// Some rows of one input, and which of them have changed.
pub(super) struct Stretch<'a> {
    input: &'a Input<'a>,
    rows: Range<usize>,
    changed: [u64; BLOCKS_PER_JOB],
    count: usize,
}

impl Stretch<'_> {
    fn scan(&mut self, window: ChangeWindow) {
        let Changes::Ticks(Ticks { slot: columns, .. }) = self.input.changes else {
            for (changed, start) in self
                .changed
                .iter_mut()
                .zip(self.rows.clone().step_by(BLOCK))
            {
                if !matches!(&self.input.changes, Changes::Blocks(all) if !all[start / BLOCK]) {
                    *changed = u64::MAX >> (start + BLOCK).saturating_sub(self.rows.end);
                }
            }
            return self.recount();
        };
        let columns = columns
            .into_iter()
            .filter_map(|all| all.get(self.rows.clone()));
        let (changed, mut any) = (&mut self.changed, false);
        for ticks in columns.filter(|ticks| window.any(ticks)) {
            any = true;
            with_wide_vectors(
                #[inline(always)]
                || {
                    for (changed, ticks) in changed.iter_mut().zip(ticks.chunks(BLOCK)) {
                        *changed |= window.mask(ticks);
                    }
                },
            );
        }
        if any {
            self.recount();
        }
    }

    fn recount(&mut self) {
        let counts = self.changed.iter().map(|block| block.count_ones() as usize);
        self.count = counts.sum();
    }

    /// Leaves out the rows that have no slot, or are uploaded as pending.
    fn keep_settled(&mut self, seats: &Seats) {
        let seats = seats.of_source(self.input.source);
        for (block, start) in self
            .changed
            .iter_mut()
            .zip(self.rows.clone().step_by(BLOCK))
        {
            for bit in set_bits(*block) {
                let is_settled = self.input.seat(seats, start + bit).is_settled();
                *block &= !(u64::from(!is_settled) << bit);
            }
        }
        self.recount();
    }
}

/// A share of the frame's updates.
#[expect(
    clippy::large_enum_variant,
    reason = "nearly all jobs are of the large kind"
)]
pub(super) enum Job<'a> {
    Pending(&'a [Pending]),
    Changed(Stretch<'a>),
    /// Fills new slots with where their owners were, for the next upload to take as the last place.
    Former(&'a [(u32, Affine3A)]),
}

impl Job<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Pending(owners) => owners.len(),
            Self::Changed(stretch) => stretch.count,
            Self::Former(places) => places.len(),
        }
    }
}

/// All that updates are written from.
pub(super) struct Scene<'a> {
    pub(super) world: &'a World,
    pub(super) inputs: &'a Inputs<'a>,
    pub(super) seats: &'a Seats,
    pub(super) cells: &'a Cells,
    pub(super) extents: &'a [Extent],
    /// Indexed by draw group.
    pub(super) needs: &'a [Needs],
    pub(super) shapes: &'a Shapes,
    pub(super) growth: &'a Growth,
}

impl<'a> Scene<'a> {
    /// Lists all that the GPU has to hear of, the pending owners first. No job is empty.
    pub(super) fn find_jobs(&self, pending: &'a [Pending], jobs: &mut Vec<Job<'a>>) {
        if self.cells.live() == 0 {
            return;
        }
        jobs.extend(pending.chunks(JOB).map(Job::Pending));
        let inputs = (self.inputs.iter()).filter(|input| !matches!(input.changes, Changes::None));
        let mut rows = 0;
        for input in inputs {
            let count = input.rows.len();
            rows += count;
            jobs.extend((0..count).step_by(JOB).map(|start| {
                Job::Changed(Stretch {
                    input,
                    rows: start..count.min(start + JOB),
                    changed: [0; BLOCKS_PER_JOB],
                    count: 0,
                })
            }));
        }
        for_each_stretch(jobs, rows, |stretch| stretch.scan(self.inputs.window));
        // A few pending rows are cheaper sent twice than looked for.
        let updates: usize = jobs.iter().map(Job::len).sum();
        if pending.len() * 8 > updates {
            for_each_stretch(jobs, updates, |stretch| stretch.keep_settled(self.seats));
        }
        jobs.retain(|job| job.len() > 0);
    }

    /// Fills `output`, which has room for exactly the updates of `jobs`.
    pub(super) fn write(&self, jobs: &[Job], output: WriteOnly<[u8]>, notices: &mut Vec<Notices>) {
        let parallel = output.len() >= PARALLEL_UPDATES * size_of::<Update>();
        let jobs = (jobs.iter()).map(|job| (job.len() * size_of::<Update>(), job));
        share_out(output, jobs, notices, parallel, |job, output, notices| {
            with_wide_vectors(
                #[inline(always)]
                || match job {
                    Job::Pending(owners) => self.write_pending(owners, output, notices),
                    Job::Changed(stretch) => self.write_changed(stretch, output, notices),
                    Job::Former(places) => write_former(places, output),
                },
            );
        });
    }

    #[inline(always)]
    fn write_pending(
        &self,
        owners: &[Pending],
        mut output: WriteOnly<[u8]>,
        notices: &mut Notices,
    ) {
        for &Pending { owner, before } in owners {
            let seat = self.seats.get(owner);
            if let Some((Input { rows, .. }, row)) = self.inputs.find(self.world, owner) {
                let update = self.update(seat, rows.place(row), rows, row, notices);
                put(&mut output, Update { before, ..update });
            } else {
                notices.push((seat.slot, Notice::Gone));
                put(&mut output, Update::NOTHING);
            }
        }
    }

    /// These are plain loops, since an iterator's closure would be left without the wide vectors.
    #[inline(always)]
    fn write_changed(&self, stretch: &Stretch, mut output: WriteOnly<[u8]>, notices: &mut Notices) {
        let (input, rows) = (stretch.input, stretch.input.rows);
        let seats = self.seats.of_source(input.source);
        // Most updates are of tables in which everything moves.
        if let Places::Entities(places) = rows.places
            && stretch.count == stretch.rows.len()
        {
            for row in stretch.rows.clone() {
                let (seat, place) = (
                    Seat::at(seats, input.entities[row].index_u32()),
                    places[row].affine(),
                );
                put(
                    &mut output,
                    self.update_if_settled(seat, place, &rows, row, notices),
                );
            }
            return;
        }
        for (block, &changed) in stretch.changed.iter().enumerate() {
            for bit in set_bits(changed) {
                let row = stretch.rows.start + block * BLOCK + bit;
                let (seat, place) = (input.seat(seats, row), rows.place(row));
                put(
                    &mut output,
                    self.update_if_settled(seat, place, &rows, row, notices),
                );
            }
        }
    }

    #[inline(always)]
    fn update_if_settled(
        &self,
        seat: Seat,
        place: Affine3A,
        rows: &Rows,
        row: usize,
        notices: &mut Notices,
    ) -> Update {
        if seat.is_settled() {
            self.update(seat, place, rows, row, notices)
        } else {
            Update::NOTHING
        }
    }

    #[inline(never)]
    fn dressed_content(&self, seat: Seat) -> Option<Content> {
        let outfit = self.inputs.outfit_of(self.cells.owner_of(seat.slot))?;
        Some(Content::of_model(DRESSED | outfit))
    }

    /// The update for a mesh that stays in its slot.
    #[inline(always)]
    fn update(
        &self,
        seat: Seat,
        place: Affine3A,
        rows: &Rows,
        row: usize,
        notices: &mut Notices,
    ) -> Update {
        let (mut content, is_shown) = (seat.content(), rows.is_visible(row));
        let (extent, needs, is_large) = if let Some(model) = content.model() {
            let shape = self.shapes.get(model);
            self.growth.note_place(&place);
            if shape.is_dressed {
                content = self.dressed_content(seat).unwrap_or(content);
            }
            (&shape.extent, shape.needs, shape.is_large)
        } else {
            let group = content.0 as usize;
            (&self.extents[group], self.needs[group], false)
        };
        if is_large || needs.sorting {
            notices.push((seat.slot, Notice::Place(place)));
        }
        if needs.levels {
            let grain = needs.grain_of(seat.slot, &place, extent);
            if !self.cells.grain_around(seat.slot).holds(&grain) {
                notices.push((seat.slot, Notice::Grain(grain)));
            }
        }
        let bounds = extent.at(&place);
        let cell_bounds = &self.cells.boxes()[seat.slot as usize / CELL];
        if !holds(cell_bounds, &bounds) || is_shown != seat.is_shown() {
            notify(seat, is_shown, bounds, cell_bounds, notices);
        }
        Update {
            transform: rows_of(place),
            slot: seat.slot,
            content: content.0
                | if is_shown { 0 } else { HIDDEN }
                | if rows.is_styled() { HAS_STYLE } else { 0 },
            tag: rows.tag(row),
            before: seat.slot,
        }
    }
}

fn write_former(places: &[(u32, Affine3A)], mut output: WriteOnly<[u8]>) {
    for &(slot, place) in places {
        let update = Update {
            transform: rows_of(place),
            slot,
            ..Update::NOTHING
        };
        put(&mut output, update);
    }
}

#[cold]
fn notify(seat: Seat, is_shown: bool, bounds: Aabb3d, cell: &Aabb3d, notices: &mut Notices) {
    if !holds(cell, &finite(bounds)) {
        notices.push((seat.slot, Notice::Bounds(finite(bounds))));
    }
    if is_shown != seat.is_shown() {
        notices.push((seat.slot, Notice::Shown(is_shown)));
    }
}

fn for_each_stretch(jobs: &mut [Job], rows: usize, work: impl Fn(&mut Stretch) + Sync) {
    let parallel = rows >= PARALLEL_ROWS;
    for_each_parallel(
        jobs.chunks_mut(16),
        &mut Vec::new(),
        parallel,
        |jobs, (): &mut ()| {
            for job in jobs {
                if let Job::Changed(stretch) = job {
                    work(stretch);
                }
            }
        },
    );
}
