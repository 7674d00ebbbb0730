//! The types of Bevy's that are known only by their names.
//!
//! Most are in the renderer's crates, which an app need not build, so their types cannot be named
//! here. The test `files::gltf::the_names_of_bevys_types_still_match` looks each name up.

use bevy_lineage_support::internal::is_bevys_path;
use bevy_reflect::TypePathTable;

const MATERIAL: &str = "MeshMaterial3d";

/// The components that hold morph weights. They exist only with Bevy's `morph` feature.
pub const MORPH_WEIGHTS: [&str; 2] = ["MorphWeights", "MeshMorphWeights"];

fn is_among(path: &TypePathTable, names: &[&str]) -> bool {
    is_bevys_path(path.path()) && path.ident().is_some_and(|name| names.contains(&name))
}

pub(crate) fn is_material(path: &TypePathTable) -> bool {
    is_among(path, &[MATERIAL])
}

pub(crate) fn is_morph_weights(path: &TypePathTable) -> bool {
    is_among(path, &MORPH_WEIGHTS)
}
