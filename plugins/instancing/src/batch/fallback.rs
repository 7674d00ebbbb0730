//! Why a 3D group *falls back*, which is to say that Bevy draws its members one by one.

use bevy_asset::{AssetId, Assets};
use bevy_ecs::prelude::*;
use bevy_material::AlphaMode;
use bevy_mesh::Mesh;
use bevy_pbr::{Material, StandardMaterial};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Device,
    Sorted,
    Deformed,
    Individual,
}

impl Reason {
    pub(crate) fn explain(self) -> &'static str {
        match self {
            Self::Device => "the device has no compute shaders or indirect draws that work",
            Self::Sorted => "its material is blended or transmissive, so each entity is sorted",
            Self::Deformed => "its mesh has joints or morph targets",
            Self::Individual => "it has a skin, morph weights or a lightmap",
        }
    }
}

/// Of other materials, only the render world can tell this.
pub(super) fn is_sorted(world: &World, material: AssetId<StandardMaterial>) -> bool {
    let materials = world.get_resource::<Assets<StandardMaterial>>();
    let Some(material) = materials.and_then(|materials| materials.get(material)) else {
        return false;
    };
    let unsorted = matches!(
        material.alpha_mode,
        AlphaMode::Opaque | AlphaMode::Mask(_) | AlphaMode::AlphaToCoverage
    );
    !unsorted || material.reads_view_transmission_texture()
}

pub(super) fn has_joints(world: &World, mesh: AssetId<Mesh>) -> bool {
    let meshes = world.get_resource::<Assets<Mesh>>();
    let mesh = meshes.and_then(|meshes| meshes.get(mesh));
    mesh.is_some_and(|mesh| {
        matches!(
            mesh.try_contains_attribute(Mesh::ATTRIBUTE_JOINT_INDEX),
            Ok(true)
        )
    })
}
