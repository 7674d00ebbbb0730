//! The boxes that cells are built from.

use bevy_camera::primitives::Aabb;
use bevy_math::{Affine3A, Mat4, Vec3A, bounding::Aabb3d};

/// Stands for infinity, and can still be squared.
const FAR: f32 = 1e18;
const EVERYWHERE: Aabb3d = Aabb3d {
    min: Vec3A::splat(-FAR),
    max: Vec3A::splat(FAR),
};
/// Merged with any box, it gives that box.
pub const NOWHERE: Aabb3d = Aabb3d {
    min: EVERYWHERE.max,
    max: EVERYWHERE.min,
};

/// A box around the mesh of a draw group or the meshes of a model, in their own space.
#[derive(Clone, Copy, PartialEq)]
pub struct Extent {
    center: Vec3A,
    half: Vec3A,
}

impl Extent {
    pub const UNBOUNDED: Self = Self {
        center: Vec3A::ZERO,
        half: Vec3A::INFINITY,
    };

    pub const POINT: Self = Self {
        center: Vec3A::ZERO,
        half: Vec3A::ZERO,
    };

    #[inline]
    pub fn around(bounds: &Aabb3d) -> Self {
        if is_unbounded(bounds) {
            return Self::UNBOUNDED;
        }
        Self {
            center: (bounds.min + bounds.max) / 2.0,
            half: (bounds.max - bounds.min) / 2.0,
        }
    }

    pub fn longest_side(&self) -> f32 {
        self.half.max_element() * 2.0
    }

    #[inline]
    pub fn is_bounded(&self) -> bool {
        self.half.is_finite()
    }

    /// An extent that holds this one and another, and how far a side had to move for that. `None`
    /// if only one of the two is bounded.
    pub fn grown_to(self, other: &Self) -> Option<(Self, f32)> {
        if self.half.is_finite() != other.half.is_finite() {
            return None;
        }
        let lack = (other.center - self.center).abs() + other.half - self.half;
        if !self.half.is_finite() || lack.cmple(Vec3A::ZERO).all() {
            return Some((self, 0.0));
        }
        // A part that has moved out once may well go on moving.
        let growth = Vec3A::select(lack.cmpgt(Vec3A::ZERO), lack + self.half / 8.0, Vec3A::ZERO);
        let half = self.half + growth;
        Some((Self { half, ..self }, growth.max_element()))
    }

    /// Comes to hold a mesh's bounds. Returns whether the boxes made from it must be made again.
    pub fn follow(&mut self, bounds: Option<Aabb>, has_range: bool) -> bool {
        let was_bounded = self.half.is_finite();
        let Some(bounds) = bounds else {
            *self = Self::UNBOUNDED;
            return was_bounded;
        };
        let (mut min, mut max) = (bounds.min(), bounds.max());
        if has_range {
            // A range may be measured to the mesh's origin.
            (min, max) = (min.min(Vec3A::ZERO), max.max(Vec3A::ZERO));
        }
        let (center, half) = ((min + max) / 2.0, (max - min).abs() / 2.0);
        if was_bounded && ((center - self.center).abs() + half).cmple(self.half).all() {
            return false;
        }
        // A mesh that has grown once may well grow in every frame.
        let room = if was_bounded { 1.25 } else { 1.0 };
        *self = Self {
            center,
            half: half * room,
        };
        true
    }

    /// The box in the world. It may be infinite or NaN: see [`finite`].
    #[inline(always)]
    pub fn at(&self, place: &Affine3A) -> Aabb3d {
        let center = place.transform_point3a(self.center);
        let half = place.matrix3.abs() * self.half;
        Aabb3d {
            min: center - half,
            max: center + half,
        }
    }
}

/// The first three rows of a transform's matrix, as the shaders take it.
#[inline(always)]
pub fn rows_of(place: Affine3A) -> [[f32; 4]; 3] {
    let matrix = Mat4::from(place).transpose();
    [
        matrix.x_axis.into(),
        matrix.y_axis.into(),
        matrix.z_axis.into(),
    ]
}

/// A box that is not finite holds everything, so that no view culls it.
#[inline]
pub fn finite(bounds: Aabb3d) -> Aabb3d {
    if holds(&EVERYWHERE, &bounds) {
        bounds
    } else {
        EVERYWHERE
    }
}

pub fn is_unbounded(bounds: &Aabb3d) -> bool {
    bounds.max.x >= FAR
}

/// `false` for an inner box that is NaN.
#[inline(always)]
pub fn holds(outer: &Aabb3d, inner: &Aabb3d) -> bool {
    (outer.min.cmple(inner.min) & outer.max.cmpge(inner.max)).all()
}

#[inline]
pub fn merge(a: &Aabb3d, b: &Aabb3d) -> Aabb3d {
    Aabb3d {
        min: a.min.min(b.min),
        max: a.max.max(b.max),
    }
}

/// The distance from a point to the nearest point in a box.
#[inline]
pub fn distance_to(bounds: &Aabb3d, point: Vec3A) -> f32 {
    point.max(bounds.min).min(bounds.max).distance(point)
}

pub fn longest_side(bounds: &Aabb3d) -> f32 {
    (bounds.max - bounds.min).max_element()
}

/// The exponent of the lowest power of two that is no shorter than any side.
pub fn size_class(bounds: &Aabb3d) -> i32 {
    longest_side(bounds).max(1e-18).log2().ceil() as i32
}

/// No length grows by more than this. It is exact unless the transform shears.
#[inline]
pub fn stretch_of(place: &Affine3A) -> f32 {
    let squares = (place.matrix3.transpose() * place.matrix3).abs();
    (squares * Vec3A::ONE).max_element().sqrt()
}
