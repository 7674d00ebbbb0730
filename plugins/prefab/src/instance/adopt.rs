//! Instances that arrive complete: clones, and those loaded from a scene.

use core::cell::OnceCell;

use bevy_ecs::{component::ComponentId, entity::EntityIndexSet, prelude::*};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::ancestors};
use bevy_platform::collections::HashMap;
use tracing::{error, warn};

use super::{
    bases::{link, set_blend},
    enroll::enroll,
    layout::{History, plan_of_instance},
    marker::set_marker,
    matching::match_parts,
    ownership::{Stamp, note_given, record_adoption, untouched_components},
    root::{Unready, announce, is_root, label_of_instance},
    spawn::Ids,
    sync::{Missing, sync_instance},
    underway::hand_out,
};
use crate::{
    components::{InstanceRoot, IsA, Prefab},
    copy::same_value,
    graph::{
        Prefabs, base_of, declared_bases, hold, is_template, merged_base, node, resolve,
        resolve_after, resolve_soon, set_base, set_tags,
    },
    instanced_log::log_if_instanced,
};

/// An `EntityCloner` at work.
#[derive(Clone, Copy)]
pub(crate) struct Cloning {
    pub(crate) source: Entity,
    pub(crate) target: Entity,
    /// Whether the children are cloned too.
    pub(crate) linked: bool,
    /// Whether the clone has the same parent as its original.
    pub(crate) is_duplicate: bool,
}

/// The top-level prefabs by name, once one has been asked for.
type PrefabNames = OnceCell<HashMap<String, Entity>>;

/// Lets an entity that has all its own components see what its base shares.
pub(crate) fn adopt(world: &mut World, entity: Entity) {
    if let Some(base) = base_of(world, entity).filter(|&base| node(world, base).is_some())
        && !is_template(world, entity)
    {
        set_tags(world, entity, Some(base));
        set_marker(world, entity, Some(base));
    }
}

fn blend_and_adopt(world: &mut World, entity: Entity) {
    if let Some(base) = merged_base(world, entity) {
        set_blend(world, entity, base);
    }
    adopt(world, entity);
}

/// Adopts an entity, of whose components only `untouched` will follow a refresh.
fn adopt_with(world: &mut World, entity: Entity, untouched: &[ComponentId]) {
    blend_and_adopt(world, entity);
    hand_out(world, |world| record_adoption(world, entity, untouched));
}

fn spawn_missing_parts(world: &mut World, root: Entity) {
    if let Some(stamp) = Stamp::of(world, root)
        && let Some(plan) = plan_of_instance(world, root, stamp.base, History::Bare)
    {
        hand_out(world, |world| {
            sync_instance(world, root, &plan, stamp, &[], Missing::Spawn);
        });
    }
}

pub(crate) fn adopt_clone(world: &mut World, cloning: Cloning) {
    let Cloning {
        source,
        target,
        linked,
        is_duplicate,
    } = cloning;
    let ids = Ids::new(world);
    if is_template(world, target) {
        enroll(world, target);
        let mut untouched = untouched_on_clone(world, source);
        // A name is inherited only by the one part that stands for the base's.
        untouched.retain(|&id| !is_duplicate || id != ids.name);
        hold(world, target, &untouched);
        resolve(world, [target]);
        if let Some(parent) = node(world, target).and_then(|node| node.parent) {
            resolve_soon(world, parent);
        }
        return;
    }

    if node(world, source).is_some() {
        adopt_with(world, target, &untouched_on_clone(world, source));
    } else {
        // The clone has its record already, and the tick of its `IsA` is that of all its values.
        world.increment_change_tick();
        blend_and_adopt(world, target);
    }
    if is_duplicate {
        // The plan has no step for it, so a refresh must see it as something that the user attached.
        note_given(&mut world.into(), target, &[ids.child_of]);
    }
    if !linked {
        spawn_missing_parts(world, target);
        announce(world, target);
    } else if is_root(world, target) {
        world.resource_mut::<Unready>().unannounced.insert(target);
    }
}

/// The components that a clone of `source` inherits, and does not own.
fn untouched_on_clone(world: &World, source: Entity) -> Vec<ComponentId> {
    let Some(node) = node(world, source) else {
        return untouched_components(world, source);
    };
    let ids = node.held.iter().map(|held| held.receipt.id);
    ids.filter(|&id| node.holds(world, source, id)).collect()
}

/// Makes instances of entities that have stopped being prefabs. Each comes with whether it was a
/// variant's copy of a part.
pub(crate) fn adopt_former_prefabs(world: &mut World, entities: &[(Entity, bool)]) {
    let child_of = Ids::new(world).child_of;
    let mut roots = Vec::new();
    for &(entity, generated) in entities {
        if declared_bases(world, entity).next().is_some() && !is_template(world, entity) {
            if !generated {
                let label = label_of_instance(world, entity);
                world.entity_mut(entity).insert(label);
                roots.push(entity);
            }
            adopt_with(world, entity, &[child_of]);
        }
    }
    for root in roots {
        spawn_missing_parts(world, root);
        announce(world, root);
    }
}

