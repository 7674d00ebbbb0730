//! Chooses the cells to cluster again, so that their boxes stay small and their slots full.
//!
//! **Loose cells.** Cells of one lot hardly overlap. So where cells of several lots have a like
//! size and a like place, clustering them together gives smaller ones. Those may merge with others
//! in turn, much as the runs of a merge sort do. A cell that did not shrink is left alone until its
//! meshes move, which is how a heap at one point comes to rest.
//!
//! **Empty slots.** When a quarter of all slots are free, sparse cells are merged and the highest
//! cells move down.
//!
//! Only changes earn the *credit* that this work costs, so a still scene soon does none.

use bevy_lineage_model::internal::boxes::size_class;

use crate::cells::{CELL, Cells, Lot};

/// The slots that may be moved for each that has come or has left its box, and for each that has
/// gone.
const CREDIT_PER_ARRIVAL: usize = 4;
const CREDIT_PER_DEPARTURE: usize = 8;
/// The most slots in one job. A small scene does at most one job's worth in a frame.
const JOB: usize = 32 * CELL;
/// A large scene moves at most one in this many of its slots in a frame.
const SHARE_PER_FRAME: usize = 256;
/// Cells are loose where this many lots meet.
const CROWDED: usize = 4;
/// The frames between two searches for loose cells.
const SEARCH_INTERVAL: u32 = 16;
/// Fewer cells than this are not worth any work.
const FEWEST_CELLS: u32 = 16;

/// Cells to cluster together.
pub struct Job {
    pub cells: Vec<u32>,
    /// The size that the new cells should be below.
    pub size_class: i32,
}

/// A cell, sorted by its size, then by its place in a grid of that size, then by its lot.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Found {
    size_class: i32,
    place: [i32; 3],
    lot: Lot,
    cell: u32,
}

impl Found {
    fn overlaps(&self, other: &Self) -> bool {
        (self.size_class, self.place) == (other.size_class, other.place)
    }
}

#[derive(Default)]
pub struct Tidier {
    credit: usize,
    spent_in_frame: usize,
    /// The loose cells that are waiting, the largest last.
    loose: Vec<Found>,
    /// What [`Cells::lots_made`] was at the last search.
    lots_searched: u64,
    frames_since_search: u32,
    /// Where the search for sparse cells goes on.
    cursor: u32,
}

impl Tidier {
    pub fn note_changes(&mut self, departures: usize, arrivals: usize) {
        self.credit += departures * CREDIT_PER_DEPARTURE + arrivals * CREDIT_PER_ARRIVAL;
    }

    pub fn end_frame(&mut self, cells: &Cells) {
        self.spent_in_frame = 0;
        self.frames_since_search = self.frames_since_search.saturating_add(1);
        let is_idle =
            self.loose.is_empty() && self.lots_searched == cells.lots_made() && !has_holes(cells);
        let limit = if is_idle {
            0
        } else {
            cells.live() * CREDIT_PER_ARRIVAL
        };
        self.credit = self.credit.min(limit + JOB);
    }

    /// The next job that this frame can afford.
    pub fn next_job(&mut self, cells: &Cells) -> Option<Job> {
        let budget = JOB.max(cells.live() / SHARE_PER_FRAME);
        if self.credit == 0 || self.spent_in_frame >= budget || cells.len() < FEWEST_CELLS {
            return None;
        }
        // The cells that a job empties are not free before the next frame, and would look like
        // holes.
        let compaction = (self.spent_in_frame == 0).then(|| self.compaction(cells, budget));
        let job = compaction.flatten().or_else(|| self.loose_cells(cells))?;
        let cost: usize = job.cells.iter().map(|&cell| cells.taken_in(cell)).sum();
        self.credit = self.credit.saturating_sub(cost.max(1));
        self.spent_in_frame += cost.max(1);
        Some(job)
    }

    fn compaction(&mut self, cells: &Cells, budget: usize) -> Option<Job> {
        if !has_holes(cells) {
            return None;
        }
        let chosen = (self.sparse_cells(cells, budget)).or_else(|| highest_cells(cells, budget))?;
        Some(Job {
            cells: chosen,
            size_class: Lot::ANY_SIZE,
        })
    }

    /// `None` if merging them would free no cell.
    fn sparse_cells(&mut self, cells: &Cells, budget: usize) -> Option<Vec<u32>> {
        // The last cell of each of the three kinds stays partly empty.
        const PARTLY_EMPTY: usize = 3;
        let (mut chosen, mut slots) = (Vec::new(), 0);
        for _ in 0..cells.len() {
            self.cursor = (self.cursor + 1) % cells.len();
            let taken = cells.taken_in(self.cursor);
            if (1..=CELL * 3 / 4).contains(&taken) {
                chosen.push(self.cursor);
                slots += taken;
            }
            if slots >= budget {
                break;
            }
        }
        (chosen.len() > slots / CELL + PARTLY_EMPTY).then_some(chosen)
    }

    fn loose_cells(&mut self, cells: &Cells) -> Option<Job> {
        if self.loose.is_empty()
            && self.frames_since_search >= SEARCH_INTERVAL
            && self.lots_searched != cells.lots_made()
        {
            self.search(cells);
        }
        let last = *self.loose.last()?;
        let near = (self.loose.iter().rev()).take_while(|found| found.overlaps(&last));
        let first = self.loose.len() - near.take(JOB / CELL).count();
        let current =
            (self.loose.drain(first..)).filter(|found| cells.lot_of(found.cell) == found.lot);
        Some(Job {
            cells: current.map(|found| found.cell).collect(),
            size_class: last.size_class,
        })
    }

    fn search(&mut self, cells: &Cells) {
        (self.lots_searched, self.frames_since_search) = (cells.lots_made(), 0);
        let describe = |(cell, bounds)| {
            let (lot, size_class) = (cells.lot_of(cell), size_class(bounds));
            let center = (bounds.min + bounds.max) / 2.0;
            let place = (center / (size_class as f32).exp2()).round().as_ivec3();
            (lot != Lot::SETTLED).then_some(Found {
                size_class,
                place: place.to_array(),
                lot,
                cell,
            })
        };
        let mut all: Vec<Found> = (0..).zip(cells.boxes()).filter_map(describe).collect();
        all.sort_unstable();
        for near in all.chunk_by(Found::overlaps) {
            if near.chunk_by(|a, b| a.lot == b.lot).count() >= CROWDED {
                self.loose.extend(near);
            }
        }
    }
}

fn has_holes(cells: &Cells) -> bool {
    cells.len() >= FEWEST_CELLS && cells.live() < cells.len() as usize * CELL * 3 / 4
}

/// The highest cells, as far as there are free ones below them.
fn highest_cells(cells: &Cells, budget: usize) -> Option<Vec<u32>> {
    let in_use = (0..cells.len())
        .rev()
        .filter(|&cell| cells.taken_in(cell) > 0);
    let movable = (in_use.zip(cells.free_cells())).take_while(|(cell, free)| free < cell);
    let chosen: Vec<u32> = movable.take(budget / CELL).map(|(cell, _)| cell).collect();
    (!chosen.is_empty()).then_some(chosen)
}
