//! The corners in which a `ClipPlayer` has to do as Bevy's player does.

use std::time::Duration;

use bevy::{
    animation::{AnimatedBy, AnimationEvent, animated_field},
    ecs::entity_disabling::Disabled,
    math::curve::{ConstantCurve, Interval},
    prelude::*,
};
use bevy_lineage::prelude::*;
use scenes::knight::{SWORD_HAND, target};

use super::{Yard, assert_near};
use crate::logs;

/// A knight with a `ClipPlayer` and a stock one, which are told the same.
struct Pair {
    yard: Yard,
    ours: Entity,
    stock: Entity,
    clips: Vec<Handle<AnimationClip>>,
}

impl Pair {
    /// Both play the first clip.
    fn new(mut yard: Yard, clips: Vec<Handle<AnimationClip>>) -> Self {
        let graph =
            AnimationGraphHandle(yard.add_asset(AnimationGraph::from_clips(clips.clone()).0));
        let stock = yard.add((
            graph,
            AnimationPlayer::default(),
            AnimationTransitions::new(),
        ));
        yard.knight.clone().build(&mut yard.entity_mut(stock));
        yard.frames(2);
        let ours = yard.spawn_with(ClipPlayer::new(clips[0].clone()));
        let mut pair = Self {
            yard,
            ours,
            stock,
            clips,
        };
        pair.play(0, 0.0);
        pair
    }

    fn play(&mut self, clip: usize, fade: f32) {
        let fade = Duration::from_secs_f32(fade);
        self.yard
            .player(self.ours)
            .play(self.clips[clip].clone(), fade);
        let mut stock = self.yard.entity_mut(self.stock);
        let (mut transitions, mut player) = stock
            .get_components_mut::<(&mut AnimationTransitions, &mut AnimationPlayer)>()
            .unwrap();
        transitions
            .play(&mut player, AnimationNodeIndex::new(clip + 1), fade)
            .repeat();
    }

    #[track_caller]
    fn agree_for(&mut self, frames: usize) {
        for _ in 0..frames {
            self.yard.update();
            self.yard.assert_same_pose(self.ours, self.stock);
        }
    }
}

pub(super) fn sliding(joint: &str, [from, to]: [Vec3; 2]) -> AnimationClip {
    let (mut clip, keys) = (AnimationClip::default(), [(0.0, from), (1.0, to)]);
    let keys = AnimatableKeyframeCurve::new(keys).unwrap();
    clip.add_curve_to_target(
        target(joint),
        AnimatableCurve::new(animated_field!(Transform::translation), keys),
    );
    clip
}

/// The first moves the hips and an arm, and the second only the hips.
fn unequal_clips(yard: &mut Yard) -> Vec<Handle<AnimationClip>> {
    let mut both = sliding("right arm", [Vec3::X, Vec3::Z]);
    both.curves_mut()
        .extend(sliding("hips", [Vec3::Y, Vec3::ONE]).curves().clone());
    let clips = [both, sliding("hips", [Vec3::NEG_X, Vec3::ZERO])];
    let add = |(clip, number)| {
        let handle = Handle::from(bevy::asset::uuid::Uuid::from_u128(number));
        yard.resource_mut::<Assets<AnimationClip>>()
            .insert(&handle, clip)
            .unwrap();
        handle
    };
    clips.into_iter().zip(10..).map(add).collect()
}

#[test]
fn a_fade_that_is_interrupted_goes_on_from_its_weight() {
    let mut yard = Yard::new();
    let clips =
        [Vec3::ZERO, Vec3::X, Vec3::Y].map(|it| yard.add_asset(sliding("hips", [it, it * 2.0])));
    let mut pair = Pair::new(yard, clips.into());
    pair.agree_for(3);
    for (clips, frames) in [
        (&[1][..], 3),
        (&[0], 2),
        (&[2], 2),
        (&[1], 1),
        (&[1], 2),
        (&[0, 2], 3),
        (&[0, 2], 12),
    ] {
        clips.iter().for_each(|&it| pair.play(it, 0.3));
        pair.agree_for(frames);
    }
}

