//! Parts that are entities in one instance alone, though its prefab folds them.
//!
//! Such a part has `KeptPart`, and so has each part above it. The instance's plan is made from
//! those marks, so they hold through a refresh, a re-base, a clone and a save.

use core::cell::LazyCell;

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_hierarchy::internal::{ancestors, children, subtree};

use super::{
    differences::{children_by_origin, origin_in_place},
    fold::{place_part, sync_root, take_back},
    layout::{Change, History, Layout},
    loss::{Loss, loss_in_tree, missing_parts},
    matching::origin_of_part,
    ownership::Stamp,
    plan::Openings,
    root::is_part,
    setting_up::SettingUp,
    staying::Staying,
    sync::{Missing, sync_instance},
    underway::hand_out,
};
use crate::{
    components::{Carrier, CarriesNearby, KeptPart, Unfolded},
    graph::{base_of, is_folded, is_preview, node},
    policy::PoseRules,
};

fn is_kept(world: &World, entity: Entity) -> bool {
    world.get::<KeptPart>(entity).is_some()
}

pub(super) fn has_kept_parts(world: &World, entity: Entity) -> bool {
    children(world, entity).iter().any(|&it| is_kept(world, it))
}

pub(super) fn may_lack_nearby_part(world: &World, entity: Entity) -> bool {
    world.get::<CarriesNearby>(entity).is_some()
        && world
            .get::<Carrier>(entity)
            .is_some_and(|it| !it.carries_all())
}

/// An entity, then each above it for as long as the one before is a part.
fn line(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    core::iter::successors(Some(entity), |&it| {
        is_part(world, it).then(|| ancestors(world, it).next())?
    })
}

/// The parts of a prefab, each after its origin.
fn origins_and_parts(world: &World, prefab: Entity) -> impl Iterator<Item = (Entity, Entity)> {
    let parts = node(world, prefab).into_iter().flat_map(|it| &it.parts);
    parts.map(|it| (it.origin, it.entity))
}

/// The part of `prefab` that a sync will match an entity with, if none has its origin.
fn namesake(world: &World, entity: Entity, prefab: Entity) -> Option<Entity> {
    let name = world.get::<Name>(entity)?;
    let mut parts = node(world, prefab)?.parts.iter().map(|it| it.entity);
    parts.find(|&it| world.get(it) == Some(name))
}

/// Adds the kept parts of an instance to `openings`. Returns the entities that it has had to
/// unfold for the sake of a skin.
pub(super) fn add_openings(
    world: &World,
    (root, base): (Entity, Entity),
    staying: &Staying,
    change: Change,
    openings: &mut Openings,
) -> Vec<(Entity, Loss)> {
    let on_the_way = EntityHashSet::from_iter(change.kept.iter().flat_map(|it| line(world, it.0)));
    // Each with its prefab part, the path to that, and the nearest `Folded` entity with its depth.
    let mut unvisited = vec![(Some(root), base, Vec::new(), None)];
    let mut spared: Vec<(Entity, Loss)> = Vec::new();
    while let Some((entity, part, path, mut folded)) = unvisited.pop() {
        openings.keep(path.iter().copied());
        if let Some((above, depth)) = folded.filter(|_| staying.holding_skins.contains(&part)) {
            openings.open(path[..depth].iter().copied());
            spared.push((above, Loss::Skin(part)));
        }
        if let Some(entity) = entity.filter(|_| is_folded(world, part)) {
            folded = Some((entity, path.len()));
        }
        let below = |part| [&path[..], &[part]].concat();
        let by_origin = LazyCell::new(|| EntityHashMap::from_iter(origins_and_parts(world, part)));
        for &child in entity.map_or(&[][..], |it| children(world, it)) {
            if (is_kept(world, child) || on_the_way.contains(&child))
                && is_part(world, child)
                && let Some(part) = origin_of_part(world, child)
                    .and_then(|it| by_origin.get(&it).copied())
                    .or_else(|| namesake(world, child, part))
            {
                unvisited.push((Some(child), part, below(part), folded));
            }
        }
        // A tree that has been felled while it was near must not unfold its forest.
        if let Some(entity) = entity.filter(|&it| may_lack_nearby_part(world, it))
            && let Some(stamp) = Stamp::of(world, entity)
        {
            let leads_away =
                |it: &Entity| staying.away.contains(it) || staying.leading_away.contains(it);
            for gone in missing_parts(world, entity, stamp).filter(leads_away) {
                openings.keep(below(gone));
            }
        }
        let first = change.kept.partition_point(|it| Some(it.0) < entity);
        for &(_, origins) in change.kept[first..]
            .iter()
            .take_while(|it| Some(it.0) == entity)
        {
            let (mut part, mut path) = (part, path.clone());
            for (depth, origin) in origins.iter().enumerate() {
                let next = match depth {
                    0 => by_origin.get(origin).copied(),
                    _ => origins_and_parts(world, part)
                        .find(|it| it.0 == *origin)
                        .map(|it| it.1),
                };
                let Some(next) = next else {
                    break;
                };
                part = next;
                path.push(part);
                unvisited.push((None, part, path.clone(), folded));
            }
        }
    }
    spared
}

