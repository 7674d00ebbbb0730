//! The town example, played through its orders.

use std::path::Path;

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use harness::{Device, Offscreen};
use scenes::{
    Build,
    town::{BuildingPlugin, Cursor, Order, TownPlugin, TownReady},
};

use crate::logs;

/// There is room here, and not at the well.
const PLOT: Vec3 = Vec3::new(50.0, 0.0, 80.0);
const WELL: Vec3 = Vec3::new(50.0, 0.0, 50.0);

fn start(folder: &Path) -> App {
    logs::install();
    let offscreen = Offscreen {
        device: Device::Noop,
        size: UVec2::splat(64),
        lineage: true,
    };
    let town = TownPlugin {
        build: Build::Folded,
        scale: 0.0001,
        folder: folder.to_owned(),
    };
    let mut app = offscreen.build(|app| _ = app.add_plugins((town, BuildingPlugin, logs::watch)));
    while !app.world().contains_resource::<TownReady>() {
        app.update();
    }
    app
}

/// Returns the prefab of what stands on the plot after that.
fn order(app: &mut App, orders: &[Order]) -> String {
    for &order in orders {
        app.world_mut().trigger(order);
        (0..3).for_each(|_| app.update());
    }
    let world = app.world_mut();
    let mut all = world.query_filtered::<(&IsA, &Transform), Without<Preview>>();
    all.iter(world)
        .filter(|it| it.1.translation == PLOT)
        .map(|it| world.path(it.0.0))
        .collect()
}

#[test]
fn a_house_is_built_in_stages_upgraded_undone_and_there_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let mut app = start(folder.path());
    let click = Order::Click(Ray3d::new(PLOT + Vec3::new(0.3, 20.0, 0.3), Dir3::NEG_Y));
    app.insert_resource(Cursor(WELL));
    assert_eq!(
        order(&mut app, &[Order::Build, click, Order::Undo, click]),
        ""
    );
    app.insert_resource(Cursor(PLOT));
    assert_eq!(
        order(&mut app, &[Order::Turn, click, click, Order::Build]),
        "/Site"
    );
    for stage in ["/Shell", "/House"] {
        (0..120).for_each(|_| app.update());
        assert_eq!(order(&mut app, &[]), stage);
    }
    assert_eq!(order(&mut app, &[click, Order::Upgrade]), "/Manor");
    assert_eq!(order(&mut app, &[Order::Demolish]), "");
    for before in ["/Manor", "/House", ""] {
        assert_eq!(order(&mut app, &[Order::Undo]), before);
    }

    // The game ends while the ghost is up.
    assert_eq!(order(&mut app, &[Order::Build, click]), "/Site");
    let count = |app: &mut App| {
        app.world_mut()
            .query::<&ClipPlayer>()
            .iter(app.world())
            .count()
    };
    assert_eq!(count(&mut app), 36);
    app.world_mut().write_message(AppExit::Success);
    app.update();
    drop(app);
    let mut app = start(folder.path());
    assert_eq!(
        (order(&mut app, &[]).as_str(), count(&mut app)),
        ("/Site", 36)
    );
    assert_eq!(logs::take(bevy::log::Level::ERROR), [""; 0]);
}
