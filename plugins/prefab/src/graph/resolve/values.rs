//! The components that a prefab has or inherits, and its copies of the inherited ones.
//!
//! A component on the prefab's entity is its own, unless it is an untouched copy. Every other
//! component comes from the first base that has it. The copies are then made to match.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_support::internal::{Stowed, changed_tick};

use crate::{
    components::Preview,
    copy::{Source, copy_all, defer_dependents, is_required, remove_all},
    graph::{
        blends::is_preview,
        defaults::is_left_to_hooks,
        node::{Held, Prefabs, Value, node, node_mut},
        receipt::Receipt,
        tags::set_tags,
    },
    policy::{Policies, Policy, is_foldable, policy_of},
};

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) changed: bool,
    /// Whether the set of shared components has changed.
    pub(super) reshared: bool,
}

#[derive(Clone, Copy)]
struct Found {
    id: ComponentId,
    author: Entity,
    policy: Policy,
    is_default: bool,
}

pub(super) fn resolve_values(world: &mut World, entity: Entity) -> Outcome {
    let Ok(present) = world
        .get_entity(entity)
        .map(|entity| entity.archetype().components().to_vec())
    else {
        return Outcome::default();
    };
    let mut present = Vec::from_iter(present.into_iter().map(|id| Stowed::meaning_of(world, id)));
    present.sort_unstable();
    present.dedup();
    let was_preview = is_preview(world, entity);
    let bases = node(world, entity).map_or(&[][..], |it| &it.bases);
    let previews = world.get::<Preview>(entity).is_some()
        || bases.first().is_some_and(|&it| is_preview(world, it));
    if let Some(node) = node_mut(world, entity) {
        node.is_preview = previews;
    }
    let mut inherited = offered_by_bases(world, entity);
    let held = still_held(world, entity, &inherited);
    let dropped = node(world, entity)
        .map_or(&[][..], |node| &node.copies.dropped)
        .to_vec();

    let mut own = Vec::new();
    for id in present {
        let policy = policy_of(world, id);
        let held = held.iter().find(|held| held.receipt.id == id);
        let yields = held.is_some_and(|held| {
            held.from.is_some() || inherited.iter().any(|found| found.id == id)
        });
        if policy != Policy::Private && !yields {
            own.push(Found {
                id,
                author: entity,
                policy,
                is_default: held.is_some(),
            });
        }
    }
    inherited
        .retain(|found| !dropped.contains(&found.id) && own.iter().all(|own| own.id != found.id));

    own.extend(update_copies(world, entity, held, &own, &inherited));
    own.extend(inherited);
    let mut outcome = store(world, entity, own);
    outcome.changed |= previews != was_preview;
    set_tags(world, entity, Some(entity));
    outcome
}

/// The first base's value of each component.
fn offered_by_bases(world: &World, entity: Entity) -> Vec<Found> {
    let prefabs = world.resource::<Prefabs>();
    let node = &prefabs.nodes[&entity];
    let name = world.component_id::<Name>();
    let mut offered: Vec<Found> = Vec::new();
    for base in &node.bases {
        for value in &prefabs.nodes[base].values {
            // Only a part keeps the name of what it comes from.
            let inheritable = Some(value.id) != name || node.standing.stands_for.contains(base);
            let is_look = || {
                value.policy == Policy::Look
                    || is_foldable(world, value.id)
                    || is_preview(world, *base)
            };
            if inheritable
                && (!node.is_preview || is_look())
                && offered.iter().all(|found| found.id != value.id)
            {
                offered.push(Found {
                    id: value.id,
                    author: value.author,
                    policy: value.policy,
                    is_default: value.is_default,
                });
            }
        }
    }
    offered
}

/// The copies that nobody has touched. One that has been removed stays away from now on.
fn still_held(world: &mut World, entity: Entity, offered: &[Found]) -> Vec<Held> {
    let Some(node) = node_mut(world, entity) else {
        return Vec::new();
    };
    let (mut held, mut dropped) = (
        core::mem::take(&mut node.copies.held),
        core::mem::take(&mut node.copies.dropped),
    );
    held.retain(|held| {
        let id = held.receipt.id;
        dropped.extend(changed_tick(world, entity, id).is_none().then_some(id));
        held.receipt.is_untouched(world, entity)
    });
    dropped.retain(|&id| {
        changed_tick(world, entity, id).is_none() && offered.iter().any(|found| found.id == id)
    });
    if let Some(node) = node_mut(world, entity) {
        node.copies.dropped = dropped;
    }
    held
}

