//! The pieces of a merge as one heap of triangles.

use bevy_math::{Mat3A, Vec2, Vec3A, Vec4, Vec4Swizzles};

use super::{MESH_COST, Piece, Source, paint::Shade};
use crate::{
    geometry::{Geometry, Triangle, box_around, normal_of, value_at},
    tree::{Hit, Tree},
};

/// Pieces with more triangles together are read at coarser levels.
const FINE_TRIANGLES: usize = 300_000;
/// More than this would take hundreds of megabytes.
const MOST_TRIANGLES: usize = 2_000_000;

pub(super) struct Scene<'a> {
    sources: &'a [Source],
    pieces: &'a [Piece],
    /// By source and level.
    geometries: Vec<Vec<Geometry>>,
    /// By piece: the level that it is read at, and what turns its normals.
    reading: Vec<(usize, Mat3A)>,
    /// For each triangle of the tree: its piece, and its vertices there.
    origins: Vec<(u32, [u32; 3])>,
    pub(super) tree: Tree,
    /// The greatest error of those levels.
    pub(super) error: f32,
}

impl<'a> Scene<'a> {
    /// With it comes a guess at the side of a voxel that gives so many faces.
    pub(super) fn new(
        sources: &'a [Source],
        pieces: &'a [Piece],
        faces: f32,
    ) -> Option<(Self, f32)> {
        let read = |source: &Source| source.levels.iter().map(|it| Geometry::of(&it.0)).collect();
        let geometries: Vec<Vec<Geometry>> = sources.iter().map(read).collect::<Option<_>>()?;
        let boxes = Vec::from_iter(
            geometries
                .iter()
                .map(|it| box_around(it[0].places.iter().copied())),
        );
        let corners = pieces
            .iter()
            .filter(|it| !geometries[it.source][0].places.is_empty())
            .flat_map(|piece| {
                let [min, max] = boxes[piece.source];
                let corner = move |it: u8| {
                    Vec3A::select(
                        bevy_math::BVec3A::new(it & 1 != 0, it & 2 != 0, it & 4 != 0),
                        max,
                        min,
                    )
                };
                (0..8).map(move |it| piece.place.transform_point3a(corner(it)))
            });
        let [min, max] = box_around(corners);
        let size = max - min;
        let least_error = pieces
            .iter()
            .map(|it| sources[it.source].levels[0].1 * it.stretch())
            .fold(0.0, f32::max);
        let surface = 2.0 * (size.x * size.y + size.y * size.z + size.z * size.x);
        let mut side = (surface / faces)
            .sqrt()
            .max(size.max_element() / 1000.0)
            .max(least_error * 1.2);
        (side.is_normal() && size.is_finite()).then_some(())?;

        let level =
            |piece: &Piece, error: f32| sources[piece.source].level_for(error / piece.stretch());
        let count = |error: f32| -> usize {
            pieces
                .iter()
                .map(|it| geometries[it.source][level(it, error)].triangles.len())
                .sum()
        };
        let mut allowed = [0.0, side / 8.0, side / 4.0]
            .into_iter()
            .find(|&it| count(it) <= FINE_TRIANGLES)
            .unwrap_or(side / 2.0);
        while count(allowed) > MOST_TRIANGLES {
            (allowed, side) = (allowed * 2.0, side * 2.0);
            (side < size.max_element()).then_some(())?;
        }
        let reading = Vec::from_iter(
            pieces
                .iter()
                .map(|it| (level(it, allowed), it.place.matrix3.inverse().transpose())),
        );
        let (mut origins, mut error) = (Vec::new(), 0.0_f32);
        for ((piece, &(level, _)), index) in pieces.iter().zip(&reading).zip(0..) {
            error = error.max(sources[piece.source].levels[level].1 * piece.stretch());
            origins.extend(
                geometries[piece.source][level]
                    .triangles
                    .iter()
                    .map(|&it| (index, it)),
            );
        }
        let mut scene = Self {
            sources,
            pieces,
            geometries,
            reading,
            origins,
            tree: Tree::new([]),
            error,
        };
        scene.tree = Tree::new(scene.triangles());
        (!scene.origins.is_empty()).then_some((scene, side))
    }

    fn triangle(&self, (index, vertices): (u32, [u32; 3])) -> Triangle {
        let (piece, geometry) = self.piece(index);
        geometry
            .corners(vertices)
            .map(|it| piece.place.transform_point3a(it))
    }

    pub(super) fn triangles(&self) -> impl Iterator<Item = Triangle> {
        self.origins.iter().map(|&it| self.triangle(it))
    }

    fn piece(&self, index: u32) -> (&Piece, &Geometry) {
        let piece = &self.pieces[index as usize];
        (
            piece,
            &self.geometries[piece.source][self.reading[index as usize].0],
        )
    }

    /// What drawing the pieces one by one costs in a view that allows an error, in triangles.
    pub(super) fn cost_at(&self, error: f32) -> f32 {
        let cost = |piece: &Piece| {
            let level = self.sources[piece.source].level_for(error / piece.stretch());
            self.geometries[piece.source][level].triangles.len() as f32 + MESH_COST
        };
        self.pieces.iter().map(cost).sum()
    }

    fn uv_and_color(&self, hit: &Hit) -> (Option<Vec2>, Vec4) {
        let (index, vertices) = self.origins[hit.triangle as usize];
        let geometry = self.piece(index).1;
        let color = value_at(&geometry.colors, vertices, hit.shares).unwrap_or(Vec4::ONE);
        (
            value_at(&geometry.uvs, vertices, hit.shares).map(Vec4Swizzles::xy),
            color,
        )
    }

    /// Whether the original is drawn where a ray has hit it.
    #[inline]
    pub(super) fn stops(&self, hit: &Hit) -> bool {
        let paint = &self.sources[self.piece(self.origins[hit.triangle as usize].0).0.source].paint;
        paint.sides[usize::from(!hit.is_front)]
            && paint.cutoff.is_none_or(|cutoff| {
                let (uv, color) = self.uv_and_color(hit);
                paint.color_at(uv).w * color.w >= cutoff
            })
    }

    /// What is seen at a hit, and the normal that it is lit by.
    pub(super) fn look_at(&self, hit: &Hit) -> (Shade, Vec3A) {
        let origin @ (index, vertices) = self.origins[hit.triangle as usize];
        let ((piece, geometry), (uv, color)) = (self.piece(index), self.uv_and_color(hit));
        let own = value_at(&geometry.normals, vertices, hit.shares)
            .map(|it| self.reading[index as usize].1 * Vec3A::from_vec4(it));
        let normal = own
            .unwrap_or_else(|| normal_of(self.triangle(origin)))
            .normalize_or_zero();
        let shade = self.sources[piece.source]
            .paint
            .shade_at(uv, color * piece.tint);
        (shade, if hit.is_front { normal } else { -normal })
    }
}
