//! How the parts of a folded instance move, though they have no entities.
//!
//! A [`Motion`] tells, for each of its *tracks*, where a part is at each time. A [`Playback`] says
//! which motions an instance mixes, and where it was in each at one moment. The pose at any later
//! moment follows from those, so nothing is written while an instance plays on.

mod motion;
mod playback;
mod spans;

use alloc::sync::Arc;
use core::{ops::BitOr, time::Duration};

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_math::{Affine3A, Quat, Vec3};
use bevy_transform::components::Transform;

pub use motion::{KEYS_A_SECOND, Motion, longest_bakeable};
pub use playback::{GPU_DEPTH, Held, Layer, Mix, Playback, Run, Stack, Weight};
pub use spans::Span;

/// Names a part that a motion can move.
pub type TrackId = u128;

/// A set of the three fields of a `Transform`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fields([bool; 3]);

impl Fields {
    pub const NONE: Self = Self([false; 3]);

    #[must_use]
    pub fn without(self, other: Self) -> Self {
        Self([0, 1, 2].map(|field| self.0[field] && !other.0[field]))
    }

    /// The fields in which two transforms differ by no more than rounding.
    pub fn alike(a: Transform, b: Transform) -> Self {
        const ROUNDING: f32 = 1e-4;
        let is_near = |a: Vec3, b: Vec3| a.abs_diff_eq(b, ROUNDING * a.length().max(1.0));
        Self([
            is_near(a.translation, b.translation),
            [b.rotation, -b.rotation]
                .iter()
                .any(|&it| a.rotation.abs_diff_eq(it, ROUNDING)),
            is_near(a.scale, b.scale),
        ])
    }

    /// These fields of a transform.
    pub fn of(self, place: Transform) -> Channels {
        Channels {
            translation: self.0[0].then_some(place.translation),
            rotation: self.0[1].then_some(place.rotation),
            scale: self.0[2].then_some(place.scale),
        }
    }
}

impl BitOr for Fields {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self([0, 1, 2].map(|field| self.0[field] || other.0[field]))
    }
}

/// The fields of a part's `Transform` that a motion sets.
#[derive(Clone, Copy, Default, PartialEq)]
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

    pub fn fields(self) -> Fields {
        Fields([
            self.translation.is_some(),
            self.rotation.is_some(),
            self.scale.is_some(),
        ])
    }

    #[must_use]
    pub fn only(self, Fields(fields): Fields) -> Self {
        Self {
            translation: self.translation.filter(|_| fields[0]),
            rotation: self.rotation.filter(|_| fields[1]),
            scale: self.scale.filter(|_| fields[2]),
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            translation: self.translation.or(other.translation),
            rotation: self.rotation.or(other.rotation),
            scale: self.scale.or(other.scale),
        }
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
    /// The motions to bake before anything plays them.
    pub ahead: Vec<Arc<Motion>>,
    /// How many more of those are still loading.
    pub awaited: usize,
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
