//! Which marker stands for which group.

use bevy_ecs::{
    archetype::{Archetype, Archetypes},
    component::ComponentId,
    prelude::*,
};
use bevy_platform::collections::{HashMap, HashSet};

use crate::{GroupSettings, marker};

/// Keys multiply (prefab × parent × depth), so the tables that markers split off are capped too.
const SPLITS_PER_MARKER: usize = 4;
const MIN_SPLITS: usize = 64;

/// What the entities of a group have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum GroupKey {
    /// They are this many levels below their root.
    Depth(u8),
    /// They are children of this entity.
    Parent(Entity),
    /// They are instances of this prefab or prefab part.
    Base(Entity),
}

/// The marker pool.
#[derive(Resource, Default)]
pub struct Markers {
    by_key: HashMap<GroupKey, ComponentId>,
    /// Indexed by component id.
    keys: Vec<Option<GroupKey>>,
    created: usize,
    /// Markers that stand for nothing, and that no entity carries.
    free: Vec<ComponentId>,
    /// Markers that stand for nothing, but that entities may carry until the next regrouping.
    retired: Vec<ComponentId>,
    splits: HashSet<(ComponentId, usize)>,
}

impl Markers {
    /// The number of groups that hold a marker now.
    pub fn in_use(&self) -> usize {
        self.by_key.len()
    }

    pub(crate) fn take_retired(&mut self) -> Vec<ComponentId> {
        core::mem::take(&mut self.retired)
    }

    pub(crate) fn set_free(&mut self, marker: ComponentId) {
        self.free.push(marker);
    }

    pub(crate) fn holders(&self) -> impl Iterator<Item = (GroupKey, ComponentId)> + '_ {
        self.by_key.iter().map(|(&key, &marker)| (key, marker))
    }
}

/// The side of [`Markers`] that only the other `bevy_lineage` crates use.
pub trait MarkerPool {
    /// The marker of a group, if it holds one.
    fn get(&self, key: GroupKey) -> Option<ComponentId>;

    /// The markers that an archetype carries, with what they stand for.
    fn of<'a>(
        &'a self,
        archetype: &'a Archetype,
    ) -> impl Iterator<Item = (ComponentId, GroupKey)> + 'a;

    /// The number of entities that carry a group's marker.
    fn marked_count(&self, key: GroupKey, archetypes: &Archetypes) -> usize;

    /// Ends a group. Its marker means nothing from now on, and is reused after the next regrouping.
    fn retire(&mut self, key: GroupKey);

    /// Whether `marker` may split entities of `shape` (any number that tells kinds of entity
    /// apart) into a table of their own.
    fn may_split(&mut self, marker: ComponentId, shape: usize, settings: &GroupSettings) -> bool;
}

impl MarkerPool for Markers {
    #[inline]
    fn get(&self, key: GroupKey) -> Option<ComponentId> {
        self.by_key.get(&key).copied()
    }

    fn of<'a>(
        &'a self,
        archetype: &'a Archetype,
    ) -> impl Iterator<Item = (ComponentId, GroupKey)> + 'a {
        archetype
            .iter_components()
            .filter_map(|id| Some((id, (*self.keys.get(id.index())?)?)))
    }

    fn marked_count(&self, key: GroupKey, archetypes: &Archetypes) -> usize {
        self.get(key).map_or(0, |marker| {
            marker::carriers(archetypes, marker)
                .map(|archetype| archetype.len() as usize)
                .sum()
        })
    }

    fn retire(&mut self, key: GroupKey) {
        if let Some(marker) = self.by_key.remove(&key) {
            self.keys[marker.index()] = None;
            self.retired.push(marker);
        }
    }

    fn may_split(&mut self, marker: ComponentId, shape: usize, settings: &GroupSettings) -> bool {
        let limit = settings
            .max_markers
            .saturating_mul(SPLITS_PER_MARKER)
            .max(MIN_SPLITS);
        self.splits.contains(&(marker, shape))
            || (self.splits.len() < limit && self.splits.insert((marker, shape)))
    }
}

/// The marker of a group, which gets one if it has none and the pool has one to spare.
pub fn acquire(world: &mut World, key: GroupKey) -> Option<ComponentId> {
    let max_markers = world.resource::<GroupSettings>().max_markers;
    let mut markers = world.resource_mut::<Markers>();
    if let Some(marker) = markers.get(key) {
        return Some(marker);
    }
    // The marker freed last is the likeliest to have the archetypes that this group needs.
    let marker = match markers.free.pop() {
        Some(marker) => marker,
        None if markers.created < max_markers => {
            let number = markers.created;
            markers.created += 1;
            marker::register(world, number)
        }
        None => return None,
    };
    let mut markers = world.resource_mut::<Markers>();
    if markers.keys.len() <= marker.index() {
        markers.keys.resize(marker.index() + 1, None);
    }
    markers.keys[marker.index()] = Some(key);
    markers.by_key.insert(key, marker);
    Some(marker)
}
