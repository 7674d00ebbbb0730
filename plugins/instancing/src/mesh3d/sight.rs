//! What the CPU can tell of a box from one view. It may keep too much, and never too little.

use bevy_lineage_model::internal::boxes::{distance_to, is_unbounded};
use bevy_math::{Vec3A, Vec4, bounding::Aabb3d};

use super::catalog::Catalog;
use crate::{compat::pbr::views::View, store::Store, tolerance::Tolerance};

/// The GPU rounds in its own way.
const ROUNDING: f32 = 1e-4;

#[derive(Clone, Copy)]
pub(super) struct Sight<'a> {
    pub(super) view: &'a View,
    /// How much too small a box may be on each side.
    pub(super) margin: f32,
    /// What is further than this is left out, for lack of room.
    pub(super) horizon: f32,
    /// Whether any draw group has a visibility range.
    pub(super) has_ranges: bool,
    /// What it picks levels of detail by. `None` if it draws all meshes in full.
    pub(super) tolerance: Option<Tolerance>,
}

/// The least and the most error that some meshes may be allowed. The GPU keeps to it whatever it finds
/// for each, so no bin can overflow.
#[derive(Clone, Copy, Default)]
pub(super) struct Errors(pub(super) [f32; 2]);

impl Errors {
    /// In the units of meshes that are enlarged by a least and a most.
    #[inline]
    pub(super) fn within(self, [least, most]: [f32; 2]) -> Self {
        if least > most {
            return Self::default();
        }
        Self([self.0[0] / most, self.0[1] / least].map(|it| it.min(f32::MAX / 4.0)))
    }

    /// With room for the GPU's rounding.
    #[inline]
    pub(super) fn widened(self) -> Self {
        Self([self.0[0] * (1.0 - ROUNDING), self.0[1] * (1.0 + ROUNDING)])
    }
}

/// How far from a view the meshes in some box may be.
#[derive(Clone, Copy)]
pub(super) struct Remoteness {
    /// `None` if no mesh has a range.
    distances: Option<[f32; 2]>,
    /// At first it is in the units of the world.
    pub(super) errors: Errors,
}

impl Remoteness {
    /// Whether one of the meshes may be within a visibility range.
    #[inline]
    pub(super) fn may_be_within(&self, range: [f32; 2]) -> bool {
        self.distances.is_none_or(|it| overlap(it, range))
    }

    pub(super) fn matters(&self) -> bool {
        self.distances.is_some() || self.errors.0[1] > 0.0
    }

    /// See [`Errors::within`].
    #[inline]
    pub(super) fn within(self, stretches: [f32; 2]) -> Self {
        Self {
            errors: self.errors.within(stretches),
            ..self
        }
    }
}

impl<'a> Sight<'a> {
    pub(super) fn new(
        view: &'a View,
        (store, catalog): (&Store, &Catalog),
        lod_error: f32,
        horizon: f32,
    ) -> Self {
        Self {
            view,
            margin: store.growth.margin(),
            horizon,
            has_ranges: catalog.ranged > 0,
            tolerance: (store.has_levels && lod_error > 0.0)
                .then(|| view.tolerance.times(lod_error)),
        }
    }

    #[inline]
    pub(super) fn remoteness(&self, bounds: &Aabb3d) -> Remoteness {
        Remoteness {
            distances: self.has_ranges.then(|| self.distances(bounds)),
            errors: self.errors(bounds),
        }
    }

    /// In the units of the world.
    #[inline]
    pub(super) fn errors(&self, bounds: &Aabb3d) -> Errors {
        let within = |it: Tolerance| {
            let (min, max) = (bounds.min / 2.0, bounds.max / 2.0);
            Errors(it.within(min + max, max - min + self.margin))
        };
        self.tolerance.map(within).unwrap_or_default()
    }

    /// Whether any of the box of one mesh may be in view.
    #[inline]
    pub(super) fn may_see_box(&self, center: Vec3A, half: Vec3A) -> bool {
        let is_outside = |plane: &Vec4| {
            let normal = Vec3A::from_vec4(*plane);
            normal.dot(center) + normal.abs().dot(half) + plane.w < 0.0
        };
        !self.view.planes.iter().any(is_outside)
    }

    #[inline]
    fn widened(&self, bounds: &Aabb3d) -> Aabb3d {
        Aabb3d {
            min: bounds.min - self.margin,
            max: bounds.max + self.margin,
        }
    }

    /// Whether any of a box may be in view.
    #[inline]
    pub(super) fn may_see(&self, bounds: &Aabb3d) -> bool {
        let (view, bounds) = (self.view, &self.widened(bounds));
        if let Some((center, radius)) = view.reach
            && distance_to(bounds, center.into()) > radius
        {
            return false;
        }
        if self.horizon.is_finite() && distance_to(bounds, view.lod_origin.into()) > self.horizon {
            return false;
        }
        !view.planes.iter().any(|&plane| is_behind(plane, bounds))
    }

    /// The least and the greatest distance that a visibility range may find for a mesh in a box.
    pub(super) fn distances(&self, bounds: &Aabb3d) -> [f32; 2] {
        let origin = Vec3A::from(self.view.lod_origin);
        let bounds = &self.widened(bounds);
        let farthest = (bounds.min - origin).abs().max((bounds.max - origin).abs());
        [
            distance_to(bounds, origin) * (1.0 - ROUNDING),
            farthest.length() * (1.0 + ROUNDING),
        ]
    }

    /// The distance to the furthest thing that has bounds.
    pub(super) fn furthest(self, store: &Store) -> f32 {
        let cells = store.cells.blocks().flat_map(|block| block.cells());
        let bounded = cells.filter(|cell| !is_unbounded(cell.bounds));
        let furthest = bounded.map(|cell| self.distances(cell.bounds)[1]);
        furthest.fold(0.0, f32::max).min(f32::MAX)
    }
}

/// Whether a mesh at some of these distances may be within a range.
#[inline]
pub(super) fn overlap([nearest, farthest]: [f32; 2], [start, end]: [f32; 2]) -> bool {
    !(farthest < start || nearest >= end)
}

#[inline]
fn is_behind(plane: Vec4, bounds: &Aabb3d) -> bool {
    let normal = Vec3A::from_vec4(plane);
    let foremost = Vec3A::select(normal.cmpgt(Vec3A::ZERO), bounds.max, bounds.min);
    normal.dot(foremost) + plane.w < 0.0
}
