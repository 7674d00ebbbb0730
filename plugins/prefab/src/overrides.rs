//! Overriding an inherited component, and following it again.

use bevy_ecs::{component::ComponentId, prelude::*};

use crate::{
    authoring::inherited_from,
    copy::copy_component,
    instance::{self, base_of},
    policy::{Policies, Policy},
    registry::{node, node_mut},
    resolve::{resolve, resolve_tree},
};

/// The prefab whose component a variant would inherit, after the latest edits of its bases.
fn author_above(world: &mut World, variant: Entity, id: ComponentId) -> Option<Entity> {
    resolve_tree(world, variant);
    inherited_from(world, variant, id)
}

/// `None` if the entity inherits no such component.
pub(crate) fn override_component(world: &mut World, entity: Entity, id: ComponentId) -> Option<()> {
    if world.entity(entity).contains_id(id) {
        return Some(());
    }
    if node(world, entity).is_none() {
        return instance::copy_from_prefab(world, entity, id, false);
    }
    let author = author_above(world, entity, id)?;
    copy_component(world, id, author, entity);
    resolve(world, [entity]);
    Some(())
}

/// `None` if the entity inherits no such component.
pub(crate) fn revert_component(world: &mut World, entity: Entity, id: ComponentId) -> Option<()> {
    if node(world, entity).is_some() {
        author_above(world, entity, id)?;
        let variant = node_mut(world, entity)?;
        variant.held.retain(|held| held.id != id);
        variant.dropped.retain(|&dropped| dropped != id);
        world.entity_mut(entity).remove_by_id(id);
        resolve(world, [entity]);
        return Some(());
    }
    let base = base_of(world, entity)?;
    resolve_tree(world, base);
    let value = *node(world, base)?.value(id)?;
    let instanced = world
        .entity(entity)
        .contains_id(world.resource::<Policies>().instanced.id);
    if !value.owned
        && (value.policy == Policy::Shared || (value.policy == Policy::Look && instanced))
    {
        world.entity_mut(entity).remove_by_id(id);
        return Some(());
    }
    instance::copy_from_prefab(world, entity, id, true)
}
