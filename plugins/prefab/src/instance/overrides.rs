//! Overriding an inherited component, and following it again.

use bevy_ecs::{component::ComponentId, prelude::*};

use super::{
    ownership::{note_given, note_restored},
    relatives::Relatives,
};
use crate::{
    copy::{Remap, Source, copy_all, copy_component},
    graph::{author_of, authoring::inherited_from, base_of, node, node_mut, resolve, resolve_tree},
    policy::{Policies, Policy},
};

/// Gives an instance or a part its prefab's value of a component.
fn copy_from_prefab(world: &mut World, entity: Entity, id: ComponentId) -> Option<()> {
    let base = base_of(world, entity)?;
    resolve_tree(world, base);
    let source = Source::new(world, id, author_of(world, base, id)?)?;
    let (mut relatives, mut at) = (Relatives::default(), None);
    if source.refers(world) != Some(false) {
        at = relatives.of(world, entity);
    }
    let remap: &dyn Remap = at.as_ref().map_or(&(), |at| at);
    copy_all(world, entity, [&source], remap);
    Some(())
}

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
        copy_from_prefab(world, entity, id)?;
        note_given(&mut world.into(), entity, &[id]);
        return Some(());
    }
    let author = author_above(world, entity, id)?;
    copy_component(world, id, author, entity);
    resolve(world, [entity]);
    Some(())
}

/// Has an entity follow its prefab in a component again. `None` if it inherits no such component.
pub fn revert_component(world: &mut World, entity: Entity, id: ComponentId) -> Option<()> {
    if node(world, entity).is_some() {
        author_above(world, entity, id)?;
        let variant = node_mut(world, entity)?;
        variant.copies.held.retain(|held| held.receipt.id != id);
        variant.copies.dropped.retain(|&dropped| dropped != id);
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
    copy_from_prefab(world, entity, id)?;
    note_restored(world, entity, &[id]);
    Some(())
}