pub(crate) fn finish_loading(world: &mut World) {
    if world.resource::<Unready>().loaded.is_empty() {
        return;
    }
    let loaded = core::mem::take(&mut world.resource_mut::<Unready>().loaded);
    let (prefabs, instances): (Vec<Entity>, Vec<Entity>) = (loaded.into_iter())
        .filter(|&entity| world.entities().contains_spawned(entity))
        .partition(|&entity| world.get::<Prefab>(entity).is_some());
    enroll_loaded(world, &prefabs);

    let child_of = Ids::new(world).child_of;
    let mut roots = Vec::new();
    for entity in instances {
        let is_whole_prefab = |base| node(world, base).is_some_and(|node| node.parent.is_none());
        if is_template(world, entity) {
            continue;
        } else if is_root(world, entity) {
            roots.push(entity);
        } else if declared_bases(world, entity).any(is_whole_prefab) {
            // The scene names a prefab, and does not hold an instance that was saved.
            link(world, entity, None, &[]);
            continue;
        }
        adopt_with(world, entity, &[child_of]);
    }
    let names = PrefabNames::new();
    for root in roots {
        if !relink(world, root, &names) {
            warn!(
                "{} shares nothing yet, because its prefab `{}` does not exist. Spawn a prefab of that name.",
                world.path(root),
                world.get::<InstanceRoot>(root).map_or("", |label| label.0),
            );
            world.resource_mut::<Unready>().waiting.insert(root);
        }
    }
}

fn enroll_loaded(world: &mut World, prefabs: &[Entity]) {
    resolve_after(world, |world| {
        for &prefab in prefabs {
            let unknown = |&entity: &Entity| {
                world.get::<Prefab>(entity).is_some() && node(world, entity).is_none()
            };
            let top = ancestors(world, prefab).take_while(unknown).last();
            enroll(world, top.unwrap_or(prefab));
        }
    });
    // A saved variant does not say which of its values were only copies.
    for &prefab in prefabs {
        let Some(known) = node(world, prefab) else {
            continue;
        };
        let is_copy = |&id: &ComponentId| {
            let inherited = known
                .bases
                .iter()
                .find_map(|&base| node(world, base)?.value(id));
            inherited.is_some_and(|value| same_value(world, id, prefab, value.author))
        };
        let copies: Vec<ComponentId> = known
            .values
            .iter()
            .map(|value| value.id)
            .filter(is_copy)
            .collect();
        hold(world, prefab, &copies);
    }
    resolve(world, prefabs.iter().copied());
}

/// Finds the prefab of a loaded instance, and that of each part. Returns `false` if it has to wait.
fn relink(world: &mut World, root: Entity, names: &PrefabNames) -> bool {
    let Some(&InstanceRoot(label)) = world.get(root) else {
        return true;
    };
    if world
        .get::<IsA>(root)
        .is_some_and(|is_a| !world.entities().contains_spawned(is_a.0))
    {
        if label.is_empty() {
            error!(
                "{} shares nothing, because its prefab was not saved with it and had no name. Give \
                 the prefab a `Name`, or save it too.",
                world.path(root),
            );
            return true;
        }
        let Some(&prefab) = names.get_or_init(|| prefab_names(world)).get(label) else {
            return false;
        };
        set_base(world, root, prefab);
    }

    if let Some((base, _)) = merged_base(world, root)
        && let Some(plan) = plan_of_instance(world, root, base, History::Loaded)
    {
        let ids = Ids::new(world);
        let entities = match_parts(world, root, &plan, true).entities;
        for (step, &entity) in entities
            .iter()
            .enumerate()
            .filter(|(_, entity)| **entity != Entity::PLACEHOLDER)
        {
            let recipe = plan.recipe(step);
            if step > 0 {
                set_base(world, entity, recipe.prefab);
            }
            if let Some(carrier) = &recipe.carrier {
                world.entity_mut(entity).insert(carrier.clone());
                log_if_instanced(&mut world.into(), entity);
            }
            let equal = recipe
                .copies
                .iter()
                .filter(|source| same_value(world, source.id, entity, source.author));
            let mut untouched: Vec<ComponentId> = equal
                .map(|source| source.id)
                .chain([ids.child_of])
                .collect();
            untouched.extend(
                (step > 0 && world.get::<Name>(entity) == recipe.name.as_ref()).then_some(ids.name),
            );
            adopt_with(world, entity, &untouched);
        }
        if entities[1..]
            .iter()
            .all(|&part| part == Entity::PLACEHOLDER)
        {
            spawn_missing_parts(world, root);
        }
    }
    announce(world, root);
    true
}

/// Of several prefabs with one name, the one with the highest index counts.
fn prefab_names(world: &World) -> HashMap<String, Entity> {
    let nodes = world.resource::<Prefabs>().nodes.iter();
    let mut tops: Vec<Entity> = nodes
        .filter(|(_, node)| node.parent.is_none())
        .map(|(&top, _)| top)
        .collect();
    tops.sort_unstable_by_key(|top| top.index_u32());
    let named = |top| Some((world.get::<Name>(top)?.to_string(), top));
    tops.into_iter().filter_map(named).collect()
}

/// Announces the clones that are complete by now, and links the instances whose prefab has come.
pub(crate) fn retry_waiting(world: &mut World) {
    let epoch = world.resource::<Prefabs>().epoch;
    let mut loaded = world.resource_mut::<Unready>();
    let unannounced = core::mem::take(&mut loaded.unannounced);
    let waiting = match core::mem::replace(&mut loaded.tried_at, epoch) == epoch {
        true => EntityIndexSet::default(),
        false => core::mem::take(&mut loaded.waiting),
    };
    unannounced
        .into_iter()
        .for_each(|root| announce(world, root));
    let names = PrefabNames::new();
    for root in waiting {
        if !relink(world, root, &names) {
            world.resource_mut::<Unready>().waiting.insert(root);
        }
    }
}
