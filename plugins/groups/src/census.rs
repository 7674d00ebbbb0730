//! Hands the pool to the largest groups.
//!
//! Most entities get their marker when they are spawned. The others are found by a *census*: each
//! kind of group lists its unmarked members, and the groups are served from the largest down. If
//! the pool is empty, a much smaller group gives its marker up.
//!
//! A census reads every unmarked entity. So the next one waits until enough entities have arrived
//! to pay for that.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_support::internal::settings;
use bevy_platform::collections::HashMap;

use crate::{
    marker::{carriers, unmark},
    pool::{
        Arrivals, GroupKey, MarkerPool, Markers, acquire, displace, mark, note_arrivals, publish,
    },
    room::Kind,
    settings::GroupSettings,
};

/// A census waits until the arrivals are one in this many of the entities that the last one left
/// unmarked, which keeps its cost constant per arrival.
const CENSUS_RATIO: usize = 8;
/// A group takes the marker of one this many times smaller. Near-equals would trade it for ever.
const EVICTION_RATIO: usize = 2;

/// The unmarked members of groups, as a [`Grouping`] finds them.
#[derive(Default)]
pub struct Candidates(HashMap<GroupKey, (Kind, Vec<Entity>)>);

impl Candidates {
    /// Reports entities that belong to a group and do not carry its marker.
    pub fn add(&mut self, key: GroupKey, kind: Kind, entities: impl IntoIterator<Item = Entity>) {
        let (_, members) = self.0.entry(key).or_insert((kind, Vec::new()));
        members.extend(entities);
    }
}

/// Finds the unmarked members of one kind of group.
pub type Grouping = fn(&mut World, &mut Candidates);

#[derive(Resource, Default)]
pub(crate) struct Census {
    groupings: Vec<Grouping>,
    left_unmarked: usize,
    /// The frames in which groups have waited for a marker, since the last census.
    waited: AtomicUsize,
}

impl Census {
    fn is_due(&self, pool: &MarkerPool) -> bool {
        let arrivals = pool.arrivals.saturating_add(self.waited.load(Relaxed));
        arrivals > 0 && arrivals >= self.left_unmarked.div_ceil(CENSUS_RATIO)
    }
}

/// Includes a kind of group in every census.
pub fn register_grouping(world: &mut World, grouping: Grouping) {
    world.resource_mut::<Census>().groupings.push(grouping);
}

pub(crate) fn has_work(
    pool: Res<MarkerPool>,
    census: Res<Census>,
    markers: Option<Res<Markers>>,
) -> bool {
    // Groups also shrink unannounced, so those that wait get their turn in the end.
    census
        .waited
        .fetch_add(usize::from(census.left_unmarked > 0), Relaxed);
    census.is_due(&pool)
        || pool.is_short_of_room
        || !pool.retired.is_empty()
        || markers.is_some_and(|it| it.in_use() != pool.in_use())
}

pub(crate) fn regroup(world: &mut World) {
    publish(&mut world.into());
    if core::mem::take(&mut world.resource_mut::<MarkerPool>().is_short_of_room) {
        retire_empty(world);
    }
    let freed = free_retired(world);
    if world.resource::<Census>().left_unmarked > 0 {
        note_arrivals(world, freed);
    }
    if !world.resource::<Census>().is_due(world.resource()) {
        return;
    }
    world.resource_mut::<MarkerPool>().arrivals = 0;
    *world.resource_mut::<Census>().waited.get_mut() = 0;
    let _span = tracing::debug_span!("regroup").entered();

    let mut candidates = Candidates::default();
    for grouping in world.resource::<Census>().groupings.clone() {
        grouping(world, &mut candidates);
    }
    let left_unmarked = mark_largest(world, candidates);
    world.resource_mut::<Census>().left_unmarked = left_unmarked;
}

/// Returns the number of candidates that stay unmarked.
fn mark_largest(world: &mut World, candidates: Candidates) -> usize {
    let settings = settings::<GroupSettings>(world);
    let mut groups: Vec<_> = candidates.0.into_iter().collect();
    groups.sort_unstable_by_key(|(key, (_, members))| (core::cmp::Reverse(members.len()), *key));

    let mut holders = None;
    let mut left_unmarked = 0;
    for (key, (kind, members)) in groups {
        let pool = world.resource::<MarkerPool>();
        let first = members
            .first()
            .and_then(|&first| world.get_entity(first).ok());
        let arrivals = Arrivals {
            count: members.len(),
            kind,
            base_marker: first.and_then(|first| pool.base_marker(first.archetype())),
        };
        let mut marker = None;
        if pool.get(key).is_some() || pool.repays(key, members.len(), &settings) {
            marker = acquire(world, key, arrivals).or_else(|| {
                let holders = holders.get_or_insert_with(|| holders_by_size(world));
                left_unmarked += evict_smaller(world, holders, members.len())?;
                acquire(world, key, arrivals)
            });
        }
        left_unmarked += members
            .iter()
            .filter(|&&entity| !marker.is_some_and(|marker| mark(world, entity, marker)))
            .count();
    }
    left_unmarked
}

/// Takes the markers from the bases without instances, so that others can use their room.
fn retire_empty(world: &mut World) {
    for (size, key) in holders_by_size(world) {
        if size == 0 && matches!(key, GroupKey::Base(_)) {
            displace(world, key);
        }
    }
}

/// The groups that could give up their marker, the smallest last.
fn holders_by_size(world: &World) -> Vec<(usize, GroupKey)> {
    let markers = world.resource::<MarkerPool>();
    let mut holders: Vec<_> = markers
        .holders()
        .map(|key| (markers.marked_count(key, world.archetypes()), key))
        .collect();
    holders.sort_unstable_by(|a, b| b.cmp(a));
    holders
}

/// Frees the marker of the smallest holder, if that is much smaller than `size`. Returns its size.
fn evict_smaller(
    world: &mut World,
    holders: &mut Vec<(usize, GroupKey)>,
    size: usize,
) -> Option<usize> {
    let (evicted, key) = holders.pop_if(|(held, _)| *held * EVICTION_RATIO < size)?;
    displace(world, key);
    free_retired(world);
    Some(evicted)
}

/// Takes retired markers off their entities and returns them to the pool. Returns their number.
fn free_retired(world: &mut World) -> usize {
    let mut pool = world.resource_mut::<MarkerPool>();
    pool.still_carried = 0;
    let retired = core::mem::take(&mut pool.retired);
    for &marker in &retired {
        strip(world, marker);
        world.resource_mut::<MarkerPool>().free.push(marker);
    }
    retired.len()
}

fn strip(world: &mut World, marker: ComponentId) {
    let entities: Vec<Entity> = carriers(world.archetypes(), marker)
        .flat_map(|archetype| archetype.entities().iter().map(|entity| entity.id()))
        .collect();
    for entity in entities {
        unmark(world, entity, marker);
    }
}
