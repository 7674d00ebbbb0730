//! Passes what a file says of a glTF node's mesh on to the entities that have the mesh.
//!
//! An artist sees one mesh on one node. With several materials, Bevy makes a child for each
//! *primitive*, and a material on the node itself would do nothing.

use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::ComponentType;
use bevy_lineage_prefab::internal::{authoring::claim_parts, origin_of, parts_of};

use crate::{compat, document::Node};

/// On the part of a glTF's own prefab that has one of its parent's primitives.
#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub(super) struct Primitive;

fn is_for_meshes(component: &ComponentType) -> bool {
    compat::is_for_meshes(component.info.type_path_table())
}

/// The components of `own`, and those of `parent` that are for meshes and that `own` leaves open.
pub(super) fn with_mesh_components(own: &Node, parent: &Node) -> Node {
    let passes = |component: &ComponentType| {
        let mut named = (own.components.iter().map(|stated| &stated.component)).chain(&own.without);
        is_for_meshes(component) && !named.any(|other| other.info.ty() == component.info.ty())
    };
    let stated = parent
        .components
        .iter()
        .filter(|stated| passes(&stated.component));
    let directives = parent
        .directives
        .iter()
        .filter(|(_, subject)| passes(subject));
    let without = parent.without.iter().filter(|component| passes(component));
    Node {
        components: own.components.iter().chain(stated).cloned().collect(),
        directives: own.directives.iter().chain(directives).cloned().collect(),
        without: own.without.iter().chain(without).cloned().collect(),
        ..Node::default()
    }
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
    let is_primitive = |&part: &Entity| world.get::<Primitive>(origin_of(world, part)).is_some();
    let primitives: Vec<Entity> = parts_of(world, entity).filter(is_primitive).collect();
    claim_parts(world, entity, &primitives)
        .into_iter()
        .flatten()
        .collect()
}
