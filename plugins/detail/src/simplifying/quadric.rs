//! A quick guess at what moving a point costs, by which the edges take their turns.

use bevy_math::{DMat3, DVec3, Vec3A};

/// The weighted sum of the squared distances from some planes.
#[derive(Clone, Copy)]
pub(super) struct Quadric {
    square: DMat3,
    linear: DVec3,
    constant: f64,
    weight: f64,
}

impl Quadric {
    pub(super) const ZERO: Self = Self {
        square: DMat3::ZERO,
        linear: DVec3::ZERO,
        constant: 0.0,
        weight: 0.0,
    };

    /// The length of the normal is the weight.
    pub(super) fn of_plane(point: Vec3A, normal: Vec3A) -> Self {
        let (unit, weight) = normal.as_dvec3().normalize_and_length();
        let offset = -unit.dot(point.as_dvec3());
        Self {
            square: DMat3::from_cols(unit * unit.x, unit * unit.y, unit * unit.z) * weight,
            linear: unit * offset * weight * 2.0,
            constant: offset * offset * weight,
            weight,
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.square += other.square;
        self.linear += other.linear;
        self.constant += other.constant;
        self.weight += other.weight;
    }

    /// The mean of the squared distances.
    pub(super) fn at(&self, point: Vec3A) -> f32 {
        let point = point.as_dvec3();
        let sum = point.dot(self.square * point + self.linear) + self.constant;
        (sum / self.weight.max(f64::MIN_POSITIVE)).max(0.0) as f32
    }
}
