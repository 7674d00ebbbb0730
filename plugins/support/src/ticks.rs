//! Change detection for many rows at a time.
//!
//! Bevy tests one tick after another, with a branch for each. Here a whole block of ticks is
//! compared without any, which the compiler turns into vector instructions. Only a block that has a
//! change is then looked at row by row.

use bevy_ecs::{
    change_detection::{MAX_CHANGE_AGE, Tick},
    system::SystemChangeTick,
};

use crate::vectors::with_wide_vectors;

/// The number of rows that one change mask covers.
pub const BLOCK: usize = u64::BITS as usize;

/// Most tables are still, and a long stretch finds that out soonest.
const STRETCH: usize = BLOCK * 64;

/// The ticks that count as changed for one run of a system, as [`Tick::is_newer_than`] has it.
#[derive(Clone, Copy, Debug)]
pub struct ChangeWindow {
    /// Moves the window to the low end of `i32`, where one signed comparison tests for it.
    /// Every CPU has that for vectors, and not the unsigned one.
    shift: u32,
    end: i32,
}

impl From<SystemChangeTick> for ChangeWindow {
    fn from(ticks: SystemChangeTick) -> Self {
        Self::new(ticks.last_run(), ticks.this_run())
    }
}

impl ChangeWindow {
    /// The ticks after `last_run`, up to and including `this_run`.
    pub fn new(last_run: Tick, this_run: Tick) -> Self {
        const SIGN: u32 = 1 << 31;
        let span = this_run
            .get()
            .wrapping_sub(last_run.get())
            .min(MAX_CHANGE_AGE);
        let oldest = this_run.get().wrapping_sub(span).wrapping_add(1);
        Self {
            shift: SIGN.wrapping_sub(oldest),
            end: span.wrapping_add(SIGN).cast_signed(),
        }
    }

    /// Whether a component with this change tick has changed.
    #[inline]
    pub fn contains(self, tick: Tick) -> bool {
        tick.get().wrapping_add(self.shift).cast_signed() < self.end
    }

    /// Whether any of the ticks has changed.
    #[inline]
    pub fn any(self, ticks: &[Tick]) -> bool {
        if ticks.len() < BLOCK {
            return self.count(ticks) != 0;
        }
        with_wide_vectors(
            #[inline(always)]
            || self.count(ticks) != 0,
        )
    }

    /// No early exit, so that the loop vectorises.
    #[inline(always)]
    fn count(self, ticks: &[Tick]) -> u32 {
        ticks
            .iter()
            .map(|&tick| u32::from(self.contains(tick)))
            .sum()
    }

    /// Calls `visit` with the index of each tick that has changed.
    #[inline]
    pub fn for_each(self, ticks: &[Tick], mut visit: impl FnMut(usize)) {
        let stretches = (0..).step_by(STRETCH).zip(ticks.chunks(STRETCH));
        for (start, stretch) in stretches.filter(|(_, stretch)| self.any(stretch)) {
            for (start, block) in (start..).step_by(BLOCK).zip(stretch.chunks(BLOCK)) {
                set_bits(self.mask(block)).for_each(|bit| visit(start + bit));
            }
        }
    }

    /// One bit for each changed tick of a block of at most [`BLOCK`].
    #[inline(always)]
    pub fn mask(self, ticks: &[Tick]) -> u64 {
        let changed = match <&[Tick; BLOCK]>::try_from(ticks) {
            Ok(block) => self.count(block),
            Err(_) => self.count(ticks),
        };
        match changed {
            0 => 0,
            u64::BITS => u64::MAX,
            _ => ticks.iter().enumerate().fold(0, |mask, (row, &tick)| {
                mask | u64::from(self.contains(tick)) << row
            }),
        }
    }
}

/// The positions of a mask's set bits, the lowest first.
#[inline]
pub fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}
