//! A motion as evenly spaced keys, in the words that `pose.wgsl` reads.
//!
//! The first word has the number of steps and the size of a hash table, which comes next. Each
//! entry of that is a track's id, and where the keys of its translation, rotation and scale begin.
//! So one baked motion serves every rig.

use bevy_lineage_model::internal::{Channels, KEYS_A_SECOND, Motion, TrackId};
use bevy_lineage_support::internal::NONE;
use bevy_math::{Quat, Vec4};
use bytemuck::cast;

/// Set in the place of a channel that has one key for all times.
pub(crate) const STILL: u32 = 1 << 30;

pub(crate) struct Baked {
    pub(crate) words: Vec<[u32; 4]>,
}

impl Baked {
    pub(super) fn of(motion: &Motion) -> Self {
        let steps = (motion.duration * KEYS_A_SECOND).round().max(1.0) as u32;
        let entries = (motion.tracks.len() * 2).next_power_of_two();
        let mut baked = Self {
            words: vec![[0; 4]; 1 + entries * 2],
        };
        baked.words[0] = [steps, entries as u32, 0, 0];
        for &track in &motion.tracks {
            let times = (0..=steps).map(|step| motion.duration * (step as f32 / steps as f32));
            let samples: Vec<Channels> = times.map(|time| motion.sample(track, time)).collect();
            let mut last = Quat::IDENTITY;
            let nearest = |rotation: Quat| {
                // A quaternion and its negative are one rotation. The shader must not pass through
                // zero.
                last = if rotation.dot(last) < 0.0 {
                    -rotation
                } else {
                    rotation
                };
                Vec4::from(last)
            };
            let places = [
                baked.add(
                    samples
                        .iter()
                        .filter_map(|it| Some(it.translation?.extend(0.0))),
                ),
                baked.add(samples.iter().filter_map(|it| it.rotation).map(nearest)),
                baked.add(samples.iter().filter_map(|it| Some(it.scale?.extend(0.0)))),
                1,
            ];
            let entry = baked.entry_of(track);
            (baked.words[entry], baked.words[entry + 1]) = (cast(track), places);
        }
        baked.words.shrink_to_fit();
        baked
    }

    /// Adds the keys of one channel, and returns their place.
    fn add(&mut self, keys: impl Iterator<Item = Vec4>) -> u32 {
        let start = self.words.len();
        self.words
            .extend(keys.map(|key| key.to_array().map(f32::to_bits)));
        let Some(&first) = self.words.get(start) else {
            return NONE;
        };
        let is_near = |key: &[u32; 4]| floats(*key).abs_diff_eq(floats(first), 1e-6);
        if self.words[start..].iter().all(is_near) {
            self.words.truncate(start + 1);
            return start as u32 | STILL;
        }
        start as u32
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

    /// There is a key at each end of each.
    pub(crate) fn steps(&self) -> u32 {
        self.words[0][0]
    }

    pub(crate) fn sample(&self, track: TrackId, key: u32) -> Channels {
        let [translation, rotation, scale, is_used] = self.words[self.entry_of(track) + 1];
        let read = |place: u32| {
            let at = if place & STILL == 0 {
                place + key
            } else {
                place ^ STILL
            };
            (is_used == 1 && place != NONE).then(|| floats(self.words[at as usize]))
        };
        Channels {
            translation: read(translation).map(Vec4::truncate),
            rotation: read(rotation).map(Quat::from_vec4),
            scale: read(scale).map(Vec4::truncate),
        }
    }
}

fn floats(word: [u32; 4]) -> Vec4 {
    word.map(f32::from_bits).into()
}
