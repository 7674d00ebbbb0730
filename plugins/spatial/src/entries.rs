//! The box of each entry, and the cells that let a search pass over most of them.

use alloc::collections::BinaryHeap;
use core::cmp::Reverse;

use bevy_lineage_model::internal::boxes::{distance_to, finite, holds, is_unbounded, longest_side};
use bevy_lineage_support::internal::{NONE, reset, set_bits};
use bevy_math::{FloatOrd, Vec3A, bounding::Aabb3d};

use crate::{
    cells::{
        BLOCK, Block, CELL, Cells, Lot, Owner,
        cluster::{Item, Kind, fill_cells},
        sweep::{PIECE, Schedule, Sweep},
        tidy::Tidier,
    },
    figure::FigureId,
};

/// In place of a slot: it gets one at the end of this update.
const WAITING: u32 = NONE - 1;
/// A sweep of a large index takes about this many frames.
const SWEEP_FRAMES: usize = 256;
/// Set in [`Entry::figure`] if it has moved since it got its slot.
const MOVED: u32 = 1 << 31;

/// Entries are stored by owner and not by slot, so the rows of a table write them in order.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Entry {
    min: [f32; 3],
    slot: u32,
    max: [f32; 3],
    figure: u32,
}

impl Entry {
    const ABSENT: Self = Self {
        min: [0.0; 3],
        slot: NONE,
        max: [0.0; 3],
        figure: 0,
    };

    #[inline(always)]
    fn bounds(&self) -> Aabb3d {
        Aabb3d {
            min: self.min.into(),
            max: self.max.into(),
        }
    }

    /// A newcomer counts as still.
    fn item(&self, had_slot: bool, index: usize) -> Item {
        let bounds = finite(self.bounds());
        let kind = if is_unbounded(&bounds) {
            Kind::Unbounded
        } else if had_slot && self.figure & MOVED != 0 {
            Kind::Moving
        } else {
            Kind::Still
        };
        Item::new(bounds, kind, index)
    }

    /// `false` if its transform is NaN or infinite. No search finds it then.
    #[inline(always)]
    fn is_somewhere(&self) -> bool {
        let Aabb3d { min, max } = self.bounds();
        (max - min).cmpge(Vec3A::ZERO).all()
    }
}

#[derive(Default)]
pub(crate) struct Entries {
    /// By the source of an [`Owner`], and then by its index.
    all: Vec<Vec<Entry>>,
    cells: Cells,
    tidier: Tidier,
    waiting: Vec<Owner>,
    schedule: Schedule,
    /// With whether it puts its cells behind all others.
    sweep: Option<(Sweep, bool)>,
}

/// What a search by distance has yet to look into. At equal distances the smallest comes first, so
/// a heap of instances at one point is not opened whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unopened {
    Slot(u32),
    Cell(u32),
    Block(u32),
}

impl Entries {
    #[inline(always)]
    fn find(&self, owner: Owner) -> Option<&Entry> {
        let entry = self
            .all
            .get(owner.source as usize)?
            .get(owner.index as usize);
        entry.filter(|entry| entry.slot != NONE)
    }

    #[inline(always)]
    fn at(&self, slot: u32) -> &Entry {
        let owner = self.cells.owner_of(slot);
        &self.all[owner.source as usize][owner.index as usize]
    }

    #[inline(always)]
    pub(crate) fn figure_of(&self, owner: Owner) -> Option<FigureId> {
        Some(self.find(owner)?.figure & !MOVED)
    }

    pub(crate) fn bounds_of(&self, owner: Owner) -> Option<Aabb3d> {
        Some(self.find(owner).filter(|it| it.is_somewhere())?.bounds())
    }

    /// Adds or replaces an entry. Returns the figure that it had.
    pub(crate) fn set(
        &mut self,
        owner: Owner,
        figure: FigureId,
        bounds: Aabb3d,
    ) -> Option<FigureId> {
        let (source, index, old) = (
            owner.source as usize,
            owner.index as usize,
            self.figure_of(owner),
        );
        if self.all.len() <= source {
            self.all.resize(source + 1, Vec::new());
        }
        let entries = &mut self.all[source];
        if entries.len() <= index {
            entries.resize(index + 1, Entry::ABSENT);
        }
        entries[index].figure = figure;
        if old.is_none() {
            entries[index].slot = WAITING;
            self.waiting.push(owner);
        }
        self.shift(owner, bounds);
        old
    }

