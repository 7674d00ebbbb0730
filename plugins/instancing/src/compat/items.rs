//! How the items that we add to Bevy's sorted phases are told from each other and from Bevy's.

use bevy_ecs::prelude::*;
use bevy_render::render_phase::PhaseItem;

/// An item needs an entity that no mesh has. Ours count down from this index.
const FIRST_KEY: u32 = u32::MAX - 2;

/// Bits that sort as the number does. Both zeros are equal.
#[inline]
pub(crate) fn ordered_bits(number: f32) -> u32 {
    let bits = (number + 0.0).to_bits();
    if bits >> 31 == 1 {
        !bits
    } else {
        bits | 1 << 31
    }
}

/// The main entity of the item with an index. A phase hashes nothing else of an item's key, so all
/// items must differ in it.
pub(crate) fn key_of(index: usize) -> Entity {
    Entity::from_raw_u32(FIRST_KEY - index as u32).unwrap_or(Entity::PLACEHOLDER)
}

/// The index of an item whose main entity is from [`key_of`]. It is very large for any other.
pub(crate) fn index_of(item: &impl PhaseItem) -> usize {
    FIRST_KEY.wrapping_sub(item.main_entity().index_u32()) as usize
}
