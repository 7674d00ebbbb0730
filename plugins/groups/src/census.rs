//! Hands the pool to the largest groups.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_platform::collections::HashMap;

use crate::{
    GroupSettings, Markers,
    marker::{carriers, mark, unmark},
    pool::{GroupKey, MarkerPool, acquire},
};

/// A census waits until the arrivals are one in this many of the entities that the last one left
/// unmarked, which keeps its cost constant per arrival.
const CENSUS_RATIO: usize = 8;
/// A group takes the marker of one this many times smaller. Near-equals would trade it for ever.
const EVICTION_RATIO: usize = 2;

/// The unmarked members of groups, as a [`Grouping`] finds them.
#[derive(Default)]
pub struct Candidates(HashMap<GroupKey, Vec<Entity>>);

impl Candidates {
    /// Reports entities that belong to a group and do not carry its marker.
    pub fn add(&mut self, key: GroupKey, entities: impl IntoIterator<Item = Entity>) {
        self.0.entry(key).or_default().extend(entities);
    }
}

/// Finds the unmarked members of one kind of group.
pub type Grouping = fn(&mut World, &mut Candidates);

#[derive(Resource, Default)]
pub(crate) struct Census {
    groupings: Vec<Grouping>,
    arrivals: usize,
    left_unmarked: usize,
}

/// Includes a kind of group in every census.
pub fn register_grouping(world: &mut World, grouping: Grouping) {
    world.resource_mut::<Census>().groupings.push(grouping);
}

/// Tells that `count` entities joined a group without its marker, which brings a census nearer.
pub fn note_arrivals(world: &mut World, count: usize) {
    world.resource_mut::<Census>().arrivals += count;
}

pub(crate) fn regroup(world: &mut World) {
    let freed = free_retired(world);
    let mut census = world.resource_mut::<Census>();
    // Groups also shrink unannounced, so those that wait get their turn in the end.
    if census.left_unmarked > 0 {
        census.arrivals += 1 + freed;
    }
    if census.arrivals == 0 || census.arrivals * CENSUS_RATIO < census.left_unmarked {
        return;
    }
    census.arrivals = 0;
    let _span = tracing::debug_span!("regroup").entered();

    let mut candidates = Candidates::default();
    for grouping in census.groupings.clone() {
        grouping(world, &mut candidates);
    }
    let left_unmarked = mark_largest(world, candidates);
    world.resource_mut::<Census>().left_unmarked = left_unmarked;
}

/// Returns the number of candidates that stay unmarked.
fn mark_largest(world: &mut World, candidates: Candidates) -> usize {
    let min_size = world.resource::<GroupSettings>().min_group_size;
    let mut groups: Vec<_> = candidates.0.into_iter().collect();
    groups.sort_unstable_by_key(|(key, members)| (core::cmp::Reverse(members.len()), *key));

    let mut holders = None;
    let mut left_unmarked = 0;
    for (key, members) in groups {
        let mut marker = world.resource::<Markers>().get(key);
        if marker.is_none() && members.len() >= min_size {
            marker = acquire(world, key).or_else(|| {
                let holders = holders.get_or_insert_with(|| holders_by_size(world));
                left_unmarked += evict_smaller(world, holders, members.len())?;
                acquire(world, key)
            });
        }
        left_unmarked += members
            .iter()
            .filter(|&&entity| !marker.is_some_and(|marker| mark(world, entity, marker)))
            .count();
    }
    left_unmarked
}

/// The groups that could give up their marker, the smallest last.
fn holders_by_size(world: &World) -> Vec<(usize, GroupKey)> {
    let markers = world.resource::<Markers>();
    let mut holders: Vec<_> = markers
        .holders()
        .map(|(key, _)| (markers.marked_count(key, world.archetypes()), key))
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
    world.resource_mut::<Markers>().retire(key);
    free_retired(world);
    Some(evicted)
}

/// Takes retired markers off their entities and returns them to the pool. Returns their number.
fn free_retired(world: &mut World) -> usize {
    let retired = world.resource_mut::<Markers>().take_retired();
    for &marker in &retired {
        strip(world, marker);
        world.resource_mut::<Markers>().set_free(marker);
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
