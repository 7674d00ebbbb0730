//! The component that says what an instance plays.

mod fades;

use alloc::sync::Arc;
use core::time::Duration;

use bevy_animation::AnimationClip;
use bevy_asset::{AssetId, Handle};
use bevy_ecs::prelude::*;
use bevy_lineage_model::{
    ReflectMemberComponent,
    internal::{Layer, Mix, Motion, Playback, ReflectSavedAs, Run, Weight},
};
use bevy_reflect::{FromType, Reflect, std_traits::ReflectDefault};
use bevy_time::{Time, Virtual};

use crate::{clips::ClipId, director::Frame, graphs, handover};
pub(crate) use fades::Fade;

/// On a folded instance or a swarm's member: plays an animation clip on its parts, by virtual time.
///
/// It loops unless it is told to play [`once`](Self::once). While it plays on, it costs the CPU
/// nothing. On an instance that has its parts as entities, it drives Bevy's `AnimationPlayer`.
///
/// ```
/// # use bevy_animation::AnimationClip;
/// # use bevy_asset::Handle;
/// # use bevy_lineage_animation::ClipPlayer;
/// # use std::time::Duration;
/// # let (walk, fall) = (Handle::<AnimationClip>::default(), Handle::default());
/// let mut player = ClipPlayer::new(walk).with_speed(1.5).with_offset(0.3);
/// player.play(fall, Duration::from_millis(200)).set_once(true);
/// ```
#[derive(Component, Reflect, Clone, Debug)]
#[reflect(Component, MemberComponent, SavedAs, Default, Clone, Debug)]
#[require(Playback)]
#[type_path = "bevy_lineage"]
pub struct ClipPlayer {
    clip: Handle<AnimationClip>,
    speed: f32,
    /// The seconds into the clip at which it starts, or to which it was last sent.
    offset: f32,
    once: bool,
    paused: bool,
    /// What it played before, the oldest first.
    #[reflect(ignore, clone)]
    pub(crate) fades: Vec<Fade>,
    /// Of a saved player: the fades that were under way.
    #[reflect(default)]
    fading: Vec<Fade>,
    /// `None` until it has begun at its offset.
    #[reflect(ignore, clone)]
    pub(crate) progress: Option<Progress>,
    /// Whether `ClipFinished` has been triggered, which a load must not do again.
    #[reflect(default)]
    pub(crate) ended: bool,
    /// Whether Bevy plays a graph of the game's, until this player is changed.
    #[reflect(default)]
    pub(crate) yielded: bool,
}

/// Where a player was in its clip when it last changed.
#[derive(Clone)]
pub(crate) struct Progress {
    /// The clip and the offset that the player had then. If they differ now, reflection has started
    /// something else.
    source: (AssetId<AnimationClip>, u32),
    pub(crate) since: Duration,
    pub(crate) run: Run,
    weight: Weight,
    is_halted: bool,
    /// Only the progress of the same change of the same player has it.
    pub(crate) serial: u64,
}

impl core::fmt::Debug for Progress {
    fn fmt(&self, formatter: &mut core::fmt::Formatter) -> core::fmt::Result {
        write!(formatter, "{} s at {:?}", self.run.position, self.since)
    }
}

impl Progress {
    pub(crate) fn position_at(&self, now: Duration) -> f64 {
        self.run.position_after(now.saturating_sub(self.since))
    }

    /// Its share of what the newer fades leave.
    pub(crate) fn weight_at(&self, now: Duration) -> f32 {
        self.weight.after(now.saturating_sub(self.since))
    }

    /// Whether Bevy would still have its clip in a frame that starts at a moment.
    pub(crate) fn lasts_until(&self, start: Duration) -> bool {
        start <= self.since || self.weight_at(start) > 0.0
    }

    pub(crate) fn is_finished_at(&self, now: Duration) -> bool {
        let end = if self.run.speed < 0.0 {
            0.0
        } else {
            self.run.motion.duration
        };
        !self.run.repeats && self.position_at(now) == f64::from(end)
    }
}

/// A saved player starts where it was.
impl FromType<ClipPlayer> for ReflectSavedAs {
    fn from_type() -> Self {
        Self(|world, entity, player| {
            let player: &ClipPlayer = player.downcast_ref()?;
            let own = || {
                Some(
                    player
                        .clone()
                        .with_offset(player.seek_time(world.get_resource()?)),
                )
            };
            let mut saved =
                (entity.and_then(|it| handover::as_bevy_plays(world, it))).or_else(own)?;
            saved.yielded |= entity.is_some_and(|it| {
                handover::has_yielded(world, it) || graphs::plays_graph(world, world.entity(it))
            });
            fades::advance(
                &mut saved.fades,
                world.get_resource::<Time<Virtual>>()?.elapsed(),
            );
            saved.fading.append(&mut saved.fades);
            Some(Box::new(saved))
        })
    }
}

