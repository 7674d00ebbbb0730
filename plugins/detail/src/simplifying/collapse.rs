//! Takes triangles away by collapsing edges, for as long as the surface stays near the original.
//!
//! The error is measured, not estimated. *Probes* are spread over the original, and each belongs to a
//! triangle. An edge collapses only if each probe around it finds a triangle that is near enough, and
//! no new triangle strays from the original. The point that is left moves so that the volume stays, or
//! at a border the area. So a round thing does not shrink, and a thin one does not wither.

use alloc::collections::BinaryHeap;
use core::cmp::Reverse;

use bevy_math::{Vec3, Vec3A};
use smallvec::SmallVec;

use super::{looks, quadric::Quadric, skin::Skin};
use crate::pause_at;
use crate::{
    geometry::{Geometry, Triangle, nearest_shares, normal_of, point_at},
    tree::Tree,
};

/// A mesh with fewer triangles gets probes on their edges too.
const COARSE: usize = 4000;
/// A collapse must leave this share of the area around its edge.
const LEAST_AREA: f32 = 0.7;
/// A point with more triangles is left alone, since each collapse there would take long.
const WIDEST_FAN: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Corner {
    /// Which place it has, and which joints.
    pub(crate) point: u32,
    /// Which other attributes it has.
    pub(crate) vertex: u32,
}

struct Probe {
    place: Vec3A,
    /// The original triangle that it is on, and where.
    points: [u32; 3],
    shares: Vec3,
}

type Fan = SmallVec<[u32; 8]>;

pub(crate) struct Collapser<'a> {
    /// This and the next two are indexed by point.
    pub(crate) places: Vec<Vec3A>,
    fans: Vec<Fan>,
    quadrics: Vec<Quadric>,
    /// `None` for those that have gone.
    triangles: Vec<Option<[Corner; 3]>>,
    /// By triangle.
    probes: Vec<Vec<Probe>>,
    pub(crate) original: Tree,
    attributes: Option<(&'a Geometry, Option<&'a Skin>)>,
}

/// A triangle as it would be after a collapse.
struct Changed {
    index: u32,
    corners: [Corner; 3],
    places: Triangle,
    /// The corner that has the point which is left.
    apex: usize,
    /// The vertex that the apex had, if it had the point which goes.
    former: Option<u32>,
}

impl<'a> Collapser<'a> {
    /// Without `attributes` the triangles are taken to be small, and only their shape counts.
    pub(crate) fn new(
        places: Vec<Vec3A>,
        mut triangles: Vec<[Corner; 3]>,
        attributes: Option<(&'a Geometry, Option<&'a Skin>)>,
    ) -> Self {
        triangles
            .retain(|[a, b, c]| a.point != b.point && b.point != c.point && c.point != a.point);
        let shape = |it: &[Corner; 3]| it.map(|it| places[it.point as usize]);
        let (mut fans, mut probes) = (vec![Fan::new(); places.len()], Vec::new());
        for (index, corners) in (0..).zip(&triangles) {
            let points = corners.map(|it| it.point);
            let mut shares = Vec::from_iter(
                (0..3)
                    .filter(|&it| fans[points[it] as usize].is_empty())
                    .map(|it| Vec3::AXES[it]),
            );
            shares.extend(attributes.map(|_| Vec3::ONE / 3.0));
            shares.extend(
                (Vec3::AXES.iter().map(|it| (1.0 - it) / 2.0))
                    .filter(|_| attributes.is_some() && triangles.len() < COARSE),
            );
            probes.push(Vec::from_iter(shares.into_iter().map(|shares| Probe {
                place: point_at(shape(corners), shares),
                points,
                shares,
            })));
            points.iter().for_each(|&it| fans[it as usize].push(index));
        }
        let mut collapser = Self {
            original: Tree::new(triangles.iter().map(shape)),
            quadrics: vec![Quadric::ZERO; places.len()],
            triangles: triangles.into_iter().map(Some).collect(),
            places,
            fans,
            probes,
            attributes,
        };
        collapser.add_quadrics();
        collapser
    }

    fn add_quadrics(&mut self) {
        for corners in Vec::from_iter(self.triangles()) {
            let (points, shape) = (corners.map(|it| it.point), self.shape(corners));
            for side in 0..3 {
                let ([from, to], normal) =
                    ([points[side], points[(side + 1) % 3]], normal_of(shape));
                self.quadrics[from as usize].add(Quadric::of_plane(shape[side], normal));
                if self.sharing([from, to]).count() == 1 {
                    let along = shape[(side + 1) % 3] - shape[side];
                    let wall = Quadric::of_plane(
                        shape[side],
                        along.cross(normal.normalize_or_zero()) * along.length() * 2.0,
                    );
                    [from, to]
                        .iter()
                        .for_each(|&it| self.quadrics[it as usize].add(wall));
                }
            }
        }
    }

