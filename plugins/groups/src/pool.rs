//! Which marker stands for which group.
//!
//! Bevy never frees a component id or an archetype, so markers are reused. A group *acquires* one.
//! When the group ends, its marker is *retired*: it means nothing, though entities may still carry
//! it. Once none does, it is free for the next group.
//!
//! An entity can be in one group of each kind, and each combination of markers *splits* off a
//! table. The pool limits the number of those tables, and `room.rs` limits their rows.

use bevy_ecs::{
    archetype::{Archetype, Archetypes},
    component::ComponentId,
    prelude::*,
    world::DeferredWorld,
};
use bevy_lineage_support::internal::settings;
use bevy_platform::collections::{HashMap, HashSet};

use crate::{
    marker::{self, carriers},
    room::{Kind, Rooms, Split},
    settings::GroupSettings,
};

/// Keys multiply (prefab × parent × depth), so the tables that markers split off are capped too.
const SPLITS_PER_MARKER: usize = 4;
const MIN_SPLITS: usize = 64;
/// The tables that the markers of parents may split off before a group has to be large for one.
const FREE_PARENT_SPLITS: usize = 64;
/// The rows that parents may ever get for a second or further prefab among their children. The next
/// parent with that marker has another mix, so most of them stand empty for good.
const FREE_MIXED_ROWS: usize = 8192;
/// Once those are used up, a parent needs this many times the children of the smallest group.
const WORTH_A_MIX: usize = 1024;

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

/// Entities that are about to join a group.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arrivals {
    /// Their number.
    pub count: usize,
    /// What they consist of.
    pub kind: Kind,
    /// For a [`GroupKey::Parent`]: the marker of their base, if they carry one.
    pub base_marker: Option<ComponentId>,
}

/// What the marker pool tells the app.
#[derive(Resource, Default)]
pub struct Markers {
    in_use: usize,
}

impl Markers {
    /// The number of groups that hold a marker now.
    pub fn in_use(&self) -> usize {
        self.in_use
    }
}

/// The markers. It is apart from [`Markers`], which an app may take out of the world for a while.
#[derive(Resource, Default)]
pub struct MarkerPool {
    by_key: HashMap<GroupKey, ComponentId>,
    /// Indexed by component id.
    keys: Vec<Option<(GroupKey, Kind)>>,
    created: usize,
    /// Markers that stand for nothing, and that no entity carries.
    pub(crate) free: Vec<ComponentId>,
    /// Markers that stand for nothing, but that entities may carry until the next regrouping.
    pub(crate) retired: Vec<ComponentId>,
    /// How many markers at the start of `retired` [`reclaim`] has found to be carried still.
    pub(crate) still_carried: usize,
    /// Each marker with a kind of entity that it has split a table off for.
    splits: HashSet<(ComponentId, usize)>,
    /// The `splits` whose marker stands for a parent now.
    parent_splits: HashSet<(ComponentId, usize)>,
    /// See [`FREE_MIXED_ROWS`].
    mixed_rows: usize,
    rooms: Rooms,
    /// Whether entities have been turned away for lack of room since the last regrouping.
    pub(crate) is_short_of_room: bool,
    /// The entities that have joined or left a group's table unmarked since the last census.
    pub(crate) arrivals: usize,
    pub(crate) displacements: u64,
}

impl MarkerPool {
    /// The marker of a group, if it holds one.
    #[inline]
    pub fn get(&self, key: GroupKey) -> Option<ComponentId> {
        self.by_key.get(&key).copied()
    }

    /// The number of groups that hold a marker.
    pub fn in_use(&self) -> usize {
        self.by_key.len()
    }

    /// Counts the times that the pool has taken the marker from a group which still exists.
    pub fn displacements(&self) -> u64 {
        self.displacements
    }

