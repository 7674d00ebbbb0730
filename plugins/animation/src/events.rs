//! Fires the events of clips, and tells when one ends.
//!
//! Each player has at most one *appointment*, for its next event. So a frame meets only the players
//! to which something happens in it.

use alloc::collections::BinaryHeap;
use core::{cmp::Reverse, time::Duration};

use bevy_animation::AnimationClip;
use bevy_asset::Handle;
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::Playback;
use bevy_lineage_prefab::internal::Carrier;

use crate::{
    ClipPlayer,
    clips::{Clip, Clips},
    compat::ClipEvent,
    player::Progress,
};

/// Triggered on an entity whose [`ClipPlayer`] plays [once](ClipPlayer::once) and has reached the
/// end.
#[derive(EntityEvent, Clone, Debug)]
#[non_exhaustive]
pub struct ClipFinished {
    /// The entity that has the player.
    pub entity: Entity,
    /// The clip that has ended.
    pub clip: Handle<AnimationClip>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Appointment {
    due: Duration,
    entity: Entity,
    /// The serial number of the player's progress. The appointment is void once that changes.
    serial: u64,
    /// The moment up to which events have been fired.
    fired: Duration,
}

impl Appointment {
    fn player<'w>(&self, world: &'w World) -> Option<(&'w ClipPlayer, &'w Progress)> {
        let player = world.get::<ClipPlayer>(self.entity)?;
        Some((
            player,
            player
                .progress
                .as_ref()
                .filter(|it| it.serial == self.serial)?,
        ))
    }
}

/// A run, told in the direction in which it goes, and without wrapping at the clip's end.
struct Course<'a> {
    progress: &'a Progress,
    events: &'a [ClipEvent],
    duration: f64,
}

impl<'a> Course<'a> {
    fn new(progress: &'a Progress, clip: &'a Clip) -> Self {
        let (events, duration) = (&clip.events, progress.run.motion.duration.into());
        Self {
            progress,
            events,
            duration,
        }
    }

    fn along(&self, position: f64) -> f64 {
        if self.progress.run.speed < 0.0 {
            self.duration - position
        } else {
            position
        }
    }

    fn speed(&self) -> f64 {
        self.progress.run.speed.abs().into()
    }

    fn reached_at(&self, moment: Duration) -> f64 {
        let elapsed = moment.saturating_sub(self.progress.since).as_secs_f64();
        self.along(self.progress.run.position) + self.speed() * elapsed
    }

    /// The events from a point on, for at least one whole round, each with its point.
    fn events_from(&self, start: f64) -> impl Iterator<Item = (f64, &'a ClipEvent)> {
        let (run, count) = (&self.progress.run, self.events.len());
        let first_round = if run.repeats {
            (start / self.duration).floor()
        } else {
            0.0
        };
        let all = (0..count * (1 + usize::from(run.repeats))).map(move |index| {
            let within = if run.speed < 0.0 {
                count - 1 - index % count
            } else {
                index % count
            };
            let (event, round) = (&self.events[within], first_round + (index / count) as f64);
            (round * self.duration + self.along(event.time.into()), event)
        });
        all.skip_while(move |&(point, _)| point < start)
    }

    /// When the next thing happens after a moment.
    fn next_due(&self, moment: Duration) -> Option<Duration> {
        let reached = self.reached_at(moment);
        let end = (!self.progress.run.repeats).then_some(self.duration);
        let next = self.events_from(reached).next().map(|it| it.0).or(end)?;
        // A moment early, so that rounding cannot make it a frame late.
        let wait = Duration::try_from_secs_f64((next - reached).max(0.0) / self.speed()).ok()?;
        moment.checked_add(wait.saturating_sub(Duration::from_micros(1)))
    }
}

#[derive(Default)]
pub(crate) struct Calendar {
    appointments: BinaryHeap<Reverse<Appointment>>,
    /// Their number after the void ones were last taken out.
    swept: usize,
    due: Vec<Appointment>,
}

impl Calendar {
    /// For a player that has just changed.
    pub(crate) fn enter(&mut self, entity: Entity, player: &ClipPlayer, clip: &Clip) {
        if let Some(progress) = &player.progress
            && !player.ended
        {
            self.book(entity, &Course::new(progress, clip), progress.since);
        }
    }

    fn book(&mut self, entity: Entity, course: &Course, fired: Duration) {
        let serial = course.progress.serial;
        let appointment = course.next_due(fired).map(|due| Appointment {
            due,
            entity,
            serial,
            fired,
        });
        self.appointments.extend(appointment.map(Reverse));
    }

    pub(crate) fn next_due(&self) -> Option<Duration> {
        self.appointments.peek().map(|next| next.0.due)
    }

    pub(crate) fn fire(&mut self, world: &mut World, clips: &Clips, now: Duration) {
        if self.appointments.len() > self.swept * 2 + 1024 {
            self.appointments.retain(|it| it.0.player(world).is_some());
            self.swept = self.appointments.len();
        }
        let mut due = core::mem::take(&mut self.due);
        while self
            .appointments
            .peek()
            .is_some_and(|next| next.0.due <= now)
        {
            due.extend(self.appointments.pop().map(|it| it.0));
        }
        for appointment in due.drain(..) {
            self.keep(world, clips, &appointment, now);
        }
        self.due = due;
        world.flush();
    }

    fn keep(
        &mut self,
        world: &mut World,
        clips: &Clips,
        appointment: &Appointment,
        now: Duration,
    ) -> Option<()> {
        let (entity, (player, progress)) = (appointment.entity, appointment.player(world)?);
        let (handle, progress) = (player.clip().clone(), progress.clone());
        let course = Course::new(&progress, clips.get(handle.id())?);
        let (start, end) = (course.reached_at(appointment.fired), course.reached_at(now));
        let has_ended = !progress.run.repeats && end >= course.duration;

        // Bevy fires those of an instance that is unfolded.
        if world.get::<Carrier>(entity).is_some() {
            let weight = 1.0 - world.get::<Playback>(entity)?.former_weight_at(now);
            // A frame that is longer than a loop fires each event once.
            let start = if progress.run.repeats {
                start.max(end - course.duration)
            } else {
                start
            };
            for (_, event) in course
                .events_from(start)
                .take_while(|it| has_ended || it.0 < end)
            {
                (event.fire)(&mut world.commands(), entity, event.time, weight);
            }
        }
        if has_ended {
            world
                .get_mut::<ClipPlayer>(entity)?
                .bypass_change_detection()
                .end(now);
            world.commands().trigger(ClipFinished {
                entity,
                clip: handle,
            });
        } else {
            self.book(entity, &course, now);
        }
        Some(())
    }
}
