//! Measures how much some triangles hide, with the same rays for a level as for what it stands for.

use bevy_math::{Vec2, Vec3A};

use crate::tree::{Hit, Tree};

const RAYS: usize = 4000;
/// A level may hide this share more or less than its original before anything is done about it.
pub(crate) const LEEWAY: f32 = 0.03;

pub(crate) struct Rays {
    all: Vec<(Vec3A, Vec3A)>,
    length: f32,
}

impl Rays {
    /// They come from all around a box, and mostly from a little above, as a camera's do.
    pub(crate) fn around([min, max]: [Vec3A; 2]) -> Self {
        let (center, half) = (
            min.midpoint(max),
            (max - min) * 0.55 + (max - min).max_element() * 0.02,
        );
        let ray = |index: usize| {
            // Steps of irrational lengths fill each range evenly.
            let [turn, rise, x, y] = [0.856_674_9, 0.733_891_9, 0.628_706_7, 0.538_597_3]
                .map(|it: f64| (it * index as f64).fract() as f32);
            let down = 1.15 * rise * rise - 0.15;
            let flat = Vec2::from_angle(turn * core::f32::consts::TAU) * (1.0 - down * down).sqrt();
            let direction = Vec3A::new(flat.x, -down, flat.y);
            let right = Vec3A::new(flat.y, 0.0, -flat.x).normalize_or(Vec3A::X);
            let up = direction.cross(right);
            let aside = right * (x * 2.0 - 1.0) * right.abs().dot(half)
                + up * (y * 2.0 - 1.0) * up.abs().dot(half);
            (center + aside - direction * half.length(), direction)
        };
        Self {
            all: (0..RAYS).map(ray).collect(),
            length: half.length() * 2.0,
        }
    }

    /// One more than the number of rays that are stopped, so that it can be divided by.
    pub(crate) fn cover(&self, tree: &Tree, counts: impl Fn(&Hit) -> bool) -> f32 {
        let stopped =
            (self.all.iter()).filter(|&&ray| tree.cast(ray, self.length, &counts).is_some());
        stopped.count() as f32 + 1.0
    }
}

/// The setting within a range that gives the wanted cover, which grows with it. It is `usual` unless
/// another does clearly better.
pub(crate) fn calibrate(
    wanted: f32,
    usual: f32,
    [mut low, mut high]: [f32; 2],
    cover_at: impl Fn(f32) -> f32,
) -> f32 {
    let first = cover_at(usual) / wanted - 1.0;
    if first.abs() <= LEEWAY {
        return usual;
    }
    let (mut best, mut setting, mut excess) = ((usual, first.abs() * 0.7), usual, first);
    for _ in 0..4 {
        *(if excess > 0.0 { &mut high } else { &mut low }) = setting;
        setting = low.midpoint(high);
        excess = cover_at(setting) / wanted - 1.0;
        if excess.abs() < best.1 {
            best = (setting, excess.abs());
        }
    }
    best.0
}
