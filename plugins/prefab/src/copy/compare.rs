//! Comparing components through reflection. Those that are not reflected are never equal.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_reflect::{Reflect, ReflectFromPtr};

use super::row;

fn reflected(world: &World, id: ComponentId, entity: Entity) -> Option<&dyn Reflect> {
    let type_id = world.components().get_info(id)?.type_id()?;
    let registry = world.get_resource::<AppTypeRegistry>()?.read();
    row::reflect(
        world,
        entity,
        id,
        registry.get_type_data::<ReflectFromPtr>(type_id)?,
    )
}

pub(crate) fn clone_reflected(
    world: &World,
    id: ComponentId,
    entity: Entity,
) -> Option<Box<dyn Reflect>> {
    reflected(world, id, entity)?.reflect_clone().ok()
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

pub(crate) fn same_value(world: &World, id: ComponentId, a: Entity, b: Entity) -> bool {
    reflected(world, id, b).is_some_and(|value| has_value(world, a, id, value))
}