    /// Gives an entry that exists another box.
    #[inline(always)]
    pub(crate) fn shift(&mut self, owner: Owner, bounds: Aabb3d) {
        let entry = &mut self.all[owner.source as usize][owner.index as usize];
        (entry.min, entry.max) = (bounds.min.into(), bounds.max.into());
        entry.figure |= MOVED;
        let slot = entry.slot;
        if slot != WAITING && !holds(&self.cells.boxes()[slot as usize / CELL], &bounds) {
            self.escape(owner, slot, finite(bounds));
        }
    }

    /// An entry that has strayed widens its cell. One that has jumped would spoil it, and leaves.
    #[cold]
    fn escape(&mut self, owner: Owner, slot: u32, bounds: Aabb3d) {
        let cell = &self.cells.boxes()[slot as usize / CELL];
        if holds(cell, &bounds) {
            return;
        }
        self.schedule.is_disturbed = true;
        let gap = distance_to(cell, (bounds.min + bounds.max) / 2.0);
        if gap > longest_side(cell) || is_unbounded(&bounds) {
            self.cells.vacate(slot);
            self.tidier.note_changes(1, 0);
            self.all[owner.source as usize][owner.index as usize].slot = WAITING;
            self.waiting.push(owner);
        } else {
            self.cells.widen(slot / CELL as u32, bounds);
            self.tidier.note_changes(0, 1);
        }
    }

    /// Returns the figure that it had.
    pub(crate) fn remove(&mut self, owner: Owner) -> Option<FigureId> {
        let figure = self.figure_of(owner)?;
        let entry = &mut self.all[owner.source as usize][owner.index as usize];
        let slot = core::mem::replace(&mut entry.slot, NONE);
        if slot != WAITING {
            self.cells.vacate(slot);
            self.tidier.note_changes(1, 0);
        }
        Some(figure)
    }

    /// Ends an update: seats the entries that wait, and tidies a few cells.
    pub(crate) fn settle(&mut self) {
        let mut waiting = core::mem::take(&mut self.waiting);
        self.cells.reclaim();
        // An owner that has come, gone and come again is listed twice.
        waiting.retain(|owner| {
            let slot = &mut self.all[owner.source as usize][owner.index as usize].slot;
            core::mem::replace(slot, NONE) == WAITING
        });
        self.tidier.note_changes(0, waiting.len());
        self.schedule.is_disturbed |= !waiting.is_empty();
        self.seat(&waiting, None);
        self.go_on_sweeping();
        while self.sweep.is_none()
            && let Some(job) = self.tidier.next_job(&self.cells)
        {
            self.schedule.is_disturbed = true;
            let slots = job.cells.iter().flat_map(|&cell| self.cells.slots_of(cell));
            waiting.clear();
            for slot in slots.collect::<Vec<_>>() {
                waiting.push(self.cells.owner_of(slot));
                self.cells.leave_behind(slot);
            }
            self.seat(&waiting, Some(job.size_class));
        }
        reset(&mut waiting);
        self.waiting = waiting;
        self.cells.reclaim();
        self.cells.refit_blocks();
        self.tidier.end_frame(&self.cells);
    }

    /// How many boxes a search tests, near some entries from all over the index.
    fn cost(cells: &Cells, center_of: impl Fn(u32) -> Vec3A) -> usize {
        const PROBES: usize = 16;
        let spread = (0..cells.len()).step_by((cells.len() as usize).div_ceil(PROBES).max(1));
        let slots = spread.filter_map(|cell| cells.slots_of(cell).next());
        let cost_at = |slot| {
            let is_around = |bounds: &Aabb3d| distance_to(bounds, center_of(slot)) == 0.0;
            let blocks = cells.blocks().filter(|block| is_around(block.bounds));
            let opened = |block: Block| block.cells().filter(|it| is_around(it.bounds)).count();
            blocks
                .map(|block| BLOCK + CELL * opened(block))
                .sum::<usize>()
        };
        let (count, sum) = slots
            .map(cost_at)
            .fold((0, 0), |all, it| (all.0 + 1, all.1 + it));
        sum / count.max(1)
    }

