//! The value that a statement comes to on one prefab.

use bevy_ecs::{component::ComponentId, entity::EntityMapper, prelude::*};
use bevy_lineage_format::internal::{Links, Patch, Statement};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::ancestors};
use bevy_lineage_prefab::internal::{
    authoring::{inherited_from, is_stated},
    descends_from, value_on,
};
use bevy_reflect::Reflect;
use tracing::error;

use super::derived::derive_asset;

/// Maps entities by a function.
pub(super) struct Mapping<F>(pub(super) F);

impl<F: FnMut(Entity) -> Entity> EntityMapper for Mapping<F> {
    fn get_mapped(&mut self, source: Entity) -> Entity {
        (self.0)(source)
    }

    fn set_mapped(&mut self, _: Entity, _: Entity) {}
}

/// A statement's value on a prefab: the stated fields, over those that the prefab inherits.
pub(super) fn evaluate(
    world: &mut World,
    entity: Entity,
    id: ComponentId,
    statement: &Statement,
    links: &Links,
) -> Option<Box<dyn Reflect>> {
    let component = &statement.component;
    if let Patch::Value(value) = &statement.patch {
        return component.clone_value(&**value);
    }
    let author = if statement.patch.is_whole() {
        None
    } else {
        inherited_from(world, entity, id)
    };
    let start = author.and_then(|author| {
        let mut value = component.clone_value(value_on(world, author, component.key())?)?;
        // In the base, its own root meant the instance. From here it would mean the base.
        let base = ancestors(world, author).last().unwrap_or(author);
        let mut here = core::iter::once(entity).chain(ancestors(world, entity));
        let mut root = None;
        component.reflect.map_entities(
            &mut *value,
            &mut Mapping(|target| {
                if target == base {
                    *root.get_or_insert_with(|| {
                        here.find(|&node| descends_from(world, node, base))
                            .unwrap_or(base)
                    })
                } else {
                    target
                }
            }),
        );
        Some(value)
    });
    let mut value = statement
        .patch
        .evaluate(start, links, component.info.type_id());
    if let Some(value) = &mut value {
        derive_asset(world, (entity, id), (statement, links), &mut **value);
    } else {
        error!(
            "{} keeps the `{}` that it has, because none can be made of what its file states. \
             State all of the fields, and add `#[reflect(Clone, Default)]` to the type.",
            world.path(entity),
            component.name(),
        );
    }
    value
}

/// Whether a prefab states this very value already.
pub(super) fn has_value(
    world: &World,
    entity: Entity,
    id: ComponentId,
    statement: &Statement,
    value: &dyn Reflect,
) -> bool {
    is_stated(world, entity, id)
        && value_on(world, entity, statement.component.key())
            .and_then(|own| own.reflect_partial_eq(value.as_partial_reflect()))
            == Some(true)
}