impl Default for ClipPlayer {
    fn default() -> Self {
        Self::new(Handle::default())
    }
}

impl ClipPlayer {
    /// Loops a clip from its start.
    pub fn new(clip: Handle<AnimationClip>) -> Self {
        Self {
            clip,
            speed: 1.0,
            offset: 0.0,
            once: false,
            paused: false,
            fades: Vec::new(),
            fading: Vec::new(),
            progress: None,
            ended: false,
            yielded: false,
        }
    }

    /// See [`set_speed`](Self::set_speed).
    #[must_use]
    pub fn with_speed(mut self, speed: f32) -> Self {
        self.set_speed(speed);
        self
    }

    /// Starts so many seconds into the clip, which keeps a crowd out of step.
    #[must_use]
    pub fn with_offset(mut self, seconds: f32) -> Self {
        self.seek_to(seconds);
        self
    }

    /// See [`set_once`](Self::set_once).
    #[must_use]
    pub fn once(mut self) -> Self {
        self.set_once(true);
        self
    }

    /// Loops a clip from its start, and fades the present one out meanwhile. The speed stays.
    ///
    /// As with Bevy's `AnimationTransitions`, earlier fades go on, and a clip that is playing or fading
    /// starts again.
    pub fn play(&mut self, clip: Handle<AnimationClip>, fade: Duration) -> &mut Self {
        let mut fades = core::mem::take(&mut self.fades);
        if clip != self.clip {
            fades.push(Fade {
                clip: self.clip.clone(),
                speed: self.speed,
                offset: self.offset,
                once: self.once,
                weight: None,
                seconds: fade.as_secs_f32(),
                progress: self.current().cloned(),
                is_layer: false,
            });
        }
        *self = Self {
            fades,
            fading: core::mem::take(&mut self.fading),
            speed: self.speed,
            ..Self::new(clip)
        };
        self
    }

    /// The speed as a multiple of the clip's own. Below zero it plays backwards.
    pub fn set_speed(&mut self, speed: f32) -> &mut Self {
        self.speed = speed;
        self
    }

    /// Whether it stays in the clip's last pose, and triggers
    /// [`ClipFinished`](crate::ClipFinished).
    pub fn set_once(&mut self, once: bool) -> &mut Self {
        self.once = once;
        self
    }

    /// Jumps to so many seconds into the clip. The events on the way do not fire.
    pub fn seek_to(&mut self, seconds: f32) -> &mut Self {
        (self.offset, self.progress) = (seconds, None);
        self
    }

    /// Holds the present pose.
    pub fn pause(&mut self) -> &mut Self {
        self.paused = true;
        self
    }

    /// Ends a pause.
    pub fn resume(&mut self) -> &mut Self {
        self.paused = false;
        self
    }

    /// The clip that it plays.
    pub fn clip(&self) -> &Handle<AnimationClip> {
        &self.clip
    }

    /// See [`set_speed`](Self::set_speed).
    pub fn speed(&self) -> f32 {
        self.speed
    }

    /// See [`pause`](Self::pause).
    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// The seconds into the clip.
    pub fn seek_time(&self, time: &Time<Virtual>) -> f32 {
        (self.current()).map_or(self.offset, |it| it.position_at(time.elapsed()) as f32)
    }

    /// Whether it plays [once](Self::set_once) and is at the end.
    pub fn is_finished(&self, time: &Time<Virtual>) -> bool {
        (self.current()).is_some_and(|it| it.is_finished_at(time.elapsed()))
    }

    /// Its offset becomes the end too, since Bevy's world serialization saves only that.
    pub(crate) fn end(&mut self, now: Duration) {
        self.ended = true;
        if let Some(position) = self.current().map(|it| it.position_at(now) as f32) {
            self.offset = position;
            let source = self.source();
            self.progress.iter_mut().for_each(|it| it.source = source);
        }
    }

    fn source(&self) -> (AssetId<AnimationClip>, u32) {
        (self.clip.id(), self.offset.to_bits())
    }

    fn current(&self) -> Option<&Progress> {
        self.progress
            .as_ref()
            .filter(|it| it.source == self.source())
    }

    pub(crate) fn is_finite(&self) -> bool {
        self.speed.is_finite() && self.offset.is_finite()
    }

    pub(crate) fn forget_progress(&mut self) {
        self.progress = None;
        self.fades.clear();
    }

    /// For when a graph of the game's takes over. Its events no longer fire.
    pub(crate) fn give_way(&mut self) {
        self.yielded = true;
        self.fades.clear();
        self.progress.iter_mut().for_each(|it| it.serial = 0);
    }

    /// The clips of the fades that a load has brought.
    pub(crate) fn saved_clips(&self) -> impl Iterator<Item = &Handle<AnimationClip>> {
        self.fading.iter().map(|it| &it.clip)
    }

