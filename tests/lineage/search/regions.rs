use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bevy::{ecs::entity_disabling::Disabled, math::bounding::Aabb3d, prelude::*};
use bevy_lineage::prelude::*;

use super::*;
use crate::fixture::Health;

fn corners(game: &mut Game, instance: Entity) -> Option<[Vec3; 2]> {
    let bounds = game.run(move |search: InstanceSearch| search.bounds(instance));
    bounds.map(|it| [it.min.into(), it.max.into()])
}

#[test]
fn an_instance_is_found_once_by_its_root_whether_folded_or_not() {
    let mut game = server();
    let prefab = tree(&mut game, Folded);
    let folded = game.add((IsA(prefab), at(0.0, 0.0, 0.0)));
    let unfolded = game.add((IsA(prefab), Unfolded, at(3.0, 0.0, 0.0)));
    game.add((IsA(prefab), at(30.0, 0.0, 0.0)));
    game.update();
    assert_eq!(
        within(&mut game, Vec3::ZERO, 10.0),
        sorted([folded, unfolded])
    );
    assert_eq!(
        within(&mut game, vec3(1.5, 2.0, 0.0), 1.01),
        sorted([folded, unfolded])
    );
    assert_eq!(within(&mut game, vec3(1.5, 2.0, 0.0), 0.99), []);
    assert_eq!(
        corners(&mut game, folded),
        Some([Vec3::splat(-0.5), vec3(0.5, 2.5, 0.5)])
    );
    assert_eq!(
        corners(&mut game, unfolded),
        Some([vec3(2.5, -0.5, -0.5), vec3(3.5, 2.5, 0.5)])
    );
}

#[test]
fn the_first_search_finds_what_was_there_before_it() {
    let mut game = Game::new();
    let prefab = game.prefab((Instanced, Transform::default()));
    let instance = game.add((IsA(prefab), at(5.0, 0.0, 0.0)));
    game.update();
    assert_eq!(within(&mut game, Vec3::X * 5.0, 0.0), [instance]);
}

#[test]
fn only_an_instance_without_any_mesh_is_a_point() {
    let mut game = server();
    let prefab = tree(&mut game, Instanced);
    let instance = game.add(IsA(prefab));
    let [trunk, crown] = ["trunk", "crown"].map(|name| game.at(instance, name));
    game.despawn(trunk);
    game.update();
    assert_eq!(within(&mut game, Vec3::ZERO, 1.0), []);
    game.despawn(crown);
    game.update();
    assert_eq!(within(&mut game, Vec3::ZERO, 1.0), [instance]);
    assert_eq!(corners(&mut game, instance), Some([Vec3::ZERO; 2]));
}

#[test]
fn the_instances_nested_in_a_plain_prefab_are_found_each_for_itself() {
    let mut game = server();
    let (prefab, level) = (
        tree(&mut game, Instanced),
        game.prefab(Transform::default()),
    );
    game.child(level, "oak", (IsA(prefab), at(4.0, 0.0, 0.0)));
    game.child(level, "ash", (IsA(prefab), at(-4.0, 0.0, 0.0)));
    let root = game.add(IsA(level));
    game.update();
    let trees = ["oak", "ash"].map(|name| game.at(root, name));
    assert_eq!(within(&mut game, Vec3::ZERO, 9.0), sorted(trees));
}

#[test]
fn an_instance_that_rides_on_another_is_its_own() {
    let mut game = server();
    let prefab = tree(&mut game, Folded);
    let horse = game.add(IsA(prefab));
    let rider = game.add((IsA(prefab), ChildOf(horse), at(0.0, 9.0, 0.0)));
    game.update();
    assert_eq!(within(&mut game, Vec3::Y * 9.0, 1.0), [rider]);
    assert_eq!(corners(&mut game, horse).unwrap()[1].y, 2.5);
}

#[test]
fn results_can_be_limited_to_a_prefab_with_its_variants_or_by_a_filter() {
    let mut game = server();
    let (oak, ash) = (tree(&mut game, Folded), tree(&mut game, Folded));
    let (old_oak, mossy) = (game.prefab(IsA(oak)), game.prefab(Health(3)));
    let all = [
        game.add(IsA(oak)),
        game.add((IsA(old_oak), Mixins(vec![mossy]))),
        game.add((IsA(ash), Health(1))),
    ];
    game.update();
    let oaks = game.run(move |search: InstanceSearch| {
        sorted((search.within(Vec3::ZERO, 1.0)).filter(|&it| search.is_instance_of(it, oak)))
    });
    assert_eq!(oaks, sorted([all[0], all[1]]));
    let living =
        game.run(|search: InstanceSearch<With<Health>>| sorted(search.within(Vec3::ZERO, 1.0)));
    assert_eq!(living, sorted([all[1], all[2]]));
}

