//! A city of 750,000 still entities and 40,000 driving cars, all instances of prefabs.
//!
//! The scene is in `examples/scenes/src/traffic.rs`. `--help` lists the flags.

use bevy::prelude::*;
use scenes::{Build, traffic::TrafficPlugin};

fn main() -> AppExit {
    harness::run("traffic", |app, args| {
        app.add_plugins(TrafficPlugin {
            build: Build::from_flags(args.stock, args.no_cpu_culling).folded_if(args.folded),
            scale: args.scale,
        });
    })
}
