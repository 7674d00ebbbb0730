//! The examples' scenes, small.

use bevy::prelude::*;
use bevy_lineage::instancing::InstancingStats;
use harness::{Device, Offscreen, capture};
use scenes::{Build, city::CityPlugin, traffic::TrafficPlugin};

use super::stage::assert_alike;
use crate::{fixture::assert_propagated, logs};

fn compare_builds<P: Plugin>(name: &str, plugin: impl Fn(Build) -> P) {
    logs::install();
    let [instanced, folded, stock] = [Build::Prefabs, Build::Folded, Build::Stock].map(|build| {
        let offscreen = Offscreen {
            device: Device::adapter(),
            size: UVec2::new(640, 360),
            lineage: build.has_prefabs(),
        };
        let mut app = offscreen.build(|app| _ = app.add_plugins((logs::watch, plugin(build))));
        (0..5).for_each(|_| app.update());
        assert_propagated(app.world_mut());
        let world = app.world_mut();
        let meshes = match world.get_resource::<InstancingStats>() {
            Some(stats) => (stats.instances, stats.fallbacks),
            None => (world.query::<&Mesh3d>().iter(world).len(), 0),
        };
        (capture(&app), meshes)
    });
    assert_eq!([instanced.1, folded.1], [stock.1; 2]);
    assert_alike(name, &instanced.0, &stock.0);
    assert_alike(&format!("{name}.folded"), &folded.0, &stock.0);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn traffic() {
    compare_builds("traffic", |build| TrafficPlugin {
        build,
        scale: 0.004,
    });
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn city() {
    compare_builds("city", |build| CityPlugin { build, scale: 0.04 });
}