#[test]
fn what_has_just_gone_or_been_disabled_is_not_found() {
    let mut game = server();
    let prefab = tree(&mut game, Folded);
    let [gone, disabled] = [(); 2].map(|()| game.add(IsA(prefab)));
    game.update();
    game.despawn(gone);
    game.set(disabled, Disabled);
    assert_eq!(within(&mut game, Vec3::ZERO, 1.0), []);
    assert!(hits_from(&mut game, Vec3::Z * 5.0).is_empty());
    game.update();
    game.unset::<Disabled>(disabled);
    game.update();
    assert_eq!(within(&mut game, Vec3::ZERO, 1.0), [disabled]);
}

#[test]
fn bounds_follow_the_edits_of_a_prefab_and_of_its_mesh() {
    let mut game = server();
    let prefab = tree(&mut game, Folded);
    let all = [game.add(IsA(prefab)), game.add((IsA(prefab), Unfolded))];
    let (trunk, crown) = (game.at(prefab, "trunk"), game.at(prefab, "crown"));
    let tops = |game: &mut Game| {
        game.update();
        all.map(|it| corners(game, it).unwrap()[1].y)
    };
    assert_eq!(tops(&mut game), [2.5; 2]);
    let mesh = game.own::<Mesh3d>(crown).unwrap();
    *game.resource_mut::<Assets<Mesh>>().get_mut(&mesh).unwrap() = Cuboid::from_length(2.0).into();
    assert_eq!(tops(&mut game), [3.0; 2]);
    let large = cube(&mut game, 8.0);
    game.set(trunk, large);
    assert_eq!(tops(&mut game), [4.0; 2]);
    // An unfolded part has a transform of its own.
    game.set(crown, at(0.0, 7.0, 0.0));
    assert_eq!(tops(&mut game), [8.0, 4.0]);
}

#[test]
fn a_point_gets_its_size_when_its_mesh_has_loaded() {
    let mut game = server();
    let mesh = game.resource::<Assets<Mesh>>().reserve_handle();
    let prefab = game.prefab((Folded, Transform::default()));
    game.child(prefab, "body", Mesh3d(mesh.clone()));
    let all = [game.add(IsA(prefab)), game.add((IsA(prefab), Unfolded))];
    (0..2).for_each(|_| game.update());
    assert_eq!(within(&mut game, Vec3::X, 0.6), []);
    (game
        .resource_mut::<Assets<Mesh>>()
        .insert(&mesh, Cuboid::default().into()))
    .unwrap();
    game.update();
    assert_eq!(within(&mut game, Vec3::X, 0.6), sorted(all));
}

#[test]
fn an_override_of_the_mesh_has_its_own_bounds() {
    let mut game = server();
    let (small, large) = (cube(&mut game, 1.0), cube(&mut game, 6.0));
    let prefab = game.prefab((Instanced, small));
    let [plain, giant] = [(); 2].map(|()| game.add(IsA(prefab)));
    game.update();
    game.set(giant, large);
    game.update();
    assert_eq!(within(&mut game, Vec3::X * 3.0, 0.1), [giant]);
    game.unset::<Mesh3d>(giant);
    game.update();
    assert_eq!(within(&mut game, Vec3::X * 3.0, 0.1), []);
    assert_eq!(within(&mut game, Vec3::ZERO, 0.1), sorted([plain, giant]));
}

#[test]
fn a_question_that_makes_no_sense_finds_nothing() {
    let mut game = server();
    let prefab = tree(&mut game, Folded);
    game.add(IsA(prefab));
    game.update();
    let found = game.run(|search: InstanceSearch, rays: InstanceRayCast| {
        let mut found = 0;
        for radius in [f32::NAN, f32::INFINITY, -1.0] {
            found += search.within(Vec3::ZERO, radius).count();
            found += search.nearest_within(Vec3::ZERO, radius).count();
            let (min, max) = (Vec3A::splat(-radius / 4.0), Vec3A::splat(radius / 4.0));
            found += search.in_box(Aabb3d { min, max }).count();
        }
        for point in [Vec3::NAN, Vec3::Z * f32::INFINITY, Vec3::INFINITY] {
            found += search.within(point, 9.0).count() + search.nearest(point).count();
            found += rays.hits(Ray3d::new(point, Dir3::NEG_Z), &default()).len();
        }
        found
    });
    assert_eq!(found, 0);
}

