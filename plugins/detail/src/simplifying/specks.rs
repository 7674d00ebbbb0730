//! Lets one of several small, separate pieces stand for all: leaves, pickets, the bricks of a wall.
//!
//! No edge can be taken from such a *speck*, and leaving it out would thin a crown until it is gone. So
//! one is picked among those that are near each other, and grows to have the area of all.

use bevy_math::{IVec3, Vec3A};
use bevy_platform::collections::HashMap;

use super::{
    collapse::{Collapser, Corner},
    skin::Skin,
};
use crate::{
    cover::{Rays, calibrate},
    geometry::{normal_of, scatter},
    tree::Tree,
};

/// In errors: how far a speck reaches from its middle at most, how far one may grow to, and how far
/// away the others may be that it stands for.
const SPECK: f32 = 0.8;
const GROWN: f32 = 1.1;
const GATHERED: f32 = 1.0;
/// A piece that reaches no further is enlarged or shrunk a little, to keep the cover of the whole.
const ADJUSTABLE: f32 = 12.0;

/// Some triangles that hang together.
#[derive(Default)]
struct Piece {
    triangles: Vec<[Corner; 3]>,
    area: f32,
    middle: Vec3A,
    radius: f32,
    /// Its own area and that of the specks which it stands for. Zero if another stands for it.
    owed: f32,
}

pub(super) struct Gathered<'a> {
    places: &'a [Vec3A],
    pieces: Vec<Piece>,
    error: f32,
}

fn pieces_of(collapser: &Collapser) -> Vec<Piece> {
    fn top(above: &mut [u32], mut point: u32) -> u32 {
        while above[point as usize] != point {
            above[point as usize] = above[above[point as usize] as usize];
            point = above[point as usize];
        }
        point
    }
    let mut above = Vec::from_iter(0..collapser.places.len() as u32);
    for [a, b, c] in collapser.triangles() {
        for other in [b, c] {
            let other = top(&mut above, other.point);
            above[other as usize] = top(&mut above, a.point);
        }
    }
    let (mut pieces, mut numbers) = (Vec::<Piece>::new(), HashMap::new());
    for corners in collapser.triangles() {
        let number = *numbers
            .entry(top(&mut above, corners[0].point))
            .or_insert(pieces.len());
        pieces.resize_with(pieces.len().max(number + 1), Piece::default);
        let (piece, shape) = (&mut pieces[number], collapser.shape(corners));
        let area = normal_of(shape).length().max(1e-30);
        piece.triangles.push(corners);
        piece.area += area;
        piece.middle +=
            ((shape[0] + shape[1] + shape[2]) / 3.0 - piece.middle) * (area / piece.area);
    }
    for piece in &mut pieces {
        let places = piece.triangles.iter().flat_map(|&it| collapser.shape(it));
        piece.radius = places
            .map(|it| it.distance(piece.middle))
            .fold(0.0, f32::max);
        piece.owed = piece.area;
    }
    pieces
}

pub(super) fn gather<'a>(
    collapser: &'a Collapser,
    skin: Option<&Skin>,
    error: f32,
) -> Gathered<'a> {
    let mut pieces = pieces_of(collapser);
    // Each is picked with a chance that goes by its area, so that the colours keep their shares.
    let turn = |index: usize| -scatter(index).max(1e-9).ln() / pieces[index].area;
    let mut specks = Vec::from_iter(
        (0..pieces.len())
            .filter(|&it| pieces[it].radius <= error * SPECK)
            .map(|it| (turn(it), it)),
    );
    specks.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut picked = HashMap::<(IVec3, Option<usize>), Vec<usize>>::new();
    for (_, index) in specks {
        let (middle, reach) = (pieces[index].middle, error * GATHERED);
        let joint = skin.map(|it| it.leader(pieces[index].triangles[0][0].point, error * SPECK));
        let cell = (middle / reach).floor().as_ivec3();
        let cells = (0..27).map(|it| cell.wrapping_add(IVec3::new(it % 3, it / 3 % 3, it / 9) - 1));
        let near = cells.filter_map(|it| picked.get(&(it, joint))).flatten();
        let gaps = near.map(|&it| (pieces[it].middle.distance(middle), it));
        match gaps
            .filter(|it| it.0 <= reach)
            .min_by(|a, b| a.0.total_cmp(&b.0))
        {
            Some((_, other)) => pieces[other].owed += core::mem::take(&mut pieces[index].owed),
            None => picked.entry((cell, joint)).or_default().push(index),
        }
    }
    pieces.retain(|it| it.owed > 0.0);
    Gathered {
        places: &collapser.places,
        pieces,
        error,
    }
}

impl Gathered<'_> {
    /// The triangles that are left.
    pub(super) fn count(&self) -> usize {
        self.pieces.iter().map(|it| it.triangles.len()).sum()
    }

    /// The places of the points, with the small pieces enlarged by some factor beyond what they owe.
    fn places(&self, factor: f32) -> Vec<Vec3A> {
        let mut places = self.places.to_vec();
        for piece in self
            .pieces
            .iter()
            .filter(|it| it.radius <= self.error * ADJUSTABLE)
        {
            // No corner moves by more than a share of the error, or beyond what a speck may grow to.
            let leeway = self.error * 0.4 / piece.radius;
            let most = (self.error * GROWN / piece.radius).max(1.0 + leeway);
            let scale = ((piece.owed / piece.area).sqrt() * factor)
                .min(most)
                .max(1.0 - leeway);
            for corner in piece
                .triangles
                .as_flattened()
                .iter()
                .filter(|_| scale.is_finite())
            {
                places[corner.point as usize] =
                    piece.middle + (self.places[corner.point as usize] - piece.middle) * scale;
            }
        }
        places
    }

    /// The places of the points and the triangles, such that they stop as many rays as the original.
    pub(super) fn keeping_cover(self, rays: &Rays, cover: f32) -> (Vec<Vec3A>, Vec<[Corner; 3]>) {
        let triangles = Vec::from_iter(
            self.pieces
                .iter()
                .flat_map(|it| it.triangles.iter().copied()),
        );
        let cover_at = |factor| {
            let places = self.places(factor);
            let tree = Tree::new(
                triangles
                    .iter()
                    .map(|it| it.map(|it| places[it.point as usize])),
            );
            rays.cover(&tree, |_| true)
        };
        let is_adjustable = self
            .pieces
            .iter()
            .any(|it| it.radius <= self.error * ADJUSTABLE);
        let factor = if is_adjustable {
            calibrate(cover, 1.0, [0.3, 1.7], cover_at)
        } else {
            1.0
        };
        (self.places(factor), triangles)
    }
}
