//! Lets a few instances stand for many, where each is smaller than the error that a view allows.
//!
//! Half of them are left out and the rest get twice the area, again and again for as long as one is
//! still no larger than that error. So a far forest covers as many pixels as it should, and costs by
//! those and not by its trees.

use bevy_math::{Vec3A, bounding::Aabb3d};

use crate::store::shapes::Shape;

/// A skin cannot be enlarged, so a shadow map goes without one whose box is fewer errors long. A person
/// is then about one texel wide.
const LEAST_SHADOW: f32 = 6.0;

/// This leaves one instance in a cell, on average.
const MOST_HALVINGS: u32 = 6;

/// Whether some things may fill a cell side by side, as the tiles of a floor do. A few that are picked by
/// chance would leave holes between them.
#[inline]
pub(super) fn may_be_tiles(count: u32, size: f32, bounds: &Aabb3d) -> bool {
    let sides = bounds.max - bounds.min;
    let area = (sides * Vec3A::new(sides.y, sides.z, sides.x)).max_element();
    (area * 0.2..area * 3.0).contains(&(count as f32 * size * size))
}

/// The slots of a cell to keep, and how much to enlarge them. `None` if all must stay.
#[inline]
pub(super) fn of_cell(cell: u32, size: f32, error: f32) -> Option<(u64, f32)> {
    let share = error / size;
    let halvings = ((share * share).min(1e9) as u32)
        .checked_ilog2()
        .filter(|&it| it > 0 && size > 0.0)?
        .min(MOST_HALVINGS);
    // Each halving keeps a part of what the one before has kept, so few instances come and go at a time.
    let kept = (0..halvings).fold(u64::MAX, |kept, round| kept & coins(cell, round));
    Some((kept, ((1_u32 << halvings) as f32).sqrt()))
}

/// Bits that look random. A regular pattern could keep one kind of instance and none of another.
fn coins(cell: u32, round: u32) -> u64 {
    let mix = |bits: u64, factor: u64| (bits ^ bits >> 31).wrapping_mul(factor);
    let seed = (u64::from(cell) << 8 | u64::from(round))
        .wrapping_add(1)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = mix(mix(seed, 0xbf58_476d_1ce4_e5b9), 0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// `error` is in the units of the shape.
#[inline]
pub(super) fn casts_no_shadow(shape: &Shape, error: f32) -> bool {
    shape.rig.is_some()
        && shape.needs.levels
        && shape.needs.stays_whole
        && shape.side_at_rest < error * LEAST_SHADOW
}