#[test]
fn three_fades_go_on_through_unfolding_and_folding() {
    let mut yard = Yard::new();
    let clips =
        [Vec3::ZERO, Vec3::X, Vec3::Y].map(|it| yard.add_asset(sliding("hips", [it, it * 2.0])));
    let mut pair = Pair::new(yard, clips.into());
    for clip in [1, 2] {
        pair.agree_for(4);
        pair.play(clip, 0.9);
    }
    pair.agree_for(2);
    pair.yard.entity_mut(pair.ours).unfold();
    pair.agree_for(5);
    pair.yard.entity_mut(pair.ours).fold();
    pair.agree_for(20);
    logs::assert_quiet();
}

#[test]
fn a_clip_of_one_key_is_a_pose_folded_or_not() {
    let (mut yard, mut pose) = (Yard::new(), AnimationClip::default());
    let key = ConstantCurve::new(Interval::EVERYWHERE, Vec3::X);
    pose.add_curve_to_target(
        target("hips"),
        AnimatableCurve::new(animated_field!(Transform::translation), key),
    );
    let clips = vec![yard.add_asset(pose), yard.knight.walk.clone()];
    let mut pair = Pair::new(yard, clips);
    pair.agree_for(3);
    pair.yard.entity_mut(pair.ours).unfold();
    pair.agree_for(4);
    pair.yard.entity_mut(pair.ours).fold();
    pair.agree_for(2);
    pair.play(1, 0.2);
    pair.agree_for(9);
    logs::assert_quiet();
}

#[test]
fn a_bone_that_the_new_clip_has_no_keys_for_stays() {
    for (fade, has_torch) in [(0.0, false), (0.2, false), (0.2, true)] {
        let mut yard = Yard::new();
        if has_torch {
            let hand = yard.at(yard.prefab, SWORD_HAND);
            yard.child(hand, "torch", PointLight::default());
        }
        let clips = unequal_clips(&mut yard);
        let mut pair = Pair::new(yard, clips);
        pair.agree_for(7);
        pair.play(1, fade);
        pair.agree_for(12);
        pair.yard.entity_mut(pair.ours).unfold();
        pair.agree_for(3);
        pair.yard.entity_mut(pair.ours).fold();
        pair.agree_for(3);
        pair.play(0, fade);
        pair.agree_for(9);
        logs::assert_quiet();
    }
}

#[test]
fn a_save_and_a_clone_keep_a_fade_and_the_bones_that_stay() {
    for frames in [2, 8, 12] {
        let mut yard = Yard::new();
        let clips = unequal_clips(&mut yard);
        let mut pair = Pair::new(yard, clips);
        pair.agree_for(7);
        pair.play(1, 0.3);
        pair.agree_for(frames);
        let text = pair.yard.instances_to_ron(&[pair.ours]).unwrap();
        let clone = pair.yard.entity_mut(pair.ours).clone_and_spawn();
        pair.ours = pair.yard.instances_from_ron(&text).unwrap()[0];
        pair.agree_for(12);
        pair.yard.assert_same_pose(clone, pair.stock);
    }
}

#[test]
fn a_member_of_a_swarm_keeps_such_a_bone_too() {
    let mut yard = Yard::new();
    let (clips, mut swarm) = (unequal_clips(&mut yard), Swarm::<()>::new(yard.prefab));
    swarm.push(Transform::IDENTITY, ());
    swarm.insert(0, ClipPlayer::new(clips[0].clone()));
    let mut pair = Pair::new(yard, clips.clone());
    let swarm = pair.yard.add(swarm);
    pair.agree_for(7);
    pair.play(1, 0.2);
    let mut members = pair.yard.get_mut::<Swarm>(swarm).unwrap();
    let mut player = members.get::<ClipPlayer>(0).unwrap().clone();
    player.play(clips[1].clone(), Duration::from_secs_f32(0.2));
    members.insert(0, player);
    pair.agree_for(12);
    let text = pair.yard.instances_to_ron(&[swarm]).unwrap();
    let swarm = pair.yard.instances_from_ron(&text).unwrap()[0];
    pair.agree_for(2);
    pair.ours = pair.yard.run(
        move |mut swarms: Query<&mut Swarm>, mut commands: Commands| {
            swarms
                .get_mut(swarm)
                .unwrap()
                .promote(0, &mut commands)
                .unwrap()
                .0
        },
    );
    pair.agree_for(3);
}

