//! The baked motions and the playbacks, as `pose.wgsl` reads them.

use core::{ops::Range, time::Duration};

use bevy_lineage_model::internal::{Playback, Run};
use bevy_lineage_support::internal::NONE;
use bevy_platform::collections::HashMap;

use crate::baking::Bakery;

/// Set in the first word of a run that repeats.
pub(crate) const REPEATS: u32 = 1 << 30;

#[derive(Default)]
pub(crate) struct Motions {
    /// The keys of all motions, one after another.
    pub(crate) words: Vec<[u32; 4]>,
    /// The words that the GPU has yet to get.
    pub(crate) unsent: Option<Range<usize>>,
    /// By a motion's index: its first word, or [`NONE`] while it is being baked.
    pub(crate) firsts: Vec<u32>,
    /// The first word of each motion by its id. Some may have gone.
    placed: HashMap<u64, u32>,
}

impl Motions {
    pub(super) fn follow(&mut self, bakery: &Bakery) {
        let needed: usize = bakery.baked().map(|(.., baked)| baked.words.len()).sum();
        if self.words.len() > needed * 2 {
            *self = Self::default();
        }
        self.firsts.clear();
        for (index, id, baked) in bakery.baked() {
            let first = *self.placed.entry(id).or_insert_with(|| {
                let first = self.words.len();
                self.words.extend(&baked.words);
                self.unsent.get_or_insert(first..first).end = self.words.len();
                first as u32
            });
            self.firsts.resize(index as usize, NONE);
            self.firsts.push(first);
        }
    }
}

/// A moment in nanoseconds, the low word first.
pub(crate) fn moment_words(moment: Duration) -> [u32; 2] {
    split(moment.as_nanos() as u64)
}

fn split(number: u64) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}

pub(super) fn playback_words(playback: Option<&Playback>, bakery: &Bakery) -> [[u32; 4]; 3] {
    let at_rest = Playback::default();
    let playback = playback.unwrap_or(&at_rest);
    let [low, high] = moment_words(playback.since);
    let run = |run: &Option<Run>| run.as_ref().and_then(|it| run_words(it, bakery));
    [
        [
            low,
            high,
            playback.former_weight.to_bits(),
            playback.fade_rate.to_bits(),
        ],
        run(&playback.main).unwrap_or([NONE; 4]),
        run(&playback.former).unwrap_or([NONE; 4]),
    ]
}

fn run_words(run: &Run, bakery: &Bakery) -> Option<[u32; 4]> {
    let (index, duration) = (
        bakery.index_of(run.motion.id)?,
        f64::from(run.motion.duration),
    );
    let (share, per_second) = (run.position / duration, f64::from(run.speed) / duration);
    if !run.repeats {
        return Some([
            index,
            (share as f32).to_bits(),
            (per_second as f32).to_bits(),
            0,
        ]);
    }
    // Integers wrap as a loop does, and unlike floats they are as exact after days as at first.
    let [low, high] = split((per_second * 1e-9 * 2f64.powi(64)) as i128 as u64);
    Some([
        index | REPEATS,
        (share * 2f64.powi(32)) as i64 as u32,
        low,
        high,
    ])
}
