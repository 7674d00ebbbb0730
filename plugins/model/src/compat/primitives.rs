//! An artist sees one mesh on one node of a glTF. With several materials, Bevy makes a child for
//! each *primitive*, and a material on the node itself would do nothing.
//!
//! The test `files::gltf::the_names_of_bevys_types_still_match` looks each name up.

use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::origin_of;
use bevy_lineage_support::internal::is_bevys_path;
use bevy_reflect::TypePathTable;

/// On the part of a glTF's own prefab that has one of its parent's primitives.
#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub struct Primitive;

pub fn is_primitive(world: &World, part: Entity) -> bool {
    world.get::<Primitive>(origin_of(world, part)).is_some()
}

/// The components that have an effect only beside a mesh.
pub const FOR_MESHES: [&str; 13] = [
    "MeshMaterial3d",
    "MeshTag",
    "Lightmap",
    "NoFrustumCulling",
    "NoWireframe",
    "NotShadowCaster",
    "NotShadowReceiver",
    "Pickable",
    "RenderLayers",
    "TransmittedShadowReceiver",
    "VisibilityRange",
    "Wireframe",
    "WireframeColor",
];

pub fn is_for_meshes(path: &TypePathTable) -> bool {
    is_bevys_path(path.path()) && path.ident().is_some_and(|name| FOR_MESHES.contains(&name))
}
