//! A small game. Villagers carry wood and grain and look at the cursor, in a land that streams to the
//! horizon. You build houses there, and the next run has them too: the world is stored in the
//! temporary folder. With `--features inspector`, it has the inspector.
//!
//! The game is in `examples/scenes/src/town.rs`. `--help` lists the flags.

use bevy::prelude::*;
use scenes::{
    Build,
    town::{BuildingPlugin, TownPlugin},
};

const HELP: &str = "B takes up a house or puts it away, R turns it, and a click builds it where it is green\n\
                    a click selects a house, U upgrades it, and X demolishes it\n\
                    Z undoes";

fn main() -> AppExit {
    harness::run("town", |app, args| {
        app.add_plugins(TownPlugin {
            build: Build::from_flags(args.stock, args.no_cpu_culling),
            scale: args.scale,
            folder: std::env::temp_dir().join("bevy_lineage_town"),
        });
        if !args.stock {
            app.add_plugins(BuildingPlugin)
                .add_systems(PostStartup, show_help);
            #[cfg(feature = "inspector")]
            app.add_plugins(bevy_lineage::prelude::LineageInspectorPlugin);
        }
    })
}

fn show_help(_: Single<&Window>, mut commands: Commands) {
    commands.spawn(harness::caption(HELP));
}
