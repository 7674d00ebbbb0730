//! Reads a relationship whose type is known only at run time.
#![expect(
    unsafe_code,
    reason = "Bevy lists the members through an untyped pointer"
)]

use bevy_ecs::{component::ComponentId, prelude::*, relationship::RelationshipAccessor};

/// The entities in an entity's `RelationshipTarget` component, in its order.
pub fn members_of(world: &World, entity: Entity, target: ComponentId) -> Option<Vec<Entity>> {
    let accessor = world
        .components()
        .get_info(target)?
        .relationship_accessor()?;
    let RelationshipAccessor::RelationshipTarget { iter, .. } = accessor else {
        return None;
    };
    let value = world.get_entity(entity).ok()?.get_by_id(target).ok()?;
    // SAFETY: the value and the accessor both belong to the component `target` of this world.
    Some(unsafe { iter(value) }.collect())
}
