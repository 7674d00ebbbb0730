//! 100,000 detailed trees with `AutoLod` and a draw distance. Each has a `Tint`, and an
//! `InstanceData` by which a vertex shader sways it.
//!
//! The scene is in `examples/scenes/src/forest.rs`. `--help` lists the flags.

use bevy::prelude::*;
use scenes::{Build, forest::ForestPlugin};

fn main() -> AppExit {
    harness::run("forest", |app, args| {
        app.add_plugins(ForestPlugin {
            build: Build::from_flags(args.stock, args.no_cpu_culling),
            scale: args.scale,
        });
    })
}
