//! The levels of one mesh. They keep all its attributes, and so suit any material and a skin.
//!
//! meshoptimizer and its port optimesh would not do. They judge a level by the distance to its
//! surface at rest, which says nothing of a bent skin or of a crown that has lost its leaves.

pub(crate) mod collapse;
mod looks;
mod quadric;
mod skin;
mod specks;
mod touch_up;

use bevy_math::Vec3A;
use bevy_mesh::{Indices, Mesh};
use bevy_platform::collections::HashMap;

use crate::{
    FEWEST_TRIANGLES,
    cover::Rays,
    geometry::{Geometry, box_around},
    internal::{Level, MOST_LEVELS},
    pause, pause_at,
};
use collapse::{Collapser, Corner};
pub use skin::Joint;
use skin::Skin;
use touch_up::Original;

/// The least and the greatest error that is tried, as shares of the mesh's diagonal.
const ERRORS: [f32; 2] = [1.0 / 1500.0, 0.7];
/// Each try allows so many times the error of the one before.
const STEP: f32 = 1.35;
/// A level that keeps more than this share of the triangles does not repay its draw.
const LEAST_GAIN: f32 = 0.85;
/// A level whose error is below this share of the diagonal has the shape of its original.
const EXACT: f32 = 0.01;
/// Vertices that are nearer to each other than this share of the diagonal are one point. The two
/// sides of a seam often differ by rounding.
const SEAM: f32 = 1e-5;

/// The finest first. There are none for a mesh that is not made of triangles, or is broken.
///
/// `joints` are those of its skin, if they are known. The errors then hold in any pose.
pub async fn simplify(original: &Mesh, joints: &[Joint]) -> Vec<Level> {
    let mut mesh = without_morph_targets(original);
    if Geometry::of(&mesh).is_none()
        || (mesh.indices().is_none() && mesh.merge_duplicate_vertices().is_err())
    {
        return Vec::new();
    }
    let Some(geometry) = Geometry::of(&mesh).filter(|it| !it.triangles.is_empty()) else {
        return Vec::new();
    };
    let bounds @ [min, max] = box_around(geometry.places.iter().copied());
    let diagonal = min.distance(max);
    if !diagonal.is_normal() {
        return Vec::new();
    }
    let skin = Skin::of(&mesh, &geometry, joints);
    let points = weld(&geometry, skin.as_ref(), (min, diagonal * SEAM));
    let corner = |vertex: u32| Corner {
        point: points[vertex as usize],
        vertex,
    };
    let triangles = geometry.triangles.iter().map(|it| it.map(corner)).collect();
    let mut collapser = Collapser::new(
        geometry.places.clone(),
        triangles,
        Some((&geometry, skin.as_ref())),
    );
    pause().await;
    let rays = Rays::around(bounds);
    let cover = rays.cover(&collapser.original, |_| true);

    let (mut drafts, mut error) = (Vec::<Draft>::new(), diagonal * ERRORS[0]);
    while error < diagonal * ERRORS[1] {
        collapser.collapse_within(error).await;
        let before = drafts
            .last()
            .map_or(geometry.triangles.len(), |it| it.triangles.len());
        let gathered = specks::gather(&collapser, skin.as_ref(), error.min(diagonal / 3.0));
        let fewest = if error < diagonal * EXACT {
            1
        } else {
            FEWEST_TRIANGLES
        };
        if gathered.count() >= fewest && gathered.count() as f32 <= before as f32 * LEAST_GAIN {
            let (places, triangles) = gathered.keeping_cover(&rays, cover);
            drafts.push(Draft {
                places,
                triangles,
                error,
            });
        }
        error *= STEP;
    }
    while drafts.len() > MOST_LEVELS {
        // What a level saves: some triangles, for some range of distances.
        let worth = |index: usize| {
            let finer = index
                .checked_sub(1)
                .map_or(geometry.triangles.len(), |it| drafts[it].triangles.len());
            (finer as f32 / drafts[index].triangles.len() as f32).ln()
                * (drafts[index + 1].error / drafts[index].error).ln()
        };
        let least = (0..drafts.len() - 1).min_by(|&a, &b| worth(a).total_cmp(&worth(b)));
        drafts.remove(least.unwrap_or(0));
    }
    let original = Original::new(&geometry, &points);
    let mut levels = Vec::new();
    for draft in &drafts {
        levels.push((draft.to_mesh(&mesh, &original).await, draft.error));
    }
    levels
}