    pub(crate) fn triangles(&self) -> impl Iterator<Item = [Corner; 3]> {
        self.triangles.iter().flatten().copied()
    }

    pub(crate) fn shape(&self, corners: [Corner; 3]) -> Triangle {
        corners.map(|it| self.places[it.point as usize])
    }

    fn fan(&self, point: u32) -> impl Iterator<Item = (u32, [Corner; 3])> + Clone {
        (self.fans[point as usize].iter())
            .filter_map(|&it| Some((it, self.triangles[it as usize]?)))
    }

    /// The triangles that have an edge.
    fn sharing(&self, mut ends: [u32; 2]) -> impl Iterator<Item = [Corner; 3]> {
        ends.sort_by_key(|&it| self.fans[it as usize].len());
        self.fan(ends[0])
            .map(|it| it.1)
            .filter(move |it| has(it, ends[1]))
    }

    /// In order, and each once for each triangle that it shares with the point.
    fn neighbours(&self, point: u32) -> SmallVec<[u32; 24]> {
        let all = self.fan(point).flat_map(|it| it.1).map(|it| it.point);
        let mut all = SmallVec::<[u32; 24]>::from_iter(all.filter(|&it| it != point));
        all.sort_unstable();
        all
    }

    /// The cheaper way to collapse an edge: its cost, the point that goes, and the one that is left.
    fn offer(&self, [a, b]: [u32; 2]) -> Reverse<(u32, [u32; 2])> {
        let [at_a, at_b] = [a, b].map(|it| self.places[it as usize]);
        let mut both = self.quadrics[a as usize];
        both.add(self.quadrics[b as usize]);
        // Where all is flat the short edges go first, which keeps the fans small.
        let (costs, length) = (
            [both.at(at_b), both.at(at_a)],
            at_a.distance_squared(at_b) * 1e-4,
        );
        Reverse((
            (costs[0].min(costs[1]) + length).to_bits(),
            if costs[0] <= costs[1] { [a, b] } else { [b, a] },
        ))
    }

    /// Collapses what can be, so that no probe is further than `error` from its triangle.
    pub(crate) async fn collapse_within(&mut self, error: f32) {
        // The mean distance from the planes is seldom above the true error. Lengths count a little too.
        let dearest = (error * error * 2.0).to_bits();
        let is_worth_a_try = |own: &Self, &Reverse((cost, [a, b])): &Reverse<(u32, [u32; 2])>| {
            let length = own.places[a as usize].distance_squared(own.places[b as usize]) * 1e-4;
            (f32::from_bits(cost) - length).max(0.0).to_bits() <= dearest
        };
        let mut is_stirred = vec![true; self.places.len()];
        for _ in 0..3 {
            let mut offers = Vec::new();
            for point in 0..self.places.len() as u32 {
                pause_at(point as usize).await;
                let mut others = self.neighbours(point);
                others.dedup();
                others.retain(|it| {
                    *it > point && (is_stirred[point as usize] || is_stirred[*it as usize])
                });
                offers.extend(
                    others
                        .iter()
                        .map(|&it| self.offer([point, it]))
                        .filter(|it| is_worth_a_try(self, it)),
                );
            }
            is_stirred.fill(false);
            let mut offers = BinaryHeap::from(offers);
            let mut step = 0;
            while let Some(offer @ Reverse((_, [a, b]))) = offers.pop() {
                step += 1;
                pause_at(step).await;
                let is_gone = |it: u32| self.fans[it as usize].is_empty();
                if is_gone(a) || is_gone(b) || self.offer([a, b]).0.0 != offer.0.0 {
                    continue;
                }
                let Some(left) = self
                    .collapse([a, b], error)
                    .or_else(|| self.collapse([b, a], error))
                else {
                    continue;
                };
                let mut others = self.neighbours(left);
                others.dedup();
                others.iter().for_each(|&it| is_stirred[it as usize] = true);
                offers.extend(
                    others
                        .iter()
                        .map(|&it| self.offer([left, it]))
                        .filter(|it| is_worth_a_try(self, it)),
                );
            }
        }
    }

