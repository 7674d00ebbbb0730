//! Gives the triangles of a level the colours and the facing of what they stand for.
//!
//! An edge that is only a few errors long collapses whatever that does to the look. Its triangles may
//! then have corners from all over a palette, and the normals of faces that have gone. A crowd of such
//! levels would have another colour and brightness than the original.

use bevy_math::{Vec3, Vec3A, Vec4};

use super::collapse::Corner;
use crate::{
    geometry::{Geometry, Triangle, normal_of, point_at, value_at},
    tree::Tree,
};

/// In errors. A triangle with a longer edge has kept its look through each collapse.
const SMALL: f32 = 8.0;
/// Where a triangle is compared with the original.
const SPOTS: [[f32; 3]; 7] = [
    [0.34, 0.33, 0.33],
    [0.7, 0.15, 0.15],
    [0.15, 0.7, 0.15],
    [0.15, 0.15, 0.7],
    [0.12, 0.44, 0.44],
    [0.44, 0.12, 0.44],
    [0.44, 0.44, 0.12],
];
/// One colour for the whole triangle must be right at so many more of them.
const CLEARLY: f32 = 1.5;

/// A colour and a texture coordinate.
type Look = [Vec4; 2];

pub(super) struct Original<'a> {
    geometry: &'a Geometry,
    tree: Tree,
    /// By point: whether its vertices face in different ways.
    is_crease: Vec<bool>,
}

impl<'a> Original<'a> {
    pub(super) fn new(geometry: &'a Geometry, points: &[u32]) -> Self {
        let mut is_crease = vec![false; points.len()];
        for (normal, &point) in geometry.normals.iter().zip(points) {
            is_crease[point as usize] |= normal.dot(geometry.normals[point as usize]) < 0.99;
        }
        Self {
            geometry,
            tree: Tree::new(geometry.triangles.iter().map(|&it| geometry.corners(it))),
            is_crease,
        }
    }

    fn look_at(&self, vertices: [u32; 3], shares: Vec3) -> Look {
        [&self.geometry.colors, &self.geometry.uvs]
            .map(|all| value_at(all, vertices, shares).unwrap_or_default())
    }

    /// The vertex whose look the whole of a triangle should have, if its own is clearly wrong.
    pub(super) fn better_vertex(&self, own: [u32; 3], shape: Triangle, error: f32) -> Option<u32> {
        let is_small = (0..3).all(|it| shape[it].distance(shape[(it + 1) % 3]) <= error * SMALL);
        let facing = normal_of(shape).try_normalize().filter(|_| is_small)?;
        let seen = Vec::from_iter(SPOTS.map(Vec3::from).into_iter().filter_map(|spot| {
            let start = point_at(shape, spot) + facing * error;
            let hit = (self.tree).cast((start, -facing), error * 2.0, |it| it.is_front)?;
            let vertices = self.geometry.triangles[hit.triangle as usize];
            let nearest = vertices[hit.shares.max_position()];
            Some((spot, self.look_at(vertices, hit.shares), nearest))
        }));
        let wrongness = |vertices: [u32; 3]| -> f32 {
            let each = seen.iter().map(|&(spot, [color, uv], _)| {
                let look = self.look_at(vertices, spot);
                // A palette has another colour every sixteenth of its width or so.
                (color.distance(look[0]) * 2.0)
                    .max(uv.distance(look[1]) * 16.0)
                    .min(1.0)
            });
            each.sum()
        };
        let others = seen.iter().map(|it| (wrongness([it.2; 3]), it.2));
        let (least, vertex) = others.min_by(|a, b| a.0.total_cmp(&b.0))?;
        (least + CLEARLY < wrongness(own)).then_some(vertex)
    }

    /// The normal of a corner. One at a crease belongs to a face, and so has to turn with its triangle.
    pub(super) fn normal_at(&self, corner: Corner, shape: Triangle) -> Option<Vec3> {
        let own = self
            .geometry
            .normals
            .get(corner.vertex as usize)?
            .truncate();
        let is_astray =
            |it: &Vec3A| self.is_crease[corner.point as usize] && it.dot(own.into()) < 0.9;
        Some((normal_of(shape).try_normalize().filter(is_astray)).map_or(own, Vec3::from))
    }
}
