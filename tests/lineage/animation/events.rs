use std::time::Duration;

use bevy::{animation::AnimationEvent, prelude::*};
use bevy_lineage::prelude::*;
use scenes::knight::target;

use super::{STEP, Yard, assert_near};

#[derive(AnimationEvent, Clone)]
struct Footstep(u8);

/// Each event with its entity and its frame.
#[derive(Resource, Default)]
struct Heard(Vec<(u8, Entity, u32)>);

const FINISHED: u8 = 99;

fn with_footsteps() -> Yard {
    let mut yard = Yard::new();
    let walk = yard.knight.walk.clone();
    let mut clips = yard.resource_mut::<Assets<AnimationClip>>();
    let mut clip = clips.get_mut(&walk).unwrap();
    clip.add_event(0.25, Footstep(1));
    clip.add_event_to_target(target("left foot"), 0.75, Footstep(2));
    drop(clip);
    yard.init_resource::<Heard>();
    type Frame<'w> = Res<'w, bevy::diagnostic::FrameCount>;
    yard.add_observer(
        |step: On<Footstep>, mut heard: ResMut<Heard>, frame: Frame| {
            heard.0.push((step.0, step.trigger().target, frame.0));
        },
    );
    yard.add_observer(
        |end: On<ClipFinished>, mut heard: ResMut<Heard>, frame: Frame| {
            heard.0.push((FINISHED, end.entity, frame.0));
        },
    );
    yard.frames(2);
    yard
}

/// The events at and below an entity, each with its frame.
fn heard_from(yard: &Yard, root: Entity) -> Vec<(u8, u32)> {
    let is_below = |entity| crate::fixture::root_of(yard, entity) == root;
    let all = yard.resource::<Heard>().0.iter();
    all.filter(|it| is_below(it.1))
        .map(|it| (it.0, it.2))
        .collect()
}

#[test]
fn a_clips_events_fire_in_the_same_frames_as_with_bevy() {
    for speed in [1.0, 3.1, -1.3] {
        let mut yard = with_footsteps();
        let (stock, player) = (
            yard.stock(),
            yard.walking().with_speed(speed).with_offset(0.1),
        );
        (stock
            .play(&mut yard, stock.walk, Duration::ZERO)
            .set_speed(speed))
        .set_seek_time(0.1);
        let instance = yard.spawn_with(player);
        yard.frames(90);
        assert!(heard_from(&yard, instance).len() >= 6);
        assert_eq!(heard_from(&yard, instance), heard_from(&yard, stock.root));
    }
}

#[test]
fn a_player_that_is_written_in_every_frame_fires_each_event_once() {
    let mut yard = with_footsteps();
    let player = yard.walking();
    let [busy, calm] = [(); 2].map(|()| yard.spawn_with(player.clone()));
    for _ in 0..60 {
        yard.player(busy).set_speed(1.0);
        yard.update();
    }
    assert_eq!(heard_from(&yard, calm).len(), 4);
    assert_eq!(heard_from(&yard, busy), heard_from(&yard, calm));
}

#[test]
fn a_clip_that_plays_once_says_once_that_it_has_ended_and_stays_there() {
    let mut yard = with_footsteps();
    let player = yard.walking().once();
    let instance = yard.spawn_with(player);
    let kinds = |yard: &Yard| Vec::from_iter(heard_from(yard, instance).into_iter().map(|it| it.0));
    yard.frames((1.0 / STEP) as usize);
    assert_eq!(kinds(&yard), [1, 2]);
    yard.update();
    assert_eq!(kinds(&yard), [1, 2, FINISHED]);
    let last = yard.pose(instance);
    yard.player(instance).set_speed(2.0);
    yard.frames(30);
    assert_eq!(kinds(&yard), [1, 2, FINISHED]);
    assert_near(yard.pose(instance), last);
    assert!(
        yard.get::<ClipPlayer>(instance)
            .unwrap()
            .is_finished(yard.resource())
    );

    yard.player(instance).seek_to(0.9);
    yard.frames(3);
    assert_eq!(kinds(&yard), [1, 2, FINISHED, FINISHED]);
}

#[test]
fn nothing_fires_in_a_pause_or_after_a_despawn() {
    let mut yard = with_footsteps();
    let player = yard.walking().once();
    let [paused, gone] = [(); 2].map(|()| yard.spawn_with(player.clone()));
    yard.update();
    yard.player(paused).pause();
    yard.despawn(gone);
    yard.frames(40);
    assert_eq!(yard.resource::<Heard>().0, []);
}

#[test]
fn an_unfolded_instance_fires_each_event_once() {
    let mut yard = with_footsteps();
    let player = yard.walking();
    let [unfolded, folded] = [(); 2].map(|()| yard.spawn_with(player.clone()));
    yard.frames(10);
    yard.entity_mut(unfolded).unfold();
    yard.frames(50);
    assert_eq!(heard_from(&yard, unfolded), heard_from(&yard, folded));
}

#[test]
fn an_event_of_a_bone_fires_in_the_very_frame_of_unfolding() {
    let mut yard = with_footsteps();
    let player = yard.walking().with_offset(0.74);
    let [unfolded, folded] = [(); 2].map(|()| yard.spawn_with(player.clone()));
    yard.entity_mut(unfolded).unfold();
    yard.frames(3);
    assert_eq!(heard_from(&yard, folded).len(), 1);
    assert_eq!(heard_from(&yard, unfolded), heard_from(&yard, folded));
}

#[test]
fn a_folded_rider_in_an_unfolded_instance_fires_its_events() {
    let mut yard = with_footsteps();
    let (player, cart, stock) = (yard.walking(), yard.cart(), yard.stock());
    let graph = yard.own::<AnimationGraphHandle>(stock.root).unwrap();
    stock.play(&mut yard, stock.walk, Duration::ZERO);
    let bevys = yard.own::<AnimationPlayer>(stock.root).unwrap();
    let carts = [
        yard.add((IsA(cart), player)),
        yard.add((IsA(cart), graph, bevys)),
    ];
    for cart in carts {
        yard.entity_mut(cart).unfold();
    }
    yard.frames(50);
    assert_eq!(heard_from(&yard, stock.root).len(), 4);
    for cart in carts {
        assert_eq!(heard_from(&yard, cart), heard_from(&yard, stock.root));
    }
}
