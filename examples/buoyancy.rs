//! 1,000 bodies in ten pools. The 200 that float are packed, and `--stock` uses nested queries.
//!
//! The scene is in `examples/scenes/src/buoyancy.rs`. `--help` lists the flags.

use bevy::prelude::*;
use scenes::{
    Build,
    buoyancy::{BuoyancyPlugin, Method},
};

fn main() -> AppExit {
    harness::run("buoyancy", |app, args| {
        app.add_plugins(BuoyancyPlugin {
            build: Build::from_flags(args.stock, args.no_cpu_culling),
            method: if args.stock {
                Method::Nested
            } else {
                Method::Columns
            },
            scale: args.scale,
        });
    })
}
