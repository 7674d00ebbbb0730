//! Passes what a file says of a glTF node's mesh on to the entities that have the mesh.

use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::ComponentType;
use bevy_lineage_model::internal::{self as model, is_primitive};
use bevy_lineage_prefab::internal::{authoring::claim_parts, parts_of};

use crate::document::Node;

pub(super) fn is_for_meshes(component: &ComponentType) -> bool {
    model::is_for_meshes(component.info.type_path_table())
}

/// The prefab's own entities for the primitives of `entity`, if its node has anything for them.
pub(super) fn claim_primitives(world: &mut World, entity: Entity, node: &Node) -> Vec<Entity> {
    let stated = node.components.iter().map(|stated| &stated.component);
    let mut named = stated
        .chain(&node.without)
        .chain(node.directives.iter().map(|it| &it.1));
    if node.imported.is_some() || !named.any(is_for_meshes) {
        return Vec::new();
    }
    let primitives = Vec::from_iter(parts_of(world, entity).filter(|&it| is_primitive(world, it)));
    claim_parts(world, entity, &primitives)
        .into_iter()
        .flatten()
        .collect()
}
