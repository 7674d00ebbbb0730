//! Floating, as a function of plain values. It serves entities and the members of a swarm alike.

use bevy::prelude::*;

use crate::{
    shape::hex,
    sprites::{STEP, spawn_box},
};

/// In pixels a second, each second.
pub(crate) const GRAVITY: f32 = 300.0;
/// The depth at which a body is all under water.
const BODY_HEIGHT: f32 = 8.0;
/// The share of its speed that a body under water loses in one step.
const DRAG: f32 = 0.04;

/// A body of water.
#[derive(Component, Clone, Copy)]
pub(crate) struct Water(pub(crate) Rect);

impl Water {
    pub(crate) fn spawn(self, world: &mut World) {
        spawn_box(world, self.0, 2.0, hex(0x3a8fe0).with_alpha(0.2), self);
    }

    /// The vertical speed of a body after one step. The density of water is 1.
    #[inline]
    pub(crate) fn float(self, at: Vec2, rise: f32, density: f32) -> f32 {
        let Rect { min, max } = self.0;
        let inside = (at.x >= min.x) & (at.x < max.x) & (at.y >= min.y);
        let submerged = ((max.y - at.y) / BODY_HEIGHT).clamp(0.0, 1.0) * f32::from(inside);
        rise + submerged * (GRAVITY * STEP / density - rise * DRAG)
    }
}
