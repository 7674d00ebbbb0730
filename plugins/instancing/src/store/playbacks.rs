//! A playback in the words that `pose.wgsl` reads.
//!
//! The first word has the moment that it is told from, where its tail is, and its number of layers.
//! The first layer follows. The tail has the number of held tracks, the other layers with two words
//! each, and the held tracks with three.

use core::time::Duration;

use bevy_lineage_model::internal::{Channels, Layer, Playback, Run, TrackId};
use bevy_lineage_support::internal::NONE;
use bevy_math::Vec3;
use bytemuck::cast;

use crate::baking::Bakery;

/// Set in the first word of a run that repeats.
pub(crate) const REPEATS: u32 = 1 << 30;
/// Set in the number of layers if any track is held.
pub(crate) const HOLDS: u32 = 1 << 31;
/// In place of a run, for a layer that is the result of deeper ones.
pub(crate) const GROUP: u32 = NONE - 1;

/// A moment in nanoseconds, the low word first.
pub(crate) fn moment_words(moment: Duration) -> [u32; 2] {
    split(moment.as_nanos() as u64)
}

fn split(number: u64) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}

pub(super) fn write(
    playback: Option<&Playback>,
    (bakery, now): (&Bakery, Duration),
    words: &mut Vec<[u32; 4]>,
) {
    let Some(playback) = playback else {
        return words.extend([[0; 4]; 3]);
    };
    let whole_pose: Vec<_>;
    let (layers, held) = if playback.layers.iter().all(Layer::suits_gpu) {
        (
            &playback.layers[..],
            playback.held.as_deref().unwrap_or_default(),
        )
    } else {
        let sample = |track| (track, playback.sample(track, now));
        whole_pose = playback.tracks().into_iter().map(sample).collect();
        (&[][..], &whole_pose[..])
    };
    let [low, high] = moment_words(playback.since);
    let holds = if held.is_empty() { 0 } else { HOLDS };
    words.push([low, high, 0, layers.len() as u32 | holds]);
    words.extend((layers.first()).map_or([[0; 4]; 2], |it| layer_words(it, bakery)));
    if layers.len() > 1 || !held.is_empty() {
        words.push([held.len() as u32, 0, 0, 0]);
        words.extend(layers.iter().skip(1).flat_map(|it| layer_words(it, bakery)));
        let mut held = Vec::from_iter(held.iter().map(held_words));
        held.sort_unstable_by_key(|it| (it[0][3], it[2][3]));
        words.extend(held.as_flattened());
    }
}

fn layer_words(layer: &Layer, bakery: &Bakery) -> [[u32; 4]; 2] {
    let run = (layer.run.as_ref()).map_or(Some([GROUP; 4]), |it| run_words(it, bakery));
    let [from, to, rate] =
        [layer.weight.from, layer.weight.to, layer.weight.rate].map(f32::to_bits);
    let kind = layer.mix as u32 | u32::from(layer.depth) << 8;
    [run.unwrap_or([NONE; 4]), [from, to, rate, kind]]
}

/// A field that is not held begins with [`NONE`], which is no number. The two halves of the track's
/// id are laid over each other, and follow the translation and the scale.
fn held_words(&(track, channels): &(TrackId, Channels)) -> [[u32; 4]; 3] {
    let id: [u32; 4] = cast(track);
    let with = |value: Option<Vec3>, last| {
        let [x, y, z] = value.map_or([NONE; 3], |it| it.to_array().map(f32::to_bits));
        [x, y, z, last]
    };
    [
        with(channels.translation, id[0] ^ id[2]),
        (channels.rotation).map_or([NONE; 4], |it| it.to_array().map(f32::to_bits)),
        with(channels.scale, id[1] ^ id[3]),
    ]
}

fn run_words(run: &Run, bakery: &Bakery) -> Option<[u32; 4]> {
    let (index, duration) = (
        bakery.index_of(run.motion.id)?,
        f64::from(run.motion.duration),
    );
    if duration == 0.0 {
        return Some([index, 0, 0, 0]);
    }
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
