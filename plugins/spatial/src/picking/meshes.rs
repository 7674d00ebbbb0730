//! Where a ray meets the triangles of a mesh.

use bevy_asset::Assets;
use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_lineage_model::internal::Space;
use bevy_math::{Affine3A, Mat4, Ray3d, Vec3};
use bevy_mesh::{Indices, Mesh, Mesh2d, Mesh3d, PrimitiveTopology, VertexAttributeValues};
use bevy_picking::mesh_picking::ray_cast::{
    Backfaces, RayCastBackfaces, RayMeshHit, SimplifiedMesh, ray_mesh_intersection,
};

use crate::{body::Piece, reader::Target, skins::Joints};

type Hints = (
    Option<&'static SimplifiedMesh>,
    Has<RayCastBackfaces>,
    Has<Mesh3d>,
    Has<Mesh2d>,
);

#[derive(SystemParam)]
pub(super) struct Meshes<'w, 's> {
    assets: Option<Res<'w, Assets<Mesh>>>,
    hints: Query<'w, 's, Hints>,
}

impl Meshes<'_, '_> {
    pub(super) fn hit(&self, ray: Ray3d, target: &Target, piece: &Piece) -> Option<RayMeshHit> {
        let (mut id, space) = piece.outline.mesh?;
        let (simplified, has_backfaces, has_solid, has_flat) =
            self.hints.get(target.entity).ok()?;
        if piece.is_own && target.member.is_none() {
            // Bevy's own ray cast finds an entity that has its mesh, but knows nothing of poses.
            if (has_solid || has_flat) && piece.joints.is_none() {
                return None;
            }
            id = simplified.map_or(id, |simplified| simplified.0.id());
        }
        let backfaces = if has_backfaces || space == Space::Flat {
            Backfaces::Include
        } else {
            Backfaces::Cull
        };
        hit_triangles(ray, self.assets.as_ref()?.get(id)?, piece, backfaces)
    }
}

fn hit_triangles(
    ray: Ray3d,
    mesh: &Mesh,
    piece: &Piece,
    backfaces: Backfaces,
) -> Option<RayMeshHit> {
    if mesh.primitive_topology() != PrimitiveTopology::TriangleList {
        return None;
    }
    let vectors = |attribute| mesh.try_attribute(attribute).ok()?.as_float3();
    let (positions, normals) = (
        vectors(Mesh::ATTRIBUTE_POSITION)?,
        vectors(Mesh::ATTRIBUTE_NORMAL),
    );
    let posed = (piece.joints.as_ref()).and_then(|joints| pose(mesh, joints, positions, normals));
    let (place, positions, normals) = match &posed {
        Some([posed, turned]) => (Affine3A::IDENTITY, &posed[..], normals.map(|_| &turned[..])),
        None => (piece.place, positions, normals),
    };
    let uvs = match mesh.try_attribute(Mesh::ATTRIBUTE_UV_0) {
        Ok(VertexAttributeValues::Float32x2(uvs)) => Some(&uvs[..]),
        _ => None,
    };
    match mesh.try_indices().ok() {
        Some(Indices::U16(all)) => {
            ray_mesh_intersection(ray, &place, positions, normals, Some(all), uvs, backfaces)
        }
        Some(Indices::U32(all)) => {
            ray_mesh_intersection(ray, &place, positions, normals, Some(all), uvs, backfaces)
        }
        None => ray_mesh_intersection::<u32>(ray, &place, positions, normals, None, uvs, backfaces),
    }
}

/// The positions and the normals of a skinned mesh in the world.
fn pose(
    mesh: &Mesh,
    joints: &Joints,
    positions: &[[f32; 3]],
    normals: Option<&[[f32; 3]]>,
) -> Option<[Vec<[f32; 3]>; 2]> {
    let (VertexAttributeValues::Uint16x4(indices), VertexAttributeValues::Float32x4(weights)) = (
        mesh.try_attribute(Mesh::ATTRIBUTE_JOINT_INDEX).ok()?,
        mesh.try_attribute(Mesh::ATTRIBUTE_JOINT_WEIGHT).ok()?,
    ) else {
        return None;
    };
    let (matrices, mut posed, mut turned) = (joints.matrices(), Vec::new(), Vec::new());
    for (vertex, ((&position, indices), weights)) in
        positions.iter().zip(indices).zip(weights).enumerate()
    {
        let share = |(&joint, &weight): (&u16, &f32)| {
            Some(Mat4::from(*matrices.get(usize::from(joint))?) * weight)
        };
        let matrix: Mat4 = indices.iter().zip(weights).filter_map(share).sum();
        posed.push(
            Affine3A::from_mat4(matrix)
                .transform_point3(position.into())
                .into(),
        );
        let normal = normals
            .and_then(|all| all.get(vertex))
            .map(|&it| Vec3::from(it));
        turned.extend(normal.map(|it| {
            Affine3A::from_mat4(matrix)
                .transform_vector3(it)
                .normalize_or_zero()
                .to_array()
        }));
    }
    Some([posed, turned])
}
