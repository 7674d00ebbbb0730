//! Finds the instances of a prefab.
//!
//! Instances with the prefab's marker fill whole archetypes, and need no search. The unmarked ones
//! are found by reading the `IsA` of every unmarked instance. A frame that searches again and
//! again, as when a level's prefabs are despawned one by one, sorts those instances by their base
//! once instead.
//!
//! The marker of a prefab with placements is on their instances too, so its tables are searched.

use std::sync::{Mutex, PoisonError};

use bevy_ecs::{
    archetype::{Archetype, ArchetypeEntity},
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_groups::internal::{Candidates, GroupKey, MarkerPool};
use bevy_lineage_support::internal::{Known, TableRef};

use super::{
    links::base_of,
    node::{Prefabs, kind_of, node},
};
use crate::components::{Blend, IsA, Prefab};

/// Sorting costs about as much as this many searches.
const SEARCHES_BEFORE_INDEX: u32 = 8;

#[derive(Default)]
struct Searches {
    count: u32,
    /// Entities that have had each base in this frame. Each is checked when it is read.
    index: Option<EntityHashMap<Vec<Entity>>>,
    /// The index lacks the members of groups that have lost their marker since this count.
    displacements: u64,
}

/// Behind a lock, since a search has only `&World`.
#[derive(Resource, Default)]
pub(crate) struct Inheritors(Mutex<Searches>);

fn searches(world: &mut World) -> &mut Searches {
    let lock = &mut world.resource_mut::<Inheritors>().into_inner().0;
    lock.get_mut().unwrap_or_else(PoisonError::into_inner)
}

/// Tells of entities that have just got a base, as `(base, instance)`.
pub(crate) fn note_instances(world: &mut World, new: impl IntoIterator<Item = (Entity, Entity)>) {
    if let Some(index) = &mut searches(world).index {
        for (base, instance) in new {
            index.entry(base).or_default().push(instance);
        }
    }
}

/// Drops the index, which would go stale and grow.
pub(crate) fn forget_inheritors(mut inheritors: ResMut<Inheritors>) {
    *inheritors = Inheritors::default();
}

/// The prefab in whose group all the rows of a table are, if they carry its marker.
pub fn marked_base(world: &World, table: TableRef) -> Option<Entity> {
    static POOL: Known<MarkerPool> = Known::new();
    let base = base_of(world, *table.entities().first()?)?;
    let base = (node(world, base).and_then(|node| node.placing.group)).unwrap_or(base);
    let marker = POOL.resource(world)?.get(GroupKey::Base(base))?;
    table.has(marker).then_some(base)
}

/// Whether every entity with a prefab's marker has that prefab as its base, and none a placement of
/// it.
fn is_pure(world: &World, base: Entity) -> bool {
    node(world, base).is_none_or(|node| !node.placing.has_placements)
}

/// Calls `visit(base, instances)` for each run of neighbouring rows that have one base, in the
/// tables that have no marker, or one whose group is `wanted`.
fn for_each_run(
    world: &World,
    wanted: impl Fn(Entity) -> bool,
    mut visit: impl FnMut(Entity, &[Entity]),
) {
    let (Some(blend), Some(prefab)) = (
        world.component_id::<Blend>(),
        world.component_id::<Prefab>(),
    ) else {
        return;
    };
    let tables = TableRef::having::<IsA>(world)
        .filter(|table| !table.has(blend))
        .chain(TableRef::with(world, blend));
    for table in
        tables.filter(|&table| !table.has(prefab) && marked_base(world, table).is_none_or(&wanted))
    {
        let blends = table.column::<Blend>();
        let links = table.column::<IsA>().unwrap_or_default();
        let base = |row: usize| blends.map_or_else(|| links[row].0, |blends| blends[row].0);
        let entities = table.entities();
        let mut start = 0;
        for end in 1..=entities.len() {
            if end == entities.len() || base(end) != base(start) {
                visit(base(start), &entities[start..end]);
                start = end;
            }
        }
    }
}

fn unmarked_instances(world: &World, bases: &EntityHashSet) -> Vec<Entity> {
    let mut found = Vec::new();
    if (bases.iter()).all(|&base| node(world, base).is_some_and(|node| !node.used)) {
        return found;
    }
    let (pool, lock) = (
        world.resource::<MarkerPool>(),
        world.resource::<Inheritors>(),
    );
    let searches = &mut *lock.0.lock().unwrap_or_else(PoisonError::into_inner);
    if searches.displacements != pool.displacements() {
        *searches = Searches::default();
        searches.displacements = pool.displacements();
    }
    if searches.count < SEARCHES_BEFORE_INDEX {
        searches.count += 1;
        for_each_run(
            world,
            |it| !is_pure(world, it),
            |base, instances| {
                if bases.contains(&base) {
                    found.extend_from_slice(instances);
                }
            },
        );
        return found;
    }

    let index = searches.index.get_or_insert_with(|| {
        let mut index = EntityHashMap::<Vec<Entity>>::new();
        for_each_run(
            world,
            |it| !is_pure(world, it),
            |base, run| index.entry(base).or_default().extend(run),
        );
        index
    });
    for &base in bases {
        let Some(listed) = index.get_mut(&base) else {
            continue;
        };
        let marker = if is_pure(world, base) {
            pool.get(GroupKey::Base(base))
        } else {
            None
        };
        let mut seen = EntityHashSet::new();
        listed.retain(|&entity| {
            let is_unmarked = world.get_entity(entity).is_ok_and(|entity| {
                !entity.contains::<Prefab>() && marker.is_none_or(|id| !entity.contains_id(id))
            });
            is_unmarked && base_of(world, entity) == Some(base) && seen.insert(entity)
        });
        found.extend(&*listed);
    }
    found
}

/// Like [`instances_with_base`], but only the instances whose archetype is `wanted`.
pub(crate) fn instances_where(
    world: &World,
    bases: &EntityHashSet,
    wanted: impl Fn(&Archetype) -> bool,
) -> Vec<Entity> {
    let mut found = unmarked_instances(world, bases);
    found.retain(|&entity| wanted(world.entity(entity).archetype()));
    let pool = world.resource::<MarkerPool>();
    for &base in bases.iter().filter(|&&base| is_pure(world, base)) {
        let marked = pool.marked(GroupKey::Base(base), world.archetypes());
        for archetype in marked.filter(|archetype| wanted(archetype)) {
            found.extend(archetype.entities().iter().map(ArchetypeEntity::id));
        }
    }
    found
}

/// The instances and instance parts whose direct base is one of `bases`, disabled ones included.
pub fn instances_with_base(world: &World, bases: &EntityHashSet) -> Vec<Entity> {
    instances_where(world, bases, |_| true)
}

pub(super) fn has_instances(world: &World, bases: &EntityHashSet) -> bool {
    let pool = world.resource::<MarkerPool>();
    (bases.iter()).any(|&base| pool.marked_count(GroupKey::Base(base), world.archetypes()) > 0)
        || !unmarked_instances(world, bases).is_empty()
}

pub(crate) fn find_unmarked(world: &mut World, candidates: &mut Candidates) {
    let prefabs = world.resource::<Prefabs>();
    for_each_run(
        world,
        |_| false,
        |base, instances| {
            let base = prefabs.group_of(base);
            if let Some(node) = prefabs.nodes.get(&base) {
                candidates.add(
                    GroupKey::Base(base),
                    kind_of(node),
                    instances.iter().copied(),
                );
            }
        },
    );
}