    pub(crate) fn holders(&self) -> impl Iterator<Item = GroupKey> + '_ {
        self.by_key.keys().copied()
    }

    fn meaning(&self, marker: ComponentId) -> Option<(GroupKey, Kind)> {
        *self.keys.get(marker.index())?
    }

    /// The markers that an archetype carries, with what they stand for.
    pub fn of<'a>(
        &'a self,
        archetype: &'a Archetype,
    ) -> impl Iterator<Item = (ComponentId, GroupKey)> + 'a {
        (archetype.iter_components()).filter_map(|id| Some((id, self.meaning(id)?.0)))
    }

    /// The markers of a parent and of a base among some components.
    fn parent_and_base(&self, ids: impl Iterator<Item = ComponentId>) -> [Option<ComponentId>; 2] {
        let mut found = [None; 2];
        for id in ids {
            match self.meaning(id) {
                Some((GroupKey::Parent(_), _)) => found[0] = Some(id),
                Some((GroupKey::Base(_), _)) => found[1] = Some(id),
                _ => {}
            }
        }
        found
    }

    /// The marker of a [`GroupKey::Base`] that an archetype carries.
    pub fn base_marker(&self, archetype: &Archetype) -> Option<ComponentId> {
        self.parent_and_base(archetype.iter_components())[1]
    }

    /// The archetypes whose entities carry a group's marker.
    pub fn marked<'a>(
        &self,
        key: GroupKey,
        archetypes: &'a Archetypes,
    ) -> impl Iterator<Item = &'a Archetype> + use<'a> {
        (self.get(key).into_iter()).flat_map(|marker| carriers(archetypes, marker))
    }

    /// The number of entities that carry a group's marker.
    pub fn marked_count(&self, key: GroupKey, archetypes: &Archetypes) -> usize {
        rows(self.marked(key, archetypes))
    }

    /// Whether `marker` may split entities of `shape` (any number that tells kinds of entity
    /// apart) into a table of their own.
    pub fn may_split(
        &mut self,
        marker: ComponentId,
        shape: usize,
        settings: &GroupSettings,
    ) -> bool {
        let limit = (settings.max_markers.saturating_mul(SPLITS_PER_MARKER)).max(MIN_SPLITS);
        let split = (marker, shape);
        let is_allowed = self.splits.contains(&split)
            || (self.splits.len() < limit && self.splits.insert(split));
        if is_allowed && matches!(self.meaning(marker), Some((GroupKey::Parent(_), _))) {
            self.parent_splits.insert(split);
        }
        is_allowed
    }

    /// Whether a group of this size is worth a marker.
    ///
    /// Every query pays a little for each table, and a parent's marker splits the table of each
    /// prefab among its children. So the more tables parents have made, the larger the next must
    /// be.
    pub fn repays(&self, key: GroupKey, size: usize, settings: &GroupSettings) -> bool {
        let made = self.parent_splits.len();
        let factor = match key {
            GroupKey::Parent(_) if self.mixed_rows >= FREE_MIXED_ROWS => WORTH_A_MIX.max(made),
            GroupKey::Parent(_) if made >= FREE_PARENT_SPLITS => made,
            _ => 1,
        };
        size >= settings.min_group_size.saturating_mul(factor)
    }

    fn split(&self, [parent, base]: [Option<ComponentId>; 2]) -> Option<Split> {
        let (_, kind) = self.meaning(base.or(parent)?)?;
        Some(Split { parent, base, kind })
    }

    /// The rows that `marker` would split off if it stood for `key`.
    fn split_for(&self, marker: ComponentId, key: GroupKey, arrivals: Arrivals) -> Split {
        let markers = match key {
            GroupKey::Base(_) => [None, Some(marker)],
            _ => [Some(marker), arrivals.base_marker],
        };
        let ([parent, base], kind) = (markers, arrivals.kind);
        self.split(markers).unwrap_or(Split { parent, base, kind })
    }

    fn rows_in(&self, split: Split, archetypes: &Archetypes) -> usize {
        let all = (split.parent.or(split.base).into_iter())
            .flat_map(|marker| carriers(archetypes, marker));
        rows(all.filter(|archetype| {
            !archetype.is_empty()
                && self.split(self.parent_and_base(archetype.iter_components())) == Some(split)
        }))
    }

    fn best_spare(&self, key: GroupKey, arrivals: Arrivals, size: usize) -> Option<usize> {
        let spare =
            (self.free.iter()).map(|&marker| (marker, self.split_for(marker, key, arrivals)));
        self.rooms.best_fit(spare, size, self.is_short_of_room)
    }

    /// The index of a free marker with far more room for a group than its own `marker` has.
    fn roomier(
        &self,
        (key, marker): (GroupKey, ComponentId),
        arrivals: Arrivals,
        archetypes: &Archetypes,
    ) -> Option<usize> {
        let own = self.split_for(marker, key, arrivals);
        if self.free.is_empty() || self.rooms.has_space(own, arrivals.count) {
            return None;
        }
        let (members, room) = (self.rows_in(own, archetypes), self.rooms.size(own));
        let size = members.saturating_add(arrivals.count);
        // Members under grouped parents have rooms of their own, which another marker would lose.
        if size <= room || members < self.marked_count(key, archetypes) {
            return None;
        }
        // Changing markers moves every member, so it has to be rare.
        self.best_spare(key, arrivals, size).filter(|&index| {
            self.rooms
                .size(self.split_for(self.free[index], key, arrivals))
                > 2 * room
        })
    }
}

fn rows<'a>(archetypes: impl Iterator<Item = &'a Archetype>) -> usize {
    archetypes.map(|archetype| archetype.len() as usize).sum()
}

pub(crate) fn publish(world: &mut DeferredWorld) {
    let in_use = world.resource::<MarkerPool>().in_use();
    if let Some(mut markers) = world.get_resource_mut::<Markers>()
        && markers.in_use != in_use
    {
        markers.in_use = in_use;
    }
}

/// Tells that `count` entities joined a group without its marker, which brings a census nearer.
pub fn note_arrivals(world: &mut World, count: usize) {
    let mut pool = world.resource_mut::<MarkerPool>();
    pool.arrivals = pool.arrivals.saturating_add(count);
}

