//! What the CPU can tell of a cell from one view. It may keep too much, and never too little.

use bevy_math::{Vec3A, Vec4, bounding::Aabb3d};

use crate::compat::views::View;

/// Whether any of a box may be in a view.
#[inline]
pub(super) fn may_see(view: &View, bounds: &Aabb3d) -> bool {
    if let Some((center, radius)) = view.reach
        && nearest(bounds, center.into()) > radius
    {
        return false;
    }
    !view.planes.iter().any(|&plane| is_behind(plane, bounds))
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

/// The least and the greatest distance that a visibility range may find for a mesh in a box.
pub(super) fn distances(view: &View, bounds: &Aabb3d) -> [f32; 2] {
    // The GPU rounds in its own way.
    const ROUNDING: f32 = 1e-4;
    let origin = Vec3A::from(view.lod_origin);
    let farthest = (bounds.min - origin).abs().max((bounds.max - origin).abs());
    [
        nearest(bounds, origin) * (1.0 - ROUNDING),
        farthest.length() * (1.0 + ROUNDING),
    ]
}
