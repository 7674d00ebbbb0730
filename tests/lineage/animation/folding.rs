use std::time::Duration;

use bevy::{animation::animated_field, log::Level, mesh::skinning::SkinnedMesh, prelude::*};
use bevy_lineage::prelude::*;
use scenes::knight::{SWORD_HAND, target};

use super::{Yard, assert_near};
use crate::{
    fixture::{Health, root_of},
    logs,
};

/// Two knights in step.
fn twins() -> (Yard, [Entity; 2]) {
    let mut yard = Yard::new();
    let player = yard.walking().with_speed(1.3);
    let twins = [(); 2].map(|()| yard.spawn_with(player.clone()));
    yard.frames(4);
    (yard, twins)
}

fn stay_in_step(yard: &mut Yard, [a, b]: [Entity; 2]) {
    for _ in 0..12 {
        yard.update();
        yard.assert_same_pose(a, b);
    }
}

#[test]
fn unfolding_gives_joints_in_the_same_pose_and_bevy_carries_on() {
    let (mut yard, twins @ [hero, _]) = twins();
    let pose = yard.pose(hero);
    yard.entity_mut(hero).unfold();
    assert_near(yard.pose(hero), pose);
    let skin = yard.own::<SkinnedMesh>(yard.at(hero, "body")).unwrap();
    assert!(skin.joints.contains(&yard.at(hero, SWORD_HAND)));
    stay_in_step(&mut yard, twins);
    assert_eq!(
        yard.get::<AnimationPlayer>(hero)
            .unwrap()
            .playing_animations()
            .count(),
        1
    );

    yard.entity_mut(hero).fold();
    assert_eq!(yard.children(hero), []);
    stay_in_step(&mut yard, twins);
    logs::assert_quiet();
}

#[test]
fn a_cross_fade_goes_on_through_unfolding_and_the_player_still_steers() {
    let (mut yard, twins) = twins();
    for (clip, unfolds) in [
        (yard.knight.strike.clone(), true),
        (yard.knight.fall.clone(), false),
    ] {
        for twin in twins {
            yard.player(twin)
                .play(clip.clone(), Duration::from_millis(350));
        }
        yard.frames(2);
        if unfolds {
            yard.entity_mut(twins[0]).unfold();
        }
        stay_in_step(&mut yard, twins);
    }
}

#[test]
fn folding_goes_on_from_where_the_game_has_sent_bevys_player() {
    let (mut yard, [hero, _]) = twins();
    yard.entity_mut(hero).unfold();
    yard.frames(3);
    (yard
        .get_mut::<AnimationPlayer>(hero)
        .unwrap()
        .seek_all_by(0.3))
    .pause_all();
    yard.update();
    let pose = yard.pose(hero);
    yard.entity_mut(hero).fold();
    yard.frames(3);
    assert_eq!(yard.children(hero), []);
    assert_near(yard.pose(hero), pose);
}

#[test]
fn a_ragdoll_keeps_its_pose_when_the_player_goes() {
    let (mut yard, [hero, _]) = twins();
    let pose = yard.pose(hero);
    yard.entity_mut(hero).unfold().remove::<ClipPlayer>();
    yard.frames(5);
    assert_near(yard.pose(hero), pose);
    yard.entity_mut(hero).fold();
    yard.frames(2);
    assert_eq!(yard.children(hero), []);
    assert_near(yard.pose(hero), pose);
}

#[test]
fn an_instance_that_is_spawned_unfolded_plays_too() {
    let mut yard = Yard::new();
    let (player, prefab) = (yard.walking(), yard.prefab);
    let twins = [
        yard.add((IsA(prefab), Unfolded, player.clone())),
        yard.spawn_with(player),
    ];
    stay_in_step(&mut yard, twins);
}

#[test]
fn a_skin_that_stays_keeps_its_joints_and_they_move() {
    let (mut yard, twins) = twins();
    let prefab = yard.prefab;
    let variant = yard.game.prefab(IsA(prefab));
    yard.update();
    let body = yard.at(variant, "body");
    yard.set(body, Health(1));
    yard.set(twins[0], IsA(variant));
    stay_in_step(&mut yard, twins);
    let skin = yard.own::<SkinnedMesh>(yard.at(twins[0], "body")).unwrap();
    assert!((skin.joints.iter()).all(|&joint| root_of(&yard, joint) == twins[0]));
}

#[test]
fn a_clip_that_animates_more_than_transforms_unfolds_and_says_why() {
    let mut yard = Yard::new();
    let mut clip = AnimationClip::default();
    let keys = AnimatableKeyframeCurve::new([(0.0, Vec4::ZERO), (1.0, Vec4::ONE)]).unwrap();
    clip.add_curve_to_target(
        target("hips"),
        AnimatableCurve::new(animated_field!(InstanceData::0), keys),
    );
    let (hips, player) = (
        yard.at(yard.prefab, "hips"),
        ClipPlayer::new(yard.add_asset(clip)),
    );
    yard.set(hips, InstanceData::default());
    let instances = [(); 2].map(|()| yard.spawn_with(player.clone()));
    yard.frames(6);
    assert!(
        yard.own::<InstanceData>(yard.at(instances[1], "hips"))
            .unwrap()
            .0
            .x
            > 0.1
    );
    logs::assert_one(Level::INFO, &["knight", "unfolded", "morph targets"]);
}

#[test]
fn the_skins_of_folded_instances_get_their_own_joints_when_the_prefab_goes() {
    let mut yard = Yard::new();
    let (player, prefab) = (yard.walking(), yard.prefab);
    let heroes = [(); 2].map(|()| yard.spawn_with(player.clone()));
    yard.frames(2);
    yard.despawn(prefab);
    for hero in heroes {
        let skin = yard.own::<SkinnedMesh>(yard.at(hero, "body")).unwrap();
        assert!(skin.joints.contains(&yard.at(hero, SWORD_HAND)));
        assert!((skin.joints.iter()).all(|&it| crate::fixture::root_of(&yard, it) == hero));
    }
}

#[test]
fn parts_stay_for_the_observers_of_their_extras_and_their_player() {
    use bevy::gltf::GltfExtras;

    #[derive(Component)]
    struct Found;

    let mut yard = Yard::new();
    yard.add_observer(
        |new: On<Add, (GltfExtras, AnimationPlayer)>, mut commands: Commands| {
            commands.entity(new.entity).insert(Found);
        },
    );
    let house = yard.game.prefab((Folded, Transform::default()));
    yard.child(house, "door", GltfExtras::default());
    yard.child(house, "mill", AnimationPlayer::default());
    yard.child(house, "wall", Transform::default());
    let mut on_prefabs = yard.query_filtered::<Entity, (With<Found>, With<Prefab>)>();
    for part in Vec::from_iter(on_prefabs.iter(&yard)) {
        yard.unset::<Found>(part);
    }
    let instances = yard.spawn_instances(house, [(); 100]);
    yard.update();
    assert_eq!(yard.query::<&Found>().iter(&yard).len(), 200);
    assert_eq!(yard.children(instances[0]).len(), 2);
}
