//! Swarms as arrays, and what the renderer makes of them.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{
    fixture::*,
    instancing::{next_frame, with_crates},
    logs,
};

fn numbered(prefab: Entity, count: u32) -> Swarm<u32> {
    let mut swarm = Swarm::new(prefab);
    swarm.extend((0..count).map(|number| (Transform::from_xyz(number as f32, 0.0, 0.0), number)));
    swarm
}

#[test]
fn removing_a_member_moves_the_last_into_its_place() {
    let mut swarm = numbered(Entity::PLACEHOLDER, 4);
    assert_eq!(
        swarm.swap_remove(1),
        Some((Transform::from_xyz(1.0, 0.0, 0.0), 1))
    );
    assert_eq!(swarm.swap_remove(3), None);
    assert_eq!(swarm.data(), [0, 3, 2]);
    assert!(
        swarm
            .iter()
            .all(|(place, &number)| place.translation.x == number as f32)
    );
}

#[test]
fn retain_visits_each_member_once() {
    let (mut swarm, mut visited) = (numbered(Entity::PLACEHOLDER, 10), Vec::new());
    swarm.retain(|_, &mut number| {
        visited.push(number);
        number % 3 == 1
    });
    visited.sort_unstable();
    assert_eq!(visited, Vec::from_iter(0..10));
    assert_eq!(swarm.data(), [7, 1, 4]);
}

#[test]
fn a_promoted_member_is_a_whole_instance_in_its_place() {
    let mut game = Game::new();
    let prefab = game.prefab((Health(7), Transform::default()));
    game.child(prefab, "glow", ());
    let swarm = game.add(numbered(prefab, 3));
    let (promoted, missing) = game.run(
        |mut swarm: Single<&mut Swarm<u32>>, mut commands: Commands| {
            (
                swarm.promote(1, &mut commands),
                swarm.promote(2, &mut commands),
            )
        },
    );

    let (instance, number) = promoted.unwrap();
    assert_eq!((number, missing), (1, None));
    assert_eq!(game.own(instance), Some(Transform::from_xyz(1.0, 0.0, 0.0)));
    assert_eq!(
        (game.own(instance), game.outline(instance).as_str()),
        (Some(Health(7)), "glow")
    );
    assert_eq!(game.get::<Swarm<u32>>(swarm).unwrap().data(), [0, 2]);
}

#[test]
fn a_swarm_shares_the_group_of_instances_and_uploads_only_when_written() {
    let (mut game, prefab) = with_crates(|_| {});
    game.spawn_instances(prefab, [(); 5]);
    let swarm = game.add(numbered(prefab, 100));
    (0..3).for_each(|_| game.update());
    let still = next_frame(&mut game);
    assert_eq!(
        (still.groups, still.instances, still.uploaded_bytes),
        (1, 105, 0)
    );

    game.get_mut::<Swarm<u32>>(swarm).unwrap().slices_mut().0[0]
        .translation
        .y = 1.0;
    assert_eq!(next_frame(&mut game).uploaded_bytes, 64 * 64);
    game.despawn(swarm);
    assert_eq!(next_frame(&mut game).instances, 5);
}

#[test]
fn only_the_members_around_a_change_are_uploaded() {
    let (mut game, prefab) = with_crates(|_| {});
    let entity = game.add(numbered(prefab, 20_000));
    (0..3).for_each(|_| game.update());
    let mut bytes_after = |change: &dyn Fn(&mut Swarm<u32>)| {
        change(&mut game.get_mut(entity).unwrap());
        next_frame(&mut game).uploaded_bytes
    };
    let (few, all) = (64..20_000, 19_000 * 64..);
    assert!(few.contains(&bytes_after(&|it| it.retain(|_, number| *number != 777))));
    assert!(few.contains(&bytes_after(&|it| it.push(Transform::default(), 0))));
    assert!(few.contains(&bytes_after(&|it| it.slices_mut().0[9000].scale.z = 0.5)));
    assert_eq!(bytes_after(&|it| it.slices_mut().1[5] = 0), 0);
    let tint = |it: &mut Swarm<u32>, index| _ = it.insert(index, Tint(Color::BLACK));
    assert!(all.contains(&bytes_after(&|it| tint(it, 3))));
    assert!(few.contains(&bytes_after(&|it| tint(it, 12_345))));

    let turn = |it: &mut Swarm<u32>| it.iter_mut().for_each(|it| it.0.rotate_y(0.1));
    (0..4).for_each(|_| assert!(all.contains(&bytes_after(&turn))));
    bytes_after(&|_| {});
    assert!(few.contains(&bytes_after(&|it| _ = it.swap_remove(100))));
}

#[test]
fn the_buffers_shrink_around_a_swarm_that_came_last() {
    let (mut game, prefab) = with_crates(|_| {});
    let large = game.add(numbered(prefab, 50_000));
    game.update();
    game.add(numbered(prefab, 10));
    let full = next_frame(&mut game).gpu_bytes;
    game.despawn(large);
    (0..5).for_each(|_| game.update());
    let stats = next_frame(&mut game);
    assert_eq!(stats.instances, 10);
    assert!(stats.gpu_bytes < full / 50, "{stats:?}");
}

#[test]
fn a_swarm_whose_prefab_has_gone_says_so_once() {
    let (mut game, prefab) = with_crates(|_| {});
    game.add((numbered(prefab, 3), Name::new("sparks")));
    game.update();
    game.despawn(prefab);
    game.update();
    assert_eq!(next_frame(&mut game).instances, 0);
    logs::assert_error(&["sparks", "no prefab"]);
}

#[test]
fn a_swarm_of_a_blended_mesh_is_drawn_per_group() {
    let (mut game, prefab) = with_crates(|_| {});
    let glass = game.add_asset::<StandardMaterial>(Color::WHITE.with_alpha(0.5));
    let body = game.at(prefab, "body");
    game.set(body, MeshMaterial3d(glass));
    game.add(numbered(prefab, 3));
    game.update();
    let stats = next_frame(&mut game);
    assert_eq!((stats.instances, stats.fallbacks), (3, 0));
}

#[test]
fn a_swarm_of_a_skinned_mesh_says_once_why_it_is_not_drawn() {
    let (mut game, prefab) = with_crates(|_| {});
    let body = game.at(prefab, "body");
    game.set(body, bevy::mesh::skinning::SkinnedMesh::default());
    game.add(numbered(prefab, 3));
    game.update();
    let stats = next_frame(&mut game);
    assert_eq!((stats.instances, stats.fallbacks), (0, 0));
    logs::assert_error(&["body", "skin", "Spawn instances"]);
}