struct Draft {
    /// By point.
    places: Vec<Vec3A>,
    triangles: Vec<[Corner; 3]>,
    error: f32,
}

impl Draft {
    async fn to_mesh(&self, original: &Mesh, surface: &Original<'_>) -> Mesh {
        let (mut corners, mut normals) = (Vec::new(), Vec::new());
        let (mut numbers, mut indices) = (HashMap::new(), Vec::new());
        for (step, triangle) in self.triangles.iter().enumerate() {
            pause_at(step).await;
            let shape = triangle.map(|it| self.places[it.point as usize]);
            let better = surface.better_vertex(triangle.map(|it| it.vertex), shape, self.error);
            for &(mut corner) in triangle {
                let normal = surface.normal_at(corner, shape);
                corner.vertex = better.unwrap_or(corner.vertex);
                let key = (corner, normal.map(|it| it.to_array().map(f32::to_bits)));
                indices.push(*numbers.entry(key).or_insert_with(|| {
                    corners.push(corner);
                    normals.extend(normal);
                    corners.len() as u32 - 1
                }));
            }
        }
        let gather = |pick: fn(&Corner) -> u32| {
            let picked = Indices::U32(corners.iter().map(pick).collect());
            original
                .clone()
                .with_inserted_indices(picked)
                .with_duplicated_vertices()
        };
        let mut mesh = gather(|it| it.vertex);
        if original.contains_attribute(Mesh::ATTRIBUTE_JOINT_INDEX) {
            let mut of_points = gather(|it| it.point);
            for attribute in [Mesh::ATTRIBUTE_JOINT_INDEX, Mesh::ATTRIBUTE_JOINT_WEIGHT] {
                if let Some(values) = of_points.remove_attribute(attribute) {
                    mesh.insert_attribute(attribute, values);
                }
            }
        }
        if !normals.is_empty() {
            mesh.insert_attribute(Mesh::ATTRIBUTE_NORMAL, normals);
        }
        let places = Vec::from_iter(
            corners
                .iter()
                .map(|it| self.places[it.point as usize].to_array()),
        );
        // Meshes with one format of indices share their buffers, and so their draw call.
        let is_narrow =
            matches!(original.indices(), Some(Indices::U16(_))) && corners.len() < 0xffff;
        let indices = match is_narrow {
            true => Indices::U16(indices.into_iter().map(|it| it as u16).collect()),
            false => Indices::U32(indices),
        };
        (mesh.with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, places))
            .with_inserted_indices(indices)
    }
}

/// For each vertex, the first one that is at the same place in every pose. That is its *point*.
fn weld(geometry: &Geometry, skin: Option<&Skin>, (corner, gap): (Vec3A, f32)) -> Vec<u32> {
    let mut known = HashMap::new();
    let point_of = |(place, vertex): (&Vec3A, u32)| {
        let (steps, weights) = (
            (place - corner) / gap,
            skin.map(|it| it.fingerprint(vertex)),
        );
        // A neighbour may be on the other side of a cell's wall.
        let cell = |side: u8| {
            let nudge =
                Vec3A::from_array([0, 1, 2].map(|axis| f32::from(side >> axis & 1) * 0.2 - 0.1));
            ((steps + nudge + 0.5).floor().as_ivec3(), weights)
        };
        let found = (0..8).find_map(|side| known.get(&cell(side)).copied());
        found.unwrap_or_else(|| {
            *known
                .entry(((steps + 0.5).floor().as_ivec3(), weights))
                .or_insert(vertex)
        })
    };
    geometry.places.iter().zip(0..).map(point_of).collect()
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
