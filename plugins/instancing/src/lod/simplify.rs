//! Makes the levels of one mesh, with a Rust port of meshoptimizer.

use bevy_mesh::{Indices, Mesh, PrimitiveTopology, VertexAttributeValues};
use optimesh::{
    simplifier::{
        Attributes, SIMPLIFY_ERROR_ABSOLUTE, SIMPLIFY_PERMISSIVE, SIMPLIFY_PRUNE, SimplifyTarget,
        VertexData, simplify_with_attributes,
    },
    vcacheoptimizer::optimize_vertex_cache,
};

use super::MOST_LEVELS;

/// Each level aims at this share of the triangles of the one before.
const REDUCTION: f32 = 0.4;
/// A level that keeps more than this share does not repay its draw.
const LEAST_REDUCTION: f32 = 0.85;
const FEWEST_TRIANGLES: usize = 8;

/// What must not drift far besides the positions, and how much each of its numbers counts. Skinned
/// vertices are kept as they are, each with its own joints.
const WEIGHTS: [(bevy_mesh::MeshVertexAttribute, f32); 3] = [
    (Mesh::ATTRIBUTE_NORMAL, 0.1),
    (Mesh::ATTRIBUTE_UV_0, 0.5),
    (Mesh::ATTRIBUTE_COLOR, 0.5),
];

/// Each level with its error, the finest first. There are none for a mesh that is not made of
/// triangles, or is broken.
pub(super) fn levels_of(original: &Mesh) -> Vec<(Mesh, f32)> {
    let mut mesh = without_morph_targets(original);
    if !is_sound(&mesh) || (mesh.indices().is_none() && mesh.merge_duplicate_vertices().is_err()) {
        return Vec::new();
    }
    let positions = mesh.attribute(Mesh::ATTRIBUTE_POSITION);
    let (Some(positions), Some(indices)) =
        (positions.and_then(|it| it.as_float3()), mesh.indices())
    else {
        return Vec::new();
    };
    let indices: Vec<u32> = indices.iter().map(|index| index as u32).collect();
    let vertices = VertexData {
        positions: positions.as_flattened(),
        count: positions.len(),
        stride: size_of::<[f32; 3]>(),
    };
    let (values, weights) = interleave_attributes(&mesh);
    let attributes = Attributes {
        data: &values,
        stride: size_of_val(&weights[..]),
        weights: &weights,
        count: weights.len(),
    };

    let mut levels: Vec<(Mesh, f32)> = Vec::new();
    let (mut kept, mut before) = (vec![0; indices.len()], indices.len());
    let mut wanted = before;
    while levels.len() < MOST_LEVELS && wanted > FEWEST_TRIANGLES * 3 {
        wanted = (wanted.min(before) as f32 * REDUCTION) as usize / 3 * 3;
        let target = SimplifyTarget {
            target_index_count: wanted,
            target_error: f32::MAX,
            options: SIMPLIFY_ERROR_ABSOLUTE | SIMPLIFY_PERMISSIVE | SIMPLIFY_PRUNE,
        };
        // Each level starts from the full mesh, so that its error is measured against that.
        let (count, error) =
            simplify_with_attributes(&mut kept, &indices, &vertices, &attributes, None, &target);
        if count > 0 && count as f32 <= before as f32 * LEAST_REDUCTION {
            before = count;
            // A view that allows no error must keep the full mesh.
            let least = levels.last().map_or(f32::MIN_POSITIVE, |last| last.1);
            levels.extend(with_triangles(&mesh, &kept[..count]).map(|it| (it, error.max(least))));
        }
    }
    levels
}

/// They would not match a level's vertices. An entity that has weights for them gets no levels.
fn without_morph_targets(mesh: &Mesh) -> Mesh {
    let mut plain = Mesh::new(mesh.primitive_topology(), mesh.asset_usage);
    for (attribute, values) in mesh.attributes() {
        plain.insert_attribute(*attribute, values.clone());
    }
    if let Some(indices) = mesh.indices() {
        plain.insert_indices(indices.clone());
    }
    plain.set_skinned_mesh_bounds(mesh.skinned_mesh_bounds().cloned());
    plain
}

fn is_sound(mesh: &Mesh) -> bool {
    let count = mesh
        .attributes()
        .next()
        .map_or(0, |(_, values)| values.len());
    let positions = (mesh.attribute(Mesh::ATTRIBUTE_POSITION)).and_then(|it| it.as_float3());
    mesh.primitive_topology() == PrimitiveTopology::TriangleList
        && mesh.attributes().all(|(_, values)| values.len() == count)
        && positions.is_some_and(|all| all.as_flattened().iter().all(|it| it.is_finite()))
        && mesh.indices().map_or(count, Indices::len).is_multiple_of(3)
        && (mesh.indices()).is_none_or(|all| all.iter().all(|index| index < count))
}

/// The numbers of [`WEIGHTS`] vertex by vertex, and the weight of each.
fn interleave_attributes(mesh: &Mesh) -> (Vec<f32>, Vec<f32>) {
    let column = |(attribute, weight)| {
        let (values, width) = match mesh.attribute(attribute)? {
            VertexAttributeValues::Float32x2(all) => (all.as_flattened(), 2),
            VertexAttributeValues::Float32x3(all) => (all.as_flattened(), 3),
            VertexAttributeValues::Float32x4(all) => (all.as_flattened(), 4),
            _ => return None,
        };
        Some((values, width, weight))
    };
    let columns: Vec<(&[f32], usize, f32)> = WEIGHTS.into_iter().filter_map(column).collect();
    let values = (0..mesh.count_vertices()).flat_map(|vertex| {
        (columns.iter()).flat_map(move |&(all, width, _)| &all[vertex * width..][..width])
    });
    let weights = (columns.iter()).flat_map(|&(_, width, it)| core::iter::repeat_n(it, width));
    (values.copied().collect(), weights.collect())
}

/// A copy of a mesh that has only some triangles, and only their vertices.
fn with_triangles(mesh: &Mesh, indices: &[u32]) -> Option<Mesh> {
    let mut ordered = vec![0; indices.len()];
    optimize_vertex_cache(&mut ordered, indices, mesh.count_vertices());
    let level = mesh.clone().with_inserted_indices(Indices::U32(ordered));
    let mut level = (level
        .with_duplicated_vertices()
        .with_merge_duplicate_vertices())
    .ok()?;
    // Meshes with one format of indices share their buffers, and so their draw call.
    if let (Some(Indices::U16(_)), Some(all)) = (mesh.indices(), level.indices()) {
        let narrow = all.iter().map(|index| index as u16).collect();
        level.insert_indices(Indices::U16(narrow));
    }
    Some(level)
}
