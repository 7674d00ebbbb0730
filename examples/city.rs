//! A town of 230,000 boxes: one instance of a prefab whose parts nest ten deep.
//!
//! The scene is in `examples/scenes/src/city.rs`. `--help` lists the flags.

use bevy::prelude::*;
use scenes::{Build, city::CityPlugin};

fn main() -> AppExit {
    harness::run("city", |app, args| {
        app.add_plugins(CityPlugin {
            build: Build::from_flags(args.stock, args.no_cpu_culling).folded_if(args.folded),
            scale: args.scale,
        });
    })
}
