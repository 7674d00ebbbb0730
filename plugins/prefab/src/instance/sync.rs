//! Bringing the parts of a live instance in step with an edited prefab, or with another one.
//!
//! The instance's entities are matched with the steps of the plan. A step without an entity gets a
//! new part, unless the user has taken that part away. A part without a step is despawned. All the
//! others keep their `Entity`, and get the components that differ.

mod departed;
mod entity;
mod order;

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::internal::{ancestors, children, despawn_trees, inherit_disabling};
use bevy_platform::collections::HashMap;

use entity::Syncing;
pub(super) use entity::{Update, follow_value};

use super::{
    handed,
    layout::History,
    matching::{Matched, given_parts, is_in_place, match_parts, origin_of_part},
    ownership::{Ownership, Stamp},
    plan::{IntoInstance, Plan},
    root::{Unready, is_part},
    setting_up::{SettingUp, despawn_set_up_children},
    spawn::{Arrival, Ids, Spawner},
    underway::when_idle,
};
use crate::{
    components::Carrier,
    copy::Scratch,
    graph::{is_pending, is_template, pair_by},
    instanced_log::log_if_instanced,
    policy::OverrideRules,
    ready::PartsAdded,
};

/// What becomes of a part that the instance was given once and does not have any more.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Missing {
    /// The user removed it, so it stays away.
    Keep,
    /// The same, except for the part of this entity that has this origin.
    Restore(Entity, Entity),
    Spawn,
}

/// Makes an instance what `plan` describes, except where it has been changed since `previous`.
/// Returns the parts that it has spawned, parents first.
pub(super) fn sync_instance(
    world: &mut World,
    root: Entity,
    plan: &Plan,
    previous: Stamp,
    implied: &[ComponentId],
    missing: Missing,
) -> Vec<Entity> {
    let ids = Ids::new(world);
    let Matched {
        mut entities,
        mut surplus,
    } = match_parts(world, root, plan, History::Since(previous));
    let mut stamps: Vec<Option<Stamp>> = entities
        .iter()
        .map(|&entity| Stamp::of(world, entity))
        .collect();
    stamps[0] = Some(previous);

    let (new_steps, parents) = add_absent_parts(world, plan, &mut entities, &stamps, missing);

    let has_nearby = plan.staying.as_ref().is_some_and(|it| it.has_marked);
    // References are handed out again, upon which their hooks do their work again.
    let intact = has_nearby.then(|| SettingUp::find_intact(world, &entities));
    handed::record(world, plan);
    let mut spawner =
        (!new_steps.is_empty()).then(|| Spawner::of_parts(world, plan, &entities, &new_steps));
    let mut syncing = Syncing {
        ids,
        scratch: Scratch::default(),
        has_gaps: entities.contains(&Entity::PLACEHOLDER),
        has_other_parts: spawner.is_some()
            || !surplus.is_empty()
            || previous.base != plan.recipe(0).prefab
            || world.resource::<Unready>().cloned.contains_key(&root),
    };
    for (step, &entity) in entities.iter().enumerate() {
        let at = IntoInstance {
            plan,
            step,
            entities: &entities,
        };
        match (stamps[step], &mut spawner) {
            // An observer may have re-based it, or made a prefab of it.
            (Some(_), _) if is_pending(world, entity) || is_template(world, entity) => {}
            (Some(stamp), _) => {
                syncing.sync_entity(world, &at, stamp, if step == 0 { implied } else { &[] })
            }
            (None, Some(spawner)) if entity != Entity::PLACEHOLDER => {
                spawner.spawn_part(world, 0, step, Arrival::Alone);
                inherit_disabling(world, entity);
            }
            (None, _) => {}
        }
    }
    // An observer may have moved one to safety.
    surplus.retain(|&part| is_in_place(world, part));
    remove_parts(world, &surplus);
    for (parent, is_as_handed) in parents {
        let parts = plan
            .children(parent)
            .map(|step| (entities[step], stamps[step].is_none()));
        order::order_parts(world, ids, entities[parent], parts, is_as_handed);
    }
    if let Some(spawner) = &mut spawner {
        spawner.finish(world);
        // What holds for all of an instance's parts has to reach the new ones.
        log_if_instanced(&mut world.into(), root);
    }
    let parts: Vec<Entity> = new_steps.iter().map(|&step| entities[step]).collect();
    if let Some(intact) = intact {
        SettingUp::renew(world, &intact);
        SettingUp::begin(world, &parts);
    }
    settle_overrides(world, &entities, &parts);
    if missing != Missing::Spawn && !parts.is_empty() {
        announce_parts(world, root, parts.clone());
    }
    parts
}

/// Hands the overrides of folded parts to those of them that are entities by now.
pub(super) fn settle_overrides(world: &mut World, entities: &[Entity], new: &[Entity]) {
    let Some(&rules) = world.get_resource::<OverrideRules>() else {
        return;
    };
    let has_any = |&it: &Entity| {
        world
            .get_entity(it)
            .is_ok_and(|it| it.contains_id(rules.overrides))
    };
    if entities.iter().any(has_any) {
        (rules.settle)(world, entities, new);
    }
}

fn announce_parts(world: &mut World, entity: Entity, mut parts: Vec<Entity>) {
    when_idle(world, move |world| {
        parts.retain(|&part| world.entities().contains_spawned(part));
        // `InstanceReady` is still to come for an instance whose prefab has only just loaded.
        let is_ready = !world.resource::<Unready>().contains(entity);
        if is_ready && !parts.is_empty() && world.entities().contains_spawned(entity) {
            world.trigger(PartsAdded { entity, parts });
            world.flush();
        }
    });
}

