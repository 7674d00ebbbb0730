//! Finds the entity of a live instance for each step of a plan.
//!
//! An instance keeps no list of its parts, which would cost memory for each and go stale when the
//! user moves one. So they are matched anew for each sync, a parent at a time. The surest sign
//! counts first:
//! 1. a child that comes from the step's prefab part;
//! 2. a part that comes from it, and has been moved elsewhere in the instance or in the prefab;
//! 3. a child with the step's name, as after a re-base.

use alloc::collections::VecDeque;

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::internal::{ancestors, children, subtree};
use bevy_platform::collections::HashMap;

use super::{
    layout::History,
    ownership::{Ownership, Stamp},
    plan::Plan,
    root::{is_part, is_root},
};
use crate::{
    components::Carrier,
    graph::{Part, Prefabs, base_of, node, pair_by},
};

pub(super) struct Matched {
    /// The entity for each step, or [`Entity::PLACEHOLDER`].
    pub(super) entities: Vec<Entity>,
    /// Parts that sit where they were spawned, and that the plan has no step for. Parents come
    /// first.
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
    match world.get::<FormerOrigin>(part) {
        Some(former) if !prefabs.contains(base) => Some(former.0),
        _ => Some(prefabs.origin(base)),
    }
}

/// The prefab parts for which an entity has been given a child, whether it still has that or not.
pub(super) fn given_parts(
    world: &World,
    entity: Entity,
    stamp: Stamp,
) -> impl Iterator<Item = &Part> {
    let carrier = world.get::<Carrier>(entity);
    let parts = node(world, stamp.base).into_iter().flat_map(|it| &it.parts);
    parts.filter(move |part| {
        stamp.covers(world, part.since) && !carrier.is_some_and(|it| it.carries(part.origin))
    })
}

pub(super) fn match_parts(world: &World, root: Entity, plan: &Plan, history: History) -> Matched {
    // Instances that the user has attached keep their parts to themselves.
    let mut parts = subtree(world, root, |entity| {
        entity == root || !is_root(world, entity)
    });
    parts.retain(|&entity| entity != root && is_part(world, entity));

    let mut matcher = Matcher {
        world,
        plan,
        history,
        entities: vec![Entity::PLACEHOLDER; plan.steps.len()],
        is_new: vec![false; plan.steps.len()],
        taken: EntityHashSet::new(),
        by_origin: HashMap::new(),
        uses: HashMap::new(),
    };
    for &part in &parts {
        let origin = origin_of_part(world, part).unwrap_or(part);
        matcher.by_origin.entry(origin).or_default().push_back(part);
    }
    for recipe in &plan.recipes {
        *matcher.uses.entry(recipe.origin).or_default() += recipe.uses.own;
    }
    matcher.entities[0] = root;
    for parent in (0..plan.steps.len()).filter(|&step| plan.steps[step].children > 0) {
        matcher.match_children(parent);
    }

    // The parts of a part that the user brought here from another instance are not ours to remove.
    let mut ours = matcher.taken;
    ours.insert(root);
    parts.retain(|&part| {
        let parent = world.get::<ChildOf>(part).map(ChildOf::parent);
        parent.is_some_and(|parent| ours.contains(&parent))
            && is_in_place(world, part)
            && ours.insert(part)
    });
    Matched {
        entities: matcher.entities,
        surplus: parts,
    }
}

struct Matcher<'a> {
    world: &'a World,
    plan: &'a Plan,
    history: History,
    /// By step.
    entities: Vec<Entity>,
    /// By step: whether the instance has never had an entity for it.
    is_new: Vec<bool>,
    /// The parts that have a step.
    taken: EntityHashSet,
    /// All the parts of the instance, wherever they are.
    by_origin: HashMap<Entity, VecDeque<Entity>>,
    /// How many steps have each origin.
    uses: HashMap<Entity, usize>,
}

impl Matcher<'_> {
    fn match_children(&mut self, parent: usize) {
        let (world, plan) = (self.world, self.plan);
        let is_loaded = matches!(self.history, History::Loaded);
        let step_origin = |step| Some(plan.recipe(step).origin);
        let part_origin = |part| origin_of_part(world, part);
        let step_name = |step| plan.recipe(step).name().map(Name::as_str);
        let part_name = |part| world.get::<Name>(part).map(Name::as_str);

        let mut steps: Vec<usize> = plan.children(parent).collect();
        let mut parts = children(world, self.entities[parent]).to_vec();
        parts.retain(|&child| {
            is_part(world, child)
                && !self.taken.contains(&child)
                && (is_loaded || is_in_place(world, child))
        });
        let lists = (&mut steps, &mut parts);
        pair_by(lists, step_origin, part_origin, |step, part| {
            self.take(step, part)
        });

        if !steps.is_empty() {
            let stamp = match self.history {
                History::Since(stamp) if parent == 0 => Some(stamp),
                _ => Stamp::of(world, self.entities[parent]),
            };
            let given = stamp.map(|stamp| {
                EntityHashSet::from_iter(
                    given_parts(world, self.entities[parent], stamp).map(|it| it.origin),
                )
            });
            steps.retain(|&step| {
                let is_given = |all: &EntityHashSet| all.contains(&plan.recipe(step).origin);
                self.is_new[step] = given
                    .as_ref()
                    .map_or(self.is_new[parent], |all| !is_given(all));
                !self.take_moved_part(step)
            });
        }

        // A part that has a step of its own elsewhere must not take the step of a namesake.
        parts.retain(|&part| {
            !self.taken.contains(&part)
                && part_origin(part).is_none_or(|origin| self.uses.get(&origin) != Some(&1))
        });
        let lists = (&mut steps, &mut parts);
        pair_by(lists, step_name, part_name, |step, part| {
            self.take(step, part)
        });

        // Loaded parts without a name are paired with the steps in order.
        if is_loaded {
            let unnamed = |name: Option<&str>| name.is_none().then_some(());
            pair_by(
                (&mut steps, &mut parts),
                |step| unnamed(step_name(step)),
                |part| unnamed(part_name(part)),
                |step, part| self.take(step, part),
            );
        }
    }

    fn take(&mut self, step: usize, part: Entity) {
        self.entities[step] = part;
        self.taken.insert(part);
    }

    /// Returns whether it has found a part for the step under another parent.
    fn take_moved_part(&mut self, step: usize) -> bool {
        let (world, root, origin) = (self.world, self.entities[0], self.plan.recipe(step).origin);
        let is_rebased =
            matches!(self.history, History::Since(it) if it.base != self.plan.recipe(0).prefab);
        let has_stayed = |part| {
            let mut line = core::iter::once(part).chain(ancestors(world, part));
            line.find(|&it| it == root || !is_in_place(world, it)) == Some(root)
        };
        let is_free = |part| match is_in_place(world, part) {
            // If the instance never had this part, the user has brought it from another.
            false => !self.is_new[step],
            // A house that becomes a camp does not give its door to the house in that camp.
            true if is_rebased => false,
            // The prefab has moved it. If a prefab is nested twice, it belongs to the other use.
            true => self.is_new[step] && self.uses[&origin] == 1 && has_stayed(part),
        };
        let candidates = self.by_origin.get_mut(&origin).into_iter();
        let found = (candidates.flat_map(|all| core::iter::from_fn(|| all.pop_front())))
            .find(|&part| !self.taken.contains(&part) && is_free(part));
        found.map(|part| self.take(step, part)).is_some()
    }
}
