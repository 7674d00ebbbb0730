//! What the CPU can tell of a box from one view. It may keep too much, and never too little.

use bevy_math::{Vec3A, Vec4, bounding::Aabb3d};

use crate::compat::views::View;

#[derive(Clone, Copy)]
pub(super) struct Sight<'a> {
    pub(super) view: &'a View,
    /// How much too small a box may be on each side.
    pub(super) margin: f32,
    /// What is further than this is left out, for lack of room.
    pub(super) horizon: f32,
}

impl Sight<'_> {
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
            && nearest(bounds, center.into()) > radius
        {
            return false;
        }
        if self.horizon.is_finite() && nearest(bounds, view.lod_origin.into()) > self.horizon {
            return false;
        }
        !view.planes.iter().any(|&plane| is_behind(plane, bounds))
    }

    /// The least and the greatest distance that a visibility range may find for a mesh in a box.
    pub(super) fn distances(&self, bounds: &Aabb3d) -> [f32; 2] {
        // The GPU rounds in its own way.
        const ROUNDING: f32 = 1e-4;
        let (origin, bounds) = (Vec3A::from(self.view.lod_origin), &self.widened(bounds));
        let farthest = (bounds.min - origin).abs().max((bounds.max - origin).abs());
        [
            nearest(bounds, origin) * (1.0 - ROUNDING),
            farthest.length() * (1.0 + ROUNDING),
        ]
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

#[inline]
fn nearest(bounds: &Aabb3d, point: Vec3A) -> f32 {
    point.max(bounds.min).min(bounds.max).distance(point)
}
