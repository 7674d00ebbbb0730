//! bevy_rapier3d.

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use bevy_rapier3d::prelude::*;

use crate::stage::*;

fn physics() -> App {
    app(true, |app| {
        _ = app.add_plugins(RapierPhysicsPlugin::<NoUserData>::default())
    })
}

/// Whether a ball that is dropped at each x comes to rest on something.
fn catches<const N: usize>(app: &mut App, places: [f32; N]) -> [bool; N] {
    let ball = |x| {
        (
            RigidBody::Dynamic,
            Collider::ball(0.5),
            Transform::from_xyz(x, 3.0, 0.0),
        )
    };
    let balls = places.map(|x| app.world_mut().spawn(ball(x)).id());
    (0..120).for_each(|_| app.update());
    balls.map(|ball| {
        let height = app.world().get::<Transform>(ball).unwrap().translation.y;
        app.world_mut().despawn(ball);
        (height - 1.5).abs() < 0.05
    })
}

#[test]
fn an_async_collider_is_made_from_the_mesh_of_an_instance() {
    let mut app = physics();
    let world = app.world_mut();
    let look = cube(world, 2.0);
    let rock = world.spawn((Prefab, Instanced, look)).id();
    let solid = world
        .spawn((Prefab, IsA(rock), AsyncCollider::default()))
        .id();
    world.spawn((IsA(solid), at(0.0)));
    world.spawn((IsA(rock), AsyncCollider::default(), at(10.0)));
    world.spawn((IsA(rock), at(20.0)));
    assert_eq!(catches(&mut app, [0.0, 10.0, 20.0]), [true, true, false]);
    assert_eq!(paths(&app), (3, 0));
}

#[test]
fn trees_have_their_colliders_only_near_the_player() {
    let mut app = physics();
    let world = app.world_mut();
    let tree = world.spawn((Prefab, Folded, at(0.0))).id();
    world.spawn((
        UnfoldedNearby,
        RigidBody::Fixed,
        Collider::cuboid(1.0, 1.0, 1.0),
        at(0.0),
        ChildOf(tree),
    ));
    world.spawn_instances(tree, [at(0.0), at(100.0)]);
    let player = world.spawn(UnfoldRadius(10.0)).id();
    for x in [0.0, 100.0, 0.0] {
        app.world_mut().entity_mut(player).insert(at(x));
        assert_eq!(
            catches(&mut app, [0.0, 100.0]),
            [x == 0.0, x != 0.0],
            "{}",
            app.world().audit()
        );
    }
}