    /// Returns the point that is left, if the edge could be collapsed.
    fn collapse(&mut self, edge @ [gone, left]: [u32; 2], error: f32) -> Option<u32> {
        let is_border = self.keeps_topology(edge)?;
        let around = self
            .fan(gone)
            .chain(self.fan(left).filter(|it| !has(&it.1, gone)));
        let old = SmallVec::<[(u32, [Corner; 3]); 16]>::from_iter(around);
        let mut new = self.changed(&old, edge);
        // A card of two triangles has a picture on it that one could not show.
        (new.len() > 1).then_some(())?;
        let shift = self
            .restoring_shift((&old, &new), is_border)
            .filter(|it| it.length() <= error)?;
        new.iter_mut().for_each(|it| it.places[it.apex] += shift);
        let is_moved = |it: &Changed| shift != Vec3A::ZERO || it.former.is_some();
        (self.keeps_shape((&old, &new), error) && self.keeps_looks(&new, edge, error))
            .then_some(())?;

        let mut moves = SmallVec::<[(u32, usize, u32); 32]>::new();
        let mut likeliest = 0;
        for &(index, _) in &old {
            let own = new.iter().position(|it| it.index == index);
            if own.is_some_and(|it| !is_moved(&new[it])) {
                continue;
            }
            for (number, probe) in self.probes[index as usize].iter().enumerate() {
                let first = own.unwrap_or(likeliest);
                let mut candidates = [first, likeliest].into_iter().chain(0..new.len());
                let found = candidates.find(|&it| self.is_near(probe, &new[it], error))?;
                if Some(found) != own {
                    moves.push((index, number, new[found].index));
                    likeliest = found;
                }
            }
        }
        let apex = self.places[left as usize] + shift;
        (shift == Vec3A::ZERO || self.original.nearest(apex, error, error).is_some())
            .then_some(())?;
        new.iter()
            .filter(|it| is_moved(it))
            .all(|it| self.stays_near(it.places, error))
            .then_some(())?;

        let moved = moves
            .iter()
            .rev()
            .map(|&(from, number, to)| (to, self.probes[from as usize].swap_remove(number)));
        for (to, probe) in Vec::from_iter(moved) {
            self.probes[to as usize].push(probe);
        }
        for (index, corners) in old
            .into_iter()
            .filter(|it| has(&it.1, gone) && has(&it.1, left))
        {
            self.triangles[index as usize] = None;
            corners
                .iter()
                .for_each(|it| self.fans[it.point as usize].retain(|it| *it != index));
        }
        new.iter()
            .for_each(|it| self.triangles[it.index as usize] = Some(it.corners));
        self.fans[left as usize] = new.iter().map(|it| it.index).collect();
        self.fans[gone as usize] = Fan::new();
        self.places[left as usize] += shift;
        let inherited = self.quadrics[gone as usize];
        self.quadrics[left as usize].add(inherited);
        Some(left)
    }

    /// `None` if a collapse would pinch the surface, or pull its border in. Otherwise whether each end
    /// is on a border.
    fn keeps_topology(&self, edge: [u32; 2]) -> Option<[bool; 2]> {
        edge.iter()
            .all(|&it| self.fans[it as usize].len() <= WIDEST_FAN)
            .then_some(())?;
        let [mut first, second] = edge.map(|it| self.neighbours(it));
        let is_border = [&first, &second].map(|all| all.chunk_by(u32::eq).any(|it| it.len() == 1));
        let shared = SmallVec::<[_; 4]>::from_iter(self.sharing(edge));
        first.dedup();
        let mut common = first.iter().filter(|it| second.binary_search(it).is_ok());
        let is_sound = !shared.is_empty()
            && (!is_border[0] || shared.len() == 1)
            && common.all(|&point| shared.iter().any(|it| has(it, point)));
        is_sound.then_some(is_border)
    }

    fn changed(
        &self,
        old: &[(u32, [Corner; 3])],
        [gone, left]: [u32; 2],
    ) -> SmallVec<[Changed; 16]> {
        let vertex_at = |corners: &[Corner; 3], point| {
            corners
                .iter()
                .find(|it| it.point == point)
                .map(|it| it.vertex)
        };
        let heir_of = |vertex| {
            let along = old
                .iter()
                .filter(|it| vertex_at(&it.1, gone) == Some(vertex));
            along
                .filter_map(|it| vertex_at(&it.1, left))
                .next()
                .unwrap_or(vertex)
        };
        let change = |&(index, mut corners): &(u32, [Corner; 3])| {
            let apex = corners
                .iter()
                .position(|it| it.point == gone || it.point == left)?;
            let former = vertex_at(&corners, gone);
            if let Some(vertex) = former {
                (!has(&corners, left)).then_some(())?;
                corners[apex] = Corner {
                    point: left,
                    vertex: heir_of(vertex),
                };
            }
            Some(Changed {
                index,
                corners,
                places: self.shape(corners),
                apex,
                former,
            })
        };
        old.iter().filter_map(change).collect()
    }