    pub(crate) fn uses_any(&self, clips: &[ClipId]) -> bool {
        let faded = self.fades.iter().chain(&self.fading).map(|it| &it.clip);
        !clips.is_empty() && faded.chain([&self.clip]).any(|it| clips.contains(&it.id()))
    }

    /// The clips that it has begun, in the order of its layers: the newest fade first, and its own
    /// clip last.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (&Handle<AnimationClip>, &Progress)> + Clone {
        let fades = self.fades.iter().rev().map(|it| (&it.clip, &it.progress));
        (fades.chain([(&self.clip, &self.progress)]))
            .filter_map(|(clip, it)| Some((clip, it.as_ref()?)))
    }

    /// When the first fade ends whose clip sets other fields than its own clip. Those must be held then.
    pub(crate) fn fade_end(&self) -> Option<Duration> {
        let layout = self.progress.as_ref()?.run.motion.layout;
        let fades = self
            .fades
            .iter()
            .filter(|it| it.is_layer)
            .filter_map(|it| it.progress.as_ref());
        let ends = fades
            .filter(|it| it.run.motion.layout != layout)
            .filter_map(|it| {
                it.since
                    .checked_add(Duration::try_from_secs_f32(it.weight.rate.recip() * 0.9999).ok()?)
            });
        ends.min()
    }

    /// Whether a playback is what [`Self::follow`] has made of this player as it is now.
    #[inline]
    pub(crate) fn has_led_to(&self, playback: &Playback, is_halted: bool) -> bool {
        let pace = if self.paused || is_halted {
            0.0
        } else {
            self.speed
        };
        let main = playback.layers.last().and_then(|it| it.run.as_ref());
        self.current()
            .zip(main)
            .is_some_and(|(own @ Progress { run, .. }, main)| {
                (own.since, own.is_halted, run.speed, run.repeats)
                    == (playback.since, is_halted, pace, !self.once)
                    && main.position == run.position
                    && Arc::ptr_eq(&main.motion, &run.motion)
            })
    }

    /// Makes a playback go on from the start of a frame as the player says. `motion_of` finds those of
    /// its fades.
    pub(crate) fn follow(
        &mut self,
        playback: &mut Playback,
        (motion, mut motion_of): (
            Arc<Motion>,
            impl FnMut(&Handle<AnimationClip>) -> Option<Arc<Motion>>,
        ),
        (frame, is_halted): (Frame, bool),
        serial: u64,
    ) {
        let (source, stands) = (self.source(), self.paused || is_halted);
        let go_on = |motion,
                     (old, offset): (Option<&Progress>, f32),
                     (speed, once): (f32, bool),
                     weight| {
            let mut run = Run {
                motion,
                position: old.map_or(offset.into(), |it| it.position_at(frame.start)),
                speed: if stands { 0.0 } else { speed },
                repeats: !once,
            };
            run.position = run.position_after(Duration::ZERO);
            Progress {
                source,
                since: frame.start,
                run,
                weight,
                is_halted,
                serial,
            }
        };
        // A player that has been loaded or cloned comes without the playback that it had.
        let is_resumed = playback.layers.is_empty()
            && (!self.fading.is_empty() || self.fades.iter().any(|it| it.progress.is_some()));
        if !self.fading.is_empty() {
            self.fades.splice(0..0, core::mem::take(&mut self.fading));
        }
        fades::advance(&mut self.fades, frame.start);
        fades::begin(&mut self.fades, self.clip.id());
        self.fades.retain_mut(|fade| {
            fade.progress = motion_of(&fade.clip)
                .filter(|_| fade.is_finite())
                .map(|motion| {
                    go_on(
                        motion,
                        (fade.progress.as_ref(), fade.offset),
                        (fade.speed, fade.once),
                        fade.course(is_halted),
                    )
                });
            fade.is_layer = fade
                .progress
                .as_ref()
                .is_some_and(|it| it.weight_at(frame.end) > 0.0);
            fade.progress.is_some()
        });
        let progress = go_on(
            motion,
            (self.current(), self.offset),
            (self.speed, self.once),
            Weight::steady(1.0),
        );
        self.ended &= progress.is_finished_at(frame.start) || (is_halted && self.once);
        self.progress = Some(progress);

        let layer = |progress: &Progress, weight| Layer {
            run: Some(progress.run.clone()),
            weight,
            mix: Mix::Fade,
            depth: 0,
        };
        if is_resumed {
            let fades = (self.fades.iter().rev())
                .filter_map(|it| Some(layer(it.progress.as_ref()?, Weight::steady(it.weight?))));
            playback.replace(fades.collect(), frame.start);
        }
        let shown = self.runs().filter(|it| it.1.weight_at(frame.end) > 0.0);
        playback.replace(
            shown.map(|(_, it)| layer(it, it.weight)).collect(),
            frame.start,
        );
    }
}
