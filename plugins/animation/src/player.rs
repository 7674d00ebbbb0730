//! The component that says what an instance plays.

use alloc::sync::Arc;
use core::time::Duration;

use bevy_animation::AnimationClip;
use bevy_asset::{AssetId, Handle};
use bevy_ecs::prelude::*;
use bevy_lineage_model::{
    ReflectMemberComponent,
    internal::{Motion, Playback, ReflectSavedAs, Run},
};
use bevy_reflect::{FromType, Reflect, std_traits::ReflectDefault};
use bevy_time::{Time, Virtual};

use crate::handover;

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
    /// Set by `play`, until that has been carried out.
    #[reflect(ignore, clone)]
    fade: Option<Duration>,
    /// What it played before that. Bevy needs it if the instance is unfolded during the fade.
    #[reflect(ignore, clone)]
    pub(crate) former_clip: Option<Handle<AnimationClip>>,
    /// `None` until it has begun at its offset.
    #[reflect(ignore, clone)]
    pub(crate) progress: Option<Progress>,
    /// Whether `ClipFinished` has been triggered, which a load must not do again.
    #[reflect(default)]
    pub(crate) ended: bool,
    /// Of a saved player: Bevy plays a graph of the game's, until this player is changed.
    #[reflect(default)]
    pub(crate) yielded: bool,
}

/// Where a player was in its clip when it last changed.
#[derive(Clone)]
pub(crate) struct Progress {
    /// The clip and the offset that it had then. Reflection can change them without our knowing.
    source: (AssetId<AnimationClip>, u32),
    pub(crate) since: Duration,
    pub(crate) run: Run,
    /// No other progress has it.
    pub(crate) serial: u64,
}

impl core::fmt::Debug for Progress {
    fn fmt(&self, formatter: &mut core::fmt::Formatter) -> core::fmt::Result {
        write!(formatter, "{} s at {:?}", self.run.position, self.since)
    }
}

impl Progress {
    fn position_at(&self, now: Duration) -> f64 {
        self.run.position_after(now.saturating_sub(self.since))
    }

    fn is_finished_at(&self, now: Duration) -> bool {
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
            saved.yielded |= entity.is_some_and(|it| handover::has_yielded(world, it));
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
            fade: None,
            former_clip: None,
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
    pub fn play(&mut self, clip: Handle<AnimationClip>, fade: Duration) -> &mut Self {
        // A clip that it has not begun yet is not faded out.
        let former_clip = self
            .fade
            .map_or(Some(self.clip.clone()), |_| self.former_clip.take());
        *self = Self {
            former_clip,
            speed: self.speed,
            fade: Some(fade),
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

    fn pace(&self) -> f32 {
        if self.paused { 0.0 } else { self.speed }
    }

    /// Whether a playback is what [`Self::follow`] has made of this player as it is now.
    #[inline]
    pub(crate) fn has_led_to(&self, playback: &Playback) -> bool {
        self.current().is_some_and(|Progress { since, run, .. }| {
            (*since, run.speed, run.repeats) == (playback.since, self.pace(), !self.once)
                && playback.main.as_ref().is_some_and(|main| {
                    main.position == run.position && Arc::ptr_eq(&main.motion, &run.motion)
                })
        })
    }

    /// Makes a playback go on from a moment as the player says.
    pub(crate) fn follow(
        &mut self,
        playback: &mut Playback,
        motion: Arc<Motion>,
        now: Duration,
        serial: u64,
    ) {
        playback.advance_to(now);
        if let Some(fade) = self.fade.take() {
            playback.former = playback.main.take();
            let is_faded = playback.former.is_some() && !fade.is_zero();
            playback.former_weight = is_faded.into();
            playback.fade_rate = if is_faded {
                fade.as_secs_f32().recip()
            } else {
                0.0
            };
        }
        let mut run = Run {
            motion,
            position: self
                .current()
                .map_or(self.offset.into(), |it| it.position_at(now)),
            speed: self.pace(),
            repeats: !self.once,
        };
        run.position = run.position_after(Duration::ZERO);
        if let Some(former) = &mut playback.former
            && (self.paused || former.speed == 0.0)
            && playback.main.is_some()
        {
            former.speed = run.speed;
        }
        playback.main = Some(run.clone());
        let progress = Progress {
            source: self.source(),
            since: now,
            run,
            serial,
        };
        self.ended &= progress.is_finished_at(now);
        self.progress = Some(progress);
    }
}