    /// How the point that is left has to move, for the volume or the area to be as before.
    fn restoring_shift(
        &self,
        (old, new): (&[(u32, [Corner; 3])], &[Changed]),
        is_border: [bool; 2],
    ) -> Option<Vec3A> {
        let apex = new[0].places[new[0].apex];
        let area: f32 = old
            .iter()
            .map(|it| normal_of(self.shape(it.1)).length())
            .sum();
        let (missing, slope, scale): (f32, Vec3A, f32) = match is_border {
            [true, _] => {
                let slope_of = |it: &Changed| {
                    let base = it.places[(it.apex + 2) % 3] - it.places[(it.apex + 1) % 3];
                    normal_of(it.places).normalize_or_zero().cross(base)
                };
                let kept: f32 = new.iter().map(|it| normal_of(it.places).length()).sum();
                (area - kept, new.iter().map(slope_of).sum(), area)
            }
            [false, true] => return Some(Vec3A::ZERO),
            [false, false] => {
                let volume_of = |shape: Triangle| (shape[0] - apex).dot(normal_of(shape));
                let volume = old.iter().map(|it| volume_of(self.shape(it.1))).sum();
                (
                    volume,
                    new.iter().map(|it| normal_of(it.places)).sum(),
                    area * area.sqrt(),
                )
            }
        };
        // Flat surfaces must stay exactly where they are.
        if missing.abs() <= scale * 1e-5 {
            return Some(Vec3A::ZERO);
        }
        Some(slope * (missing / slope.length_squared())).filter(|it| it.is_finite())
    }

    /// Whether the area stays about the same, and no triangle of any size is turned over.
    fn keeps_shape(&self, (old, new): (&[(u32, [Corner; 3])], &[Changed]), error: f32) -> bool {
        let facing: Vec3A = new.iter().map(|it| normal_of(it.places)).sum();
        let is_turned = |it: &Changed| {
            let (normal, before) = (
                normal_of(it.places),
                self.triangles[it.index as usize].map(|it| normal_of(self.shape(it))),
            );
            normal.length() > error * error * 0.02
                && normal.dot(facing) < 0.0
                && before.is_some_and(|it| it.dot(normal) < 0.0)
        };
        let before: f32 = old
            .iter()
            .map(|it| normal_of(self.shape(it.1)).length())
            .sum();
        let after: f32 = new.iter().map(|it| normal_of(it.places).length()).sum();
        (after >= before * LEAST_AREA || before < error * error * 1e-3)
            && !new.iter().any(is_turned)
    }

    fn keeps_looks(&self, new: &[Changed], edge @ [gone, left]: [u32; 2], error: f32) -> bool {
        let place = self.places[gone as usize];
        let allowed = error / place.distance(self.places[left as usize]);
        let Some((geometry, _)) = self.attributes.filter(|_| allowed < looks::WORST) else {
            return true;
        };
        let is_kept = |vertex: u32| {
            let own = new.iter().filter(|it| it.former == Some(vertex));
            let found = own.map(|it| (it, nearest_shares(it.places, place)));
            let gap = |(it, shares): &(&Changed, Vec3)| {
                point_at(it.places, *shares).distance_squared(place)
            };
            let Some((nearest, shares)) = found.min_by(|a, b| gap(a).total_cmp(&gap(b))) else {
                return true;
            };
            let heir = nearest.corners[nearest.apex].vertex;
            if heir != vertex {
                return looks::distortion(
                    geometry,
                    [vertex, heir],
                    nearest.corners.map(|it| it.vertex),
                    shares,
                ) <= allowed;
            }
            // It spreads over the triangles that go.
            let mut covered = self.sharing(edge).flatten().filter(|it| it.point == gone);
            covered.any(|it| looks::contrast(geometry, [vertex, it.vertex]) <= allowed)
        };
        let mut vertices = SmallVec::<[u32; 16]>::from_iter(new.iter().filter_map(|it| it.former));
        vertices.sort_unstable();
        vertices.dedup();
        vertices.into_iter().all(is_kept)
    }

    #[inline]
    fn is_near(&self, probe: &Probe, triangle: &Changed, error: f32) -> bool {
        let shares = nearest_shares(triangle.places, probe.place);
        let spare = error - point_at(triangle.places, shares).distance(probe.place);
        match self.attributes {
            Some((geometry, Some(skin))) if spare >= 0.0 => {
                let own = (probe.points, geometry.corners(probe.points), probe.shares);
                skin.parting([
                    own,
                    (triangle.corners.map(|it| it.point), triangle.places, shares),
                ]) <= spare
            }
            _ => spare >= 0.0,
        }
    }

    /// Whether a new triangle is near the original, and does not span a hollow or a hole.
    fn stays_near(&self, triangle @ [a, b, c]: Triangle, error: f32) -> bool {
        let longest = a
            .distance_squared(b)
            .max(b.distance_squared(c))
            .max(c.distance_squared(a));
        let spots = [
            point_at(triangle, Vec3::ONE / 3.0),
            a.midpoint(b),
            b.midpoint(c),
            c.midpoint(a),
        ];
        longest <= error * error * 9.0
            || spots
                .iter()
                .all(|&it| self.original.nearest(it, error, error).is_some())
    }
}

fn has(corners: &[Corner; 3], point: u32) -> bool {
    corners.iter().any(|it| it.point == point)
}