/// Spawns an empty entity for each step that is to get a new part. Returns those steps, and each
/// step that has parts with whether the user has left its list of children alone.
fn add_absent_parts(
    world: &mut World,
    plan: &Plan,
    entities: &mut [Entity],
    stamps: &[Option<Stamp>],
    missing: Missing,
) -> (Vec<usize>, Vec<(usize, bool)>) {
    let children_id = world.register_component::<Children>();
    let (mut new_steps, mut parents) = (Vec::new(), Vec::new());
    for parent in (0..plan.steps.len()).filter(|&step| plan.steps[step].children > 0) {
        if entities[parent] == Entity::PLACEHOLDER {
            continue;
        }
        let mut absent: Vec<usize> = (plan.children(parent))
            .filter(|&step| entities[step] == Entity::PLACEHOLDER)
            .collect();
        if let Some(stamp) = stamps[parent] {
            let own = Ownership::since(world, entities[parent], stamp);
            let is_as_handed =
                children(world, own.entity).is_empty() || own.is_untouched(children_id);
            parents.push((parent, is_as_handed));
            if missing != Missing::Spawn && !absent.is_empty() {
                let mut replacing = take_replacing(world, plan, (parent, entities), &mut absent);
                let is_restored = |step: &mut usize| {
                    missing == Missing::Restore(own.entity, plan.recipe(*step).origin)
                };
                replacing.extend(absent.extract_if(.., is_restored));
                drop_removed(world, own, plan, parent, &mut absent);
                absent.extend(replacing);
                absent.sort_unstable();
            }
        } else {
            parents.push((parent, true));
        }
        for step in absent {
            entities[step] = world.spawn_empty().id();
            new_steps.push(step);
        }
    }
    (new_steps, parents)
}

/// Takes the steps out of `absent` that have the name of a child which is about to go or to move.
/// The user has not removed such a part: it has come to stand for another of the prefab's.
fn take_replacing(
    world: &World,
    plan: &Plan,
    (parent, entities): (usize, &[Entity]),
    absent: &mut Vec<usize>,
) -> Vec<usize> {
    let matched: EntityHashSet = plan.children(parent).map(|step| entities[step]).collect();
    let mut leaving = children(world, entities[parent]).to_vec();
    leaving.retain(|&it| !matched.contains(&it) && is_part(world, it) && is_in_place(world, it));
    let mut replacing = Vec::new();
    pair_by(
        (absent, &mut leaving),
        |step| plan.recipe(step).name(),
        |part| world.get::<Name>(part),
        |step, _| replacing.push(step),
    );
    replacing
}

/// Takes those steps out of `absent` whose part the user has removed. The instance was once given
/// such a part, or one of the same name, so it is not simply new in the prefab.
fn drop_removed(
    world: &World,
    own: Ownership,
    plan: &Plan,
    parent: usize,
    absent: &mut Vec<usize>,
) {
    let (stamp, carrier) = (own.stamp, world.get::<Carrier>(own.entity));
    let had_entity = |origin, since| {
        stamp.covers(world, since) && !carrier.is_some_and(|carrier| carrier.carries(origin))
    };
    if stamp.base == plan.recipe(parent).prefab {
        return absent
            .retain(|&step| !had_entity(plan.recipe(step).origin, plan.steps[step].since));
    }
    let (mut origins, mut namesakes) = (EntityHashSet::new(), HashMap::<&Name, usize>::new());
    // A part that is still there has taken another step, and says nothing of its namesakes.
    let present = children(world, own.entity)
        .iter()
        .filter(|&&it| is_in_place(world, it));
    let present: EntityHashSet = present
        .filter_map(|&it| origin_of_part(world, it))
        .collect();
    for part in given_parts(world, own.entity, stamp).filter(|it| !present.contains(&it.origin)) {
        origins.insert(part.origin);
        if let Some(name) = world.get::<Name>(part.entity) {
            *namesakes.entry(name).or_default() += 1;
        }
    }
    // Among namesakes, the first in one prefab corresponds to the first in the other.
    let mut was_given = |&step: &usize| {
        let recipe = plan.recipe(step);
        let left = recipe.name().and_then(|name| namesakes.get_mut(name));
        let has_namesake =
            left.is_some_and(|left| core::mem::replace(left, left.saturating_sub(1)) > 0);
        has_namesake || origins.contains(&recipe.origin)
    };
    let given: Vec<usize> = plan
        .children(parent)
        .filter(|step| was_given(step))
        .collect();
    absent.retain(|step| given.binary_search(step).is_err());
}

/// Despawns parts. What the user attached to them moves up to the nearest entity that stays.
fn remove_parts(world: &mut World, surplus: &[Entity]) {
    despawn_set_up_children(world, surplus);
    let going: EntityHashSet = surplus.iter().copied().collect();
    let marker = world.get_resource::<OverrideRules>().map(|it| it.attached);
    for &part in surplus {
        // What `attach_at` has put on a part goes with it, as any other override does.
        let is_attachment = |it: Entity| {
            marker
                .zip(world.get_entity(it).ok())
                .is_some_and(|(id, it)| it.contains_id(id))
        };
        let Some(refuge) = ancestors(world, part).find(|ancestor| !going.contains(ancestor)) else {
            continue;
        };
        let attached = children(world, part)
            .iter()
            .filter(|&&child| !going.contains(&child) && !is_attachment(child));
        for child in attached.copied().collect::<Vec<_>>() {
            if let Ok(mut child) = world.get_entity_mut(child) {
                child.insert(ChildOf(refuge));
            }
        }
    }
    despawn_trees(world, surplus);
}
