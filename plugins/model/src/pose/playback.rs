//! The one description of a pose, which a `ClipPlayer` and an animation graph are both turned into.
//!
//! It is a list of *layers*, each of which is mixed into what the earlier ones have made, field by
//! field and as in Bevy's graphs. `played` in `pose.wgsl` must agree with [`Playback::played`].

use alloc::sync::Arc;
use core::time::Duration;

use bevy_ecs::prelude::*;
use bevy_math::{Quat, Vec3};
use smallvec::SmallVec;

use super::{Channels, Fields, Motion, TrackId};

/// The GPU takes layers that are less deep than this.
pub const GPU_DEPTH: u8 = 4;

/// A motion that is being followed.
#[derive(Clone)]
pub struct Run {
    /// What is followed.
    pub motion: Arc<Motion>,
    /// The seconds into the motion at the moment that the run is told from.
    pub position: f64,
    /// It is zero for a pause.
    pub speed: f32,
    /// Whether it starts again at its end. It stays there otherwise.
    pub repeats: bool,
}

impl Run {
    /// The seconds into the motion, some time after that moment.
    pub fn position_after(&self, elapsed: Duration) -> f64 {
        let position = self.position + f64::from(self.speed) * elapsed.as_secs_f64();
        if self.repeats && self.motion.duration > 0.0 {
            position.rem_euclid(self.motion.duration.into())
        } else {
            position.clamp(0.0, self.motion.duration.into())
        }
    }
}

/// A weight that goes evenly from one value to another, and stays there.
#[derive(Clone, Copy, PartialEq)]
pub struct Weight {
    pub from: f32,
    pub to: f32,
    /// The share of the way that it goes in a second.
    pub rate: f32,
}

impl Weight {
    pub const fn steady(weight: f32) -> Self {
        Self {
            from: weight,
            to: weight,
            rate: 0.0,
        }
    }

    pub fn after(self, elapsed: Duration) -> f32 {
        let share = self.rate * elapsed.as_secs_f32();
        if share >= 1.0 {
            return self.to;
        }
        self.from + (self.to - self.from) * share
    }
}

/// How a layer is mixed in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mix {
    /// The result is the weighted mean.
    Blend,
    /// The same, but its weight is a share of what the earlier fades have left. At zero it has ended.
    Fade,
    /// It is scaled by its weight, and comes on top.
    Add,
}

#[derive(Clone)]
pub struct Layer {
    /// `None` for the result of the layers before it that are one deeper.
    pub run: Option<Run>,
    pub weight: Weight,
    pub mix: Mix,
    pub depth: u8,
}

impl Layer {
    /// If any layer of a playback does not, the CPU sends the GPU the pose in each frame.
    pub fn suits_gpu(&self) -> bool {
        self.depth < GPU_DEPTH && self.run.as_ref().is_none_or(|it| it.motion.is_bakeable())
    }
}

pub type Stack = SmallVec<[Layer; 1]>;

/// In the order of the tracks.
pub type Held = Arc<[(TrackId, Channels)]>;

/// On an entity that carries folded parts, or a swarm's member: how those parts move.
#[derive(Component, Clone, Default)]
#[component(clone_behavior = Ignore)]
pub struct Playback {
    /// The moment on the clock of [`Poses`](super::Poses) that the layers are told from.
    pub since: Duration,
    /// Whoever changes more than their positions calls [`Self::measure`].
    pub layers: Stack,
    /// The last values of the fields that earlier layers have set, and the present ones do not.
    pub held: Option<Held>,
    /// Playbacks that agree in this keep to the same bounds.
    pub(super) bounds_key: u64,
}

/// The layers of one depth so far. Each field has the sum of the weights that went into it.
#[derive(Clone, Copy, Default)]
struct Sum {
    channels: Channels,
    weights: [f32; 3],
}

impl Sum {
    fn mix_in(&mut self, new: Channels, weight: f32, mix: Mix) {
        fn field<T: Copy>(
            (old, total): (&mut Option<T>, &mut f32),
            (new, weight, mix): (Option<T>, f32, Mix),
            blend: impl Fn(T, T, f32) -> T,
            add: impl Fn(Option<T>, T, f32) -> T,
        ) {
            let Some(new) = new else {
                return;
            };
            *total += weight;
            *old = Some(match (*old, mix) {
                (old, Mix::Add) => add(old, new, weight),
                (None, _) => new,
                (Some(old), _) if *total == 0.0 => old,
                (Some(old), _) => blend(old, new, weight / *total),
            });
        }
        let sum = |old: Option<Vec3>, new: Vec3, weight| old.unwrap_or_default() + new * weight;
        let turn = |old: Option<Quat>, new, weight| {
            Quat::IDENTITY.slerp(new, weight) * old.unwrap_or_default()
        };
        let (own, [shifts, turns, scales]) = (&mut self.channels, &mut self.weights);
        let translation = (new.translation, weight, mix);
        field((&mut own.translation, shifts), translation, Vec3::lerp, sum);
        let rotation = (new.rotation, weight, mix);
        field((&mut own.rotation, turns), rotation, Quat::slerp, turn);
        let scale = (new.scale, weight, mix);
        field((&mut own.scale, scales), scale, Vec3::lerp, sum);
    }
}

