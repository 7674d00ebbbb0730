//! Keeps an entity's [`PrefabLabel`] and its bases in step, whichever of them was set last.

use bevy_ecs::{entity::EntityHashSet, lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::ancestors};
use bevy_platform::collections::HashMap;
use tracing::warn;

use super::{
    relink::{Finder, Obstacle, relink_all},
    root::{Unready, is_part, is_root},
};
use crate::{
    components::{IsA, Mixins, PrefabLabel, intern},
    graph::{base_of, declared_bases, is_pending, is_template, label_of, node},
    label::SEPARATOR,
};

/// The prefab that each label was last found to mean. Listing all prefabs for each instance would
/// take longer than spawning it.
#[derive(Resource, Default)]
struct Found(HashMap<String, Entity>);

/// The prefabs whose instances have been warned of.
#[derive(Resource, Default)]
struct Unlabelled(EntityHashSet);

pub(crate) fn on_insert_label(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    world.commands().queue(move |world: &mut World| {
        let Some(unready) = world.get_resource::<Unready>() else {
            return;
        };
        // A loaded instance finds its prefabs by itself.
        if is_pending(world, entity)
            || is_template(world, entity)
            || unready.loaded.contains(&entity)
        {
            return;
        }
        match wants_other_bases(world, entity) {
            true => relink_all(world, [entity]),
            false => update_label(world, entity),
        }
    });
}

/// A prefab's label, or that of its nearest base which has one.
fn nearest_label(world: &World, prefab: Entity) -> Option<&str> {
    let mut line =
        core::iter::successors(Some(prefab), |&it| node(world, it)?.bases.first().copied());
    line.find_map(|it| label_of(world, it))
}

/// `None` unless each base has a label.
fn label_of_bases(world: &World, entity: Entity) -> Option<String> {
    let labels: Option<Vec<&str>> = declared_bases(world, entity)
        .map(|it| nearest_label(world, it))
        .collect();
    Some(labels?.join(SEPARATOR.encode_utf8(&mut [0])))
}

pub(crate) fn wants_other_bases(world: &World, entity: Entity) -> bool {
    let is_loaded =
        (world.get::<IsA>(entity)).is_some_and(|it| !world.entities().contains_spawned(it.0));
    world.get::<PrefabLabel>(entity).is_some_and(|label| {
        !is_loaded
            && !label.0.is_empty()
            && Some(&label.0) != label_of_bases(world, entity).as_ref()
    })
}

/// Has an instance's label name the bases that it has now.
pub(crate) fn update_label(world: &mut World, entity: Entity) {
    let Some((old, base)) = world.get::<PrefabLabel>(entity).zip(base_of(world, entity)) else {
        return;
    };
    // Whoever makes an instance from its label makes its parts too.
    let is_part_of_labelled = !is_root(world, entity) && {
        let mut line = ancestors(world, entity).scan(true, |is_below, it| {
            core::mem::replace(is_below, is_part(world, it)).then_some(it)
        });
        line.any(|it| world.get::<PrefabLabel>(it).is_some())
    };
    let new = label_of_bases(world, entity)
        .filter(|_| !is_part_of_labelled)
        .unwrap_or_default();
    let (is_empty, has_changed) = (new.is_empty(), old.0 != new);
    if has_changed {
        world.entity_mut(entity).insert(PrefabLabel(new));
    }
    if is_empty && world.get_resource_or_init::<Unlabelled>().0.insert(base) {
        let remedy = match is_root(world, entity) {
            true => "its prefab has no name. Give that a `Name`",
            false => {
                "it comes with the instance above it. Leave out of that part what gives it the label"
            }
        };
        warn!(
            "The `PrefabLabel` of {} stays empty, because {remedy}.",
            world.path(entity)
        );
    }
}

/// Gives an entity the bases that its label names, or none of them.
pub(super) fn link_by_label(
    world: &mut World,
    entity: Entity,
    finder: &Finder,
) -> Result<(), Obstacle> {
    let labels = world
        .get::<PrefabLabel>(entity)
        .cloned()
        .unwrap_or_default();
    let mut bases = Vec::new();
    for label in labels.0.split(SEPARATOR) {
        let known = world.get_resource_or_init::<Found>().0.get(label).copied();
        bases.push(
            match known.filter(|&it| label_of(world, it) == Some(label)) {
                Some(prefab) => prefab,
                None => {
                    let prefab = finder.whole_prefab(world, intern(label), false)?;
                    world
                        .resource_mut::<Found>()
                        .0
                        .insert(label.to_owned(), prefab);
                    prefab
                }
            },
        );
    }
    let (base, mut entity) = (IsA(bases.remove(0)), world.entity_mut(entity));
    if bases.is_empty() && !entity.contains::<Mixins>() {
        entity.insert(base);
    } else {
        entity.insert((base, Mixins(bases)));
    }
    Ok(())
}
