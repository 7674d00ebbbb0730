//! The clips that a player fades out, with the weights that Bevy's `AnimationTransitions` gives them.

use core::time::Duration;

use bevy_animation::AnimationClip;
use bevy_asset::Handle;
use bevy_lineage_model::internal::Weight;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

use super::Progress;
use crate::clips::ClipId;

#[derive(Reflect, Clone, Debug, Default)]
#[reflect(Default, Clone, Debug)]
#[type_path = "bevy_lineage"]
#[type_name = "FadingClip"]
pub(crate) struct Fade {
    pub(crate) clip: Handle<AnimationClip>,
    pub(crate) speed: f32,
    /// Where it is in its clip, unless `progress` tells.
    pub(super) offset: f32,
    pub(super) once: bool,
    /// Its share of what the newer fades leave. `None` until the `play` that began it is carried out.
    pub(super) weight: Option<f32>,
    /// How long a weight of one takes to fall to zero.
    pub(crate) seconds: f32,
    #[reflect(ignore, clone)]
    pub(crate) progress: Option<Progress>,
    /// Whether the playback has it. One that ends in the frame is kept only for its events.
    #[reflect(ignore)]
    pub(super) is_layer: bool,
}

impl Fade {
    pub(super) fn is_finite(&self) -> bool {
        let numbers = [
            self.speed,
            self.offset,
            self.seconds,
            self.weight.unwrap_or(0.0),
        ];
        numbers.iter().all(|it| it.is_finite())
    }

    /// Its weight from now on.
    pub(super) fn course(&self, is_halted: bool) -> Weight {
        let from = self.weight.unwrap_or(0.0).clamp(0.0, 1.0);
        let rate = (from * self.seconds).recip();
        match rate {
            _ if !rate.is_finite() || rate < 0.0 => Weight::steady(0.0),
            _ if is_halted => Weight::steady(from),
            _ => Weight {
                from,
                to: 0.0,
                rate,
            },
        }
    }
}

/// Brings the offsets and the weights up to a moment, and drops the fades that have ended by then.
pub(super) fn advance(fades: &mut Vec<Fade>, now: Duration) {
    fades.retain_mut(|fade| {
        if let Some(progress) = &fade.progress {
            fade.offset = progress.position_at(now) as f32;
            fade.weight = fade.weight.map(|_| progress.weight_at(now));
        }
        fade.weight != Some(0.0)
    });
}

/// Lets each new fade begin with the share of the pose that its clip has had. A clip that is played
/// again stops fading. `main` is the newest.
pub(super) fn begin(fades: &mut Vec<Fade>, main: ClipId) {
    let (mut shares, mut left) = (smallvec::SmallVec::<[(ClipId, f32); 4]>::new(), 1.0);
    for fade in fades.iter().rev() {
        if let Some(weight) = fade.weight {
            shares.push((fade.clip.id(), weight * left));
            left -= weight * left;
        }
    }
    for fade in fades.iter_mut().filter(|it| it.weight.is_none()) {
        // A clip that was replaced before its first frame counts in full.
        let unknown = core::mem::replace(&mut left, 1.0);
        let known = shares.iter().find(|it| it.0 == fade.clip.id());
        fade.weight = Some(known.map_or(unknown, |it| it.1));
        shares.extend(fade.weight.map(|it| (fade.clip.id(), it)));
    }
    for index in (0..fades.len()).rev() {
        let clip = fades[index].clip.id();
        if clip == main || fades[index + 1..].iter().any(|it| it.clip.id() == clip) {
            fades.remove(index);
        }
    }
}