#[test]
fn an_instance_that_is_nowhere_or_very_far_off_disturbs_no_other() {
    let mut game = server();
    let prefab = tree(&mut game, Folded);
    let row = game.spawn_instances(prefab, (0..200).map(|x| at(x as f32 * 3.0, 0.0, 0.0)));
    let lost = game.add((IsA(prefab), at(f32::NAN, 0.0, 0.0)));
    game.update();
    game.set(row[7], at(1e30, 0.0, 0.0));
    game.update();
    assert_eq!(
        within(&mut game, Vec3::X * 21.0, 3.0),
        sorted([row[6], row[8]])
    );
    assert_eq!(within(&mut game, Vec3::X * 1e30, 1.0), [row[7]]);
    let all = game
        .run(|search: InstanceSearch| Vec::from_iter(search.nearest(Vec3::ZERO).map(|it| it.0)));
    assert_eq!((all.len(), all[199]), (200, row[7]));
    game.set(lost, at(0.0, 0.0, 50.0));
    game.update();
    assert_eq!(within(&mut game, Vec3::Z * 50.0, 1.0), [lost]);
}

#[test]
fn threads_search_at_once_while_they_write_transforms() {
    let mut game = server();
    let prefab = tree(&mut game, Folded);
    game.spawn_instances(prefab, (0..500).map(|x| at(x as f32 * 3.0, 0.0, 0.0)));
    game.update();
    let pairs = game.run(
        |search: InstanceSearch, mut trees: Query<&mut Transform, With<IsA>>| {
            let pairs = AtomicUsize::new(0);
            trees.par_iter_mut().for_each(|mut place| {
                pairs.fetch_add(search.within(place.translation, 3.0).count() - 1, Relaxed);
                place.translation.y += 1.0;
            });
            pairs.into_inner()
        },
    );
    assert_eq!(pairs, 499 * 2);
}

#[test]
fn a_search_that_is_set_up_before_the_plugins_works_once_they_are_there() {
    let mut app = App::new();
    let count = |search: InstanceSearch| search.within(Vec3::ZERO, 1.0).count();
    let mut count = IntoSystem::into_system(count);
    count.initialize(app.world_mut());
    app.add_plugins((MinimalPlugins, TransformPlugin, LineagePlugins));
    let world = app.world_mut();
    let prefab = world.spawn((Prefab, Instanced, Transform::default())).id();
    world.spawn_instances(prefab, [(); 3]);
    app.update();
    assert_eq!(count.run((), app.world_mut()).unwrap(), 3);
}

/// Enough walk far enough for the index to be clustered anew, several times.
#[test]
fn a_crowd_that_walks_and_changes_is_found_in_every_frame() {
    let (mut game, mut random) = (crate::fixture::Game::new(), fastrand::Rng::with_seed(1));
    let mut somewhere = move || Vec3::new(random.f32() - 0.5, 0.0, random.f32() - 0.5) * 100.0;
    let prefab = game.prefab((Instanced, Transform::default()));
    let mut state = bevy::ecs::system::SystemState::<InstanceSearch>::new(&mut game);
    let mut crowd: Vec<(Entity, Vec3)> = Vec::new();
    for frame in 0..80 {
        (crowd.drain(..crowd.len().min(10))).for_each(|(entity, _)| _ = game.despawn(entity));
        while crowd.len() < 5000 {
            let walker = game.add((IsA(prefab), Transform::from_translation(somewhere())));
            crowd.push((walker, somewhere() * 0.02));
        }
        for &(entity, step) in &crowd {
            game.get_mut::<Transform>(entity).unwrap().translation += step;
        }
        game.update();
        let center = somewhere() * 0.5;
        let mut found: Vec<Entity> = state.get(&game).unwrap().within(center, 30.0).collect();
        let is_near = |&it: &Entity| {
            game.get::<Transform>(it)
                .unwrap()
                .translation
                .distance(center)
                <= 30.0
        };
        let mut near: Vec<Entity> = crowd.iter().map(|it| it.0).filter(is_near).collect();
        found.sort_unstable();
        near.sort_unstable();
        assert_eq!(found, near, "in frame {frame}");
    }
}
