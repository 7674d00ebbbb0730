//! The examples' scenes, small.

use bevy::prelude::*;
use bevy_lineage::instancing::InstancingStats;
use harness::{Device, Offscreen, capture};
use scenes::{Build, city::CityPlugin, traffic::TrafficPlugin};

use super::stage::assert_alike;
use crate::{fixture::assert_propagated, logs};

fn compare_builds<P: Plugin>(name: &str, plugin: impl Fn(Build) -> P) {
    logs::install();
    let [instanced, stock] = [Build::Prefabs, Build::Stock].map(|build| {
        let offscreen = Offscreen {
            device: Device::adapter(),
            size: UVec2::new(640, 360),
            lineage: build == Build::Prefabs,
        };
        let mut app = offscreen.build(|app| _ = app.add_plugins(plugin(build)));
        (0..5).for_each(|_| app.update());
        assert_propagated(app.world_mut());
        // Every leaf of the scenes is a mesh.
        let mut leaves = app
            .world_mut()
            .query_filtered::<(), (With<ChildOf>, Without<Children>)>();
        let meshes = leaves.iter(app.world()).len();
        if let Some(stats) = app.world().get_resource::<InstancingStats>() {
            assert_eq!((stats.instances, stats.fallbacks), (meshes, 0));
        }
        capture(&app)
    });
    assert_alike(name, &instanced, &stock);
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
