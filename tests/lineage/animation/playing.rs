use std::time::Duration;

use bevy::{prelude::*, time::TimeUpdateStrategy};
use bevy_lineage::prelude::*;
use scenes::knight::SWORD_HAND;

use super::{STEP, Yard, assert_near, is_near};
use crate::logs;

#[test]
fn a_knight_is_one_entity_and_rests_without_a_player() {
    let mut yard = Yard::new();
    let (stock, before, prefab) = (yard.stock(), yard.entity_count(), yard.prefab);
    let instance = yard.add(IsA(prefab));
    yard.frames(2);
    assert_eq!(yard.entity_count(), before + 1);
    yard.assert_same_pose(instance, stock.root);
    logs::assert_quiet();
}

#[test]
fn a_clip_plays_as_with_bevy_at_any_speed_and_offset() {
    for (speed, offset) in [(1.0, 0.0), (2.5, 0.4), (-0.7, 0.2), (0.0, 0.55)] {
        let mut yard = Yard::new();
        let stock = yard.stock();
        let rest = yard.pose(stock.root);
        (stock
            .play(&mut yard, stock.walk, Duration::ZERO)
            .set_speed(speed))
        .set_seek_time(offset);
        let player = yard.walking().with_speed(speed).with_offset(offset);
        let instance = yard.spawn_with(player);
        for _ in 0..40 {
            yard.update();
            yard.assert_same_pose(instance, stock.root);
            assert!(!is_near(yard.pose(instance), rest));
        }
    }
}

#[test]
fn it_pauses_seeks_and_cross_fades_as_bevy_does() {
    let mut yard = Yard::new();
    let (stock, player) = (yard.stock(), yard.walking());
    stock.play(&mut yard, stock.walk, Duration::ZERO);
    let instance = yard.spawn_with(player);
    let compare = |yard: &mut Yard, frames| {
        for _ in 0..frames {
            yard.update();
            yard.assert_same_pose(instance, stock.root);
        }
    };
    compare(&mut yard, 5);
    yard.player(instance).pause();
    stock.active(&mut yard, stock.walk).pause();
    compare(&mut yard, 3);
    yard.player(instance).resume().seek_to(0.8).set_speed(0.5);
    (stock
        .active(&mut yard, stock.walk)
        .resume()
        .set_seek_time(0.8))
    .set_speed(0.5);
    compare(&mut yard, 3);
    let (strike, fade) = (yard.knight.strike.clone(), Duration::from_millis(400));
    yard.player(instance).play(strike, fade).set_speed(1.0);
    stock.play(&mut yard, stock.strike, fade);
    compare(&mut yard, 15);
}

#[test]
fn it_follows_virtual_time() {
    let mut yard = Yard::new();
    let player = yard.walking();
    let instance = yard.spawn_with(player);
    yard.resource_mut::<Time<Virtual>>().set_relative_speed(2.0);
    yard.frames(3);
    yard.resource_mut::<Time<Virtual>>().pause();
    let pose = yard.pose(instance);
    yard.frames(3);
    assert_eq!(yard.pose(instance), pose);
    let seconds = yard
        .get::<ClipPlayer>(instance)
        .unwrap()
        .seek_time(yard.resource());
    assert!((seconds - 6.0 * STEP).abs() < 1e-5, "{seconds}");
}

#[test]
fn it_is_exact_after_a_month() {
    let mut yard = Yard::new();
    let player = yard.walking();
    let old = yard.spawn_with(player.clone());
    yard.update();
    let month = Duration::from_secs(30 * 24 * 3600);
    yard.resource_mut::<Time<Virtual>>().set_max_delta(month);
    yard.resource_mut::<Time<Fixed>>().set_timestep(month);
    yard.insert_resource(TimeUpdateStrategy::ManualDuration(month));
    yard.update();
    yard.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(
        10,
    )));
    let young = yard.spawn_with(player.with_offset(STEP));
    yard.frames(20);
    yard.assert_same_pose(old, young);
}

#[test]
fn a_system_finds_a_bone_in_its_pose() {
    let mut yard = Yard::new();
    let player = yard.walking().with_offset(0.3);
    let instance = yard.spawn_with(player);
    let rest = yard.part_transform(instance, SWORD_HAND).unwrap();
    yard.update();
    let found = yard.run(move |parts: PartTransforms| parts.part_transform(instance, SWORD_HAND));
    assert_eq!(found, yard.part_transform(instance, SWORD_HAND));
    assert!(found.unwrap().rotation().angle_between(rest.rotation()) > 0.1);
}

