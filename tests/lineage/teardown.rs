//! The plugins outlast what games do to a whole world.

use bevy::{
    ecs::{entity_disabling::Disabled, resource::IsResource},
    prelude::*,
};
use bevy_lineage::{groups::Markers, prefab::PrefabSettings, prelude::*};

use crate::{fixture::*, instancing, logs};

fn despawn_all_but_resources(world: &mut World) {
    let mut all =
        world.query_filtered::<Entity, (Without<IsResource>, Allow<Prefab>, Allow<Disabled>)>();
    for entity in all.iter(world).collect::<Vec<_>>() {
        _ = world.try_despawn(entity);
    }
    assert_eq!(all.iter(world).count(), 0);
}

/// Uses all that the plugins need an observer, a marker or a setting for.
#[track_caller]
fn play(world: &mut World) -> [Entity; 2] {
    let wheel = (Name::new("wheel"), Transform::default());
    let car = world
        .spawn((Prefab, Transform::default(), Health(1), children![wheel]))
        .id();
    let road = world.spawn((GroupedChildren, Transform::default())).id();
    let cars = world.spawn_instances(car, vec![ChildOf(road); 40]);
    let single = world.spawn((IsA(car), ChildOf(road))).id();
    world.entity_mut(car).insert((Attack(2), Health(3)));
    world.refresh_instances(car);
    for instance in [cars[0], single] {
        assert!(world.lookup(instance, "wheel").is_some());
        assert_eq!(
            (world.get_shared(instance), world.get(instance)),
            (Some(&Attack(2)), Some(&Health(3)))
        );
    }
    world.despawn(car);
    [road, single]
}

#[test]
fn despawning_every_entity_leaves_the_plugins_working() {
    let mut game = Game::eager();
    play(&mut game);
    game.update();
    despawn_all_but_resources(&mut game);
    game.update();

    let [road, car] = play(&mut game);
    let [left, right] = [1.0, 2.0].map(|x| game.add(Transform::from_xyz(x, 0.0, 0.0)));
    let child = game.add((Transform::default(), ChildOf(left)));
    game.update();
    game.set(child, ChildOf(right));
    game.set(car, ChildOf(child));
    game.entity_mut(road).disable_tree().enable_tree();
    game.update();
    assert_eq!(
        game.get::<GlobalTransform>(car).unwrap().translation().x,
        2.0
    );
    assert_propagated(&mut game);
    logs::assert_quiet();
}

#[test]
fn instances_are_drawn_after_a_teardown() {
    let (mut game, prefab) = instancing::with_crates(|_| {});
    game.spawn_instances(prefab, [(); 50]);
    let body = game.at(prefab, "body");
    let look = (
        game.own::<Mesh3d>(body).unwrap(),
        game.own::<MeshMaterial3d<StandardMaterial>>(body).unwrap(),
    );
    assert_eq!(instancing::next_frame(&mut game).instances, 50);
    despawn_all_but_resources(&mut game);
    assert_eq!(instancing::next_frame(&mut game).instances, 0);

    let prefab = game.prefab((Instanced, look));
    let crates = game.spawn_instances(prefab, [(); 40]);
    assert_eq!(instancing::next_frame(&mut game).instances, 40);
    game.despawn(crates[0]);
    assert_eq!(instancing::next_frame(&mut game).instances, 39);
}

#[test]
fn missing_settings_count_as_their_defaults() {
    let mut game = Game::new();
    game.remove_resource::<GroupSettings>();
    game.remove_resource::<PrefabSettings>();
    game.remove_resource::<StreamingSettings>();
    game.remove_resource::<bevy_lineage::streaming::StreamingStats>();
    play(&mut game);
    game.update();
    assert_eq!(assert_propagated(&mut game), 83);
    logs::assert_quiet();
}

#[test]
fn the_plugins_work_inside_a_scope_of_any_of_their_resources() {
    fn inside<R: Resource>(game: &mut Game) {
        game.resource_scope(|world, _: Mut<R>| {
            let [road, _] = play(world);
            world.run_schedule(PostUpdate);
            world.despawn(road);
        });
    }
    let mut game = Game::new();
    inside::<GroupSettings>(&mut game);
    inside::<PrefabSettings>(&mut game);
    inside::<Markers>(&mut game);
    inside::<LoadedPrefabs>(&mut game);
    inside::<StreamingSettings>(&mut game);
    game.update();
    logs::assert_quiet();
}
