//! A city of over a hundred million boxes that is one entity. A click or the space bar unfolds the
//! building that it points at, which then falls apart.
//!
//! The scene is in `examples/scenes/src/metropolis.rs`. `--help` lists the flags.

use bevy::prelude::*;
use scenes::{Build, metropolis::MetropolisPlugin};

/// At this scale, plain entities take a few gigabytes.
const LARGEST_STOCK: f32 = 0.02;

fn main() -> AppExit {
    let args = harness::Args::from_env();
    if args.stock && args.scale > LARGEST_STOCK {
        eprintln!("So many plain entities do not fit in memory. Add --scale {LARGEST_STOCK}.");
        return AppExit::error();
    }
    harness::run("metropolis", |app, args| {
        app.add_plugins(MetropolisPlugin {
            build: Build::from_flags(args.stock, args.no_cpu_culling).folded_if(true),
            scale: args.scale,
        });
    })
}
