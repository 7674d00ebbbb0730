//! Bringing live instances up to date with edited prefabs.
//!
//! An instance whose plan has changed shape is synced whole. For an edit of values alone, that
//! would visit every part to change one, so the instances of each edited node are found and written
//! directly.

use bevy_ecs::{
    change_detection::Tick,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    relationship::RelationshipHookMode,
};
use bevy_lineage_hierarchy::internal::subtree;
use bevy_lineage_support::internal::changed_tick;
use smallvec::SmallVec;

use super::{
    handed::{forget_old, record_edited},
    layout::{History, plan_of_instance},
    ownership::{Ownership, Stamp},
    plan::{Plan, plan_for},
    relatives::Relatives,
    relink::finish_loading,
    sync::{Missing, Update, follow_value, sync_instance},
    underway::{hand_out, when_idle},
};
use crate::{
    copy::{Insertion, Remap, Scratch, Source, defer_dependents},
    graph::{
        Prefabs, instances_where, instances_with_base, is_pending, node, resolve_edited_among,
    },
    label::InstanceRoot,
};

/// Refreshes the instances of `prefabs`, of their variants, and of the prefabs that nest either.
pub fn refresh_instances(world: &mut World, prefabs: &[Entity]) {
    world.flush();
    let prefabs = prefabs.to_vec();
    when_idle(world, move |world| {
        finish_loading(world);
        let users = |world: &World| {
            let trees = (prefabs.iter()).flat_map(|&prefab| subtree(world, prefab, |_| true));
            world.resource::<Prefabs>().users(trees)
        };
        resolve_edited_among(world, users(world));
        // Resolving gives variants their copies of new parts.
        let users = users(world);
        hand_out(world, |world| {
            sync_reshaped(world, &users);
            let (mut scratch, mut relatives) = (Scratch::default(), Relatives::default());
            for &prefab in &users {
                refresh_values(world, prefab, &mut scratch, &mut relatives);
                forget_old(world, prefab);
            }
        });
    });
}

/// The last edit behind a plan that [`refresh_values`] of `users` does not cover.
fn last_reshaped(world: &World, plan: &Plan, users: &EntityHashSet) -> Option<Tick> {
    let folded = || plan.staying.iter().flat_map(|staying| &staying.nodes);
    let prefabs = plan
        .recipes
        .iter()
        .map(|recipe| &recipe.prefab)
        .chain(folded());
    let shapes = prefabs.filter_map(|&prefab| Some(node(world, prefab)?.reshaped));
    // The other instances of a nested prefab are not being refreshed.
    let copies = (plan.recipes.iter())
        .filter(|recipe| !users.contains(&recipe.prefab))
        .flat_map(|recipe| &recipe.copies)
        .map(|source| (source.author, source.id));
    // An unfolded instance has entities for these too.
    let folded_values = (folded().filter(|prefab| !users.contains(*prefab)))
        .filter_map(|&prefab| node(world, prefab))
        .flat_map(|node| node.values.iter().map(|value| (value.author, value.id)));
    let nested =
        (copies.chain(folded_values)).filter_map(|(author, id)| changed_tick(world, author, id));
    // A part stays an entity once something refers to it.
    let references = plan.staying.iter().flat_map(|it| &it.referring).copied();
    let now = world.read_change_tick().get();
    shapes
        .chain(nested)
        .chain(references)
        .min_by_key(|tick| now.wrapping_sub(tick.get()))
}

fn sync_reshaped(world: &mut World, users: &EntityHashSet) {
    let root = world.register_component::<InstanceRoot>();
    let mut plans = EntityHashMap::new();
    for root in instances_where(world, users, |archetype| archetype.contains(root)) {
        let Some(own) = Ownership::of(world, root) else {
            continue;
        };
        let (stamp, is_unsure) = (own.stamp, own.is_unsure());
        let known = plans.entry(stamp.base).or_insert_with(|| {
            let plan = plan_for(world, stamp.base)?;
            Some((last_reshaped(world, &plan, users)?, plan))
        });
        if let Some((reshaped, plan)) = known
            && (is_unsure || stamp.may_miss(world, *reshaped))
            && !is_pending(world, root)
            && node(world, root).is_none()
            && node(world, stamp.base).is_some()
        {
            let plan = match plan.staying {
                Some(_) => plan_of_instance(world, root, stamp.base, History::Since(stamp)),
                None => Some(plan.clone()),
            };
            if let Some(plan) = plan {
                sync_instance(world, root, &plan, stamp, &[], Missing::Keep);
            }
        }
    }
}

/// Writes the edited values of one node into the entities that have it as their base.
fn refresh_values(
    world: &mut World,
    prefab: Entity,
    scratch: &mut Scratch,
    relatives: &mut Relatives,
) {
    let edited = record_edited(world, prefab).into_iter();
    let mut sources: Vec<Source> = edited
        .filter_map(|(id, author)| Source::new(world, id, author))
        .collect();
    if sources.is_empty() {
        return;
    }
    let Some(reshaped) = node(world, prefab).map(|node| node.reshaped) else {
        return;
    };
    defer_dependents(world, &mut sources);
    let mut refers: Vec<Option<bool>> = sources.iter().map(|source| source.refers(world)).collect();

    for entity in instances_with_base(world, &EntityHashSet::from_iter([prefab])) {
        // A part that has left its instance has missed the change of shape, and stays as it is.
        let is_in_shape = |stamp: &Stamp| stamp.base == prefab && stamp.covers(world, reshaped);
        let Some(stamp) = Stamp::of(world, entity).filter(is_in_shape) else {
            continue;
        };
        if is_pending(world, entity) {
            continue;
        }
        let mut at = None;
        if refers.iter().any(|&refers| refers != Some(false)) {
            at = relatives.of(world, entity);
        }
        let remap: &dyn Remap = at.as_ref().map_or(&(), |at| at);

        world.increment_change_tick();
        let own = Ownership::since(world, entity, stamp);
        let mut insertion = Insertion::new(world, scratch);
        let mut updates = SmallVec::<[Update; 4]>::new();
        for (source, &refers) in sources.iter().zip(&refers) {
            let references = (|| refers == Some(true), false);
            updates.push(follow_value(
                world,
                own,
                (source, remap),
                references,
                &mut insertion,
            ));
        }
        if updates.iter().all(|&update| update == Update::None) {
            continue;
        }
        let handed: SmallVec<[_; 4]> = (sources.iter().zip(&updates))
            .filter(|(_, update)| matches!(update, Update::Equal | Update::Copied))
            .map(|(source, _)| source.id)
            .collect();
        own.settle(&handed).apply(world);
        insertion.write(world, entity, RelationshipHookMode::Run, remap);

        // Now that a value has been copied, it is known whether it has entities in it.
        for ((source, refers), update) in sources.iter().zip(&mut refers).zip(updates) {
            if refers.is_none() && update == Update::Copied {
                *refers = Some(source.refers(world) == Some(true));
            }
        }
    }
}