#[test]
fn a_clip_that_fades_out_still_fires_its_events_with_its_weight() {
    #[derive(Resource, Default)]
    struct Heard(Vec<(Entity, u32, f32)>);
    let (mut yard, mut clip) = (Yard::new(), sliding("hips", [Vec3::ZERO, Vec3::X]));
    for time in [0.5, 0.7, 0.86, 0.95] {
        clip.add_event_fn(time, |commands, entity, _, weight| {
            commands.queue(move |world: &mut World| {
                let frame = world.resource::<bevy::diagnostic::FrameCount>().0;
                world
                    .resource_mut::<Heard>()
                    .0
                    .push((entity, frame, (weight * 100.0).round()));
            });
        });
    }
    yard.init_resource::<Heard>();
    let clips = vec![yard.add_asset(clip), yard.knight.walk.clone()];
    let mut pair = Pair::new(yard, clips);
    pair.agree_for(13);
    pair.play(1, 0.4);
    pair.agree_for(40);
    let [ours, stock] = [pair.ours, pair.stock].map(|root| {
        let all = pair.yard.resource::<Heard>().0.iter();
        Vec::from_iter(all.filter(|it| it.0 == root).map(|it| (it.1, it.2)))
    });
    assert_eq!((&ours, stock.len()), (&stock, 3));
}

#[test]
fn a_disabled_player_stands_still_and_says_nothing() {
    #[derive(AnimationEvent, Clone)]
    struct Step;
    #[derive(Resource, Default)]
    struct Noises(u32);
    let (mut yard, mut clip) = (Yard::new(), sliding("hips", [Vec3::ZERO, Vec3::X]));
    clip.add_event(0.9, Step);
    yard.init_resource::<Noises>();
    yard.add_observer(|_: On<Step>, mut noises: ResMut<Noises>| noises.0 += 1);
    yard.add_observer(|_: On<ClipFinished>, mut noises: ResMut<Noises>| noises.0 += 10);
    let clips = vec![yard.knight.walk.clone(), yard.add_asset(clip)];
    let mut pair = Pair::new(yard, clips);
    pair.agree_for(3);
    pair.play(1, 0.5);
    pair.yard.player(pair.ours).set_once(true);
    pair.agree_for(3);
    let (pose, both) = (pair.yard.pose(pair.ours), [pair.ours, pair.stock]);
    both.into_iter()
        .for_each(|it| _ = pair.yard.entity_mut(it).disable_tree());
    pair.yard.frames(60);
    assert_near(pair.yard.pose(pair.ours), pose);
    assert_eq!(pair.yard.resource::<Noises>().0, 0);
    both.into_iter()
        .for_each(|it| _ = pair.yard.entity_mut(it).enable_tree());
    pair.agree_for(20);
    pair.yard.frames(8);
    assert_eq!(pair.yard.resource::<Noises>().0, 12);
}

#[test]
fn a_disabled_swarm_stands_still() {
    let mut yard = Yard::new();
    let mut swarm = Swarm::<()>::new(yard.prefab);
    swarm.push(Transform::IDENTITY, ());
    swarm.insert(0, yard.walking());
    let swarm = yard.add(swarm);
    yard.frames(3);
    yard.set(swarm, Disabled);
    yard.frames(9);
    yard.unset::<Disabled>(swarm);
    yard.frames(2);
    let player = yard
        .get::<Swarm>(swarm)
        .unwrap()
        .get::<ClipPlayer>(0)
        .unwrap();
    assert!((player.seek_time(yard.resource()) - super::STEP * 5.0).abs() < 1e-5);
}

#[test]
fn a_clip_that_targets_the_root_moves_it() {
    let mut yard = Yard::new();
    let (prefab, clip) = (
        yard.prefab,
        yard.add_asset(sliding("knight", [Vec3::ZERO, Vec3::X])),
    );
    yard.set(prefab, target("knight"));
    let mut pair = Pair::new(yard, vec![clip.clone()]);
    pair.yard
        .set(pair.stock, (target("knight"), AnimatedBy(pair.stock)));
    let mut swarm = Swarm::<()>::new(prefab);
    swarm.push(Transform::IDENTITY, ());
    swarm.insert(0, ClipPlayer::new(clip));
    let swarm = pair.yard.add(swarm);
    pair.agree_for(5);
    pair.yard.entity_mut(pair.ours).unfold();
    pair.agree_for(5);
    let member = pair.yard.get::<Swarm>(swarm).unwrap().transforms()[0];
    assert!((member.translation.x - super::STEP * 10.0).abs() < 1e-5);
    logs::assert_quiet();
}