impl Playback {
    /// Goes on with other layers, which are told from `now`. As in Bevy, a field that they do not
    /// set stays as it is at that moment.
    pub fn replace(&mut self, layers: Stack, now: Duration) {
        let is_replaced =
            |old: &Arc<Motion>| motions_in(&layers).any(|new| new.layout == old.layout);
        let is_as_wide = |new: &Arc<Motion>| self.motions().any(|old| old.layout == new.layout);
        let is_settled = self.motions().all(is_replaced)
            && (self.held.is_none() || motions_in(&layers).all(is_as_wide));
        if !is_settled {
            let orphaned = |track| {
                let taken =
                    motions_in(&layers).fold(Fields::NONE, |all, it| all | it.fields(track));
                let left =
                    (self.played_fields(track) | self.held_on(track).fields()).without(taken);
                let values = (left != Fields::NONE).then(|| self.sample(track, now).only(left))?;
                (values.fields() != Fields::NONE).then_some((track, values))
            };
            let held = Vec::from_iter(self.tracks().into_iter().filter_map(orphaned));
            if self.held.as_deref().unwrap_or_default() != held {
                self.held = (!held.is_empty()).then(|| held.into());
            }
        }
        (self.layers, self.since) = (layers, now);
        self.measure();
    }

    /// Stands still from a moment on.
    pub fn halt(&mut self, now: Duration) {
        let elapsed = now.saturating_sub(core::mem::replace(&mut self.since, now));
        for layer in &mut self.layers {
            layer.weight = Weight::steady(layer.weight.after(elapsed));
            if let Some(run) = &mut layer.run {
                (run.position, run.speed) = (run.position_after(elapsed), 0.0);
            }
        }
    }

    pub fn motions(&self) -> impl Iterator<Item = &Arc<Motion>> {
        motions_in(&self.layers)
    }

    /// All that it plays or holds, in order.
    pub fn tracks(&self) -> Vec<TrackId> {
        let played = self.motions().flat_map(|it| &it.tracks).map(|it| it.0);
        let held = self.held.as_deref().unwrap_or_default();
        let mut all = Vec::from_iter(played.chain(held.iter().map(|it| it.0)));
        all.sort();
        all.dedup();
        all
    }

    /// The run that the pose at a moment comes from, if there is nothing else to it.
    pub fn only_run(&self, now: Duration) -> Option<&Run> {
        let (last, others) = self.layers.split_last()?;
        let elapsed = now.saturating_sub(self.since);
        let has_ended = |it: &Layer| it.mix == Mix::Fade && it.weight.after(elapsed) <= 0.0;
        let is_alone = self.held.is_none() && last.mix != Mix::Add && others.iter().all(has_ended);
        last.run.as_ref().filter(|_| is_alone)
    }

    /// The fields that its layers set on a track.
    pub fn played_fields(&self, track: TrackId) -> Fields {
        (self.motions()).fold(Fields::NONE, |all, it| all | it.fields(track))
    }

    pub fn held_on(&self, track: TrackId) -> Channels {
        let held = self.held.as_deref().unwrap_or_default();
        let index = held.binary_search_by_key(&track, |it| it.0);
        index.map(|index| held[index].1).unwrap_or_default()
    }

    /// What its layers make of a track at a moment.
    pub fn played(&self, track: TrackId, now: Duration) -> Channels {
        let elapsed = now.saturating_sub(self.since);
        let (mut sums, mut left) = (SmallVec::<[Sum; 2]>::new(), 1.0);
        for layer in &self.layers {
            let mut weight = layer.weight.after(elapsed);
            if layer.mix == Mix::Fade {
                if weight <= 0.0 {
                    continue;
                }
                weight *= left;
                left -= weight;
            }
            let channels = match &layer.run {
                Some(run) => (run.motion).sample(track, run.position_after(elapsed) as f32),
                None => sums.pop().unwrap_or_default().channels,
            };
            sums.resize(usize::from(layer.depth) + 1, Sum::default());
            sums[usize::from(layer.depth)].mix_in(channels, weight, layer.mix);
        }
        sums.first().map(|it| it.channels).unwrap_or_default()
    }

    /// A track's values at a moment.
    pub fn sample(&self, track: TrackId, now: Duration) -> Channels {
        self.played(track, now).or(self.held_on(track))
    }
}

fn motions_in(layers: &[Layer]) -> impl Iterator<Item = &Arc<Motion>> {
    layers
        .iter()
        .filter_map(|it| Some(&it.run.as_ref()?.motion))
}
