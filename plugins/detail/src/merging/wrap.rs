//! Draws a closed skin around a heap of triangles.
//!
//! The voxels that the triangles touch are marked, and those that cannot be reached from outside. The
//! faces between them and the outside make a blocky skin. Each of its vertices then goes to the nearest
//! point of the original, which brings back flat walls, sharp edges and thin poles.

use bevy_math::{IVec3, Vec3A};
use bevy_platform::collections::HashMap;

use super::scene::Scene;
use crate::{
    geometry::Triangle,
    simplifying::collapse::{Collapser, Corner},
    tree::Tree,
};

/// The share of a voxel's side that simplifying may move the skin by.
const TOLERANCE: f32 = 0.6;
const MOST_VOXELS: f32 = 8e6;

pub(super) struct Voxels {
    /// The least corner of the first one. There is an empty layer all round.
    origin: Vec3A,
    pub(super) side: f32,
    size: IVec3,
    is_touched: Vec<bool>,
}

impl Voxels {
    /// They have at least `side`, and about as many faces as are wanted if that is fewer.
    pub(super) fn of(scene: &Scene, side: f32, faces: f32) -> Self {
        let [min, max] = scene.tree.bounds();
        let side = side.max(((max - min + side * 3.0).element_product() / MOST_VOXELS).cbrt());
        let voxels = Self::touched(scene, side);
        let excess = voxels.faces().count() as f32 / faces;
        if excess > 1.5 {
            Self::touched(scene, side * excess.powf(0.4))
        } else {
            voxels
        }
    }

    fn empty(origin: Vec3A, side: f32, size: IVec3) -> Self {
        Self {
            origin,
            side,
            size,
            is_touched: vec![false; size.element_product() as usize],
        }
    }

    fn touched(scene: &Scene, side: f32) -> Self {
        let [min, max] = scene.tree.bounds();
        let size = ((max - min) / side + 0.02).ceil() + 2.0;
        let mut voxels = Self::empty(min.midpoint(max) - size * side / 2.0, side, size.as_ivec3());
        for triangle in scene.triangles() {
            // From the corner across the longest edge, in steps of less than half a voxel.
            let mut corners = triangle.map(|it| (it - voxels.origin) / side);
            let across = |it: usize| corners[(it + 1) % 3].distance_squared(corners[(it + 2) % 3]);
            let first = (0..3)
                .max_by(|&a, &b| across(a).total_cmp(&across(b)))
                .unwrap_or(0);
            corners.rotate_left(first);
            let [a, b, c] = corners;
            let rows = (a.distance(b) * 2.5).ceil().max(1.0);
            for row in 0..=rows as u32 {
                let share = row as f32 / rows;
                let (from, to) = (a.lerp(b, share), c.lerp(b, share));
                let steps = (from.distance(to) * 2.5).ceil().max(1.0);
                for step in 0..=steps as u32 {
                    let cell = from.lerp(to, step as f32 / steps).as_ivec3();
                    let index = voxels.index(cell.clamp(IVec3::ONE, voxels.size - 2));
                    voxels.is_touched[index] = true;
                }
            }
        }
        voxels
    }

    fn index(&self, cell: IVec3) -> usize {
        (cell.x + self.size.x * (cell.y + self.size.y * cell.z)) as usize
    }

    fn cell(&self, index: usize) -> IVec3 {
        let (index, size) = (index as i32, self.size);
        IVec3::new(
            index % size.x,
            index / size.x % size.y,
            index / (size.x * size.y),
        )
    }

    /// The same with twice the side.
    pub(super) fn halved(&self) -> Self {
        let mut coarse = Self::empty(
            self.origin - self.side,
            self.side * 2.0,
            (self.size - 1) / 2 + 2,
        );
        for index in (0..self.is_touched.len()).filter(|&it| self.is_touched[it]) {
            let index = coarse.index((self.cell(index) + 1) / 2);
            coarse.is_touched[index] = true;
        }
        coarse
    }

    /// Each face that the outside has: the cell outside, the axis, and which way the other cell is.
    fn faces(&self) -> impl Iterator<Item = (IVec3, usize, i32)> {
        let (mut is_outside, mut unvisited, mut faces) = (
            vec![false; self.is_touched.len()],
            vec![IVec3::ZERO],
            Vec::new(),
        );
        is_outside[0] = true;
        while let Some(cell) = unvisited.pop() {
            for (axis, way) in [(0, -1), (0, 1), (1, -1), (1, 1), (2, -1), (2, 1)] {
                let next = cell + IVec3::AXES[axis] * way;
                if !(0..self.size[axis]).contains(&next[axis]) {
                    continue;
                } else if self.is_touched[self.index(next)] {
                    faces.push((cell, axis, way));
                } else if !core::mem::replace(&mut is_outside[self.index(next)], true) {
                    unvisited.push(next);
                }
            }
        }
        faces.into_iter()
    }

    pub(super) async fn wrap(&self, original: &Tree) -> Vec<Triangle> {
        let (mut places, mut numbers, mut triangles) = (Vec::new(), HashMap::new(), Vec::new());
        for (outside, axis, way) in self.faces() {
            crate::pause_at(triangles.len() / 2).await;
            let start = outside + IVec3::AXES[axis] * way.max(0);
            let [across, up] = [1, 2].map(|it| IVec3::AXES[(axis + it) % 3]);
            let mut quad = [start, start + across, start + across + up, start + up].map(|corner| {
                let point = *numbers.entry(corner).or_insert_with(|| {
                    let place = self.origin + corner.as_vec3a() * self.side;
                    places.push(
                        original
                            .nearest(place, self.side * 2.0, 0.0)
                            .map_or(place, |it| it.place),
                    );
                    places.len() as u32 - 1
                });
                Corner {
                    point,
                    vertex: point,
                }
            });
            if way > 0 {
                quad.reverse();
            }
            let diagonal = |first: usize| {
                places[quad[first].point as usize]
                    .distance_squared(places[quad[first + 2].point as usize])
            };
            if diagonal(1) < diagonal(0) {
                quad.rotate_left(1);
            }
            triangles.extend([[quad[0], quad[1], quad[2]], [quad[0], quad[2], quad[3]]]);
        }
        let mut collapser = Collapser::new(places, triangles, None);
        // What is flat goes first, so that edges and corners are not rounded for its sake.
        collapser.collapse_within(self.side * TOLERANCE / 8.0).await;
        collapser.collapse_within(self.side * TOLERANCE).await;
        let shapes = collapser.triangles().map(|it| collapser.shape(it));
        shapes
            .filter(|&it| crate::geometry::normal_of(it).length() > self.side * self.side * 1e-6)
            .collect()
    }
}
