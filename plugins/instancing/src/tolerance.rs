//! How large an error of a level of detail a view allows.

use bevy_math::{Mat4, Vec3A, Vec4};
use bevy_transform::components::GlobalTransform;

/// The error, in the world's units, that a view shows as the allowed number of pixels.
#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    eye: Vec3A,
    forward: Vec3A,
    /// At the eye. It is zero unless the view is orthographic.
    base: f32,
    /// Things are as large on the screen as their depth says, also at its edge.
    per_depth: f32,
}

impl Tolerance {
    /// For an error of one pixel, in a view that is `height` pixels high.
    pub(crate) fn of_view(place: &GlobalTransform, clip_from_view: &Mat4, height: u32) -> Self {
        let pixel = 2.0 / (clip_from_view.y_axis.y.abs() * height.max(1) as f32);
        let is_orthographic = clip_from_view.w_axis.w == 1.0;
        Self {
            eye: place.translation_vec3a(),
            forward: -place.affine().z_axis.normalize_or_zero(),
            base: if is_orthographic { pixel } else { 0.0 },
            per_depth: if is_orthographic { 0.0 } else { pixel },
        }
    }

    pub(crate) fn times(self, pixels: f32) -> Self {
        Self {
            base: self.base * pixels,
            per_depth: self.per_depth * pixels,
            ..self
        }
    }

    /// The least and the most within a box.
    #[inline]
    pub(crate) fn within(&self, center: Vec3A, half: Vec3A) -> [f32; 2] {
        let (depth, spread) = (
            self.forward.dot(center - self.eye),
            self.forward.abs().dot(half),
        );
        [depth - spread, depth + spread].map(|it| self.base + self.per_depth * it.max(0.0))
    }

    /// The least within a box, wherever the view may turn to.
    pub(crate) fn all_around(&self, center: Vec3A, half: Vec3A) -> f32 {
        /// The depth of what is at the edge of a usual screen, as a share of its distance.
        const AT_THE_EDGE: f32 = 0.75;
        let distance = ((center - self.eye).abs() - half).max(Vec3A::ZERO).length();
        self.base + self.per_depth * distance * AT_THE_EDGE
    }

    /// Its product with a point is the tolerance there, unless that is behind the eye.
    pub(crate) fn as_plane(&self) -> Vec4 {
        let slope = self.forward * self.per_depth;
        slope.extend(self.base - slope.dot(self.eye))
    }
}