/// Makes the entity's copies match `inherited`. Returns the former copies that have to stay,
/// because something requires them.
fn update_copies(
    world: &mut World,
    entity: Entity,
    mut held: Vec<Held>,
    own: &[Found],
    inherited: &[Found],
) -> Vec<Found> {
    // A copy of a relationship would show up at its target, or take an exclusive one over.
    let is_relationship = |id| {
        world
            .components()
            .get_info(id)
            .is_some_and(|info| info.relationship_accessor().is_some())
    };
    let (visible, unseen): (Vec<Found>, Vec<Found>) =
        (inherited.iter().copied()).partition(|found| {
            found.policy != Policy::Shared
                && !is_relationship(found.id)
                && Stowed::id_for(world, found.id).is_none()
        });

    let mut obsolete: Vec<ComponentId> = unseen.iter().map(|found| found.id).collect();
    let mut staying = Vec::new();
    held.retain_mut(|held| {
        if held.from.is_none() || inherited.iter().any(|found| found.id == held.receipt.id) {
            return !obsolete.contains(&held.receipt.id);
        }
        let required = is_required(
            world,
            held.receipt.id,
            own.iter().chain(&visible).map(|found| found.id),
        );
        if required {
            held.from = None;
            staying.push(held.receipt.id);
        } else {
            obsolete.push(held.receipt.id);
        }
        required
    });

    let present: Vec<ComponentId> = own.iter().chain(&visible).map(|found| found.id).collect();
    copy_outdated(world, entity, &visible, &present, &mut held);
    remove_all(world, entity, obsolete);
    if let Some(node) = node_mut(world, entity) {
        node.copies.held = held;
    }
    // Whatever is written from here on has another tick than the copies and their sources.
    world.increment_change_tick();

    let own_now = |id| Found {
        id,
        author: entity,
        policy: policy_of(world, id),
        is_default: true,
    };
    staying.into_iter().map(own_now).collect()
}

/// Copies those of `inherited` whose author has written them since `held` was noted, and updates
/// that. `present` are all the components that the entity is to have.
fn copy_outdated(
    world: &mut World,
    entity: Entity,
    inherited: &[Found],
    present: &[ComponentId],
    held: &mut Vec<Held>,
) {
    let (mut sources, mut fresh) = (Vec::new(), Vec::new());
    for found in inherited {
        let Found { id, author, .. } = *found;
        let old = held.iter().find(|held| held.receipt.id == id);
        let copied_from = old.and_then(|old| old.from);
        let from = changed_tick(world, author, id).map(|tick| (author, tick));
        if found.is_default && copied_from.is_none() && is_left_to_hooks(world, id, present) {
            fresh.push((id, None));
        } else if from.is_some() && from != copied_from {
            sources.extend(Source::new(world, id, author));
            fresh.push((id, from));
        }
    }
    defer_dependents(world, &mut sources);
    copy_all(world, entity, &sources, &());
    for (id, from) in fresh {
        held.retain(|held| held.receipt.id != id);
        held.extend(Receipt::of(world, entity, id).map(|receipt| Held { receipt, from }));
    }
}

fn store(world: &mut World, entity: Entity, mut found: Vec<Found>) -> Outcome {
    let now = world.change_tick();
    let policies = world.resource::<Policies>();
    let mut owned: Vec<ComponentId> = (found.iter())
        .filter_map(|found| policies.auto_overrides.get(&found.id).copied())
        .collect();
    if let Some((rules, _)) = policies.looks {
        let looks = found.iter().filter(|it| it.policy == Policy::Look);
        let looks = Vec::from_iter(looks.map(|it| it.id));
        owned.extend(
            looks
                .iter()
                .filter(|&&id| (rules.is_stray)(world, id, &looks)),
        );
    }
    let Some(node) = node_mut(world, entity) else {
        return Outcome::default();
    };

    found.sort_unstable_by_key(|found| found.id);
    let values: Vec<Value> = (found.into_iter())
        .map(
            |Found {
                 id,
                 author,
                 policy,
                 is_default,
             }| {
                let owned = owned.contains(&id);
                let old = node.value(id);
                Value {
                    id,
                    author,
                    policy,
                    owned,
                    is_default,
                    since: old
                        .filter(|old| old.owned == owned)
                        .map_or(now, |old| old.since),
                    author_since: old
                        .filter(|old| (old.author, old.is_default) == (author, is_default))
                        .map_or(now, |old| old.author_since),
                }
            },
        )
        .collect();

    let shared = |values: &[Value]| -> Vec<ComponentId> {
        let shared = values.iter().filter(|value| value.policy == Policy::Shared);
        shared.map(|value| value.id).collect()
    };
    let outcome = Outcome {
        changed: values != node.values,
        reshared: shared(&values) != shared(&node.values),
    };
    for old in core::mem::replace(&mut node.values, values) {
        if node.value(old.id).is_none() && !node.withdrawn.contains(&old.id) {
            node.withdrawn.push(old.id);
        }
    }
    outcome
}
