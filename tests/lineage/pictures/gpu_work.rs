//! Small versions of the comparison that the `gpu_work` example prints. The counts are exact.

use bevy::{
    core_pipeline::prepass::DepthPrepass, light::DirectionalLightShadowMap, prelude::*,
    render::occlusion_culling::OcclusionCulling,
};
use harness::{Device, GpuWork, Offscreen, Triangles, capture};
use scenes::{
    Build,
    parade::ParadePlugin,
    traffic::{TrafficPlugin, Viewpoint},
    variety::{Variety, VarietyPlugin},
};

use super::stage::{SIZE, assert_alike, cluster_on_cpu};

fn work_of(build: Build, scene: impl FnOnce(&mut App)) -> (GpuWork, Triangles, App) {
    crate::logs::install();
    let offscreen = Offscreen {
        device: Device::adapter(),
        size: SIZE,
        lineage: build.has_prefabs(),
    };
    let mut app = offscreen.build(|app| {
        scene(
            app.add_plugins(crate::logs::watch)
                .insert_resource(DirectionalLightShadowMap { size: 256 }),
        )
    });
    cluster_on_cpu(app.world_mut());
    GpuWork::install(&mut app);
    (0..3).for_each(|_| app.update());
    let work = GpuWork::measure(&mut app, 0).expect("the renderer works");
    (
        work,
        work.triangles.expect("the driver counts triangles"),
        app,
    )
}

fn traffic(build: Build, viewpoint: Viewpoint) -> impl FnOnce(&mut App) {
    move |app| {
        _ = app.add_plugins((
            TrafficPlugin {
                build,
                scale: 0.004,
            },
            viewpoint,
        ))
    }
}

/// Holds folded and unfolded instances to the limits. Returns the triangles of the unfolded.
#[track_caller]
fn assert_no_more_than_stock<S: FnOnce(&mut App)>(
    name: &str,
    scene: impl Fn(Build) -> S,
) -> Triangles {
    let (stock, limit, stock_app) = work_of(Build::Stock, scene(Build::Stock));
    let [triangles, _] = [Build::Prefabs, Build::Folded].map(|build| {
        let (ours, triangles, app) = work_of(build, scene(build));
        let against = format!("{build:?}: {ours:?} against {stock:?}");
        for (count, limit) in [
            (triangles.cameras, limit.cameras),
            (triangles.cascades, limit.cascades),
            (triangles.lamps, limit.lamps),
        ] {
            assert!(count * 10 <= limit * 11, "{against}");
        }
        assert!(ours.draws <= stock.draws * 3, "{against}");
        if triangles.cameras > 0 {
            let name = format!("{name}.{build:?}");
            assert_alike(&name, &capture(&app), &capture(&stock_app));
        }
        triangles
    });
    triangles
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn from_the_air() {
    let triangles = assert_no_more_than_stock("air", |build| traffic(build, Viewpoint::Air));
    assert!(triangles.cameras > 0 && triangles.cascades > 0);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn in_a_street_with_occlusion_culling() {
    let triangles = assert_no_more_than_stock("street", |build| traffic(build, Viewpoint::Street));
    assert!(triangles.cameras > 0);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn facing_the_sky() {
    for build in [Build::Prefabs, Build::Folded] {
        let (work, triangles, _) = work_of(build, traffic(build, Viewpoint::Sky));
        assert_eq!((triangles, work.draws), (Triangles::default(), 0));
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn under_lamps() {
    let triangles = assert_no_more_than_stock("lamps", |build| traffic(build, Viewpoint::Lamps));
    assert!(triangles.lamps > 0);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn many_meshes_and_textures() {
    assert_no_more_than_stock("variety", |build| {
        let (variety, scale) = (Variety::MeshesAndTextures, 0.02);
        move |app: &mut App| {
            _ = app.add_plugins(VarietyPlugin {
                build,
                variety,
                scale,
            })
        }
    });
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn animated_knights() {
    let [(ours, triangles, _), (stock, limit, _)] = [Build::Folded, Build::Stock].map(|build| {
        work_of(build, |app| {
            _ = app.add_plugins(ParadePlugin {
                build,
                knights: 100,
            })
        })
    });
    let against = format!("{ours:?} against {stock:?}");
    assert!(
        triangles.cameras > 0 && triangles.cameras * 10 <= limit.cameras * 11,
        "{against}"
    );
    assert!(triangles.cascades * 10 <= limit.cascades * 11, "{against}");
    assert!(ours.draws <= stock.draws * 3, "{against}");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_sun_that_asks_for_occlusion_culling_gets_it_under_any_camera() {
    // A roof over the city shades all of it.
    let cascades = |sun_asks: bool, camera_asks: bool| {
        let ask = move |world: &mut World| {
            let roof = Mesh3d(world.add_asset(Cuboid::new(2000.0, 1.0, 2000.0)));
            let paint = MeshMaterial3d::<StandardMaterial>(world.add_asset(Color::WHITE));
            world.spawn((roof, paint, Transform::from_xyz(0.0, 60.0, 0.0)));
            let mut lookers = world.query::<(Entity, AnyOf<(&DirectionalLight, &Camera)>)>();
            let asks = |(entity, (sun, _)): (_, (Option<_>, _))| {
                (if sun.is_some() { sun_asks } else { camera_asks }).then_some(entity)
            };
            for entity in lookers.iter(world).filter_map(asks).collect::<Vec<_>>() {
                world
                    .entity_mut(entity)
                    .insert((OcclusionCulling, DepthPrepass));
            }
        };
        let scene = |app: &mut App| {
            traffic(Build::Prefabs, Viewpoint::Air)(app.add_systems(PostStartup, ask))
        };
        work_of(Build::Prefabs, scene).1.cascades
    };
    let all = cascades(false, false);
    for camera_asks in [false, true] {
        let culled = cascades(true, camera_asks);
        assert!(culled < all / 2, "{culled} of {all}");
    }
}
