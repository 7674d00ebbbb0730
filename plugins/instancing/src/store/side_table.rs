//! Values on the GPU that only some slots have: their stylings, or their playbacks.
//!
//! They are kept apart from the slots, so that a scene without any pays nothing. Only a cell in
//! which some slot has one gets *entries*, one for each of its slots.

use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_lineage_spatial::internal::{CELL, Cells};
use bevy_lineage_support::internal::{NONE, Registry, reset};

use super::{
    inputs::{Changes, Inputs, Ticks},
    scattered::Scattered,
    seats::{Pending, Seats},
};
use crate::{
    gpu::{Failure, Gpu},
    source::rows::Rows,
};

/// Where the values of a table come from.
pub(super) struct Values<F> {
    pub(super) are_in: fn(&Rows) -> bool,
    /// The change ticks of the columns that the entries are made from.
    pub(super) ticks: for<'a, 'w> fn(&'a Ticks<'w>) -> &'a [&'w [Tick]],
    pub(super) of_row: F,
}

/// Each value has `WORDS` words of 16 bytes.
#[derive(Default)]
pub(crate) struct SideTable<const WORDS: usize> {
    /// The cells that have entries. The id tells where those are.
    cells: Registry<u32, ()>,
    pub(crate) entries: Scattered<WORDS>,
    /// Each value is followed by a word that names its entry.
    unsent: Vec<[u32; 4]>,
}

impl<const WORDS: usize> SideTable<WORDS> {
    const CELL_BYTES: u64 = (CELL * WORDS * 16) as u64;

    /// The first entry of a cell, or [`NONE`].
    #[inline]
    pub(crate) fn first_entry(&self, cell: u32) -> u32 {
        (self.cells.find(&cell)).map_or(NONE, |id| id * CELL as u32)
    }

    /// Sends the values that have changed or have got another slot. Returns their bytes.
    pub(super) fn update(
        &mut self,
        (world, gpu): (&World, &Gpu),
        inputs: &Inputs,
        (seats, cells): (&Seats, &Cells),
        pending: &[Pending],
        values: Values<impl Fn(&Rows, usize) -> [[u32; 4]; WORDS]>,
    ) -> Result<usize, Failure> {
        let owning = || inputs.iter().filter(|input| (values.are_in)(&input.rows));
        if owning().next().is_none() {
            (self.cells, self.unsent) = Default::default();
            self.entries.free();
            return Ok(0);
        }
        let is_empty = |cell| cell >= cells.len() || cells.taken_in(cell) == 0;
        for id in 0..self.cells.id_limit() as u32 {
            if self.cells.get(id).is_some_and(|entry| is_empty(entry.key)) {
                self.cells.release(id);
            }
        }

        for &Pending { owner, .. } in pending {
            if let Some((input, row)) = inputs
                .find(world, owner)
                .filter(|it| (values.are_in)(&it.0.rows))
            {
                self.add(seats.get(owner).slot, (values.of_row)(&input.rows, row));
            }
        }
        let arrivals = self.unsent.len() / (WORDS + 1);
        for input in owning() {
            let seats = seats.of_source(input.source);
            let mut add = |row| {
                let seat = input.seat(seats, row);
                if seat.is_settled() {
                    self.add(seat.slot, (values.of_row)(&input.rows, row));
                }
            };
            match &input.changes {
                Changes::Ticks(all) => {
                    for ticks in (values.ticks)(all) {
                        inputs.window.for_each(ticks, &mut add);
                    }
                }
                Changes::All => (0..input.rows.len()).for_each(add),
                Changes::None => {}
            }
        }
        (self.entries).resize(gpu, self.cells.id_limit() as u64 * Self::CELL_BYTES)?;
        let sent =
            (self.entries).send(gpu, include_str!("side_table.wgsl"), &self.unsent, arrivals);
        reset(&mut self.unsent);
        sent
    }

    fn add(&mut self, slot: u32, value: [[u32; 4]; WORDS]) {
        let cell = slot / CELL as u32;
        let id = (self.cells.find(&cell)).unwrap_or_else(|| self.cells.acquire(&cell, || ()));
        self.unsent.extend(value);
        self.unsent
            .push([id * CELL as u32 + slot % CELL as u32, 0, 0, 0]);
    }
}