#[test]
fn a_part_that_stays_follows_its_bone() {
    let mut yard = Yard::new();
    let (stock, hand) = (yard.stock(), yard.at(yard.prefab, SWORD_HAND));
    yard.child(hand, "torch", PointLight::default());
    stock.play(&mut yard, stock.walk, Duration::ZERO);
    let player = yard.walking();
    let instance = yard.spawn_with(player);
    yard.frames(7);
    assert_eq!(yard.lookup(instance, "body"), None);
    let place = |entity| yard.get::<GlobalTransform>(entity).unwrap().translation();
    let torch = yard.at(instance, &format!("{SWORD_HAND}/torch"));
    assert!(place(torch).distance(place(yard.at(stock.root, SWORD_HAND))) < 1e-4);
    yard.assert_same_pose(instance, stock.root);
}

#[test]
fn removing_the_player_brings_back_the_rest_pose() {
    let mut yard = Yard::new();
    let (stock, hand, player) = (
        yard.stock(),
        yard.at(yard.prefab, SWORD_HAND),
        yard.walking(),
    );
    yard.child(hand, "torch", PointLight::default());
    let instance = yard.spawn_with(player);
    yard.frames(3);
    yard.unset::<ClipPlayer>(instance);
    yard.update();
    yard.assert_same_pose(instance, stock.root);
}

#[test]
fn a_variant_that_has_a_player_gives_one_to_its_instances() {
    let mut yard = Yard::new();
    let (player, prefab) = (yard.walking(), yard.prefab);
    let variant = yard.game.prefab((IsA(prefab), player.clone()));
    let (inherited, own) = (yard.add(IsA(variant)), yard.spawn_with(player));
    yard.frames(4);
    assert_eq!(yard.children(inherited), []);
    yard.assert_same_pose(inherited, own);
}

#[test]
fn a_clone_goes_on_in_step() {
    let mut yard = Yard::new();
    let player = yard.walking();
    let instance = yard.spawn_with(player);
    yard.frames(5);
    let clone = yard.entity_mut(instance).clone_and_spawn();
    yard.frames(2);
    yard.assert_same_pose(instance, clone);
}

#[test]
fn an_edit_of_the_clip_reaches_those_who_play_it() {
    let mut yard = Yard::new();
    let (walk, strike) = (yard.walking(), ClipPlayer::new(yard.knight.strike.clone()));
    let [walker, striker] = [&walk, &strike].map(|player| yard.spawn_with(player.clone()));
    yard.frames(2);
    let mut clips = yard.resource_mut::<Assets<AnimationClip>>();
    let new = clips.get(strike.clip()).unwrap().clone();
    clips.insert(walk.clip(), new).unwrap();
    yard.frames(2);
    assert_near(yard.pose(walker), yard.pose(striker));
}

#[test]
fn a_saved_knight_goes_on_from_where_it_was() {
    let mut yard = Yard::new();
    let player = yard.walking().with_speed(0.7);
    let knight = yard.spawn_with(player);
    yard.frames(9);
    let loaded = yard
        .instances_to_ron(&[knight])
        .map(|text| yard.instances_from_ron(&text));
    let loaded = loaded.unwrap().unwrap()[0];
    yard.frames(4);
    yard.assert_same_pose(knight, loaded);
}

#[test]
fn a_socket_is_where_bevy_has_its_bone_through_clips_fades_and_edits() {
    let mut yard = Yard::new();
    let (stock, prefab, strike) = (yard.stock(), yard.prefab, yard.knight.strike.clone());
    stock.play(&mut yard, stock.walk, Duration::ZERO);
    let player = yard.walking();
    let knight = yard.spawn_with(player);
    let torch = yard.add((Socket::new("**/right hand"), ChildOf(knight)));
    let check = |yard: &mut Yard| {
        for _ in 0..40 {
            yard.update();
            let [ours, bevys] = [(torch, ""), (stock.root, SWORD_HAND)]
                .map(|it| yard.part_transform(it.0, it.1).unwrap().affine());
            assert!(ours.abs_diff_eq(bevys, 1e-3), "{ours} against {bevys}");
        }
    };
    check(&mut yard);
    let fade = Duration::from_millis(300);
    yard.player(knight).play(strike, fade);
    stock.play(&mut yard, stock.strike, fade);
    check(&mut yard);
    for root in [prefab, stock.root] {
        let chest = yard.at(root, "**/chest");
        yard.set(chest, Transform::from_xyz(0.0, 2.0, 0.0));
    }
    check(&mut yard);
    yard.entity_mut(knight)
        .insert_at("**/right forearm", Transform::from_xyz(1.0, 0.0, 0.0));
    let forearm = yard.at(stock.root, "**/right forearm");
    yard.set(forearm, Transform::from_xyz(1.0, 0.0, 0.0));
    check(&mut yard);
}
