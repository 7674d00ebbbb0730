//! What has been worked out about prefabs, for as long as none is edited.

use alloc::sync::Arc;
use std::sync::{OnceLock, PoisonError, RwLock};

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_prefab::internal::{overriding::folds_whole, parts_of};
use bevy_platform::collections::HashMap;

use crate::{edits::counts, part_key::PartKey};

/// The most parts of a prefab whose instances can differ without a model each.
pub const MOST_LISTED: usize = 1024;
/// A game may name each of a city's parts once.
const MOST_TRAILS: usize = 1 << 14;

/// The prefab parts on the way down to one, each a part of the one before.
#[derive(Default)]
pub struct Trail {
    pub(crate) nodes: Vec<Entity>,
    pub(crate) origins: Vec<Entity>,
    pub(crate) key: OnceLock<PartKey>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Facts {
    /// Whether it has at most `MOST_LISTED` parts, at any depth.
    pub is_small: bool,
    /// Whether it could be a folded part, with all its own.
    pub(crate) folds_whole: bool,
    pub(crate) has_skin: bool,
}

#[derive(Default)]
struct Known {
    /// The counts of edits when the rest was true.
    counts: [u64; 2],
    facts: EntityHashMap<Facts>,
    /// By the prefab and the path.
    trails: EntityHashMap<HashMap<Box<str>, Arc<Trail>>>,
    trail_count: usize,
}

/// Systems that only read the world fill it too.
#[derive(Resource, Default)]
pub(crate) struct Memory(RwLock<Known>);

impl Memory {
    fn recall<T>(
        &self,
        counts: [u64; 2],
        get: impl FnOnce(&Known) -> Option<T>,
        work_out: impl FnOnce() -> Option<T>,
        note: impl FnOnce(&mut Known, &T),
    ) -> Option<T> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = (known.counts == counts).then(|| get(&known)).flatten() {
            return Some(found);
        }
        drop(known);
        let new = work_out()?;
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if known.counts != counts || known.trail_count == MOST_TRAILS {
            *known = Known {
                counts,
                ..Known::default()
            };
        }
        note(&mut known, &new);
        Some(new)
    }

    pub(crate) fn trail(
        &self,
        counts: [u64; 2],
        (base, path): (Entity, &str),
        find: impl FnOnce() -> Option<Arc<Trail>>,
    ) -> Option<Arc<Trail>> {
        let get = |known: &Known| known.trails.get(&base)?.get(path).cloned();
        self.recall(counts, get, find, |known, new| {
            known
                .trails
                .entry(base)
                .or_default()
                .insert(path.into(), new.clone());
            known.trail_count += 1;
        })
    }
}

/// Visits a prefab and its parts at any depth, each once and after its own parts.
fn parts_first(world: &World, prefab: Entity, mut visit: impl FnMut(Entity)) {
    let (mut stack, mut seen) = (vec![(prefab, false)], EntityHashSet::new());
    while let Some((node, are_parts_done)) = stack.pop() {
        if are_parts_done {
            visit(node);
        } else if seen.insert(node) {
            stack.push((node, true));
            stack.extend(parts_of(world, node).map(|it| (it, false)));
        }
    }
}

/// How many parts an instance has at any depth, folded or not.
pub(crate) fn count_parts(world: &World, prefab: Entity) -> usize {
    let mut sizes = EntityHashMap::<usize>::new();
    parts_first(world, prefab, |node| {
        let below = parts_of(world, node).filter_map(|it| sizes.get(&it).copied());
        let size = below.fold(1, usize::saturating_add);
        sizes.insert(node, size);
    });
    sizes[&prefab] - 1
}

#[cfg(feature = "looks")]
fn has_skin(world: &World, prefab: Entity) -> bool {
    let mut any = false;
    parts_first(world, prefab, |node| {
        any |= crate::rig::skin_of(world, node).is_some()
    });
    any
}

#[cfg(not(feature = "looks"))]
fn has_skin(_: &World, _: Entity) -> bool {
    false
}

impl Facts {
    pub fn of(world: &World, prefab: Entity) -> Self {
        let work_out = || Self {
            is_small: count_parts(world, prefab) <= MOST_LISTED,
            folds_whole: folds_whole(world, prefab),
            has_skin: has_skin(world, prefab),
        };
        let known = world.resource::<Memory>().recall(
            counts(world),
            |known| known.facts.get(&prefab).copied(),
            || Some(work_out()),
            |known, &new| _ = known.facts.insert(prefab, new),
        );
        known.unwrap_or_else(work_out)
    }
}
