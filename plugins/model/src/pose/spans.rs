//! How far a playback can carry its parts.
//!
//! A box around the poses of its motions will do for one motion, or a cross-fade of similar ones.
//! Any other playback is *mixed*: one bone may be as in one motion while its parent is as in another.
//! All that is known of a bone then is its [`Span`].

use core::hash::{BuildHasher, Hash, Hasher};

use bevy_platform::hash::FixedHasher;
#[cfg(feature = "looks")]
use bevy_transform::components::Transform;
use smallvec::SmallVec;

use super::{Channels, Layer, Mix, Playback, TrackId};

/// The most that a transform shifts and enlarges. It may turn in any way.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Span {
    pub(crate) shift: f32,
    pub(crate) scale: f32,
}

impl Span {
    #[cfg(feature = "looks")]
    #[inline]
    pub(crate) fn of(place: &Transform) -> Self {
        Self {
            shift: place.translation.length(),
            scale: place.scale.abs().max_element(),
        }
    }

    pub(super) fn of_channels(channels: Channels) -> Self {
        Self {
            shift: channels.translation.map_or(0.0, |it| it.length()),
            scale: channels.scale.map_or(0.0, |it| it.abs().max_element()),
        }
    }

    #[must_use]
    pub fn max(self, other: Self) -> Self {
        Self {
            shift: self.shift.max(other.shift),
            scale: self.scale.max(other.scale),
        }
    }

    /// How far from its parent's origin a point may be that is so far from its own.
    #[cfg(feature = "looks")]
    pub(crate) fn reach(self, distance: f32) -> f32 {
        self.shift + self.scale * distance
    }

    fn rounded_up(self) -> Self {
        Self {
            shift: round_up(self.shift),
            scale: round_up(self.scale),
        }
    }
}

/// By at most an eighth, so that many playbacks come to agree. Rounding errors are not made up for,
/// since a scale of one must stay one, and bounds have room to spare.
fn round_up(number: f32) -> f32 {
    const STEP: u32 = 1 << 20;
    const ERROR: u32 = 1 << 6;
    f32::from_bits(
        number
            .abs()
            .to_bits()
            .saturating_sub(ERROR)
            .next_multiple_of(STEP),
    )
}

impl Layer {
    /// The most that an added layer is scaled by.
    fn gain(&self) -> f32 {
        round_up(self.weight.from.abs().max(self.weight.to.abs()).max(1.0))
    }

    /// A blend with such a weight goes beyond what it blends.
    fn is_negative(&self) -> bool {
        self.mix != Mix::Add && self.weight.to < 0.0
    }
}

impl Playback {
    pub fn bounds_key(&self) -> u64 {
        self.bounds_key
    }

    pub fn is_mixed(&self) -> bool {
        let layout = self.motions().next().map(|it| it.layout);
        let is_plain = |layer: &Layer| {
            (layer.mix == Mix::Fade || (layer.mix == Mix::Blend && self.layers.len() == 1))
                && layer.run.as_ref().is_some_and(|run| {
                    let motion = &run.motion;
                    Some(motion.layout) == layout && motion.whole.is_none() && motion.is_bakeable()
                })
        };
        self.held.is_some() || !self.layers.iter().all(is_plain)
    }

    /// Brings [`Self::bounds_key`] up to date.
    pub fn measure(&mut self) {
        let mut hasher = FixedHasher.build_hasher();
        let is_any_negative = self.layers.iter().any(Layer::is_negative);
        for layer in &self.layers {
            let motion = layer.run.as_ref().map(|it| it.motion.id);
            (motion, layer.mix, layer.depth).hash(&mut hasher);
            if layer.mix == Mix::Add {
                hasher.write_u32(layer.gain().to_bits());
            } else if is_any_negative {
                hasher.write_u32(layer.weight.to.to_bits());
            }
        }
        for &(track, channels) in self.held.as_deref().unwrap_or_default() {
            let Span { shift, scale } = Span::of_channels(channels).rounded_up();
            (track, shift.to_bits(), scale.to_bits()).hash(&mut hasher);
        }
        self.bounds_key = hasher.finish();
    }

    /// The span of each track, in order. It is empty unless the playback is mixed.
    pub fn spans(&self) -> Vec<(TrackId, Span)> {
        if !self.is_mixed() {
            return Vec::new();
        }
        let span_of = |track| {
            let played = Span {
                shift: self.most(track, |it| it.translation.is_some(), |it| it.shift),
                scale: self.most(track, |it| it.scale.is_some(), |it| it.scale),
            };
            let held = Span::of_channels(self.held_on(track)).rounded_up();
            (track, played.max(held))
        };
        self.tracks().into_iter().map(span_of).collect()
    }

    /// Goes through the layers as [`Self::played`] does, with the greatest length of one field in
    /// place of its value.
    fn most(&self, track: TrackId, is_set: fn(Channels) -> bool, length: fn(Span) -> f32) -> f32 {
        let is_any_negative = self.layers.iter().any(Layer::is_negative);
        // Each depth has its length so far, and the sum of the weights.
        let mut sums = SmallVec::<[Option<(f32, f32)>; 4]>::new();
        for layer in &self.layers {
            let new = match &layer.run {
                Some(run) => {
                    (is_set(run.motion.sample(track, 0.0))).then(|| length(run.motion.span(track)))
                }
                None => sums.pop().flatten().map(|it| it.0),
            };
            sums.resize(usize::from(layer.depth) + 1, None);
            let (Some(new), sum) = (new, &mut sums[usize::from(layer.depth)]) else {
                continue;
            };
            let (old, before) = sum.unwrap_or_default();
            let total = before + layer.weight.to;
            let share = layer.weight.to / total;
            let most = match layer.mix {
                Mix::Add => old + new * layer.gain(),
                _ if is_any_negative && share.is_finite() => {
                    old * (1.0 - share).abs() + new * share.abs()
                }
                _ => old.max(new),
            };
            *sum = Some((most, total));
        }
        sums.first().copied().flatten().map_or(0.0, |it| it.0)
    }
}
