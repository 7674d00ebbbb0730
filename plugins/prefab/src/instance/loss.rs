//! What would be lost if some parts of an instance were folded.

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{children, is_inherited_disabling, subtree},
};
use bevy_lineage_support::internal::component_name;

use super::{
    matching::{given_parts, is_in_place, origin_of_part},
    ownership::{Ownership, Stamp, is_marker},
    root::is_part,
};
use crate::{
    copy::same_value,
    graph::{Value, implied_before_link, node},
    policy::{Policies, Policy, PoseRules},
};

/// One way in which an instance differs from its prefab.
pub(super) enum Loss {
    Attached(Entity),
    Changed(Entity, ComponentId),
    Removed(Entity, ComponentId),
    /// This entity no longer has its part from that prefab part.
    Missing(Entity, Entity),
}

impl Loss {
    pub(super) fn describe(&self, world: &World) -> String {
        let (path, name) = (|entity| world.path(entity), |id| component_name(world, id));
        match *self {
            Self::Attached(child) => format!("{} has been attached to it", path(child)),
            Self::Changed(part, id) => format!("{} has its own `{}`", path(part), name(id)),
            Self::Removed(part, id) => format!("{} has lost its `{}`", path(part), name(id)),
            Self::Missing(parent, part) => {
                format!("{} has lost its part {}", path(parent), path(part))
            }
        }
    }
}

/// Whether Bevy or the plugins work a component out anew for each entity.
pub fn is_derived(world: &World, entity: Entity, id: ComponentId) -> bool {
    let Policies {
        looks, structure, ..
    } = world.resource();
    structure.contains(&id)
        || is_marker(world, id)
        || implied_before_link(world, entity).any(|it| it == id)
        || is_inherited_disabling(world, entity, id)
        || looks.is_some_and(|(rules, _)| (rules.is_derived)(world, entity, id))
        || (world.get_resource::<PoseRules>()).is_some_and(|it| (it.is_derived)(world, entity, id))
}

/// The first thing that a part, or an entity below it, has of its own.
pub(super) fn loss_in_tree(world: &World, part: Entity) -> Option<Loss> {
    subtree(world, part, |_| true)
        .into_iter()
        .find_map(|entity| {
            let own = if is_part(world, entity) && is_in_place(world, entity) {
                Ownership::of(world, entity)
            } else {
                None
            };
            let Some(own) = own else {
                return Some(Loss::Attached(entity));
            };
            changed_component(world, own).or_else(|| {
                let missing = missing_parts(world, entity, own.stamp).next()?;
                Some(Loss::Missing(entity, missing))
            })
        })
}

fn changed_component(world: &World, own: Ownership) -> Option<Loss> {
    let (entity, base) = (own.entity, node(world, own.stamp.base));
    let is_as_in_prefab = |id| {
        let value = base.and_then(|base| base.value(id));
        value.is_some_and(|value| same_value(world, id, entity, value.author))
    };
    let is_changed = |&id: &ComponentId| {
        !own.follows(id) && !is_derived(world, entity, id) && !is_as_in_prefab(id)
    };
    let part = world.entity(entity);
    if let Some(id) = part.archetype().iter_components().find(is_changed) {
        return Some(Loss::Changed(entity, id));
    }
    let is_removed = |value: &&Value| {
        value.policy == Policy::Copied
            && !part.contains_id(value.id)
            && own.stamp.covers(world, value.since)
            && !is_derived(world, entity, value.id)
    };
    let removed = base?.values.iter().find(is_removed)?;
    Some(Loss::Removed(entity, removed.id))
}

/// The prefab parts for which an entity was given a child that it no longer has.
pub(super) fn missing_parts(
    world: &World,
    entity: Entity,
    stamp: Stamp,
) -> impl Iterator<Item = Entity> {
    let present: EntityHashSet = (children(world, entity).iter())
        .filter(|&&child| is_part(world, child))
        .filter_map(|&child| origin_of_part(world, child))
        .collect();
    given_parts(world, entity, stamp)
        .filter(move |part| !present.contains(&part.origin) && node(world, part.entity).is_some())
        .map(|part| part.entity)
}
