//! 50,000 falling sprites, which are despawned below the screen and spawned above it.
//!
//! The scene is in `examples/scenes/src/rain.rs`. `--help` lists the flags.

use bevy::prelude::*;
use scenes::{Build, rain::RainPlugin};

fn main() -> AppExit {
    harness::run("rain", |app, args| {
        app.add_plugins(RainPlugin {
            build: Build::from_flags(args.stock, args.no_cpu_culling),
            scale: args.scale,
        });
    })
}
