//! Random graphs, driven at random, on a folded knight and a stock one. Each bone must agree in each
//! frame, and so must the events.

use std::time::Duration;

use bevy::{
    animation::{RepeatAnimation, animated_field, gltf_curves::SteppedKeyframeCurve},
    math::curve::{ConstantCurve, Interval},
    prelude::*,
};
use bevy_lineage::prelude::*;
use proptest::{prelude::*, sample::Index};
use scenes::knight::target;

use super::Yard;
use crate::{
    fixture::{root_of, seeded},
    logs,
};

const BONES: [&str; 6] = [
    "hips",
    "spine",
    "chest",
    "right arm",
    "right hand",
    "left thigh",
];

/// Each event with its entity, its time in the clip and its weight.
#[derive(Resource, Default)]
struct Heard(Vec<(Entity, f32, f32)>);

/// Some fields of some bones have keys, which are blended, stepped, or single.
pub fn random_clip(seed: u64) -> AnimationClip {
    fn add<
        P: AnimatableProperty<
                Property: Clone + std::fmt::Debug + bevy::reflect::Reflectable + FromReflect,
            > + Clone,
    >(
        (clip, bone, field): (&mut AnimationClip, &str, P),
        (random, duration): (&mut fastrand::Rng, f32),
        value: impl Fn(Vec3) -> P::Property,
    ) {
        let mut key = |key| {
            (
                key as f32 * duration / 3.0,
                value(Vec3::from_array([(); 3].map(|()| random.f32() - 0.5))),
            )
        };
        let (keys, bone) = ([0, 1, 2, 3].map(&mut key), target(bone));
        match random.u8(..8) {
            ..3 => {}
            _ if duration == 0.0 => {
                let key = ConstantCurve::new(Interval::EVERYWHERE, keys[0].1.clone());
                clip.add_curve_to_target(bone, AnimatableCurve::new(field, key));
            }
            3 => clip.add_curve_to_target(
                bone,
                AnimatableCurve::new(field, SteppedKeyframeCurve::new(keys).unwrap()),
            ),
            _ => clip.add_curve_to_target(
                bone,
                AnimatableCurve::new(field, AnimatableKeyframeCurve::new(keys).unwrap()),
            ),
        }
    }
    let (mut clip, random) = (
        AnimationClip::default(),
        &mut fastrand::Rng::with_seed(seed),
    );
    let duration = [0.0, 0.2, 0.5, 1.0, 1.3][random.usize(..5)];
    for bone in BONES {
        add(
            (&mut clip, bone, animated_field!(Transform::translation)),
            (random, duration),
            |it| it * 0.5,
        );
        add(
            (&mut clip, bone, animated_field!(Transform::rotation)),
            (random, duration),
            |it| Quat::from_scaled_axis(it * 2.0),
        );
    }
    add(
        (&mut clip, "right hand", animated_field!(Transform::scale)),
        (random, duration),
        |it| 1.0 + it,
    );
    clip
}

fn with_events(mut clip: AnimationClip, seed: u64) -> AnimationClip {
    let tell = |commands: &mut Commands, entity, time, weight| {
        commands.queue(move |world: &mut World| {
            world.resource_mut::<Heard>().0.push((entity, time, weight))
        });
    };
    let (mut random, duration) = (fastrand::Rng::with_seed(seed), clip.duration());
    // Bevy panics when it seeks in a single pose that has events.
    if duration == 0.0 {
        return clip;
    }
    clip.add_event_fn(random.f32() * duration, tell);
    for (bone, time) in [
        ("hips", 0.0),
        ("right hand", random.f32()),
        ("left thigh", 1.0),
        ("tail", 0.5),
    ] {
        clip.add_event_fn_to_target(target(bone), time * duration, tell);
    }
    clip
}

/// Returns the nodes of its clips too. A few nodes have two parents.
pub fn random_graph(
    world: &mut World,
    seed: u64,
    clip: impl Fn(u64) -> AnimationClip,
) -> (AnimationGraph, Vec<AnimationNodeIndex>) {
    let (mut graph, mut random) = (AnimationGraph::new(), fastrand::Rng::with_seed(seed));
    for bone in BONES {
        graph.add_target_to_mask_group(target(bone), random.u32(..3));
    }
    let (mut parents, mut clips) = (vec![graph.root], Vec::new());
    for index in 0..random.usize(3..16) {
        let parent = parents[random.usize(parents.len().saturating_sub(3)..parents.len())];
        let (mask, weight) = (
            random.u64(..8) * u64::from(random.u8(..3) == 0),
            0.2 + random.f32(),
        );
        match random.u8(..6) {
            0 if index > 0 => parents.push(graph.add_blend_with_mask(mask, weight, parent)),
            1 if index > 0 => {
                parents.push(graph.add_additive_blend_with_mask(mask, weight, parent))
            }
            2 if index > 0 && random.bool() => {
                graph.add_edge(parent, clips[random.usize(..clips.len())])
            }
            _ => clips.push(graph.add_clip_with_mask(
                world.add_asset(clip(random.u64(..))),
                mask,
                weight,
                parent,
            )),
        }
    }
    (graph, clips)
}

