//! What would be lost if some parts of an instance were folded.

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{children, is_inherited_disabling, subtree},
};
use bevy_lineage_support::internal::{WorkedOut, component_name};

use super::{
    matching::{given_parts, is_in_place, origin_of_part},
    ownership::{Ownership, Receipts, Stamp, is_marker},
    root::is_part,
    setting_up::{comes_and_goes, is_set_up, is_set_up_child},
};
use crate::{
    components::{CarriesNearby, IsA, KeptPart, PrefabLabel},
    copy::same_value,
    graph::{Value, author_of, implied_before_link, node},
    policy::{OverrideRules, Policies, Policy, PoseRules},
};

/// One way in which an instance differs from its prefab.
pub(super) enum Loss {
    Attached(Entity),
    Changed(Entity, ComponentId),
    Removed(Entity, ComponentId),
    /// This entity no longer has its part from that prefab part.
    Missing(Entity, Entity),
    /// This prefab part is kept as an entity, and has a skin at or below it.
    Skin(Entity),
}

impl Loss {
    pub(super) fn describe(&self, world: &World) -> String {
        let (path, name) = (|entity| world.path(entity), |id| component_name(world, id));
        match *self {
            Self::Attached(child) => format!("{} has been attached to it", path(child)),
            Self::Changed(part, id) => format!("{} has its own `{}`", path(part), name(id)),
            Self::Removed(part, id) => format!("{} has lost its `{}`", path(part), name(id)),
            Self::Skin(part) => format!("{} is kept, and its skin needs its joints", path(part)),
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
        || (world.get_resource::<OverrideRules>()).is_some_and(|it| it.derived.contains(&id))
        || implied_before_link(world, entity).any(|it| it == id)
        || is_inherited_disabling(world, entity, id)
        || WorkedOut::contains(world, id)
        || is_set_up(world, entity, id)
        || (world.component_id::<KeptPart>() == Some(id) && is_kept_for_being_near(world, entity))
        || (world.component_id::<PrefabLabel>() == Some(id) && world.get::<IsA>(entity).is_some())
        || looks.is_some_and(|(rules, _)| (rules.is_derived)(world, entity, id))
        || (world.get_resource::<PoseRules>()).is_some_and(|it| (it.is_derived)(world, entity, id))
}

/// Makes a component of another of the plugins count as no difference from the prefab.
pub fn ignore_in_differences<T: Component>(world: &mut World) {
    let id = world.register_component::<T>();
    world.resource_mut::<Policies>().structure.push(id);
}

fn is_kept_for_being_near(world: &World, part: Entity) -> bool {
    world.get::<CarriesNearby>(part).is_some() || comes_and_goes(world, part)
}

/// The first thing that a part, or an entity below it, has of its own. What can become an override
/// does not count if the caller `takes_back`.
pub(super) fn loss_in_tree(world: &World, part: Entity, takes_back: bool) -> Option<Loss> {
    let rules = (world.get_resource::<OverrideRules>()).filter(|_| takes_back);
    let is_taken = |child| {
        rules.is_some_and(|it| (it.takes_child)(world, child) || is_set_up_child(world, child))
    };
    let tree = subtree(world, part, |it| !is_taken(it));
    (tree.into_iter().filter(|&it| !is_taken(it))).find_map(|entity| {
        let own = if is_part(world, entity) && is_in_place(world, entity) {
            Ownership::of(world, entity)
        } else {
            None
        };
        let Some(own) = own else {
            return Some(Loss::Attached(entity));
        };
        let is_lost =
            |&id: &ComponentId| !rules.is_some_and(|it| (it.takes_component)(world, entity, id));
        let changed = changed_components(world, own).find(is_lost);
        (changed.map(|id| Loss::Changed(entity, id)))
            .or_else(|| removed_component(world, own))
            .or_else(|| {
                Some(Loss::Removed(
                    entity,
                    (rules?.lacks_component)(world, entity)?,
                ))
            })
            .or_else(|| {
                let mut missing = missing_parts(world, entity, own.stamp);
                let missing = missing.find(|&it| !(takes_back && is_attachment(world, it)))?;
                Some(Loss::Missing(entity, missing))
            })
    })
}

/// Whether a prefab's part is an attachment, which an instance may have in place of another.
pub fn is_attachment(world: &World, part: Entity) -> bool {
    let rules = world.get_resource::<OverrideRules>();
    rules.is_some_and(|it| author_of(world, part, it.attached).is_some())
}

/// The components in which an entity of an instance differs from its prefab.
pub fn own_components(world: &World, entity: Entity) -> Vec<ComponentId> {
    let own = Ownership::of(world, entity).into_iter();
    own.flat_map(|own| changed_components(world, own)).collect()
}

/// Whether an instance has lost no component and no part, and no part has anything of its own.
pub fn is_whole(world: &World, root: Entity) -> bool {
    Ownership::of(world, root).is_some_and(|own| {
        removed_component(world, own).is_none()
            && missing_parts(world, root, own.stamp).next().is_none()
            && (children(world, root).iter()).all(|&it| loss_in_tree(world, it, false).is_none())
    })
}

/// Whether an entity of an instance has lost an attachment that its prefab has.
pub fn has_lost_attachment(world: &World, entity: Entity) -> bool {
    Stamp::of(world, entity).is_some_and(|stamp| {
        missing_parts(world, entity, stamp).any(|part| is_attachment(world, part))
    })
}

fn changed_components<'w>(
    world: &'w World,
    own: Ownership<'w>,
) -> impl Iterator<Item = ComponentId> {
    let (entity, base) = (own.entity, node(world, own.stamp.base));
    let is_as_in_prefab = move |id| {
        let value = base.and_then(|base| base.value(id));
        value.is_some_and(|value| same_value(world, id, entity, value.author))
    };
    let archetype = &world.archetypes()[world.entity(entity).location().archetype_id];
    archetype.iter_components().filter(move |&id| {
        !own.follows(id)
            && !is_derived(world, entity, id)
            && !is_as_in_prefab(id)
            && ![
                world.component_id::<KeptPart>(),
                world.component_id::<Receipts>(),
            ]
            .contains(&Some(id))
    })
}

fn removed_component(world: &World, own: Ownership) -> Option<Loss> {
    let (entity, base) = (own.entity, node(world, own.stamp.base));
    let part = world.entity(entity);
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
        .filter(|&&child| is_part(world, child) && is_in_place(world, child))
        .filter_map(|&child| origin_of_part(world, child))
        .collect();
    given_parts(world, entity, stamp)
        .filter(move |part| !present.contains(&part.origin) && node(world, part.entity).is_some())
        .map(|part| part.entity)
}
