//! What a collapse does to normals, colours and texture coordinates.
//!
//! A point has one vertex for each side of a seam that runs through it. A triangle whose side of the
//! seam goes on to the other end of the edge takes the vertex there. Any other keeps its own, so that
//! it never gets the colour or the facing of a neighbour.

use bevy_math::{Vec3, Vec4};

use crate::geometry::{Geometry, value_at};

/// A change of look that is as large as can be counts as an error of this share of the edge.
pub(super) const WORST: f32 = 0.3;

fn combined([normal, color, uv]: [f32; 3]) -> f32 {
    (normal * 0.5).max(color * 2.0).max(uv).min(1.0) * WORST
}

/// How unlike two vertices look, as a share of an edge.
pub(super) fn contrast(geometry: &Geometry, [a, b]: [u32; 2]) -> f32 {
    let gap = |all: &[Vec4]| {
        (all.get(a as usize).zip(all.get(b as usize))).map_or(0.0, |(a, b)| a.distance(*b))
    };
    // A palette has another colour every sixteenth of its width or so.
    combined([
        gap(&geometry.normals),
        gap(&geometry.colors),
        gap(&geometry.uvs) * 16.0,
    ])
}

/// The same for a vertex and the point of a triangle that has come to lie where it was. It has given
/// way to its `heir`.
pub(super) fn distortion(
    geometry: &Geometry,
    [vertex, heir]: [u32; 2],
    triangle: [u32; 3],
    shares: Vec3,
) -> f32 {
    let gap = |all: &[Vec4]| {
        value_at(all, triangle, shares).map_or(0.0, |it| it.distance(all[vertex as usize]))
    };
    let stride = (geometry.uvs.get(vertex as usize))
        .map_or(0.0, |it| it.distance(geometry.uvs[heir as usize]));
    combined([
        gap(&geometry.normals),
        gap(&geometry.colors),
        gap(&geometry.uvs) / (stride + 2e-3) * 2.0,
    ])
}
