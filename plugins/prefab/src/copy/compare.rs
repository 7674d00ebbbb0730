//! Comparing components through reflection. Those that are not reflected are never equal.

use core::any::TypeId;

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_support::internal::Stowed;
use bevy_reflect::{Reflect, ReflectFromPtr, TypeData, std_traits::ReflectDefault};

use super::row;

/// What the type registry has for a component.
pub fn type_data<T: TypeData + Clone>(world: &World, id: ComponentId) -> Option<T> {
    let type_id = world.components().get_info(id)?.type_id()?;
    let registry = world.get_resource::<AppTypeRegistry>()?.read();
    registry.get_type_data::<T>(type_id).cloned()
}

pub(super) fn reflected(world: &World, id: ComponentId, entity: Entity) -> Option<&dyn Reflect> {
    row::reflect(world, entity, id, &type_data::<ReflectFromPtr>(world, id)?)
}

/// An entity's value of a component, also one that only its instances are to have.
pub fn value_on<'w>(
    world: &'w World,
    entity: Entity,
    (type_id, component): (TypeId, &ReflectComponent),
) -> Option<&'w dyn Reflect> {
    component
        .reflect(world.get_entity(entity).ok()?)
        .or_else(|| {
            let id = world.components().get_id(type_id)?;
            Stowed::id_for(world, id).and_then(|_| reflected(world, id, entity))
        })
}

/// A clone of an entity's reflected component.
pub fn clone_reflected(world: &World, id: ComponentId, entity: Entity) -> Option<Box<dyn Reflect>> {
    row::clone_reflected(reflected(world, id, entity)?)
}

pub(crate) fn has_value(
    world: &World,
    entity: Entity,
    id: ComponentId,
    value: &dyn Reflect,
) -> bool {
    reflected(world, id, entity).and_then(|own| own.reflect_partial_eq(value.as_partial_reflect()))
        == Some(true)
}

pub(crate) fn is_reflected(world: &World, id: ComponentId) -> bool {
    type_data::<ReflectComponent>(world, id).is_some()
}

pub(crate) fn is_default(world: &World, entity: Entity, id: ComponentId) -> bool {
    type_data::<ReflectDefault>(world, id)
        .is_some_and(|default| has_value(world, entity, id, &*default.default()))
}

pub(crate) fn same_value(world: &World, id: ComponentId, a: Entity, b: Entity) -> bool {
    reflected(world, id, b).is_some_and(|value| has_value(world, a, id, value))
}
