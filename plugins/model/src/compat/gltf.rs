//! The components of `bevy_gltf`, known by their names so that an app need not build that crate.
//! The tests in `files::gltf` and `files::folding` depend on them.

use bevy_reflect::TypePathTable;

/// All of them are names and extras, which have no effect.
pub fn is_gltf_note(path: &TypePathTable) -> bool {
    path.crate_name() == Some("bevy_gltf")
}

/// The names that a glTF gives to a mesh and a material, which each instance would allocate.
pub fn is_asset_name(path: &TypePathTable) -> bool {
    is_gltf_note(path) && matches!(path.ident(), Some("GltfMeshName" | "GltfMaterialName"))
}