    fn go_on_sweeping(&mut self) {
        let Some((mut sweep, appends)) = self.sweep.take() else {
            let mut schedule = core::mem::take(&mut self.schedule);
            let center_of =
                |slot| (Vec3A::from(self.at(slot).min) + Vec3A::from(self.at(slot).max)) / 2.0;
            if self.cells.live() > PIECE && schedule.is_due(|| Self::cost(&self.cells, center_of)) {
                // The last sweep may have left a stretch of free cells that is long enough.
                let appends = self.cells.free_cells().count() * CELL < self.cells.live();
                self.sweep = Some((Sweep::default(), appends));
            }
            return self.schedule = schedule;
        };
        let pieces = (self.cells.live() / SWEEP_FRAMES).div_ceil(PIECE).max(1);
        if sweep.is_listing() {
            self.list_for(&mut sweep, (pieces * 8 * BLOCK) as u32);
        } else {
            for _ in 0..pieces {
                let Some(mut owners) = sweep.step() else {
                    return;
                };
                // An entry may have gone since it was listed, or have been listed twice.
                owners.retain(|owner| {
                    let slot = &mut self.all[owner.source as usize][owner.index as usize].slot;
                    let slot = core::mem::replace(slot, NONE);
                    (slot != NONE)
                        .then(|| self.cells.leave_behind(slot))
                        .is_some()
                });
                self.cells.appends = appends;
                self.seat(&owners, Some(Lot::ANY_SIZE));
                self.cells.appends = false;
            }
        }
        self.sweep = Some((sweep, appends));
    }

    fn list_for(&self, sweep: &mut Sweep, cells: u32) {
        let end = self.cells.len().min(sweep.listed + cells);
        for slot in (sweep.listed..end).flat_map(|cell| self.cells.slots_of(cell)) {
            let item = |index| self.at(slot).item(true, index);
            sweep.list(self.cells.owner_of(slot), item);
        }
        sweep.listed = end;
        if end == self.cells.len() {
            sweep.finish_listing();
        }
    }

    fn seat(&mut self, owners: &[Owner], old_size: Option<i32>) {
        if owners.is_empty() {
            return;
        }
        let describe = |(index, owner): (usize, &Owner)| {
            let entry = &self.all[owner.source as usize][owner.index as usize];
            entry.item(old_size.is_some(), index)
        };
        let mut items: Vec<Item> = owners.iter().enumerate().map(describe).collect();
        fill_cells(
            &mut self.cells,
            &mut items,
            old_size,
            |cells, cell, item| {
                let owner = owners[item.index()];
                let entry = &mut self.all[owner.source as usize][owner.index as usize];
                entry.slot = cells.occupy(cell, owner, item.bounds());
                entry.figure &= !MOVED;
            },
        );
    }

    /// The owners whose boxes pass a test, which must pass every box around one that it passes.
    pub(crate) fn passing(
        &self,
        test: impl Fn(&Aabb3d) -> bool + Copy,
    ) -> impl Iterator<Item = Owner> {
        let may_hold = move |bounds: &Aabb3d| test(bounds) || is_unbounded(bounds);
        let blocks = self.cells.blocks().filter(move |it| may_hold(it.bounds));
        let cells = blocks.flat_map(|block| block.cells());
        cells
            .filter(move |it| may_hold(it.bounds))
            .flat_map(move |cell| {
                let first = cell.index * CELL as u32;
                // The entries are far apart in memory. Without a branch, their loads overlap.
                let passed = set_bits(cell.shown).fold(0, |passed, bit| {
                    let entry = self.at(first + bit as u32);
                    passed | u64::from(test(&entry.bounds()) & entry.is_somewhere()) << bit
                });
                set_bits(passed).map(move |bit| self.cells.owner_of(first + bit as u32))
            })
    }

    /// The owners whose boxes have a distance, the nearest first. No box may be further than one
    /// that is in it.
    pub(crate) fn by_distance(
        &self,
        distance: impl Fn(&Aabb3d) -> Option<f32> + Copy,
    ) -> impl Iterator<Item = (Owner, f32)> {
        let queued = move |bounds: &Aabb3d, what| {
            let is_everywhere = !matches!(what, Unopened::Slot(_)) && is_unbounded(bounds);
            let distance = if is_everywhere {
                0.0
            } else {
                distance(bounds)?
            };
            Some(Reverse((FloatOrd(distance), what)))
        };
        let blocks = self.cells.blocks();
        let mut queue: BinaryHeap<_> =
            (blocks.filter_map(|it| queued(it.bounds, Unopened::Block(it.index as u32)))).collect();
        core::iter::from_fn(move || {
            loop {
                match queue.pop()?.0 {
                    (distance, Unopened::Slot(slot)) => {
                        return Some((self.cells.owner_of(slot), distance.0));
                    }
                    (_, Unopened::Cell(cell)) => {
                        let entries = self.cells.slots_of(cell).map(|slot| self.at(slot));
                        let entries = entries.filter(|entry| entry.is_somewhere());
                        queue.extend(
                            entries.filter_map(|it| queued(&it.bounds(), Unopened::Slot(it.slot))),
                        );
                    }
                    (_, Unopened::Block(block)) => {
                        let cells = self.cells.block(block as usize).cells();
                        queue.extend(
                            cells.filter_map(|it| queued(it.bounds, Unopened::Cell(it.index))),
                        );
                    }
                }
            }
        })
    }
}
