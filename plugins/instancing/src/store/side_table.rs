//! Values on the GPU that only some slots have: their stylings, or their playbacks.
//!
//! They are kept apart from the slots, so that a scene without any pays nothing. Only a cell in
//! which some slot has one gets *entries*, one for each of its slots. A value that is longer than an
//! entry goes on in a *tail* of further entries, and its third number tells where that is.

use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_lineage_spatial::internal::{CELL, Cells};
use bevy_lineage_support::internal::{BLOCK, NONE, reset};
use bevy_platform::collections::HashMap;

use super::{
    inputs::{Changes, Inputs, Ticks},
    scattered::Scattered,
    seats::{Pending, Seats},
};
use crate::{
    gpu::{Failure, Gpu},
    ranges::Ranges,
    source::rows::Rows,
};

/// Where the values of a table come from.
pub(super) struct Values<F> {
    pub(super) are_in: fn(&Rows) -> bool,
    /// The change ticks of the columns that the entries are made from.
    pub(super) ticks: for<'a, 'w> fn(&'a Ticks<'w>) -> &'a [&'w [Tick]],
    /// Adds the words of a row's value to a list.
    pub(super) of_row: F,
}

/// Each entry has `WORDS` words of 16 bytes.
#[derive(Default)]
pub(crate) struct SideTable<const WORDS: usize> {
    /// The first entry of each cell that has some.
    cells: HashMap<u32, u32>,
    /// By slot: the first entry of its tail, and how many it has room for.
    tails: HashMap<u32, (u32, u32)>,
    ranges: Ranges,
    pub(crate) entries: Scattered<WORDS>,
    /// Each value is followed by a word that names its entry.
    unsent: Vec<[u32; 4]>,
}

impl<const WORDS: usize> SideTable<WORDS> {
    const ENTRY_BYTES: u64 = WORDS as u64 * 16;

    /// The first entry of a cell, or [`NONE`].
    #[inline]
    pub(crate) fn first_entry(&self, cell: u32) -> u32 {
        self.cells.get(&cell).copied().unwrap_or(NONE)
    }

    /// Sends the values that have changed or have got another slot. Returns their bytes.
    pub(super) fn update(
        &mut self,
        (world, gpu): (&World, &Gpu),
        inputs: &Inputs,
        (seats, cells): (&Seats, &Cells),
        pending: &[Pending],
        values: Values<impl Fn(&Rows, usize, &mut Vec<[u32; 4]>)>,
    ) -> Result<usize, Failure> {
        let owning = || inputs.iter().filter(|input| (values.are_in)(&input.rows));
        if owning().next().is_none() {
            (self.cells, self.tails, self.ranges, self.unsent) = Default::default();
            self.entries.free();
            return Ok(0);
        }
        let is_empty = |cell| cell >= cells.len() || cells.taken_in(cell) == 0;
        for (cell, first) in self.cells.extract_if(|&cell, _| is_empty(cell)) {
            let slots = cell * CELL as u32..(cell + 1) * CELL as u32;
            for (first, room) in slots.filter_map(|it| self.tails.remove(&it)) {
                self.ranges.give_back(first, room);
            }
            self.ranges.give_back(first, CELL as u32);
        }
        let mut value = Vec::new();

        for &Pending { owner, .. } in pending {
            if let Some((input, row)) = inputs
                .find(world, owner)
                .filter(|it| (values.are_in)(&it.0.rows))
            {
                (values.of_row)(&input.rows, row, &mut value);
                self.add(seats.get(owner).slot, &mut value);
            }
        }
        let arrivals = self.unsent.len() / (WORDS + 1);
        for input in owning() {
            let seats = seats.of_source(input.source);
            let mut add = |row| {
                let seat = input.seat(seats, row);
                if seat.is_settled() {
                    (values.of_row)(&input.rows, row, &mut value);
                    self.add(seat.slot, &mut value);
                }
            };
            match &input.changes {
                Changes::Ticks(all) => {
                    for ticks in (values.ticks)(all) {
                        inputs.window.for_each(ticks, &mut add);
                    }
                }
                Changes::Blocks(changed) => {
                    for block in (0..changed.len()).filter(|&it| changed[it]) {
                        (block * BLOCK..input.rows.len().min((block + 1) * BLOCK))
                            .for_each(&mut add);
                    }
                }
                Changes::All => (0..input.rows.len()).for_each(add),
                Changes::None => {}
            }
        }
        (self.entries).resize(gpu, u64::from(self.ranges.end) * Self::ENTRY_BYTES)?;
        let sent =
            (self.entries).send(gpu, include_str!("side_table.wgsl"), &self.unsent, arrivals);
        reset(&mut self.unsent);
        sent
    }

    /// Leaves `value` empty.
    fn add(&mut self, slot: u32, value: &mut Vec<[u32; 4]>) {
        let cell = self.cells.entry(slot / CELL as u32);
        let entry = *cell.or_insert_with(|| self.ranges.take(CELL as u32)) + slot % CELL as u32;
        let tail = if value.len() > WORDS || !self.tails.is_empty() {
            self.fit_tail(slot, value)
        } else {
            0
        };
        for (words, entry) in value.chunks(WORDS).zip([entry].into_iter().chain(tail..)) {
            self.unsent.extend(words);
            self.unsent.push([entry, 0, 0, 0]);
        }
        value.clear();
    }

    /// Returns the first entry of the tail.
    fn fit_tail(&mut self, slot: u32, value: &mut Vec<[u32; 4]>) -> u32 {
        if let Some((first, room)) = self.tails.remove(&slot) {
            self.ranges.give_back(first, room);
        }
        if value.len() == WORDS {
            return 0;
        }
        value.resize(value.len().next_multiple_of(WORDS), [0; 4]);
        let room = (value.len() / WORDS - 1).next_power_of_two() as u32;
        value[0][2] = self.ranges.take(room);
        self.tails.insert(slot, (value[0][2], room));
        value[0][2]
    }
}
