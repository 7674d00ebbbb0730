//! 10,000 asteroids orbit a planet: 5,000 with `--scale 0.5`, and 200,000 with `--scale 20`. The left
//! mouse button attracts them, and the right one repels.
//!
//! The scene is in `examples/scenes/src/asteroids.rs`. `--help` lists the flags.

use bevy::prelude::*;
use scenes::{Build, asteroids::AsteroidsPlugin};

fn main() -> AppExit {
    harness::run("asteroids", |app, args| {
        app.add_plugins(AsteroidsPlugin {
            build: Build::from_flags(args.stock, args.no_cpu_culling),
            scale: args.scale,
        });
    })
}
