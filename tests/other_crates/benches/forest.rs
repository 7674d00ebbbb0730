//! A player runs through a forest whose trunks are avian's colliders. It prints the CPU's frame among
//! a thousand trees and among a million, which are as far apart.

use std::time::{Duration, Instant};

use avian3d::prelude::*;
use bevy::prelude::*;
use bevy_lineage::prelude::*;
use harness::{Device, Offscreen};

const SPACING: f32 = 6.0;
const ROUNDS: usize = 10;
const FRAMES: usize = 120;

#[derive(Component)]
struct Player;

/// In a circle that stays within the smaller forest, at 10 m/s.
fn run(mut player: Single<&mut LinearVelocity, With<Player>>, time: Res<Time>) {
    let (sin, cos) = (time.elapsed_secs() / 5.0).sin_cos();
    player.0 = Vec3::new(-sin, 0.0, cos) * 10.0;
}

fn forest(side: u32) -> App {
    let offscreen = Offscreen {
        device: Device::Noop,
        size: UVec2::new(1920, 1080),
        lineage: true,
    };
    let mut app = offscreen.build(|app| {
        _ = app
            .add_plugins(PhysicsPlugins::default())
            .add_systems(Update, run)
    });
    let world = app.world_mut();
    let paint = MeshMaterial3d::<StandardMaterial>(world.add_asset(Color::WHITE));
    let [trunk, crown] = [
        Mesh::from(Cylinder::new(0.3, 4.0)),
        Mesh::from(Cone::new(2.0, 4.0)),
    ]
    .map(|it| (Mesh3d(world.add_asset(it)), paint.clone()));
    let parts = children![
        (
            trunk,
            UnfoldedNearby,
            RigidBody::Static,
            Collider::cylinder(0.3, 4.0)
        ),
        (crown, Transform::from_xyz(0.0, 4.0, 0.0)),
    ];
    let tree = world
        .spawn((
            Prefab,
            Folded,
            Transform::default(),
            Visibility::default(),
            parts,
        ))
        .id();
    let along = move |index: u32| (index as f32 - side as f32 / 2.0) * SPACING;
    world.spawn_instances(
        tree,
        (0..side * side).map(|it| Transform::from_xyz(along(it % side), 0.0, along(it / side))),
    );

    let eye = Transform::from_xyz(0.0, 30.0, 30.0).looking_at(Vec3::ZERO, Vec3::Y);
    let body = (
        RigidBody::Dynamic,
        Collider::sphere(0.5),
        GravityScale(0.0),
        LockedAxes::ROTATION_LOCKED,
    );
    let place = (Transform::from_xyz(50.0, 0.0, 1.0), Visibility::default());
    world.spawn((
        Player,
        UnfoldRadius(40.0),
        body,
        place,
        children![(Camera3d::default(), eye)],
    ));
    world.spawn((
        DirectionalLight {
            shadow_maps_enabled: true,
            ..default()
        },
        eye,
    ));
    (0..FRAMES).for_each(|_| app.update());
    app
}

fn main() {
    let mut runs = [32, 1000].map(|side| (side * side, forest(side), Vec::new()));
    // In turns, so that both meet the same noise.
    for _ in 0..ROUNDS {
        for (_, app, times) in &mut runs {
            times.extend((0..FRAMES).map(|_| {
                let start = Instant::now();
                app.update();
                start.elapsed()
            }));
        }
    }
    let medians = runs.map(|(trees, mut app, mut times): (_, _, Vec<Duration>)| {
        times.sort_unstable();
        let (world, median) = (app.world_mut(), times[times.len() / 2]);
        let colliders = world.query::<&Collider>().iter(world).count();
        let slow = times[times.len() * 99 / 100];
        println!(
            "{trees} trees, {colliders} colliders: median {median:.2?}, 99th percentile {slow:.2?}"
        );
        median
    });
    println!("ratio {:.2}", medians[1].div_duration_f64(medians[0]));
}
