//! Keeps observers from re-basing or refreshing an instance that is only half there.
//!
//! Bevy applies an observer's commands after each insert, in the middle of our work on an instance.
//! Most of them need nothing from us. Those that would start such work again wait for its end.

use alloc::collections::VecDeque;

use bevy_ecs::{archetype::ArchetypeId, change_detection::Tick, prelude::*};
use bevy_lineage_groups::internal::reclaim;

use super::ownership::Stamp;

type Job = Box<dyn FnOnce(&mut World) + Send + Sync>;

#[derive(Resource, Default)]
pub(super) struct Underway {
    depth: usize,
    /// When the outermost work began.
    since: Tick,
    postponed: VecDeque<Job>,
    afterwards: Option<fn(&mut World)>,
}

/// Runs work on instances, in change ticks that no system shares with it.
pub(super) fn hand_out(world: &mut World, work: impl FnOnce(&mut World)) {
    let now = world.change_tick();
    let mut underway = world.resource_mut::<Underway>();
    underway.depth += 1;
    if underway.depth == 1 {
        underway.since = now;
        reclaim(world);
    }
    world.increment_change_tick();
    work(world);
    world.increment_change_tick();

    let mut underway = world.resource_mut::<Underway>();
    underway.depth -= 1;
    let afterwards = underway.afterwards.filter(|_| underway.depth == 0);
    if underway.depth == 0 && !underway.postponed.is_empty() {
        // Taken out, so that the jobs run one after another and not each inside the last.
        for job in core::mem::take(&mut underway.postponed) {
            job(world);
        }
    }
    if let Some(afterwards) = afterwards {
        afterwards(world);
    }
}

/// Has a function called each time that work on instances has ended. There is room for one.
pub fn call_after_work(world: &mut World, afterwards: fn(&mut World)) {
    world.resource_mut::<Underway>().afterwards = Some(afterwards);
}

/// Runs `job` now, or else as soon as the present `hand_out` is over.
pub fn when_idle(world: &mut World, job: impl FnOnce(&mut World) + Send + Sync + 'static) {
    let mut underway = world.resource_mut::<Underway>();
    if underway.depth == 0 {
        return job(world);
    }
    underway.postponed.push_back(Box::new(job));
}

/// Whether some instance is half spawned or half synced.
pub fn is_underway(world: &World) -> bool {
    world.resource::<Underway>().depth > 0
}

/// Whether the present work has reached an entity, or has set it aside empty.
pub(super) fn is_being_handed_out(world: &World, entity: Entity) -> bool {
    let (since, now) = (world.resource::<Underway>().since, world.read_change_tick());
    let is_empty = (world.entities().get_spawned(entity))
        .is_ok_and(|it| it.archetype_id == ArchetypeId::EMPTY);
    is_underway(world)
        && (is_empty
            || Stamp::of(world, entity).is_some_and(|it| it.tick.is_newer_than(since, now)))
}
