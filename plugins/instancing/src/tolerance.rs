//! How large an error of a level of detail a view allows.

use bevy_math::{Affine3A, Mat4, Vec3};

/// The error, in the world's units, that a view shows as the allowed number of pixels.
#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    pub(crate) eye: Vec3,
    /// At the eye. It is zero unless the view is orthographic.
    pub(crate) base: f32,
    pub(crate) per_distance: f32,
}

impl Tolerance {
    /// For an error of one pixel, in a view that is `height` pixels high.
    pub(crate) fn of_view(eye: Vec3, clip_from_view: &Mat4, height: u32) -> Self {
        let pixel = 2.0 / (clip_from_view.y_axis.y.abs() * height.max(1) as f32);
        let is_orthographic = clip_from_view.w_axis.w == 1.0;
        Self {
            eye,
            base: if is_orthographic { pixel } else { 0.0 },
            per_distance: if is_orthographic { 0.0 } else { pixel },
        }
    }

    pub(crate) fn times(self, pixels: f32) -> Self {
        Self {
            base: self.base * pixels,
            per_distance: self.per_distance * pixels,
            ..self
        }
    }

    pub(crate) fn at(&self, distance: f32) -> f32 {
        self.base + self.per_distance * distance
    }
}

/// How much a transform enlarges a mesh's errors.
#[inline]
pub(crate) fn stretch_of(place: &Affine3A) -> f32 {
    let axes = [place.x_axis, place.y_axis, place.z_axis];
    let [x, y, z] = axes.map(|axis| axis.length_squared());
    x.max(y).max(z).sqrt()
}
