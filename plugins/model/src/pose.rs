//! How the parts of a folded instance move, though they have no entities.
//!
//! A [`Motion`] tells, for each of its *tracks*, where a part is at each time. A [`Playback`] says
//! which motion an instance follows and where it was in that at one moment. The pose at any later
//! moment follows from those, so nothing is written while an instance plays on.

use alloc::sync::Arc;
use core::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_math::{Affine3A, Quat, Vec3, Vec4};
use bevy_transform::components::Transform;

/// How finely a motion is baked for the GPU. The keys of a clip that was made at 24, 30 or 60 frames
/// a second fall on these.
pub const KEYS_A_SECOND: f32 = 120.0;
/// The most bytes of one baked motion.
const MOST_BYTES: f32 = (64 << 20) as f32;

/// The longest motion with so many tracks that can be baked, in seconds.
pub fn longest_bakeable(tracks: usize) -> f32 {
    MOST_BYTES / (tracks.max(1) * size_of::<[Vec4; 3]>()) as f32 / KEYS_A_SECOND
}

/// Names a part that a motion can move.
pub type TrackId = u128;

/// The fields of a part's `Transform` that a motion sets.
#[derive(Clone, Copy, Default)]
pub struct Channels {
    pub translation: Option<Vec3>,
    pub rotation: Option<Quat>,
    pub scale: Option<Vec3>,
}

impl Channels {
    /// The transform of a part that is at `rest` otherwise.
    pub fn over(self, rest: Transform) -> Transform {
        Transform {
            translation: self.translation.unwrap_or(rest.translation),
            rotation: self.rotation.unwrap_or(rest.rotation),
            scale: self.scale.unwrap_or(rest.scale),
        }
    }

    /// As in Bevy, a field that only one of the two sets counts in full.
    fn blend(self, other: Self, weight: f32) -> Self {
        fn mix<T: Copy>(a: Option<T>, b: Option<T>, mix: impl Fn(T, T) -> T) -> Option<T> {
            a.zip(b).map(|(a, b)| mix(a, b)).or(a).or(b)
        }
        Self {
            translation: mix(self.translation, other.translation, |a, b| {
                a.lerp(b, weight)
            }),
            rotation: mix(self.rotation, other.rotation, |a, b| a.slerp(b, weight)),
            scale: mix(self.scale, other.scale, |a, b| a.lerp(b, weight)),
        }
    }
}

/// The movement of some parts over time. It never changes.
pub struct Motion {
    /// No other motion has it.
    pub id: u64,
    /// In seconds. It is finite and above zero.
    pub duration: f32,
    /// In order.
    pub tracks: Vec<TrackId>,
    sample: Box<dyn Fn(TrackId, f32) -> Channels + Send + Sync>,
}

impl Motion {
    /// `sample` gives a track's values at a time.
    pub fn new(
        duration: f32,
        mut tracks: Vec<TrackId>,
        sample: impl Fn(TrackId, f32) -> Channels + Send + Sync + 'static,
    ) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        tracks.sort_unstable();
        Self {
            id: MADE.fetch_add(1, Relaxed),
            duration,
            tracks,
            sample: Box::new(sample),
        }
    }

    /// Whether it has a track.
    pub fn moves(&self, track: TrackId) -> bool {
        self.tracks.binary_search(&track).is_ok()
    }

    /// `place`, with the fields that this motion sets on a track put back to `rest`.
    pub fn undo(&self, track: TrackId, place: Transform, rest: Transform) -> Transform {
        let set = if self.moves(track) {
            self.sample(track, 0.0)
        } else {
            Channels::default()
        };
        let at_rest = Channels {
            translation: set.translation.and(Some(rest.translation)),
            rotation: set.rotation.and(Some(rest.rotation)),
            scale: set.scale.and(Some(rest.scale)),
        };
        at_rest.over(place)
    }

    /// A track's values at a time in seconds.
    pub fn sample(&self, track: TrackId, time: f32) -> Channels {
        (self.sample)(track, time)
    }
}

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
        if self.repeats {
            position.rem_euclid(self.motion.duration.into())
        } else {
            position.clamp(0.0, self.motion.duration.into())
        }
    }
}

