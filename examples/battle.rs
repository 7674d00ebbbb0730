//! Two armies of 50,000 animated knights, each one entity, march through a forest, meet, flash when
//! they are hit, fall and fade. Click on a knight or drag over some to select them. F5 saves,
//! and F9 loads.
//!
//! The scene is in `examples/scenes/src/battle.rs`. `--help` lists the flags.

use bevy::prelude::*;
use scenes::{
    Build,
    battle::{BattlePlugin, QuickSavePlugin, TacticsPlugin},
};

fn main() -> AppExit {
    harness::run("battle", |app, args| {
        app.add_plugins(BattlePlugin {
            build: Build::from_flags(args.stock, args.no_cpu_culling),
            units: (100_000.0 * args.scale) as usize,
            scenery: (200_000.0 * args.scale) as usize,
        });
        if !args.stock {
            app.add_plugins((
                TacticsPlugin,
                QuickSavePlugin(std::env::temp_dir().join("battle.save.ron")),
            ));
        }
    })
}