/// Ends a group. Its marker means nothing from now on, and is reused once no entity carries it.
pub fn retire(world: &mut DeferredWorld, key: GroupKey) {
    let mut pool = world.resource_mut::<MarkerPool>();
    if let Some(marker) = pool.by_key.remove(&key) {
        pool.keys[marker.index()] = None;
        if matches!(key, GroupKey::Parent(_)) {
            pool.parent_splits.retain(|&(other, _)| other != marker);
        }
        pool.retired.push(marker);
        publish(world);
    }
}

/// Takes the marker from a group that still exists.
pub(crate) fn displace(world: &mut World, key: GroupKey) {
    world.resource_mut::<MarkerPool>().displacements += 1;
    retire(&mut world.into(), key);
}

/// Frees the retired markers that no entity carries, so that a level which replaces another in
/// one frame gets its tables. No caller up the stack may still mean to insert one of them.
pub fn reclaim(world: &mut World) {
    loop {
        let pool = world.resource::<MarkerPool>();
        let index = pool.still_carried;
        let Some(&marker) = pool.retired.get(index) else {
            return;
        };
        let is_carried = rows(carriers(world.archetypes(), marker)) > 0;
        let mut pool = world.resource_mut::<MarkerPool>();
        if is_carried {
            pool.still_carried += 1;
        } else {
            pool.retired.swap_remove(index);
            pool.free.push(marker);
        }
    }
}

/// The marker of a group, which gets one if it has none and the pool has one to spare. The
/// instances of a base get another one if they outgrow their room, and a far larger one is spare.
pub fn acquire(world: &mut World, key: GroupKey, arrivals: Arrivals) -> Option<ComponentId> {
    let pool = world.resource::<MarkerPool>();
    let spare = match (pool.get(key), key) {
        (Some(own), GroupKey::Base(_)) => {
            let Some(roomier) = pool.roomier((key, own), arrivals, world.archetypes()) else {
                return Some(own);
            };
            note_arrivals(world, pool.marked_count(key, world.archetypes()));
            displace(world, key);
            Some(roomier)
        }
        (Some(own), _) => return Some(own),
        (None, _) => pool.best_spare(key, arrivals, arrivals.count),
    };

    let max_markers = settings::<GroupSettings>(world).max_markers;
    let mut pool = world.resource_mut::<MarkerPool>();
    let marker = match spare {
        Some(index) => pool.free.remove(index),
        None if pool.created < max_markers => {
            let number = pool.created;
            pool.created += 1;
            marker::register(world, number)
        }
        None => pool.free.pop()?,
    };
    let mut pool = world.resource_mut::<MarkerPool>();
    if pool.keys.len() <= marker.index() {
        pool.keys.resize(marker.index() + 1, None);
    }
    pool.keys[marker.index()] = Some((key, arrivals.kind));
    pool.by_key.insert(key, marker);
    publish(&mut world.into());
    Some(marker)
}

/// Whether the table for a parent's and a base's marker has room for `count` more entities. If so,
/// they count as being in it.
///
/// `expected` is how many entities with the same components the caller is about to mark in all.
pub fn admit(
    world: &mut World,
    markers: [Option<ComponentId>; 2],
    count: usize,
    expected: usize,
) -> bool {
    let mut pool = world.resource_mut::<MarkerPool>();
    let Some(split) = pool.split(markers) else {
        return true;
    };
    // Taken out, because the world lends only one thing at a time.
    let mut rooms = core::mem::take(&mut pool.rooms);
    let pool = world.resource::<MarkerPool>();
    let rows_in = |split| pool.rows_in(split, world.archetypes());
    let before = split.parent.map(|parent| (parent, rooms.size(split)));
    let is_admitted = rooms.admit(split, count, expected, rows_in);
    let mixed_rows = before.map_or(0, |(parent, before)| {
        let growth = rooms.size(split) - before;
        let is_mixed = growth > 0 && rows(carriers(world.archetypes(), parent)) > rows_in(split);
        if is_mixed { growth } else { 0 }
    });
    let mut pool = world.resource_mut::<MarkerPool>();
    pool.mixed_rows += mixed_rows;
    pool.rooms = rooms;
    pool.is_short_of_room |= !is_admitted;
    is_admitted
}

/// Moves an entity to the table of a marker's group, unless markers have split too many tables or
/// that one has no room.
///
/// Returns whether the entity carries the marker afterwards.
pub fn mark(world: &mut World, entity: Entity, marker: ComponentId) -> bool {
    let Ok(location) = world.entities().get_spawned(entity) else {
        return false;
    };
    let archetype = &world.archetypes()[location.archetype_id];
    if archetype.contains(marker) {
        return true;
    }
    let pool = world.resource::<MarkerPool>();
    let [parent, base] = match pool.meaning(marker) {
        None => return false,
        // There are few depths, and they keep their markers.
        Some((GroupKey::Depth(_), _)) => [None; 2],
        Some(_) => pool.parent_and_base(archetype.iter_components().chain([marker])),
    };
    let (settings, shape) = (settings(world), location.table_id.as_usize());
    let may_split = (world.resource_mut::<MarkerPool>()).may_split(marker, shape, &settings);
    if !may_split || !admit(world, [parent, base], 1, 1) {
        return false;
    }
    marker::insert(world, entity, marker);
    true
}
