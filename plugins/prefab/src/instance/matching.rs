//! Finds the entity of a live instance for each step of a plan.

use alloc::collections::VecDeque;
use core::hash::Hash;

use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::internal::subtree;
use bevy_platform::collections::HashMap;

use super::stamp::{Stamp, base_of, is_part, is_root};
use crate::{plan::Plan, registry::Prefabs};

pub(super) struct Matched {
    /// The entity for each step, or [`Entity::PLACEHOLDER`].
    pub(super) entities: Vec<Entity>,
    /// Parts that sit where they were spawned, and that the plan has no step for. Parents come first.
    pub(super) surplus: Vec<Entity>,
}

/// Whether a part still has the parent that it was spawned under.
pub(super) fn is_in_place(world: &World, part: Entity) -> bool {
    let stamp = Stamp::of(world, part).zip(world.component_id::<ChildOf>());
    stamp.is_some_and(|(stamp, child_of)| stamp.is_untouched(world, part, child_of))
}

/// Pairs steps and parts whose keys are equal, in order, and takes them out of both lists.
fn pair_by<K: Hash + Eq>(
    entities: &mut [Entity],
    steps: &mut Vec<usize>,
    parts: &mut Vec<Entity>,
    step_key: impl Fn(usize) -> Option<K>,
    part_key: impl Fn(Entity) -> Option<K>,
) {
    if steps.is_empty() || parts.is_empty() {
        return;
    }
    let mut waiting = HashMap::<K, VecDeque<usize>>::new();
    for &step in &*steps {
        if let Some(key) = step_key(step) {
            waiting.entry(key).or_default().push_back(step);
        }
    }
    parts.retain(|&part| {
        let step = part_key(part).and_then(|key| waiting.get_mut(&key)?.pop_front());
        step.map(|step| entities[step] = part).is_none()
    });
    steps.retain(|&step| entities[step] == Entity::PLACEHOLDER);
}

/// Matches each parent's parts by the prefab part that they come from, then by name. A part that
/// has been moved within the instance, or within the prefab, is found by where it comes from.
///
/// With `by_order`, parts without a name are paired in order too.
pub(super) fn match_parts(world: &World, root: Entity, plan: &Plan, by_order: bool) -> Matched {
    let prefabs = world.resource::<Prefabs>();
    let step_origin = |step| Some(plan.recipe(step).origin);
    let part_origin = |part| base_of(world, part).map(|base| prefabs.origin(base));
    let step_name = |step| plan.recipe(step).name.as_ref().map(Name::as_str);
    let part_name = |part| world.get::<Name>(part).map(Name::as_str);

    // Instances that the user has attached keep their parts to themselves.
    let mut unclaimed = subtree(world, root, |entity| {
        entity == root || !is_root(world, entity)
    });
    unclaimed.retain(|&entity| entity != root && is_part(world, entity));
    let mut claimed = bevy_ecs::entity::EntityHashSet::new();
    let mut by_origin = HashMap::<Entity, Vec<Entity>>::new();
    for &part in &unclaimed {
        by_origin
            .entry(part_origin(part).unwrap_or(part))
            .or_default()
            .push(part);
    }
    let mut uses = HashMap::<Entity, usize>::new();
    for recipe in &plan.recipes {
        *uses.entry(recipe.origin).or_default() += recipe.uses;
    }

    let mut entities = vec![Entity::PLACEHOLDER; plan.steps.len()];
    entities[0] = root;
    for parent in 0..plan.steps.len() {
        let mut steps: Vec<usize> = plan.children(parent).collect();
        if steps.is_empty() {
            continue;
        }
        let children = world
            .get::<Children>(entities[parent])
            .into_iter()
            .flatten()
            .copied();
        let mut parts: Vec<Entity> = children
            .filter(|&child| {
                is_part(world, child)
                    && !claimed.contains(&child)
                    && (by_order || is_in_place(world, child))
            })
            .collect();
        pair_by(
            &mut entities,
            &mut steps,
            &mut parts,
            step_origin,
            part_origin,
        );

        steps.retain(|&step| {
            let origin = plan.recipe(step).origin;
            // The part of a prefab that is nested twice may be in its place in the other use.
            let moved = |part: &Entity| {
                !claimed.contains(part) && (uses[&origin] == 1 || !is_in_place(world, *part))
            };
            let part = by_origin
                .get(&origin)
                .and_then(|parts| parts.iter().copied().find(moved));
            claimed.extend(part);
            part.map(|part| entities[step] = part).is_none()
        });
        // A part that has a step of its own elsewhere is not up for a namesake's.
        parts.retain(|&part| {
            !claimed.contains(&part)
                && part_origin(part).is_none_or(|origin| uses.get(&origin) != Some(&1))
        });
        pair_by(&mut entities, &mut steps, &mut parts, step_name, part_name);
        if by_order {
            let unnamed = |name: Option<&str>| name.is_none().then_some(());
            pair_by(
                &mut entities,
                &mut steps,
                &mut parts,
                |step| unnamed(step_name(step)),
                |part| unnamed(part_name(part)),
            );
        }
        claimed.extend(plan.children(parent).map(|step| entities[step]));
    }

    // The parts of a part that the user brought here from another instance are not ours to remove.
    let mut surplus = Vec::new();
    claimed.insert(root);
    for part in unclaimed {
        let ours = world
            .get::<ChildOf>(part)
            .is_some_and(|child_of| claimed.contains(&child_of.parent()));
        if ours && is_in_place(world, part) && claimed.insert(part) {
            surplus.push(part);
        }
    }
    Matched { entities, surplus }
}
