//! Fires the events of clips, and tells when one ends.
//!
//! Each player has at most one *appointment*, for its next event. So a frame meets only the players
//! to which something happens in it.

use alloc::collections::BinaryHeap;
use core::{cmp::Reverse, time::Duration};

use bevy_animation::AnimationClip;
use bevy_asset::Handle;
use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::{Carrier, base_of};

use crate::{
    ClipPlayer, clips::Clips, compat::ClipEvent, director::Director, fits::Fits,
    handover::is_played_by_bevy, player::Progress, staying::entity_of,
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
    fn player<'w>(&self, world: &'w World) -> Option<&'w ClipPlayer> {
        let is_current = |it: &&ClipPlayer| {
            it.progress
                .as_ref()
                .is_some_and(|it| it.serial == self.serial)
        };
        world.get(self.entity).filter(is_current)
    }
}

/// A run, told in the direction in which it goes, and without wrapping at the clip's end.
struct Course<'a> {
    progress: &'a Progress,
    events: &'a [ClipEvent],
    duration: f64,
}

impl<'a> Course<'a> {
    fn new(progress: &'a Progress, events: &'a [ClipEvent]) -> Self {
        let duration = progress.run.motion.duration.into();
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

    /// A single pose has nothing to repeat.
    fn repeats(&self) -> bool {
        self.progress.run.repeats && self.duration > 0.0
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
        let first_round = if self.repeats() {
            (start / self.duration).floor()
        } else {
            0.0
        };
        let all = (0..count * (1 + usize::from(self.repeats()))).map(move |index| {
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
    fn next_due(&self, moment: Duration, tells_end: bool) -> Option<Duration> {
        let reached = self.reached_at(moment);
        let end = (tells_end && !self.progress.run.repeats).then_some(self.duration);
        let next = self.events_from(reached).next().map(|it| it.0).or(end)?;
        // A moment early, so that rounding cannot make it a frame late.
        let wait = Duration::try_from_secs_f64((next - reached).max(0.0) / self.speed()).ok()?;
        moment.checked_add(wait.saturating_sub(Duration::from_micros(1)))
    }
}

#[derive(Default)]
pub(crate) struct Calendar {
    appointments: BinaryHeap<Reverse<Appointment>>,
    /// The same for the ends of fades, at which the player has to be followed again.
    fade_ends: BinaryHeap<Reverse<Appointment>>,
    /// Their number after the void ones were last taken out.
    swept: usize,
    due: Vec<Appointment>,
}

fn pop_due(heap: &mut BinaryHeap<Reverse<Appointment>>, now: Duration) -> Option<Appointment> {
    heap.peek().filter(|next| next.0.due <= now)?;
    heap.pop().map(|it| it.0)
}

/// The entity on which we fire an event of a player's clip. `None` if that is left to Bevy.
fn target_of(
    world: &World,
    fits: &mut Fits,
    (root, has_yielded): (Entity, bool),
    event: &ClipEvent,
) -> Option<Entity> {
    let is_folded = world.get::<Carrier>(root).is_some();
    (is_folded || !has_yielded).then_some(())?;
    let Some(track) = event.target else {
        return (!is_played_by_bevy(world, root, false)).then_some(root);
    };
    match (!is_folded)
        .then(|| entity_of(world, root, track))
        .flatten()
    {
        Some(bone) => (!is_played_by_bevy(world, root, true)).then_some(bone),
        None => (fits.has_track(world, base_of(world, root)?, track)).then_some(root),
    }
}

impl Calendar {
    /// For a player that has just changed.
    pub(crate) fn enter(&mut self, entity: Entity, player: &ClipPlayer, clips: &Clips) {
        if let Some(&Progress { since, serial, .. }) = player.progress.as_ref() {
            self.book((entity, player), clips, (serial, since));
            let at = |due| {
                Reverse(Appointment {
                    due,
                    entity,
                    serial,
                    fired: since,
                })
            };
            self.fade_ends.extend(player.fade_end().map(at));
        }
    }

    fn book(
        &mut self,
        (entity, player): (Entity, &ClipPlayer),
        clips: &Clips,
        (serial, fired): (u64, Duration),
    ) {
        let next = player.runs().filter_map(|(clip, progress)| {
            let is_main = clip == player.clip();
            (progress.lasts_until(fired) && !(is_main && player.ended)).then_some(())?;
            Course::new(progress, &clips.get(clip.id())?.events).next_due(fired, is_main)
        });
        let at = |due| {
            Reverse(Appointment {
                due,
                entity,
                serial,
                fired,
            })
        };
        self.appointments.extend(next.min().map(at));
    }

    pub(crate) fn next_due(&self) -> Option<Duration> {
        let heaps = [&self.appointments, &self.fade_ends];
        heaps
            .into_iter()
            .filter_map(|it| Some(it.peek()?.0.due))
            .min()
    }

    /// Adds the players that have a fade which ends by a moment.
    pub(crate) fn take_fade_ends(
        &mut self,
        world: &World,
        now: Duration,
        players: &mut Vec<Entity>,
    ) {
        let due = core::iter::from_fn(|| pop_due(&mut self.fade_ends, now));
        players.extend(
            due.filter(|it| it.player(world).is_some())
                .map(|it| it.entity),
        );
    }

    pub(crate) fn fire(&mut self, world: &mut World, director: &mut Director) {
        if self.appointments.len() + self.fade_ends.len() > self.swept * 2 + 1024 {
            self.appointments.retain(|it| it.0.player(world).is_some());
            self.fade_ends.retain(|it| it.0.player(world).is_some());
            self.swept = self.appointments.len() + self.fade_ends.len();
        }
        let mut due = core::mem::take(&mut self.due);
        due.extend(core::iter::from_fn(|| {
            pop_due(&mut self.appointments, director.frame.end)
        }));
        for appointment in due.drain(..) {
            self.keep(world, director, &appointment);
        }
        self.due = due;
    }

    fn keep(
        &mut self,
        world: &mut World,
        director: &mut Director,
        appointment: &Appointment,
    ) -> Option<()> {
        let (entity, mut player) = (appointment.entity, appointment.player(world)?.clone());
        let Director {
            clips, fits, frame, ..
        } = director;
        let (mut left, mut has_ended) = (1.0, false);
        for (clip, progress) in player.runs().filter(|it| it.1.lasts_until(frame.start)) {
            let (weight, is_main) = (progress.weight_at(frame.end) * left, clip == player.clip());
            left -= weight;
            let course = Course::new(progress, &clips.get(clip.id())?.events);
            let (mut start, end) = (
                course.reached_at(appointment.fired),
                course.reached_at(frame.end),
            );
            let is_over = !course.repeats() && end >= course.duration;
            has_ended = is_main
                && is_over
                && !progress.run.repeats
                && !player.ended
                && course.speed() > 0.0;
            // A frame that is longer than a loop fires each event once.
            if course.repeats() {
                start = start.max(end - course.duration);
            }
            let is_spent = if is_main {
                player.ended
            } else {
                start > 0.0 && start >= course.duration && !course.repeats()
            };
            let events = course
                .events_from(start)
                .take_while(|it| is_over || it.0 < end);
            for (_, event) in events.filter(|_| !is_spent && course.speed() > 0.0) {
                if let Some(target) = target_of(world, fits, (entity, player.yielded), event)
                    && (weight != 0.0 || event.target.is_none())
                {
                    (event.fire)(&mut world.commands(), target, event.time, weight);
                }
            }
        }
        if has_ended {
            player.end(frame.end);
            (world
                .get_mut::<ClipPlayer>(entity)?
                .bypass_change_detection())
            .end(frame.end);
            let clip = player.clip().clone();
            world.commands().trigger(ClipFinished { entity, clip });
        }
        self.book((entity, &player), clips, (appointment.serial, frame.end));
        Some(())
    }
}
