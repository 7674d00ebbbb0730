//! 4,000 pickups in one swarm bounce, float, drift to the player and turn into points.
//!
//! The scene is in `examples/scenes/src/souls.rs`. `--help` lists the flags.

use bevy::prelude::*;
use scenes::{Build, souls::SoulsPlugin};

fn main() -> AppExit {
    harness::run("souls", |app, args| {
        app.add_plugins(SoulsPlugin {
            build: Build::from_flags(args.stock, args.no_cpu_culling),
            swarm: true,
            scale: args.scale,
        });
    })
}
