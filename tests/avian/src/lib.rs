//! The plugins beside avian3d: `cargo test -p avian_test --features avian`.
#![cfg(all(test, feature = "avian"))]

use std::time::Duration;

use avian3d::prelude::*;
use bevy::{prelude::*, time::TimeUpdateStrategy};
use bevy_lineage::prelude::*;

fn physics(lineage: bool) -> App {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, TransformPlugin));
    if lineage {
        app.add_plugins(LineagePlugins);
    }
    app.add_plugins(PhysicsPlugins::default())
        .insert_resource(TimeUpdateStrategy::ManualDuration(
            Duration::from_secs(1) / 60,
        ));
    app.finish();
    app.world_mut().spawn((
        RigidBody::Static,
        Collider::cuboid(400.0, 1.0, 400.0),
        Transform::from_xyz(0.0, -0.5, 0.0),
    ));
    app
}

/// A body whose colliders are two balls below it.
fn dumbbell() -> impl Bundle {
    let ball = |x| (Collider::sphere(0.5), Transform::from_xyz(x, -1.0, 0.0));
    (RigidBody::Dynamic, children![ball(-1.0), ball(1.0)])
}

fn simulate(app: &mut App, bodies: &[Entity]) -> Vec<Vec3> {
    (0..180).for_each(|_| app.update());
    bodies
        .iter()
        .map(|&body| {
            app.world()
                .get::<GlobalTransform>(body)
                .unwrap()
                .translation()
        })
        .collect()
}

#[test]
fn a_prefab_neither_falls_nor_is_in_the_way() {
    let mut app = physics(true);
    let world = app.world_mut();
    let high = Transform::from_xyz(0.0, 3.0, 0.0);
    let prefabs = [
        world.spawn((Prefab, dumbbell(), high)).id(),
        world
            .spawn((
                Prefab,
                RigidBody::Static,
                Collider::cuboid(9.0, 1.0, 9.0),
                high,
            ))
            .id(),
    ];
    let ball = world
        .spawn((
            RigidBody::Dynamic,
            Collider::sphere(0.5),
            Transform::from_xyz(1.0, 6.0, 0.0),
        ))
        .id();

    let rest = simulate(&mut app, &[ball])[0];
    assert!(rest.abs_diff_eq(Vec3::new(1.0, 0.5, 0.0), 0.02), "{rest}");
    assert_eq!(
        prefabs.map(|prefab| *app.world().get::<Transform>(prefab).unwrap()),
        [high; 2]
    );
}

#[test]
fn instances_with_collider_parts_fall_and_collide_like_plain_entities() {
    // Enough for tables of their own.
    let places = || (0..40).map(|index| Transform::from_xyz(index as f32 * 4.0 - 80.0, 4.0, 0.0));
    let mut stock = physics(false);
    let plain: Vec<Entity> = places()
        .map(|place| stock.world_mut().spawn((dumbbell(), place)).id())
        .collect();

    let mut app = physics(true);
    let world = app.world_mut();
    let prefab = world.spawn((Prefab, dumbbell(), Transform::default())).id();
    let mut instances = world.spawn_instances(prefab, places().take(39));
    instances.extend(
        places()
            .skip(39)
            .map(|place| world.spawn((IsA(prefab), place)).id()),
    );

    for (instance, plain) in simulate(&mut app, &instances)
        .into_iter()
        .zip(simulate(&mut stock, &plain))
    {
        assert!((plain.y - 1.5).abs() < 0.02, "{plain}");
        assert!(
            instance.abs_diff_eq(plain, 1e-3),
            "{instance} against {plain}"
        );
    }
}
