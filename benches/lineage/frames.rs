//! Whole frames with shadows on wgpu's noop device: all of the CPU's work, and none of the GPU's.

use std::time::Duration;

use bevy::prelude::*;
use bevy_lineage::instancing::InstancingStats;
use scenes::{
    Build,
    city::CityPlugin,
    traffic::TrafficPlugin,
    variety::{Variety, VarietyPlugin},
};

use crate::{
    comparison::{Comparisons, Contestant, check_propagated, time},
    setup::settled,
};

struct Frames {
    app: App,
}

impl Contestant for Frames {
    fn run(&mut self) -> Duration {
        time(|| self.app.update())
    }

    fn check(&mut self) {
        assert!(self.app.should_exit().is_none(), "the renderer failed");
        let world = self.app.world_mut();
        check_propagated(world);
        // Every leaf of the scenes is a mesh.
        let meshes = world
            .query_filtered::<(), (With<ChildOf>, Without<Children>)>()
            .iter(world)
            .len();
        match world.get_resource::<InstancingStats>() {
            Some(stats) => assert_eq!((stats.instances, stats.draws > 0), (meshes, meshes > 0)),
            None => assert_eq!(world.query::<&Mesh3d>().iter(world).len(), meshes),
        }
    }
}

fn compare<P: Plugin>(comparisons: &mut Comparisons, title: &str, scene: impl Fn(Build) -> P) {
    let frames = |build| {
        Box::new(Frames {
            app: settled(build, scene(build)),
        })
    };
    comparisons.compare(
        title,
        &[
            ("bevy_lineage", &|| frames(Build::Prefabs)),
            ("Bevy", &|| frames(Build::Stock)),
            ("Bevy, NoCpuCulling", &|| frames(Build::StockGpuCulled)),
        ],
    );
}

/// Frames of a scene with folded instances, which must draw as many meshes as it has unfolded.
struct FoldedFrames {
    app: App,
    meshes: usize,
}

impl Contestant for FoldedFrames {
    fn run(&mut self) -> Duration {
        time(|| self.app.update())
    }

    fn check(&mut self) {
        check_propagated(self.app.world_mut());
        let stats = self.app.world().resource::<InstancingStats>();
        assert_eq!((stats.instances, stats.draws > 0), (self.meshes, true));
    }
}

fn compare_folded<P: Plugin>(
    comparisons: &mut Comparisons,
    title: &str,
    scene: impl Fn(Build) -> P,
) {
    let app = |build| settled(build, scene(build));
    let frames = |build| Box::new(Frames { app: app(build) });
    comparisons.compare_several(
        title,
        2,
        &[
            ("folded", &|| {
                let unfolded = *app(Build::Prefabs).world().resource::<InstancingStats>();
                Box::new(FoldedFrames {
                    app: app(Build::Folded),
                    meshes: unfolded.instances,
                })
            }),
            ("unfolded", &|| frames(Build::Prefabs)),
            ("Bevy", &|| frames(Build::Stock)),
            ("Bevy, NoCpuCulling", &|| frames(Build::StockGpuCulled)),
        ],
    );
}

pub fn meshes_in(app: &mut App) -> usize {
    assert!(app.should_exit().is_none(), "the renderer failed");
    let world = app.world_mut();
    check_propagated(world);
    match world.get_resource::<InstancingStats>() {
        Some(stats) => stats.instances,
        None => world.query::<&Mesh3d>().iter(world).len(),
    }
}

/// Times frames, before each of which `change` runs.
struct Changing {
    app: App,
    change: fn(&mut World, u32),
    frame: u32,
    /// The fewest meshes that the scene must have.
    meshes: usize,
}

pub fn changing(app: App, meshes: usize, change: fn(&mut World, u32)) -> Box<dyn Contestant> {
    Box::new(Changing {
        app,
        change,
        frame: 0,
        meshes,
    })
}

impl Contestant for Changing {
    fn run(&mut self) -> Duration {
        self.frame += 1;
        time(|| {
            (self.change)(self.app.world_mut(), self.frame);
            self.app.update();
        })
    }

    fn check(&mut self) {
        assert!(meshes_in(&mut self.app) >= self.meshes);
    }
}

pub fn still(_: &mut World, _: u32) {}

pub fn all(comparisons: &mut Comparisons) {
    let city = |scale| CityPlugin {
        build: Build::Prefabs,
        scale,
    };
    comparisons.compare(
        "City against an empty scene",
        &[
            ("City", &|| {
                Box::new(Frames {
                    app: settled(Build::Prefabs, city(1.0)),
                })
            }),
            ("its camera and sun alone", &|| {
                let mut app = settled(Build::Prefabs, city(0.01));
                let world = app.world_mut();
                let town = world
                    .query_filtered::<Entity, (With<Children>, Without<ChildOf>)>()
                    .single(world)
                    .unwrap();
                world.despawn(town);
                Box::new(Frames { app })
            }),
        ],
    );
    compare_folded(comparisons, "whole CPU frame of Traffic", |build| {
        TrafficPlugin { build, scale: 1.0 }
    });
    compare_folded(
        comparisons,
        "whole CPU frame of City, camera moving",
        |build| CityPlugin { build, scale: 1.0 },
    );
    for (title, variety) in [
        ("10,000 materials of 2 instances", Variety::Materials(2)),
        ("10,000 materials of 20 instances", Variety::Materials(20)),
        ("100 meshes × 100 textures", Variety::MeshesAndTextures),
        (
            "50,000 instances with their own materials",
            Variety::OwnMaterials,
        ),
    ] {
        let title = format!("whole CPU frame of {title}");
        compare(comparisons, &title, |build| VarietyPlugin {
            build,
            variety,
            scale: 1.0,
        });
    }
    compare(
        comparisons,
        "whole CPU frame of 200,000 instances that all teleport",
        |build| {
            move |app: &mut App| {
                let (variety, scale) = (Variety::Materials(2000), 0.01);
                app.add_plugins(VarietyPlugin {
                    build,
                    variety,
                    scale,
                })
                .add_systems(Update, teleport);
            }
        },
    );
}

/// The worst for cells: no box holds its meshes for more than a frame.
fn teleport(mut boxes: Query<&mut Transform, With<ChildOf>>, mut rng: Local<fastrand::Rng>) {
    for mut place in &mut boxes {
        place.translation = Vec3::new(rng.f32(), 0.0, rng.f32()) * 450.0;
    }
}
