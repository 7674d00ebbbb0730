//! What can be told of a component from its id alone.

use core::any::TypeId;

use bevy_ecs::{
    component::{ComponentCloneBehavior, ComponentId, ComponentInfo},
    observer::ObservedBy,
    prelude::*,
    relationship::RelationshipAccessor,
};
use bevy_reflect::TypePathTable;

/// The path of a component's type, if that is registered for reflection.
pub fn type_path_of(world: &World, id: ComponentId) -> Option<&'static TypePathTable> {
    let type_id = world.components().get_info(id)?.type_id()?;
    let registry = world.get_resource::<AppTypeRegistry>()?.read();
    Some(registry.get_type_info(type_id)?.type_path_table())
}

/// The short name of a component. Without Bevy's `debug` feature, only reflection knows it.
pub fn component_name(world: &World, id: ComponentId) -> String {
    (type_path_of(world, id).map(|path| path.short_path().to_owned()))
        .or_else(|| Some(world.components().get_name(id)?.shortname().to_string()))
        .unwrap_or_else(|| format!("{id:?}"))
}

/// Whether the engine keeps a component for one entity, so that it is neither copied nor saved.
pub fn is_engine_owned(info: &ComponentInfo) -> bool {
    matches!(info.clone_behavior(), ComponentCloneBehavior::Ignore)
        || matches!(
            info.relationship_accessor(),
            Some(RelationshipAccessor::RelationshipTarget { .. })
        )
        || info.type_id() == Some(TypeId::of::<ObservedBy>())
}

/// The components that inserting one brings along, directly or through others.
pub fn requirements(world: &World, id: ComponentId) -> impl Iterator<Item = ComponentId> + '_ {
    let info = world.components().get_info(id).into_iter();
    info.flat_map(|info| info.required_components().iter_ids())
}
