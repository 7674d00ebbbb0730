//! The layers that a graph makes of some active clips, and how they follow Bevy's player.

use alloc::sync::Arc;
use core::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use bevy_animation::{
    ActiveAnimation, AnimationPlayer,
    graph::{AnimationGraph, AnimationNodeIndex},
};
use bevy_asset::AssetId;
use bevy_lineage_model::internal::{Layer, Motion, Stack, Weight};
use smallvec::SmallVec;

use crate::{clips::Clip, compat::ClipEvent};

/// A run so near an end of its clip does not wrap, since the GPU might round it to the other end.
const NEAR_AN_END: f32 = 2e-4;

pub(super) type Nodes = SmallVec<[AnimationNodeIndex; 4]>;
/// One for each of an arrangement's nodes.
pub(super) type Actives<'a> = SmallVec<[&'a ActiveAnimation; 4]>;

/// What a layer with a run follows.
#[derive(Clone, Copy)]
pub(super) struct Source {
    /// Among the arrangement's nodes.
    pub(super) node: usize,
    /// What the player's weight is multiplied by. `None` if the layer has that of a blend node, in
    /// which it is alone.
    pub(super) factor: Option<f32>,
}

/// All players that have the same clips of one graph active share it.
#[derive(Default)]
pub(crate) struct Arrangement {
    pub(super) graph: AssetId<AnimationGraph>,
    /// The active nodes, in order.
    pub(super) nodes: Nodes,
    pub(super) layers: Stack,
    /// One for each layer.
    pub(super) sources: Vec<Option<Source>>,
    /// Each clip that is played, with what its mask leaves of it.
    pub(super) clips: Vec<(Arc<Clip>, Arc<Motion>)>,
    /// The events that have a target, each with its node.
    pub(super) events: Vec<(usize, ClipEvent)>,
    /// Whether only Bevy knows what the graph makes of these clips.
    pub(super) is_unknown: bool,
    /// Whether the CPU has to send the pose in each frame.
    pub(super) is_beyond_gpu: bool,
    /// Set when the graph, a clip or a prefab has changed.
    pub(super) is_stale: AtomicBool,
}

/// As in Bevy, a clip without weight takes no part.
pub(super) fn active_nodes(
    player: &AnimationPlayer,
) -> impl Iterator<Item = (&AnimationNodeIndex, &ActiveAnimation)> {
    (player.playing_animations()).filter(|it| it.1.weight() != 0.0 && it.1.weight().is_finite())
}

/// How some layers differed from what the player has come to.
#[derive(Default)]
pub(super) struct Difference {
    /// Whether a speed, a weight or a way of repeating did.
    pub(super) is_steered: bool,
    /// The most seconds that a position was off.
    pub(super) drift: f32,
}

impl Arrangement {
    /// `None` if the player needs another arrangement.
    #[inline]
    pub(super) fn actives<'a>(&self, player: &'a AnimationPlayer) -> Option<Actives<'a>> {
        let (mut actives, mut count) = (Actives::new(), 0);
        for (node, active) in active_nodes(player) {
            if actives.is_empty() {
                actives.resize(self.nodes.len(), active);
            }
            actives[self.nodes.iter().position(|it| it == node)?] = active;
            count += 1;
        }
        (count == self.nodes.len() && !self.is_stale.load(Relaxed)).then_some(actives)
    }

    /// Has layers that were told from `elapsed` ago show the player as it is now, told from `delta` ago.
    #[inline]
    pub(super) fn tell(
        &self,
        layers: &mut [Layer],
        actives: &Actives,
        [elapsed, delta]: [Duration; 2],
    ) -> Difference {
        let (elapsed, delta) = (elapsed.as_secs_f64(), delta.as_secs_f64());
        let mut difference = Difference::default();
        for (layer, source) in layers.iter_mut().zip(&self.sources) {
            let (Some(run), Some(source)) = (&mut layer.run, source) else {
                continue;
            };
            let (active, duration) = (actives[source.node], run.motion.duration);
            // Bevy's time in a looping clip of no length is no number.
            let position = if active.seek_time().is_nan() {
                0.0
            } else {
                active.seek_time().clamp(0.0, duration)
            };
            let goes_on =
                !active.is_paused() && !active.is_finished() && active.speed().is_finite();
            let speed = if goes_on { active.speed() } else { 0.0 };
            let repeats = goes_on && position > NEAR_AN_END && position < duration - NEAR_AN_END;

            let error =
                (run.position + f64::from(run.speed) * elapsed - f64::from(position)).abs() as f32;
            let wrapped = if repeats {
                error.min((error - duration).abs())
            } else {
                error
            };
            difference.drift = difference.drift.max(wrapped);
            difference.is_steered |= (run.speed, run.repeats) != (speed, repeats);
            (run.speed, run.repeats) = (speed, repeats);
            run.position = f64::from(position) - f64::from(speed) * delta;

            let (from, to) = (
                layer.weight.to,
                source
                    .factor
                    .map_or(layer.weight.to, |it| it * active.weight()),
            );
            difference.is_steered |= from != to;
            layer.weight = Weight::steady(to);
            if from != to && delta > 0.0 {
                // The frame before had the old weight, which motion vectors need. It arrives a moment
                // early, so that rounding cannot leave it short.
                layer.weight = Weight {
                    from,
                    to,
                    rate: (1.001 / delta) as f32,
                };
            }
        }
        difference
    }
}

/// How often an event at a time of a clip fires in this frame, by Bevy's rules.
pub(super) fn firings(active: &ActiveAnimation, time: f32) -> usize {
    let is_over = active.is_finished() && !active.just_completed();
    let Some(last) = active
        .last_seek_time()
        .filter(|_| !active.is_paused() && !is_over)
    else {
        return 0;
    };
    let (is_ahead, is_passed) = if active.is_playback_reversed() {
        (time <= last, time > active.seek_time())
    } else {
        (time >= last, time < active.seek_time())
    };
    match (active.is_finished(), active.just_completed()) {
        (true, _) => is_ahead.into(),
        (false, true) => usize::from(is_ahead) + usize::from(is_passed),
        (false, false) => (is_ahead && is_passed).into(),
    }
}