/// On an entity that carries folded parts, or a swarm's member: how those parts move.
#[derive(Component, Clone, Default)]
#[component(clone_behavior = Ignore)]
pub struct Playback {
    /// The moment on the clock of [`Poses`] that the rest is told from.
    pub since: Duration,
    /// `None` for the rest pose.
    pub main: Option<Run>,
    /// What is being faded out.
    pub former: Option<Run>,
    /// Its share of the pose.
    pub former_weight: f32,
    /// How much that falls in a second.
    pub fade_rate: f32,
}

impl Playback {
    /// The share of the former run at a moment.
    pub fn former_weight_at(&self, now: Duration) -> f32 {
        let elapsed = now.saturating_sub(self.since).as_secs_f32();
        (self.former_weight - self.fade_rate * elapsed).max(0.0)
    }

    /// Tells the same from a later moment.
    pub fn advance_to(&mut self, now: Duration) {
        self.former_weight = self.former_weight_at(now);
        let elapsed = now.saturating_sub(core::mem::replace(&mut self.since, now));
        for run in [&mut self.main, &mut self.former].into_iter().flatten() {
            run.position = run.position_after(elapsed);
        }
    }

    /// The main motion and the former one.
    pub fn motions(&self) -> impl Iterator<Item = &Arc<Motion>> {
        self.main.iter().chain(&self.former).map(|run| &run.motion)
    }

    /// A track's values at a moment.
    pub fn sample(&self, track: TrackId, now: Duration) -> Channels {
        let elapsed = now.saturating_sub(self.since);
        let of = |run: &Run| (run.motion).sample(track, run.position_after(elapsed) as f32);
        let (main, weight) = (self.main.as_ref().map(of), self.former_weight_at(now));
        let former = if weight > 0.0 {
            self.former.as_ref().map(of)
        } else {
            None
        };
        (main.unwrap_or_default()).blend(former.unwrap_or_default(), weight)
    }
}

/// What all poses depend on. Only an app that can animate folded instances has it.
#[derive(Resource, Default)]
pub struct Poses {
    /// The moment that the latest frame shows.
    pub now: Duration,
    /// The moment that the frame before has shown.
    pub before: Duration,
    /// The track of each prefab part that has one.
    pub tracks: EntityHashMap<TrackId>,
}

impl Poses {
    /// What a playback sets of a prefab part in the latest frame.
    pub fn sample(&self, playback: &Playback, part: Entity) -> Channels {
        (self.tracks.get(&part)).map_or_else(Channels::default, |&it| playback.sample(it, self.now))
    }
}

/// On a part that stays an entity: where its clip alone would put it. If its `Transform` differs,
/// the game has written that.
#[derive(Component, Clone, Copy, Default)]
#[component(clone_behavior = Ignore)]
pub struct ClipPose(pub Transform);

/// How one instance moves one part. They apply in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum BendKind {
    /// In place of the prefab's `Transform`, so a clip is laid over it.
    Rest,
    /// In place of what the clip makes of that.
    Whole,
    /// After all that.
    Offset,
}

#[derive(Clone, Copy)]
pub struct Bend {
    /// In the list of parts.
    pub part: u32,
    pub kind: BendKind,
    pub transform: Transform,
}

#[derive(Clone, PartialEq)]
pub(crate) struct HandedBend {
    /// They lead to the part, from the entity that has this.
    pub(crate) origins: Vec<Entity>,
    pub(crate) kind: BendKind,
    pub(crate) transform: Transform,
}

/// On an entity that carries parts: the bends that other entities of its instance have for those.
#[derive(Component, PartialEq)]
#[component(clone_behavior = Ignore)]
pub struct HandedBends(pub(crate) Vec<HandedBend>);

/// Where a part is from its parent, with what a clip sets of it and how its instance bends it.
#[inline]
pub(crate) fn bent(
    rest: Transform,
    channels: Channels,
    bends: impl Iterator<Item = (BendKind, Transform)>,
) -> Affine3A {
    let (mut own, mut offset) = (channels.over(rest), None);
    for (kind, transform) in bends {
        match kind {
            BendKind::Rest => own = channels.over(transform),
            BendKind::Whole => own = transform,
            BendKind::Offset => {
                offset = Some(offset.unwrap_or(Affine3A::IDENTITY) * transform.compute_affine())
            }
        }
    }
    offset.map_or_else(|| own.compute_affine(), |it| own.compute_affine() * it)
}
