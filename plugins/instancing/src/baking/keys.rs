//! A motion as evenly spaced keys, in the words that `pose.wgsl` reads.
//!
//! The first word has the number of steps, the size of a hash table, and on the GPU where the motion
//! with its keys begins. The table comes next. Each entry of that is a track's id, and where the keys
//! of its translation, rotation and scale begin. So one baked motion serves every rig.

use alloc::sync::Arc;

use bevy_lineage_model::internal::{Channels, KEYS_A_SECOND, Motion, TrackId};
use bevy_lineage_support::internal::NONE;
use bevy_math::{Quat, Vec4};
use bevy_tasks::futures_lite::future::yield_now;
use bytemuck::cast;

/// Set in the place of a channel that has one key for all times.
pub(crate) const STILL: u32 = 1 << 30;
/// Set in the place of a channel that jumps. Its keys are followed by a *ramp* for each step: the share
/// of the step at which it leaves one key, and that at which it reaches the next.
pub(crate) const SHARP: u32 = 1 << 29;

/// A smaller change from one key to the next does not count as a jump.
const LEAST_JUMP: f32 = 1e-4;
const HALVINGS: usize = 12;
/// Ramps come this share of a step early. A clip that is paused right on a key has then jumped,
/// however the GPU rounds.
const LEAD: f32 = 1e-3;

pub(crate) struct Baked {
    pub(crate) words: Vec<[u32; 4]>,
    /// The id of the motion whose keys it uses, if it has only a table.
    pub(crate) whole: Option<u64>,
}

type Field = fn(&Channels) -> Option<Vec4>;
const FIELDS: [Field; 3] = [
    |it| Some(it.translation?.extend(0.0)),
    |it| Some(it.rotation?.into()),
    |it| Some(it.scale?.extend(0.0)),
];
const ROTATION: usize = 1;

impl Baked {
    fn empty(motion: &Motion) -> Self {
        let steps = (motion.duration * KEYS_A_SECOND).round().max(1.0) as u32;
        let entries = (motion.tracks.len() * 2).next_power_of_two();
        let mut words = vec![[0; 4]; 1 + entries * 2];
        words[0] = [steps, entries as u32, 0, 0];
        let whole = motion.whole.as_ref().map(|it| it.id);
        Self { words, whole }
    }

    pub(super) fn of(motion: &Motion) -> Self {
        let mut baked = Self::empty(motion);
        (motion.tracks.iter()).for_each(|it| baked.add_track(motion, it.0));
        baked.words.shrink_to_fit();
        baked
    }

    /// The same with a pause after each track, which spreads it over frames where there are no threads.
    pub(super) async fn with_pauses(motion: Arc<Motion>) -> Self {
        let mut baked = Self::empty(&motion);
        for &(track, _) in &motion.tracks {
            baked.add_track(&motion, track);
            yield_now().await;
        }
        baked.words.shrink_to_fit();
        baked
    }

    fn add_track(&mut self, motion: &Motion, track: TrackId) {
        let steps = self.steps();
        let at = |step: f32| motion.sample(track, motion.duration * (step / steps as f32));
        let halves = Vec::from_iter((0..=steps * 2).map(|half| at(half as f32 / 2.0)));
        let [translation, rotation, scale] = [0, 1, 2].map(|field| {
            let values = Vec::from_iter(halves.iter().filter_map(FIELDS[field]));
            let exact = |step| FIELDS[field](&at(step)).unwrap_or_default();
            self.add_channel(&values, exact, field == ROTATION)
        });
        self.enter(track, [translation, rotation, scale, 1]);
    }

    /// For a motion that is some tracks of this one.
    pub(super) fn masked(&self, motion: &Motion) -> Self {
        let mut masked = Self::empty(motion);
        for &(track, _) in &motion.tracks {
            masked.enter(track, self.words[self.entry_of(track) + 1]);
        }
        masked
    }

    fn enter(&mut self, track: TrackId, places: [u32; 4]) {
        let entry = self.entry_of(track);
        (self.words[entry], self.words[entry + 1]) = (cast(track), places);
    }

    /// Takes a channel's value at each half step, and returns the place of its keys.
    fn add_channel(
        &mut self,
        halves: &[Vec4],
        exact: impl Fn(f32) -> Vec4,
        is_rotation: bool,
    ) -> u32 {
        let (start, Some(&first)) = (self.words.len() as u32, halves.first()) else {
            return NONE;
        };
        if halves.iter().all(|it| it.abs_diff_eq(first, 1e-6)) {
            self.words.push(cast(first.to_array()));
            return start | STILL;
        }
        let mut last = first;
        for &key in halves.iter().step_by(2) {
            // A quaternion and its negative are one rotation. The shader must not pass through zero.
            last = if is_rotation && key.dot(last) < 0.0 {
                -key
            } else {
                key
            };
            self.words.push(cast(last.to_array()));
        }
        let steps = || halves.windows(3).step_by(2);
        let jumps = |it: &[Vec4]| {
            !it[0].abs_diff_eq(it[2], LEAST_JUMP) && (it[1] == it[0] || it[1] == it[2])
        };
        if !steps().any(jumps) {
            return start;
        }
        for (step, ends) in steps().enumerate() {
            let at = |share| exact(step as f32 + share);
            let [leaves, reaches] = if ends[0] == ends[2] {
                [0.0, 1.0]
            } else {
                [
                    first_share(|it| at(it) != ends[0]),
                    first_share(|it| at(it) == ends[2]),
                ]
            };
            self.words
                .push(cast([leaves - LEAD, reaches - LEAD, 0.0, 0.0]));
        }
        start | SHARP
    }

    /// The entry that has a track, or the empty one where it would go.
    fn entry_of(&self, track: TrackId) -> usize {
        let (id, mask) = (cast::<_, [u32; 4]>(track), self.words[0][1] - 1);
        let mut probe = id[0] ^ id[1] ^ id[2] ^ id[3];
        loop {
            let entry = 1 + (probe & mask) as usize * 2;
            if self.words[entry + 1][3] == 0 || self.words[entry] == id {
                return entry;
            }
            probe = probe.wrapping_add(1);
        }
    }

    /// A motion of `n` steps has `n + 1` keys, so that the last step has a key to blend towards.
    pub(crate) fn steps(&self) -> u32 {
        self.words[0][0]
    }

    /// For a motion that has keys of its own.
    pub(crate) fn sample(&self, track: TrackId, key: u32) -> Channels {
        let [translation, rotation, scale, is_used] = self.words[self.entry_of(track) + 1];
        let read = |place: u32| {
            let at = (place & !(STILL | SHARP)) + if place & STILL == 0 { key } else { 0 };
            (is_used == 1 && place != NONE).then(|| Vec4::from_array(cast(self.words[at as usize])))
        };
        Channels {
            translation: read(translation).map(Vec4::truncate),
            rotation: read(rotation).map(Quat::from_vec4),
            scale: read(scale).map(Vec4::truncate),
        }
    }
}

/// The least share of a step from which something holds, given that it holds at the end.
fn first_share(holds: impl Fn(f32) -> bool) -> f32 {
    let (mut before, mut after) = (0.0, 1.0);
    for _ in 0..HALVINGS {
        let middle = f32::midpoint(before, after);
        *(if holds(middle) {
            &mut after
        } else {
            &mut before
        }) = middle;
    }
    after
}
