//! A shell of meshes around a turning camera, in the manner of Bevy's `many_cubes`, and a forest in
//! chunks.

use bevy::{camera::visibility::NoCpuCulling, prelude::*};
use bevy_lineage::prelude::*;
use fastrand::Rng;
use scenes::Build;

use crate::{
    comparison::{Comparisons, Contestant},
    frames::{changing, still},
    setup::settled,
};

const CUBES: usize = 160_000;

#[derive(Clone, Copy)]
struct Shell {
    meshes: usize,
    materials: usize,
    alpha_mode: AlphaMode,
}

impl Shell {
    fn spawn(self, world: &mut World, build: Build) {
        world.spawn(Camera3d::default());
        let sun = DirectionalLight {
            shadow_maps_enabled: true,
            ..default()
        };
        world.spawn((sun, Transform::default().looking_to(Vec3::NEG_ONE, Vec3::Y)));
        let meshes: Vec<Mesh3d> = (0..self.meshes)
            .map(|index| Mesh3d(world.add_asset(Cuboid::from_length(1.0 + index as f32 * 0.01))))
            .collect();
        let (kinds, mut rng) = (self.meshes.max(self.materials), Rng::with_seed(4));
        let materials: Vec<MeshMaterial3d<StandardMaterial>> = (0..self.materials)
            .map(|_| {
                MeshMaterial3d(world.add_asset(StandardMaterial {
                    base_color: Color::hsla(rng.f32() * 360.0, 1.0, 0.5, 0.5),
                    alpha_mode: self.alpha_mode,
                    ..default()
                }))
            })
            .collect();
        for kind in 0..kinds {
            let look = (
                meshes[kind % self.meshes].clone(),
                materials[kind % self.materials].clone(),
            );
            let places = (0..CUBES / kinds).map(|_| {
                let (height, around) = (rng.f32() * 2.0 - 1.0, rng.f32() * std::f32::consts::TAU);
                let way =
                    (Vec2::from_angle(around) * (1.0 - height * height).sqrt()).extend(height);
                Transform::from_translation(way * 500.0)
            });
            match build {
                Build::Stock => _ = world.spawn_batch(places.map(|at| (at, look.clone()))),
                Build::StockGpuCulled => {
                    world.spawn_batch(places.map(|at| (at, look.clone(), NoCpuCulling)));
                }
                _ => {
                    let prefab = world.spawn((Prefab, Instanced, look)).id();
                    world.spawn_instances(prefab, places);
                }
            }
        }
    }

    fn frames(self, build: Build) -> Box<dyn Contestant> {
        let spawn = move |world: &mut World| self.spawn(world, build);
        let app = settled(build, move |app: &mut App| {
            _ = app.add_systems(Startup, spawn)
        });
        changing(app, CUBES, |world, _| {
            let mut camera = world.query_filtered::<&mut Transform, With<Camera>>();
            camera.single_mut(world).unwrap().rotate_y(0.01);
        })
    }
}

/// 400 chunks, each with 500 trees of five kinds.
fn forest(is_grouped: bool) -> Box<dyn Contestant> {
    let spawn = move |world: &mut World| {
        let eye =
            Transform::from_xyz(0.0, 50.0, 0.0).looking_to(Vec3::new(1.0, -0.5, 1.0), Vec3::Y);
        world.spawn((Camera3d::default(), eye));
        let mesh = Mesh3d(world.add_asset(Cuboid::default()));
        let kinds = [(); 5].map(|()| {
            let paint = MeshMaterial3d::<StandardMaterial>(world.add_asset(Color::WHITE));
            world.spawn((Prefab, Instanced, mesh.clone(), paint)).id()
        });
        let mut rng = Rng::with_seed(6);
        for index in 0..400 {
            let corner = Vec3::new((index % 20) as f32, 0.0, (index / 20) as f32) * 100.0;
            let mut chunk =
                world.spawn((Transform::from_translation(corner), Visibility::default()));
            if is_grouped {
                chunk.insert(GroupedChildren);
            }
            let chunk = chunk.id();
            for kind in kinds {
                let place = |_| Transform::from_xyz(rng.f32() * 100.0, 0.0, rng.f32() * 100.0);
                world.spawn_instances(kind, (0..100).map(place).map(|at| (at, ChildOf(chunk))));
            }
        }
    };
    let scene = move |app: &mut App| _ = app.add_systems(Startup, spawn);
    changing(settled(Build::Prefabs, scene), 200_000, still)
}

pub fn all(comparisons: &mut Comparisons) {
    for (title, meshes, materials, alpha_mode) in [
        ("one kind", 1, 1, AlphaMode::Opaque),
        ("1,000 materials", 1, 1000, AlphaMode::Opaque),
        (
            "100 meshes and 1,000 materials",
            100,
            1000,
            AlphaMode::Opaque,
        ),
        ("ten blended materials", 1, 10, AlphaMode::Blend),
    ] {
        let shell = Shell {
            meshes,
            materials,
            alpha_mode,
        };
        comparisons.compare(
            &format!("cubes: 160,000 of {title}"),
            &[
                ("bevy_lineage", &|| shell.frames(Build::Prefabs)),
                ("Bevy", &|| shell.frames(Build::Stock)),
                ("Bevy, NoCpuCulling", &|| {
                    shell.frames(Build::StockGpuCulled)
                }),
            ],
        );
    }
    comparisons.compare(
        "cubes: a forest in 400 chunks",
        &[
            ("grouped", &|| forest(true)),
            ("not grouped", &|| forest(false)),
        ],
    );
}