/// Follows origins for as long as they lead to entities. Returns the last, and those that are left.
fn descend<'a>(
    world: &World,
    mut entity: Entity,
    mut origins: &'a [Entity],
) -> (Entity, &'a [Entity]) {
    while let [origin, rest @ ..] = origins
        && let Some(&child) = (children(world, entity).iter())
            .find(|&&child| origin_in_place(world, child) == Some(*origin))
    {
        (entity, origins) = (child, rest);
    }
    (entity, origins)
}

/// The nearest entity at or above one whose prefab is `Folded`.
fn folded_root(world: &World, entity: Entity) -> Option<Entity> {
    line(world, entity).find(|&it| base_of(world, it).is_some_and(|it| is_folded(world, it)))
}

/// The entity of the part that some origins lead to from `from`. It is spawned if it is folded, and
/// is not folded again. No work on instances may be underway.
pub fn keep_part(world: &mut World, from: Entity, origins: &[Entity]) -> Option<Entity> {
    let (carrier, rest) = descend(world, from, origins);
    if !rest.is_empty() {
        world.get::<Carrier>(carrier)?;
        let change = Change {
            kept: &[(carrier, rest)],
            ..Change::default()
        };
        resync(world, carrier, change)?;
    }
    let (part, []) = descend(world, from, origins) else {
        return None;
    };
    mark(world, part);
    Some(part)
}

/// Keeps many parts, each given by its carrier and its origin. An instance is synced once for all of
/// its own, since a sync takes time for every part that it has.
pub(super) fn keep_parts(world: &mut World, parts: &[(Entity, Entity)]) {
    let mut all = Vec::from_iter(parts.iter().filter_map(|&(carrier, origin)| {
        let root = sync_root(world, folded_root(world, carrier)?);
        Some((root, carrier, [origin]))
    }));
    all.sort_unstable();
    all.dedup();
    for of_one in all.chunk_by(|a, b| a.0 == b.0) {
        let kept = Vec::from_iter(of_one.iter().map(|it| (it.1, &it.2[..])));
        let change = Change {
            kept: &kept,
            ..Change::default()
        };
        resync(world, kept[0].0, change);
    }
}

/// Marks the parts that have just been kept below one entity.
fn mark_all(world: &mut World, from: Entity, kept: &[(Entity, &[Entity])]) {
    let by_origin = children_by_origin(world, from);
    for (_, origins) in kept {
        let part = (origins.split_first())
            .and_then(|(first, rest)| Some(descend(world, *by_origin.get(first)?, rest).0));
        mark(world, part.unwrap_or(from));
    }
}

fn mark(world: &mut World, part: Entity) {
    let parts: Vec<Entity> = line(world, part).collect();
    let is_folded = |it: &Entity| base_of(world, *it).is_some_and(|it| is_folded(world, it));
    if parts[1..].iter().any(is_folded) {
        for &part in &parts[..parts.len() - 1] {
            if let Ok(mut part) = world.get_entity_mut(part) {
                part.insert_if_new(KeptPart);
            }
        }
    }
}

