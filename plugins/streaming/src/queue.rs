//! Cuts the work on entities into slices that fit the time that is left.

use alloc::collections::VecDeque;
use core::time::Duration;

use bevy_ecs::prelude::*;
use bevy_lineage_support::internal::settings;
use bevy_platform::{cell::SyncCell, time::Instant};
use tracing::error;

use crate::{StreamProgress, StreamingSettings, StreamingStats, nearby, stream};

/// A slice aims at this share of the budget, so one that takes twice as long overruns it little.
const SLICES_PER_FRAME: u32 = 8;

/// Work that can stop after any step.
pub trait Work: Send + 'static {
    /// Whether it can do nothing in this frame. The streams behind it are served meanwhile.
    fn must_wait(&mut self, _world: &mut World) -> bool {
        false
    }

    /// Takes at most `steps` steps. Returns whether it is done, or why it cannot go on.
    fn advance(&mut self, world: &mut World, steps: usize) -> Result<bool, String>;

    /// How far it has come.
    fn progress(&self) -> StreamProgress;
}

struct Job {
    stream: Entity,
    work: SyncCell<Box<dyn Work>>,
    /// The steps of the last slice, and the time of each.
    pace: Option<(usize, Duration)>,
}

#[derive(Resource, Default)]
pub(crate) struct Queue(VecDeque<Job>);

/// Whether the work of [`serve_rest`] is unfinished. It then keeps half of the budget.
#[derive(Resource)]
struct WaitsBehind(bool);

/// Spends what the streams have left of this frame's budget on work that never ends for good. `step`
/// returns `false` if there was nothing to do.
pub fn serve_rest(world: &mut World, mut step: impl FnMut(&mut World) -> bool) {
    let budget = settings::<StreamingSettings>(world).time_per_frame;
    let left = budget.saturating_sub(
        world
            .get_resource::<StreamingStats>()
            .map_or(Duration::ZERO, |it| it.time),
    );
    let (start, mut spent, mut longest) = (Instant::now(), Duration::ZERO, Duration::ZERO);
    let mut is_unfinished = !budget.is_zero();
    while is_unfinished && spent + longest <= left {
        is_unfinished = step(world);
        if is_unfinished {
            let before = core::mem::replace(&mut spent, start.elapsed());
            longest = longest.max(spent - before);
        }
    }
    world.get_resource_or_insert_with(|| WaitsBehind(false)).0 = is_unfinished;
    if let Some(mut stats) = world
        .get_resource_mut::<StreamingStats>()
        .filter(|_| !spent.is_zero())
    {
        stats.time += spent;
    }
}

pub(crate) fn enqueue(world: &mut World, stream: Entity, work: impl Work) {
    let Some(mut queue) = world.get_resource_mut::<Queue>() else {
        error!("Nothing is streamed in this world. Add `StreamingPlugin` or `LineagePlugins`.");
        _ = world.try_despawn(stream);
        return;
    };
    queue.0.push_back(Job {
        stream,
        work: SyncCell::new(Box::new(work)),
        pace: None,
    });
}

/// It also runs once after its last stream, to set the time back.
pub(crate) fn has_work(world: &World) -> bool {
    let _span = tracing::debug_span!("stream_entities").entered();
    !world.resource::<Queue>().0.is_empty()
        || (world.get_resource::<StreamingStats>()).is_some_and(|it| !it.time.is_zero())
        || nearby::has_work(world)
}

pub(crate) fn serve(world: &mut World, mut nearby: Local<nearby::Memory>) {
    let _span = tracing::debug_span!("stream_entities").entered();
    let is_shared =
        (world.get_resource_mut::<WaitsBehind>()).is_some_and(|mut it| core::mem::take(&mut it.0));
    let (start, budget) = (
        Instant::now(),
        settings::<StreamingSettings>(world).time_per_frame / (1 + u32::from(is_shared)),
    );
    let (mut spent, mut has_worked) = (Duration::ZERO, false);
    // What the player is about to walk into comes first, and leaves the streams at least half.
    if nearby::has_work(world) {
        let sharers = 1 + u32::from(!world.resource::<Queue>().0.is_empty());
        nearby::serve(world, &mut nearby, start, budget / sharers);
        spent = start.elapsed();
    }
    let mut waiting = Vec::new();
    while (spent < budget || !(has_worked || budget.is_zero()))
        && let Some(mut job) = world.resource_mut::<Queue>().0.pop_front()
    {
        if stream::is_cancelled(world, job.stream) {
            continue;
        }
        if job.work.get().must_wait(world) {
            waiting.push(job);
            continue;
        }
        let left = budget.saturating_sub(spent);
        if has_worked && job.pace.is_some_and(|(_, step)| step > left) {
            world.resource_mut::<Queue>().0.push_front(job);
            break;
        }
        // Slices grow slowly, since a few quick steps say little of the next.
        let steps = job.pace.map_or(1, |(last, step)| {
            let fitting = left.min(budget / SLICES_PER_FRAME).div_duration_f64(step);
            (fitting as usize).clamp(1, last * 2)
        });
        let result = job.work.get().advance(world, steps);
        job.pace = Some((
            steps,
            start.elapsed().saturating_sub(spent).div_f64(steps as f64),
        ));

        stream::report(world, job.stream, job.work.get().progress());
        match result {
            Ok(false) => world.resource_mut::<Queue>().0.push_front(job),
            ended => stream::end(world, job.stream, ended.map(drop)),
        }
        (spent, has_worked) = (start.elapsed(), true);
    }
    for job in waiting.into_iter().rev() {
        world.resource_mut::<Queue>().0.push_front(job);
    }
    if let Some(mut stats) = world.get_resource_mut::<StreamingStats>() {
        stats.time = spent;
    }
}
