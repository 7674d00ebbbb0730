//! avian3d, in its fixed step and in `PostUpdate`.

use avian3d::prelude::*;
use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::stage::*;

/// As the manual lists them.
const WORKED_OUT: [&str; 18] = [
    "AncestorMarker",
    "BodyIslandNode",
    "ColliderAabb",
    "ColliderMassProperties",
    "ColliderOf",
    "ColliderTransform",
    "ColliderTreeProxyKey",
    "EnlargedAabb",
    "JointComponentId",
    "Position",
    "RecomputeMassProperties",
    "RigidBodyColliders",
    "Rotation",
    "SleepTimer",
    "Sleeping",
    "SolverBody",
    "SolverBodyInertia",
    "VelocityIntegrationData",
];

fn physics_in(plugins: PhysicsPlugins, lineage: bool) -> App {
    let mut app = app(lineage, |app| {
        app.add_plugins(plugins);
        if lineage {
            app.needs_meshes::<ColliderConstructorHierarchy>()
                .worked_out_by("avian3d", &WORKED_OUT)
                .insert_resource(SaveSettings::default().leave_out::<Collider>());
        }
    });
    let ground = (
        RigidBody::Static,
        Collider::cuboid(400.0, 1.0, 400.0),
        Transform::from_xyz(0.0, -0.5, 0.0),
    );
    app.world_mut().spawn(ground);
    app
}

fn physics(lineage: bool) -> App {
    physics_in(PhysicsPlugins::default(), lineage)
}

fn ball_above(app: &mut App, x: f32) -> Entity {
    let ball = (
        RigidBody::Dynamic,
        Collider::sphere(0.5),
        Transform::from_xyz(x, 4.0, 0.0),
    );
    app.world_mut().spawn(ball).id()
}

/// The height at which a ball comes to rest at each x.
fn resting_heights<const N: usize>(app: &mut App, places: [f32; N]) -> [f32; N] {
    let balls = places.map(|x| ball_above(app, x));
    let rests = simulate(app, &balls);
    balls
        .into_iter()
        .for_each(|it| _ = app.world_mut().despawn(it));
    std::array::from_fn(|it| (rests[it].y * 10.0).round() / 10.0)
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
    fall_and_collide(physics);
}

#[test]
fn so_they_do_with_physics_in_post_update() {
    fall_and_collide(|lineage| physics_in(PhysicsPlugins::new(PostUpdate), lineage));
}