/// Lets a kept part fold again, and the parts above it, as far as nothing would be lost by that.
pub fn release_part(world: &mut World, part: Entity) {
    let mut highest = None;
    for part in line(world, part).collect::<Vec<_>>() {
        if !is_kept(world, part)
            || has_kept_parts(world, part)
            || loss_in_tree(world, part, true).is_some()
        {
            break;
        }
        let carrier =
            (ancestors(world, part).next()).filter(|&it| world.get::<Carrier>(it).is_some());
        highest = carrier.or(highest);
        world.entity_mut(part).remove::<KeptPart>();
    }
    if let Some(above) = highest {
        let change = Change {
            takes_back: true,
            ..Change::default()
        };
        resync(world, above, change);
    }
}

/// Folds a kept `UnfoldedNearby` part with all below it, and returns whether that could be done.
/// `None` while it is being set up.
pub fn put_away(world: &mut World, part: Entity) -> Option<bool> {
    if !is_kept(world, part) || SettingUp::is_new(world, part) {
        return None;
    } else if loss_in_tree(world, part, true).is_some() {
        return Some(false);
    }
    for below in subtree(world, part, |_| true)
        .into_iter()
        .filter(|&it| it != part)
    {
        if is_kept(world, below) {
            world.entity_mut(below).remove::<KeptPart>();
        }
    }
    release_part(world, part);
    Some(true)
}

/// What would be lost if a kept `UnfoldedNearby` part were folded, in words.
pub fn why_not_away(world: &World, part: Entity) -> Option<String> {
    let is_due = is_kept(world, part)
        && origin_in_place(world, part).is_some()
        && !SettingUp::is_new(world, part);
    Some(
        is_due
            .then(|| loss_in_tree(world, part, true))??
            .describe(world),
    )
}

/// Gives an entity of an instance the part with an origin again, which it has lost.
pub fn restore_part(world: &mut World, parent: Entity, origin: Entity) -> Option<()> {
    let root = sync_root(world, parent);
    let stamp = Stamp::of(world, root)?;
    let layout = Layout::of(
        world,
        (root, stamp.base),
        History::Since(stamp),
        Change::default(),
    )?;
    hand_out(world, |world| {
        for part in sync_instance(
            world,
            root,
            &layout.plan,
            stamp,
            &[],
            Missing::Restore(parent, origin),
        ) {
            place_part(world, part);
        }
    });
    Some(())
}

/// Syncs the folded instance that `carrier` belongs to.
fn resync(world: &mut World, carrier: Entity, change: Change) -> Option<()> {
    let folded = folded_root(world, carrier)?;
    let root = sync_root(world, folded);
    let stamp = Stamp::of(world, root).filter(|it| !is_preview(world, it.base))?;
    let layout = Layout::of(world, (root, stamp.base), History::Since(stamp), change)?;
    hand_out(world, |world| {
        if change.takes_back {
            take_back(world, (root, folded), &layout.plan, stamp);
        }
        for &(entity, _) in &layout.spared {
            if let Ok(mut entity) = world.get_entity_mut(entity) {
                entity.insert(Unfolded);
            }
        }
        let parts = sync_instance(world, root, &layout.plan, stamp, &[], Missing::Keep);
        // An observer of `PartsAdded` may refresh the instance, and must find the marks.
        let by_carrier = || change.kept.chunk_by(|a, b| a.0 == b.0);
        by_carrier().for_each(|kept| mark_all(world, kept[0].0, kept));
        if let Some(poses) = world.get_resource::<PoseRules>().cloned() {
            (poses.after_keeping)(world, carrier);
            (by_carrier().skip(1)).for_each(|kept| (poses.after_keeping)(world, kept[0].0));
            (layout.spared.iter()).for_each(|it| (poses.after_unfolding)(world, it.0));
        }
        for part in parts {
            place_part(world, part);
        }
    });
    Some(())
}
