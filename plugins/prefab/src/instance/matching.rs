//! Finds the entity of a live instance for each step of a plan.

use alloc::collections::VecDeque;

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::internal::subtree;
use bevy_platform::collections::HashMap;

use super::{
    ownership::Ownership,
    plan::Plan,
    root::{is_part, is_root},
};
use crate::graph::{Prefabs, base_of, pair_by};

pub(super) struct Matched {
    /// The entity for each step, or [`Entity::PLACEHOLDER`].
    pub(super) entities: Vec<Entity>,
    /// Parts that sit where they were spawned, and that the plan has no step for. Parents come first.
    pub(super) surplus: Vec<Entity>,
}

/// On a part whose prefab part has gone: the origin that it had. If that was a variant's override,
/// the variant has the base's part again, and this one is its instance.
#[derive(Component)]
#[component(storage = "SparseSet", clone_behavior = Ignore)]
pub(super) struct FormerOrigin(pub(super) Entity);

/// Whether a part still has the parent that it was spawned under.
pub(super) fn is_in_place(world: &World, part: Entity) -> bool {
    let own = Ownership::of(world, part).zip(world.component_id::<ChildOf>());
    own.is_some_and(|(own, child_of)| own.is_untouched(child_of))
}

/// The origin of the prefab part that a part comes from.
pub(super) fn origin_of_part(world: &World, part: Entity) -> Option<Entity> {
    let (prefabs, base) = (world.resource::<Prefabs>(), base_of(world, part)?);
    let former = world
        .get::<FormerOrigin>(part)
        .filter(|_| !prefabs.contains(base));
    Some(former.map_or_else(|| prefabs.origin(base), |former| former.0))
}

/// Matches each parent's parts by the prefab part that they come from, then by name. A part that
/// has been moved within the instance, or within the prefab, is found by where it comes from.
///
/// With `by_order`, parts without a name are paired in order too.
pub(super) fn match_parts(world: &World, root: Entity, plan: &Plan, by_order: bool) -> Matched {
    let step_origin = |step| Some(plan.recipe(step).origin);
    let part_origin = |part| origin_of_part(world, part);
    let step_name = |step| plan.recipe(step).name.as_ref().map(Name::as_str);
    let part_name = |part| world.get::<Name>(part).map(Name::as_str);

    // Instances that the user has attached keep their parts to themselves.
    let mut unclaimed = subtree(world, root, |entity| {
        entity == root || !is_root(world, entity)
    });
    unclaimed.retain(|&entity| entity != root && is_part(world, entity));
    let mut claimed = EntityHashSet::new();
    let mut by_origin = HashMap::<Entity, VecDeque<Entity>>::new();
    for &part in &unclaimed {
        by_origin
            .entry(part_origin(part).unwrap_or(part))
            .or_default()
            .push_back(part);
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
        let lists = (&mut steps, &mut parts);
        pair_by(lists, step_origin, part_origin, |step, part| {
            entities[step] = part
        });
        claimed.extend(plan.children(parent).map(|step| entities[step]));

        steps.retain(|&step| {
            let origin = plan.recipe(step).origin;
            // The part of a prefab that is nested twice may be in its place in the other use.
            let moved = |part: &Entity| {
                !claimed.contains(part) && (uses[&origin] == 1 || !is_in_place(world, *part))
            };
            let part = by_origin
                .get_mut(&origin)
                .and_then(|parts| core::iter::from_fn(|| parts.pop_front()).find(moved));
            claimed.extend(part);
            part.map(|part| entities[step] = part).is_none()
        });
        // A part that has a step of its own elsewhere is not up for a namesake's.
        parts.retain(|&part| {
            !claimed.contains(&part)
                && part_origin(part).is_none_or(|origin| uses.get(&origin) != Some(&1))
        });
        let lists = (&mut steps, &mut parts);
        pair_by(lists, step_name, part_name, |step, part| {
            entities[step] = part
        });
        if by_order {
            let unnamed = |name: Option<&str>| name.is_none().then_some(());
            pair_by(
                (&mut steps, &mut parts),
                |step| unnamed(step_name(step)),
                |part| unnamed(part_name(part)),
                |step, part| entities[step] = part,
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
