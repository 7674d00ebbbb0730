//! Bevy's morph weights, whose types exist only with its `morph` feature. They are found by name,
//! and the picture tests of morphs depend on that.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_prefab::internal::{looks::copy_component, references};

const OF_MESH: &str = "bevy_mesh::morph::MeshMorphWeights";
/// What those of a mesh may refer to.
const SHARED: &str = "bevy_mesh::morph::MorphWeights";

fn find(world: &World, path: &str) -> Option<ReflectComponent> {
    let registry = world.resource::<AppTypeRegistry>().read();
    registry.get_with_type_path(path)?.data().cloned()
}

/// The component with the weights that clips animate.
pub fn shared_weights(world: &World) -> Option<ReflectComponent> {
    find(world, SHARED)
}

pub fn morph_weights_id(world: &mut World) -> Option<ComponentId> {
    Some(find(world, OF_MESH)?.register_component(world))
}

/// The entity that has the weights which a mesh refers to, and the component that they are in.
pub fn referred_weights(world: &mut World, mesh: Entity) -> Option<(Entity, ComponentId)> {
    let id = morph_weights_id(world).filter(|&id| world.entity(mesh).contains_id(id))?;
    let holder = *references(world, id, mesh)?.first()?;
    Some((holder, shared_weights(world)?.register_component(world)))
}

/// Gives a mesh a copy of the weights that it refers to. Bevy would not see those of a prefab.
pub fn own_referred_weights(world: &mut World, mesh: Entity) -> Option<()> {
    let (holder, id) = referred_weights(world, mesh)?;
    copy_component(world, id, holder, mesh);
    let component = find(world, OF_MESH)?;
    let weights = component.reflect_mut(world.entity_mut(mesh).into_mutable())?;
    component.map_entities(weights.into_inner(), &mut (holder, mesh));
    Some(())
}
