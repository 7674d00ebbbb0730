//! The scenes of the examples, which the benchmarks and the picture tests use too.
//!
//! Each is described once, and built either from prefabs or from plain Bevy entities.

pub mod asteroids;
pub mod battle;
pub mod buoyancy;
mod catalog;
pub mod city;
pub mod crowd;
mod daylight;
pub mod endless;
pub mod forest;
pub mod knight;
pub mod metropolis;
pub mod model;
pub mod parade;
pub mod plantation;
pub mod rain;
mod shader;
mod shape;
pub mod souls;
mod sprites;
pub mod town;
pub mod traffic;
pub mod variety;
mod water;

use bevy::{camera::visibility::NoCpuCulling, prelude::*};

/// Gives a tree of plain entities what [`Build::StockGpuCulled`] asks for.
fn skip_cpu_culling(world: &mut World, root: Entity) {
    let children = world
        .entity_mut(root)
        .insert(NoCpuCulling)
        .get::<Children>()
        .map(|it| it.to_vec());
    (children.into_iter().flatten()).for_each(|child| skip_cpu_culling(world, child));
}

/// What a scene is built from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    /// Instances of `Instanced` prefabs. The app needs `LineagePlugins`.
    Prefabs,
    /// The same, with `Folded` on the prefabs of what stands still.
    Folded,
    /// The same, and Traffic's cars are folded too, with their wheels turned by a clip.
    Animated,
    /// Plain entities.
    Stock,
    /// Plain entities with `NoCpuCulling`.
    StockGpuCulled,
}

impl Build {
    /// Whether the app needs `LineagePlugins`.
    pub fn has_prefabs(self) -> bool {
        matches!(self, Self::Prefabs | Self::Folded | Self::Animated)
    }

    /// The build that `--folded` makes of this one.
    #[must_use]
    pub fn folded_if(self, folded: bool) -> Self {
        if folded && self == Self::Prefabs {
            Self::Folded
        } else {
            self
        }
    }

    /// The build that the examples' `--stock` and `--no-cpu-culling` ask for.
    pub fn from_flags(stock: bool, no_cpu_culling: bool) -> Self {
        match (stock, no_cpu_culling) {
            (false, _) => Self::Prefabs,
            (true, false) => Self::Stock,
            (true, true) => Self::StockGpuCulled,
        }
    }
}