#[derive(Clone, Debug)]
enum Order {
    Play(Index, Option<u32>),
    Transition(Index, u64),
    Stop(Index),
    Weigh(Index, f32),
    Hasten(Index, f32),
    Seek(Index, f32),
    Pause(Index, bool),
    Unfold,
    Fold,
    Wait(usize),
}

fn order() -> impl Strategy<Value = Order> {
    let index = any::<Index>;
    prop_oneof![
        4 => (index(), prop::option::of(1..3_u32)).prop_map(|(at, times)| Order::Play(at, times)),
        3 => (index(), prop_oneof![Just(0), 50..600_u64]).prop_map(|(at, it)| Order::Transition(at, it)),
        1 => index().prop_map(Order::Stop),
        2 => (index(), prop_oneof![Just(0.0), 0.1..1.5_f32]).prop_map(|(at, it)| Order::Weigh(at, it)),
        2 => (index(), -2.0..3.0_f32).prop_map(|(at, it)| Order::Hasten(at, it)),
        1 => (index(), -0.2..1.5_f32).prop_map(|(at, it)| Order::Seek(at, it)),
        1 => (index(), any::<bool>()).prop_map(|(at, it)| Order::Pause(at, it)),
        1 => prop_oneof![1 => Just(Order::Unfold), 3 => Just(Order::Fold)],
        3 => (1..20_usize).prop_map(Order::Wait),
    ]
}

impl Order {
    fn give(&self, mut root: EntityWorldMut, nodes: &[AnimationNodeIndex]) {
        match self {
            Self::Unfold if root.contains::<IsA>() => _ = root.unfold(),
            Self::Fold if root.contains::<IsA>() => _ = root.fold(),
            _ => {}
        }
        let (mut transitions, mut player) = root
            .get_components_mut::<(&mut AnimationTransitions, &mut AnimationPlayer)>()
            .unwrap();
        match *self {
            Self::Play(at, times) => {
                _ = (player.start(*at.get(nodes)))
                    .set_repeat(times.map_or(RepeatAnimation::Forever, RepeatAnimation::Count))
            }
            Self::Transition(at, millis) => {
                _ = transitions
                    .play(&mut player, *at.get(nodes), Duration::from_millis(millis))
                    .repeat()
            }
            Self::Stop(at) => _ = player.stop(*at.get(nodes)),
            Self::Weigh(at, weight) => _ = player.play(*at.get(nodes)).set_weight(weight),
            Self::Hasten(at, speed) => _ = player.play(*at.get(nodes)).set_speed(speed),
            Self::Seek(at, time) => _ = player.play(*at.get(nodes)).seek_to(time),
            Self::Pause(at, true) => _ = player.play(*at.get(nodes)).pause(),
            Self::Pause(at, false) => _ = player.play(*at.get(nodes)).resume(),
            Self::Unfold | Self::Fold | Self::Wait(_) => {}
        }
    }
}

fn compare(seed: u64, has_lamp: bool, orders: &[Order]) {
    let mut yard = Yard::new();
    yard.init_resource::<Heard>();
    let (graph, nodes) = random_graph(&mut yard, seed, |seed| with_events(random_clip(seed), seed));
    let own = (
        AnimationGraphHandle(yard.add_asset(graph)),
        AnimationPlayer::default(),
        AnimationTransitions::new(),
    );
    let (prefab, spine) = (yard.prefab, yard.at(yard.prefab, "**/spine"));
    if has_lamp {
        yard.child(spine, "lamp", PointLight::default());
    }
    let roots @ [ours, stock] = [yard.add((IsA(prefab), own.clone())), yard.add(own)];
    yard.knight.clone().build(&mut yard.entity_mut(stock));
    yard.frames(2);
    for order in orders {
        roots
            .into_iter()
            .for_each(|it| order.give(yard.entity_mut(it), &nodes));
        for _ in 0..if let Order::Wait(frames) = *order {
            frames
        } else {
            1
        } {
            yard.update();
            for bone in BONES {
                let [a, b] = [ours, stock].map(|it| {
                    yard.part_transform(it, &format!("**/{bone}"))
                        .unwrap()
                        .affine()
                });
                assert!(
                    a.abs_diff_eq(b, 2e-3),
                    "{bone} after {order:?}: {a} against {b}"
                );
            }
            let all = std::mem::take(&mut yard.resource_mut::<Heard>().0);
            let [a, b] = roots.map(|root| {
                let mut own = Vec::from_iter(
                    all.iter()
                        .filter(|it| root_of(&yard, it.0) == root)
                        .map(|it| [it.1, it.2].map(f32::to_bits)),
                );
                own.sort_unstable();
                own
            });
            assert_eq!(a, b, "after {order:?}");
        }
    }
    logs::assert_quiet();
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_folded_instance_plays_any_graph_as_bevy_does(seed: u64, has_lamp: bool, orders in prop::collection::vec(order(), 1..40)) {
        compare(seed, has_lamp, &orders);
    }
}
