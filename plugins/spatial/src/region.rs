//! Regions that are bounded by planes.

use bevy_camera::{Camera, primitives::Frustum};
use bevy_math::{Rect, Vec3A, Vec4, bounding::Aabb3d};
use bevy_transform::components::GlobalTransform;

/// A point is inside if its dot product with each is not negative. They need not be normalized.
#[derive(Clone, Copy)]
pub(crate) struct Planes(pub(super) [Vec4; 6]);

impl Planes {
    pub(crate) fn of(frustum: &Frustum) -> Self {
        Self(frustum.half_spaces.map(|it| it.normal_d()))
    }

    /// What a camera shows in a rectangle of its target. `None` if it has no size yet.
    pub(crate) fn of_rect(camera: &Camera, place: &GlobalTransform, rect: Rect) -> Option<Self> {
        if !rect.min.is_finite() || !rect.max.is_finite() {
            return None;
        }
        let corner = |at| camera.viewport_to_ndc(at).ok();
        let Rect { min, max } = Rect::from_corners(corner(rect.min)?, corner(rect.max)?);
        let clip_from_world = camera.clip_from_view() * place.to_matrix().inverse();
        let [x, y, z, w] = [0, 1, 2, 3].map(|row| clip_from_world.row(row));
        // Depth runs from `w` at the near plane to zero at the far one.
        Some(Self([
            x - min.x * w,
            max.x * w - x,
            y - min.y * w,
            max.y * w - y,
            w - z,
            z,
        ]))
    }

    /// As in any frustum culling, a large box may pass though it is just outside an edge.
    #[inline]
    pub(crate) fn touch(&self, bounds: &Aabb3d) -> bool {
        self.0.iter().all(|plane| {
            let normal = Vec3A::from_vec4(*plane);
            let inmost = Vec3A::select(normal.cmpgt(Vec3A::ZERO), bounds.max, bounds.min);
            normal.dot(inmost) + plane.w >= 0.0
        })
    }
}
