//! The index of names, for roots and for the children of wide parents.
//!
//! Its entries are hints. A lookup checks each one, so nothing has to be removed when an entity is
//! renamed, moved or despawned.

use core::{
    hash::{BuildHasher, Hash, Hasher},
    sync::atomic::Ordering::Relaxed,
};

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    world::DeferredWorld,
};
use bevy_lineage_support::internal::AllowHidden;
use bevy_platform::{
    collections::HashMap,
    hash::FixedHasher,
    sync::atomic::{AtomicBool, AtomicU64},
};
use smallvec::SmallVec;

use crate::{known::CHILD_OF, tree::Tree};

/// A parent gets an index from this many children. Fewer are quicker to compare one by one.
const WIDE: usize = 64;

/// It takes characters, so that a path's segment can be hashed while it is unescaped.
pub(crate) fn name_hash(name: impl Iterator<Item = char>) -> u64 {
    let mut hasher = FixedHasher.build_hasher();
    name.for_each(|char| char.hash(&mut hasher));
    hasher.finish()
}

fn hash_of(world: &World, entity: Entity) -> Option<u64> {
    Some(name_hash(world.get::<Name>(entity)?.chars()))
}

type Named<'w, 's> = Query<'w, 's, (&'static Name, Option<&'static ChildOf>), AllowHidden>;

/// The names under one parent, or those of the roots.
#[derive(Default)]
struct Scope {
    /// The latest holder of a name is last.
    holders: HashMap<u64, SmallVec<[Entity; 2]>>,
    entries: usize,
    entries_after_pruning: usize,
    /// Set by a lookup that had to pass many stale entries.
    cluttered: AtomicBool,
}

impl Scope {
    fn of_children(children: &[Entity], hash_of: impl Fn(Entity) -> Option<u64>) -> Self {
        let mut scope = Self::default();
        for &child in children {
            if let Some(hash) = hash_of(child) {
                scope.insert(hash, child);
            }
        }
        scope.entries_after_pruning = scope.entries;
        scope
    }

    fn insert(&mut self, hash: u64, entity: Entity) {
        let holders = self.holders.entry(hash).or_default();
        if holders.last() != Some(&entity) {
            holders.push(entity);
            self.entries += 1;
        }
    }

    /// Drops stale entries once they may be the majority.
    fn prune(&mut self, named: &Named, parent: Option<Entity>) {
        let cluttered = core::mem::take(self.cluttered.get_mut());
        if !cluttered && self.entries <= 2 * self.entries_after_pruning + WIDE {
            return;
        }
        let mut seen = EntityHashSet::new();
        self.holders.retain(|&hash, holders| {
            holders.reverse();
            holders.retain(|&mut entity| {
                let is_true = |(name, child_of): (&Name, Option<&ChildOf>)| {
                    name_hash(name.chars()) == hash && child_of.map(ChildOf::parent) == parent
                };
                named.get(entity).is_ok_and(is_true) && seen.insert(entity)
            });
            holders.reverse();
            !holders.is_empty()
        });
        self.entries = seen.len();
        self.entries_after_pruning = seen.len();
    }
}

#[derive(Resource, Default)]
pub(crate) struct NameIndex {
    roots: Scope,
    wide: EntityHashMap<Scope>,
    /// The parent of the latest named children, and how many it got in a row. During a batch
    /// `Children` does not show them yet.
    streak: (Option<Entity>, usize),
    /// The bits of a wide parent under which a lookup found a child that the index lacks, or 0.
    incomplete: AtomicU64,
}

impl NameIndex {
    pub(crate) fn find(
        &self,
        parent: Option<Entity>,
        hash: u64,
        matches: impl Fn(Entity) -> bool,
    ) -> Option<Entity> {
        let scope = parent.map_or(Some(&self.roots), |parent| self.wide.get(&parent))?;
        let holders = scope.holders.get(&hash)?;
        let found = holders.iter().rposition(|&entity| matches(entity));
        if holders.len() - found.unwrap_or(0) > WIDE {
            scope.cluttered.store(true, Relaxed);
        }
        found.map(|position| holders[position])
    }

    pub(crate) fn note_scan(&self, parent: Entity, children: usize) {
        if children >= WIDE {
            self.incomplete.store(parent.to_bits(), Relaxed);
        }
    }
}

pub(crate) fn on_name(event: On<Insert, Name>, mut world: DeferredWorld) {
    if crate::fresh::is_fresh_part(event.entity, event.trigger()) {
        return;
    }
    let Some(parent) = world.parent(event.entity) else {
        return index_root(&mut world, event.entity);
    };
    let attached_too = CHILD_OF
        .id(&world)
        .is_some_and(|id| event.trigger().components.contains(&id));
    if !attached_too {
        index_child(&mut world, event.entity, parent);
    }
}

pub(crate) fn index_root(world: &mut DeferredWorld, entity: Entity) {
    if let Some(hash) = hash_of(world, entity) {
        world.resource_mut::<NameIndex>().roots.insert(hash, entity);
    }
}

pub(crate) fn index_child(world: &mut DeferredWorld, child: Entity, parent: Entity) {
    let siblings = world.children(parent).len();
    let mut index = world.resource_mut::<NameIndex>();
    index.streak = match index.streak {
        (Some(last), count) if last == parent => (Some(parent), count + 1),
        _ => (Some(parent), 1),
    };
    if siblings < WIDE && index.streak.1 < WIDE && !index.wide.contains_key(&parent) {
        return;
    }
    // Queued, so that it runs once `Children` lists the child.
    world.commands().queue(move |world: &mut World| {
        if !world.resource::<NameIndex>().wide.contains_key(&parent) {
            index_children(world, parent);
        }
        if let Some(hash) = hash_of(world, child)
            && let Some(scope) = world.resource_mut::<NameIndex>().wide.get_mut(&parent)
        {
            scope.insert(hash, child);
        }
    });
}

fn index_children(world: &mut World, parent: Entity) {
    let scope = Scope::of_children(world.children(parent), |child| hash_of(world, child));
    world.resource_mut::<NameIndex>().wide.insert(parent, scope);
}

pub(crate) fn maintain(
    mut index: ResMut<NameIndex>,
    named: Named,
    parents: Query<&Children, AllowHidden>,
    renamed_roots: Query<(Entity, &Name), (Changed<Name>, Without<ChildOf>, AllowHidden)>,
) {
    let children = |parent| parents.get(parent).map_or(&[][..], |children| children);
    let incomplete = core::mem::take(index.incomplete.get_mut());
    if incomplete != 0
        && let Some(parent) = Entity::try_from_bits(incomplete)
    {
        let hash_of = |child| Some(name_hash(named.get(child).ok()?.0.chars()));
        (index.wide).insert(parent, Scope::of_children(children(parent), hash_of));
    }

    // Roots have no list to fall back on, so those renamed in place are found by their change
    // ticks.
    for (root, name) in &renamed_roots {
        let hash = name_hash(name.chars());
        // A name that was inserted is listed already, in its rightful order.
        let holders = index.roots.holders.get(&hash).map_or(&[][..], |it| it);
        if !holders[holders.len().saturating_sub(WIDE)..].contains(&root) {
            index.roots.insert(hash, root);
        }
    }
    index.roots.prune(&named, None);
    index.wide.retain(|&parent, scope| {
        scope.prune(&named, Some(parent));
        children(parent).len() >= WIDE / 2
    });
}