fn fall_and_collide(physics: fn(bool) -> App) {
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

#[test]
fn bevys_propagation_runs_in_neither_set_up() {
    for plugins in [PhysicsPlugins::default(), PhysicsPlugins::new(PostUpdate)] {
        let mut app = physics_in(plugins, true);
        simulate(&mut app, &[]);
        let schedules = app.world().resource::<Schedules>().iter();
        let systems = schedules.filter_map(|it| it.1.systems().ok()).flatten();
        let names = Vec::from_iter(systems.map(|it| it.1.name().to_string()));
        let count = |end: &str| names.iter().filter(|it| it.ends_with(end)).count();
        assert_eq!(count("::propagate_parent_transforms"), 0);
        // At startup, in each frame, and for the physics.
        assert!(count("::propagate_transforms") >= 3, "{names:?}");
    }
}

#[test]
fn a_collider_is_made_from_the_mesh_of_an_instance() {
    let mut app = physics(true);
    let world = app.world_mut();
    let look = cube(world, 2.0);
    let body = (RigidBody::Static, ColliderConstructor::ConvexHullFromMesh);
    let [solid, rock] = [(); 2].map(|()| world.spawn((Prefab, Instanced, look.clone())).id());
    world.entity_mut(solid).insert(body.clone());
    world.spawn((IsA(solid), at(0.0)));
    world.spawn((IsA(rock), body, at(10.0)));
    world.spawn((IsA(rock), at(20.0)));
    assert_eq!(
        resting_heights(&mut app, [0.0, 10.0, 20.0]),
        [1.5, 1.5, 0.5]
    );
    assert_eq!(paths(&app), (3, 0));
}

#[test]
fn colliders_are_made_for_the_hierarchy_of_a_folded_model_that_is_still_loading() {
    let mut app = physics(true);
    let mut model = scenes::model::Model::default();
    let foot = model.add_box(None, "foot", Vec3::Y * 0.775, Srgba::BLACK);
    let shade = model.add_box(Some(foot), "shade", Vec3::new(10.0, 1.0, 0.0), Srgba::RED);
    [foot, shade]
        .into_iter()
        .for_each(|it| model.add_indices(it));
    let (_folder, source) = load(&app, &model);
    let world = app.world_mut();
    let lamp = world.spawn((Prefab, Folded, source.clone())).id();
    let body = (
        RigidBody::Static,
        ColliderConstructorHierarchy::new(ColliderConstructor::ConvexHullFromMesh),
    );
    world.spawn((IsA(lamp), body.clone(), at(0.0)));
    world.spawn((source, body, at(20.0)));
    until(&mut app, |world| count::<Collider>(world) == 5);
    assert_eq!(
        resting_heights(&mut app, [0.0, 10.0, 20.0, 30.0]),
        [1.5, 2.5, 1.5, 2.5]
    );
    assert_eq!(paths(&app), (2, 0));
}

#[test]
fn trees_have_their_colliders_only_near_the_player() {
    for plugins in [PhysicsPlugins::default(), PhysicsPlugins::new(PostUpdate)] {
        let mut app = physics_in(plugins, true);
        let world = app.world_mut();
        let look = cube(world, 2.0);
        let tree = world
            .spawn((Prefab, Folded, at(0.0), Visibility::default()))
            .id();
        let trunk = (UnfoldedNearby, RigidBody::Static, look, ChildOf(tree));
        world.spawn((trunk.clone(), Collider::cuboid(2.0, 2.0, 2.0)));
        world.spawn((trunk, ColliderConstructor::ConvexHullFromMesh, at(2.0)));
        let places = (0..10).map(|it| at(it as f32 * 20.0).with_scale(Vec3::splat(2.0)));
        let mut trees = world.spawn_instances(tree, places);
        world.entity_mut(tree).insert(Name::new("Tree"));
        let player = world.spawn(UnfoldRadius(10.0)).id();
        for (x, heights) in [
            (0.0, [2.5, 2.5, 0.5]),
            (100.0, [0.5, 0.5, 2.5]),
            (0.0, [2.5, 2.5, 0.5]),
        ] {
            app.world_mut().entity_mut(player).insert(at(x));
            assert_eq!(
                resting_heights(&mut app, [0.0, 4.0, 100.0]),
                heights,
                "{}",
                app.world().audit()
            );
            assert_eq!(
                (count::<Collider>(app.world_mut()), paths(&app)),
                (3, (20, 0))
            );
            let text = app.world().instances_to_ron(&trees).unwrap();
            assert!(!text.contains("overrides"), "{x}: {text}");
            if x == 100.0 {
                trees.iter().for_each(|&it| _ = app.world_mut().despawn(it));
                trees = app.world_mut().instances_from_ron(&text).unwrap();
            }
        }
    }
}

/// A folded gate, whose `wing/leaf` comes and goes, and a player beside it.
fn gate(app: &mut App) -> [Entity; 2] {
    let world = app.world_mut();
    let gate = world
        .spawn((Prefab, Name::new("Gate"), Folded, at(0.0)))
        .id();
    let wing = world
        .spawn((Name::new("wing"), at(0.0), ChildOf(gate)))
        .id();
    let body = (RigidBody::Static, Collider::cuboid(2.0, 2.0, 2.0));
    world.spawn((
        Name::new("leaf"),
        UnfoldedNearby,
        body,
        at(0.0),
        ChildOf(wing),
    ));
    let entities = [
        world.spawn(IsA(gate)).id(),
        world.spawn(UnfoldRadius(10.0)).id(),
    ];
    (0..20).for_each(|_| app.update());
    entities
}

#[test]
fn a_door_that_has_slid_aside_collides_there_when_it_is_back_and_after_a_load() {
    let mut app = physics(true);
    let [gate, player] = gate(&mut app);
    let leaf = app.world().lookup(gate, "wing/leaf").unwrap();
    app.world_mut().entity_mut(leaf).insert(at(5.0));
    assert_eq!(resting_heights(&mut app, [0.0, 5.0]), [0.5, 1.5]);
    let text = app.world().instances_to_ron(&[gate]).unwrap();
    assert!(!text.contains("avian"), "{text}");

    app.world_mut().entity_mut(player).insert(at(100.0));
    (0..20).for_each(|_| app.update());
    assert!(
        app.world().get::<Children>(gate).is_none(),
        "{}",
        app.world().format_tree(gate)
    );
    app.world_mut().entity_mut(player).insert(at(0.0));
    assert_eq!(resting_heights(&mut app, [0.0, 5.0]), [0.5, 1.5]);
    app.world_mut().despawn(gate);
    app.world_mut().instances_from_ron(&text).unwrap();
    assert_eq!(resting_heights(&mut app, [0.0, 5.0]), [0.5, 1.5]);
}

#[test]
fn a_body_that_has_come_to_rest_is_saved() {
    let mut app = physics(true);
    let body = (RigidBody::Dynamic, Collider::cuboid(2.0, 2.0, 2.0));
    let prefab = app
        .world_mut()
        .spawn((Prefab, Name::new("Crate"), body))
        .id();
    let instance = app
        .world_mut()
        .spawn((IsA(prefab), Transform::from_xyz(7.0, 2.0, 0.0)))
        .id();
    simulate(&mut app, &[instance]);
    let text = app.world().instances_to_ron(&[instance]).unwrap();
    app.world_mut().despawn(instance);
    app.world_mut().instances_from_ron(&text).unwrap();
    assert_eq!(resting_heights(&mut app, [0.0, 7.0]), [0.5, 2.5], "{text}");
}

#[test]
fn a_joint_of_a_prefab_joins_the_parts_of_each_instance() {
    let mut app = physics(true);
    let world = app.world_mut();
    let prefab = world.spawn((Prefab, at(0.0))).id();
    let [post, sign] =
        [("post", RigidBody::Static), ("sign", RigidBody::Dynamic)].map(|(name, body)| {
            world
                .spawn((Prefab, Name::new(name), body, ChildOf(prefab)))
                .id()
        });
    world.spawn((
        Prefab,
        Name::new("rope"),
        DistanceJoint::new(post, sign),
        ChildOf(prefab),
    ));
    let instances = [10.0, 20.0].map(|x| world.spawn((IsA(prefab), at(x))).id());
    (0..5).for_each(|_| app.update());
    let graph = app
        .world()
        .resource::<avian3d::dynamics::solver::joint_graph::JointGraph>();
    for instance in instances {
        let [post, sign, rope] =
            ["post", "sign", "rope"].map(|it| app.world().lookup(instance, it).unwrap());
        assert_eq!(
            graph.get(rope).map(|it| (it.body1, it.body2)),
            Some((post, sign))
        );
    }
}
