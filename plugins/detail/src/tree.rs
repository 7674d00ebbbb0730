//! A tree of boxes around triangles, for rays and for nearest points.

use bevy_math::{Vec3, Vec3A};
use smallvec::{SmallVec, smallvec};

use crate::geometry::{Triangle, box_around, nearest_shares, point_at};

const LEAF: usize = 4;

struct Node {
    bounds: [Vec3A; 2],
    /// Its first triangle, or else the first of its two children.
    first: u32,
    /// Zero unless it is a leaf.
    count: u32,
}

pub(crate) struct Tree {
    nodes: Vec<Node>,
    /// Each with its index among those that the tree was made from.
    triangles: Vec<(Triangle, u32)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Hit {
    pub(crate) triangle: u32,
    pub(crate) shares: Vec3,
    pub(crate) place: Vec3A,
    pub(crate) distance: f32,
    pub(crate) is_front: bool,
}

impl Tree {
    pub(crate) fn new(triangles: impl IntoIterator<Item = Triangle>) -> Self {
        let mut triangles = Vec::from_iter(triangles.into_iter().zip(0..));
        let leaf = |first: usize, all: &[(Triangle, u32)]| Node {
            bounds: box_around(all.iter().flat_map(|it| it.0)),
            first: first as u32,
            count: all.len() as u32,
        };
        let (mut nodes, mut unsplit) = (vec![leaf(0, &triangles)], vec![0]);
        while let Some(index) = unsplit.pop() {
            let (first, count) = (nodes[index].first as usize, nodes[index].count as usize);
            if count > LEAF {
                let own = &mut triangles[first..first + count];
                let half = split(own, nodes[index].bounds);
                (nodes[index].first, nodes[index].count) = (nodes.len() as u32, 0);
                unsplit.extend([nodes.len(), nodes.len() + 1]);
                nodes.extend([leaf(first, &own[..half]), leaf(first + half, &own[half..])]);
            }
        }
        Self { nodes, triangles }
    }

    pub(crate) fn bounds(&self) -> [Vec3A; 2] {
        self.nodes[0].bounds
    }

    /// Goes through the triangles in the boxes that are nearer than `limit`, the nearer first. `visit`
    /// returns the new limit.
    #[inline]
    fn search(
        &self,
        mut limit: f32,
        remoteness: impl Fn(&[Vec3A; 2]) -> f32,
        mut visit: impl FnMut(&(Triangle, u32), f32) -> f32,
    ) {
        let mut unvisited: SmallVec<[(u32, f32); 48]> = smallvec![(0, 0.0)];
        while let Some((index, distance)) = unvisited.pop().filter(|_| !self.triangles.is_empty()) {
            let Node { first, count, .. } = self.nodes[index as usize];
            if distance > limit {
                continue;
            } else if count > 0 {
                for triangle in &self.triangles[first as usize..(first + count) as usize] {
                    limit = visit(triangle, limit);
                }
                continue;
            }
            let [a, b] =
                [first, first + 1].map(|it| (it, remoteness(&self.nodes[it as usize].bounds)));
            for child in if a.1 < b.1 { [b, a] } else { [a, b] } {
                if child.1 <= limit {
                    unvisited.push(child);
                }
            }
        }
    }

    /// The nearest point within a distance, or any that is no further than `near_enough`.
    pub(crate) fn nearest(&self, point: Vec3A, within: f32, near_enough: f32) -> Option<Hit> {
        let mut best = None;
        let remoteness = |&[min, max]: &[Vec3A; 2]| point.clamp(min, max).distance_squared(point);
        self.search(
            within * within,
            remoteness,
            |&(corners, triangle), limit| {
                let shares = nearest_shares(corners, point);
                let place = point_at(corners, shares);
                let square = place.distance_squared(point);
                if square > limit {
                    return limit;
                }
                best = Some(Hit {
                    triangle,
                    shares,
                    place,
                    distance: square.sqrt(),
                    is_front: true,
                });
                if square <= near_enough * near_enough {
                    -1.0
                } else {
                    square
                }
            },
        );
        best
    }

    /// The first hit that `counts`.
    pub(crate) fn cast(
        &self,
        (origin, direction): (Vec3A, Vec3A),
        within: f32,
        counts: impl Fn(&Hit) -> bool,
    ) -> Option<Hit> {
        let (mut best, inverse) = (None, (direction + Vec3A::splat(1e-20)).recip());
        let remoteness = |&[min, max]: &[Vec3A; 2]| {
            let [a, b] = [min, max].map(|it| (it - origin) * inverse);
            let (enters, leaves) = (a.min(b).max_element().max(0.0), a.max(b).min_element());
            if enters <= leaves * 1.00001 {
                enters
            } else {
                f32::INFINITY
            }
        };
        self.search(within, remoteness, |&([a, b, c], triangle), limit| {
            let (ab, ac, from_a) = (b - a, c - a, origin - a);
            let (across, up) = (direction.cross(ac), from_a.cross(ab));
            let facing = ab.dot(across);
            let [y, z, distance] =
                [from_a.dot(across), direction.dot(up), ac.dot(up)].map(|it| it / facing);
            if !(y >= 0.0 && z >= 0.0 && y + z <= 1.0 && (0.0..limit).contains(&distance)) {
                return limit;
            }
            let (shares, place) = (Vec3::new(1.0 - y - z, y, z), origin + direction * distance);
            let hit = Hit {
                triangle,
                shares,
                place,
                distance,
                is_front: facing > 0.0,
            };
            if !counts(&hit) {
                return limit;
            }
            best = Some(hit);
            distance
        });
        best
    }
}

/// Orders some triangles into two groups, and returns the length of the first.
fn split(all: &mut [(Triangle, u32)], [min, max]: [Vec3A; 2]) -> usize {
    // A ground among houses would make every box on its way down as large as itself.
    let (side, mut large) = ((max - min).max_element(), 0);
    for index in 0..all.len() {
        let [low, high] = box_around(all[index].0);
        if (high - low).max_element() > side * 0.6 {
            all.swap(index, large);
            large += 1;
        }
    }
    if large > 0 && large * 3 < all.len() {
        return large;
    }
    let middle = |&([a, b, c], _): &(Triangle, u32)| a.min(b).min(c) + a.max(b).max(c);
    let [low, high] = box_around(all.iter().map(middle));
    let axis = (high - low).max_position();
    all.select_nth_unstable_by(all.len() / 2, |a, b| {
        middle(a)[axis].total_cmp(&middle(b)[axis])
    });
    all.len() / 2
}
