//! Bevy's own player and graph on folded instances.

use std::time::Duration;

use bevy::{
    animation::{AnimatedBy, animated_field},
    log::Level,
    prelude::*,
};
use bevy_lineage::prelude::*;
use scenes::knight::{SWORD_HAND, target};

use super::{Yard, assert_near, like_bevy::sliding};
use crate::logs;

type Playing = (AnimationGraphHandle, AnimationPlayer);

/// The knight's masked graph with all its clips playing, and a stock knight that has it.
fn masked(yard: &mut Yard) -> (Playing, Entity) {
    let (graph, nodes) = yard.knight.masked_graph();
    playing(yard, graph, &nodes)
}

fn playing(
    yard: &mut Yard,
    graph: AnimationGraph,
    nodes: &[AnimationNodeIndex],
) -> (Playing, Entity) {
    let mut player = AnimationPlayer::default();
    nodes.iter().for_each(|&it| _ = player.play(it).repeat());
    let own = (AnimationGraphHandle(yard.add_asset(graph)), player);
    yard.frames(2);
    let stock = yard.add(own.clone());
    yard.knight.clone().build(&mut yard.entity_mut(stock));
    (own, stock)
}

#[track_caller]
fn agree_for(yard: &mut Yard, frames: usize, [a, b]: [Entity; 2]) {
    for _ in 0..frames {
        yard.update();
        yard.assert_same_pose(a, b);
    }
}

#[test]
fn a_graph_on_the_root_or_from_the_prefab_poses_one_entity() {
    let mut yard = Yard::new();
    let ((own, stock), prefab) = (masked(&mut yard), yard.prefab);
    let variant = yard.game.prefab((IsA(prefab), own.clone()));
    let instances = [yard.add((IsA(prefab), own)), yard.add(IsA(variant))];
    for instance in instances {
        agree_for(&mut yard, 30, [instance, stock]);
        assert_eq!(yard.children(instance), []);
    }
    logs::assert_quiet();
}

#[test]
fn the_pose_stays_when_the_graph_goes_and_is_saved_so() {
    let mut yard = Yard::new();
    let ((own, stock), prefab) = (masked(&mut yard), yard.prefab);
    let instance = yard.add((IsA(prefab), own));
    yard.frames(9);
    [instance, stock]
        .into_iter()
        .for_each(|it| yard.unset::<AnimationGraphHandle>(it));
    agree_for(&mut yard, 3, [instance, stock]);
    let text = yard.instances_to_ron(&[instance]).unwrap();
    let loaded = yard.instances_from_ron(&text).unwrap()[0];
    agree_for(&mut yard, 2, [loaded, stock]);
    yard.entity_mut(loaded).unfold();
    agree_for(&mut yard, 2, [loaded, stock]);
}

#[test]
fn a_graph_from_code_is_saved_with_its_player() {
    let mut yard = Yard::new();
    let ((own, _), prefab) = (masked(&mut yard), yard.prefab);
    let instance = yard.add((IsA(prefab), own));
    yard.frames(9);
    let (text, mut next) = (yard.instances_to_ron(&[instance]).unwrap(), Yard::new());
    let loaded = next.instances_from_ron(&text).unwrap()[0];
    assert_eq!(next.instances_to_ron(&[loaded]).unwrap(), text);
    for _ in 0..9 {
        yard.update();
        next.update();
        assert_near(next.pose(loaded), yard.pose(instance));
    }
    logs::assert_quiet();

    let broken = text.replace("children: [2, 3]", "children: [2, 0]");
    next.instances_from_ron(&broken).unwrap();
    next.frames(3);
    logs::assert_error(&["ClipGraph", "below itself"]);
}

#[test]
fn a_clip_that_ends_right_after_a_load_leaves_its_bones_where_they_were() {
    let mut yard = Yard::new();
    let (stock, prefab) = (yard.stock(), yard.prefab);
    let graph = yard.own::<AnimationGraphHandle>(stock.root).unwrap();
    stock.play(&mut yard, stock.strike, Duration::ZERO);
    let own = (
        yard.own::<AnimationPlayer>(stock.root).unwrap(),
        yard.own::<AnimationTransitions>(stock.root).unwrap(),
    );
    let instance = yard.add((IsA(prefab), graph, own));
    yard.frames(9);
    let ours = super::Stock {
        root: instance,
        ..stock
    };
    [stock, ours]
        .into_iter()
        .for_each(|it| _ = it.play(&mut yard, AnimationNodeIndex::new(0), Duration::ZERO));
    let text = yard.instances_to_ron(&[instance]).unwrap();
    let loaded = yard.instances_from_ron(&text).unwrap()[0];
    agree_for(&mut yard, 3, [loaded, stock.root]);
}

/// As in a glTF: a part between the root and the joints has the player.
fn with_inner_player(yard: &mut Yard) -> Entity {
    let (prefab, knight) = (
        yard.game
            .prefab((Folded, Name::new("scene"), Transform::default())),
        yard.knight.clone(),
    );
    let rig = yard.child(prefab, "rig", AnimationPlayer::default());
    knight.build(&mut yard.entity_mut(rig));
    prefab
}

fn sword(yard: &Yard, root: Entity) -> Vec3 {
    yard.part_transform(root, "**/sword").unwrap().translation()
}

#[test]
fn the_player_on_the_root_keeps_its_hold_on_a_gltf_that_is_unfolded() {
    let mut yard = Yard::new();
    let (prefab, (own, stock)) = (with_inner_player(&mut yard), masked(&mut yard));
    let instance = yard.add((IsA(prefab), own.clone()));
    for unfolds in [true, false, true] {
        for _ in 0..5 {
            yard.update();
            assert!(sword(&yard, instance).distance(sword(&yard, stock)) < 1e-4);
        }
        let mut entity = yard.entity_mut(instance);
        assert_eq!(
            if unfolds {
                entity.unfold()
            } else {
                entity.fold()
            }
            .contains::<Children>(),
            unfolds
        );
    }
    let (rig, hips) = (yard.at(instance, "rig"), yard.at(instance, "**/hips"));
    yard.set(rig, own);
    yard.update();
    assert_eq!(yard.get::<AnimatedBy>(hips).unwrap().0, rig);
    logs::assert_quiet();
}

#[test]
fn a_graph_on_a_part_of_the_prefab_keeps_only_that_part() {
    let mut yard = Yard::new();
    let (prefab, (own, stock)) = (with_inner_player(&mut yard), masked(&mut yard));
    let rig = yard.at(prefab, "rig");
    yard.set(rig, own);
    let instance = yard.add(IsA(prefab));
    yard.frames(5);
    assert_eq!(yard.outline(instance).matches("hips").count(), 0);
    let rig = yard.at(instance, "rig");
    agree_for(&mut yard, 5, [rig, stock]);
}

#[test]
fn a_graph_on_a_part_that_lacks_some_of_its_targets_keeps_the_joints() {
    let mut yard = Yard::new();
    let ((own, stock), prefab) = (masked(&mut yard), yard.prefab);
    let director = yard.child(prefab, "director", own);
    let mut joints = yard.query_filtered::<&mut AnimatedBy, With<Prefab>>();
    joints
        .iter_mut(&mut yard)
        .for_each(|mut it| it.0 = director);
    let instance = yard.add(IsA(prefab));
    agree_for(&mut yard, 5, [instance, stock]);
}

#[test]
fn a_torch_and_a_socket_follow_a_graph() {
    let mut yard = Yard::new();
    let (prefab, hand) = (yard.prefab, yard.at(yard.prefab, SWORD_HAND));
    yard.child(hand, "torch", PointLight::default());
    let (own, stock) = masked(&mut yard);
    let instance = yard.add((IsA(prefab), own));
    let socket = yard.add((Socket::new("**/left toe"), ChildOf(instance)));
    agree_for(&mut yard, 40, [instance, stock]);
    let [ours, toe] = [socket, yard.at(stock, "**/left toe")]
        .map(|it| yard.get::<GlobalTransform>(it).unwrap().translation());
    assert!(ours.distance(toe) < 1e-3);
    assert!(yard.lookup(instance, "**/left toe").is_none());
}

#[test]
fn whichever_of_a_graph_and_a_clip_player_was_given_last_plays() {
    for unfolds in [false, true] {
        let mut yard = Yard::new();
        let player = yard.walking();
        let instance = yard.spawn_with(player.clone());
        if unfolds {
            yard.entity_mut(instance).unfold();
        }
        let (own, stock) = masked(&mut yard);
        yard.set(instance, own);
        agree_for(&mut yard, 5, [instance, stock]);
        yard.player(instance).seek_to(0.0);
        let walker = yard.spawn_with(player);
        agree_for(&mut yard, 5, [instance, walker]);
        logs::assert_quiet();
    }
}

#[test]
fn an_edit_of_the_graph_or_a_clip_shows_when_it_does_in_bevy() {
    let mut yard = Yard::new();
    let ((own, stock), prefab) = (masked(&mut yard), yard.prefab);
    let both = [yard.add((IsA(prefab), own.clone())), stock];
    let edits: [fn(&mut AnimationGraph); 4] = [
        |graph| graph[AnimationNodeIndex::new(3)].weight = 0.1,
        |graph| graph[AnimationNodeIndex::new(4)].mask = 0,
        |graph| graph.add_target_to_mask_group(target("hips"), 1),
        |graph| _ = graph.remove_edge(graph.root, AnimationNodeIndex::new(4)),
    ];
    for edit in edits {
        agree_for(&mut yard, 3, both);
        edit(
            &mut yard
                .resource_mut::<Assets<AnimationGraph>>()
                .get_mut(&own.0)
                .unwrap(),
        );
    }
    agree_for(&mut yard, 3, both);
    let walk = yard.knight.walk.clone();
    *yard
        .resource_mut::<Assets<AnimationClip>>()
        .get_mut(&walk)
        .unwrap() = sliding("left thigh", [Vec3::X; 2]);
    yard.frames(3);
    let thigh = |root| {
        yard.part_transform(root, "**/left thigh")
            .unwrap()
            .translation()
    };
    assert!(thigh(both[0]).distance(thigh(stock)) < 1e-3);
}

#[test]
fn a_disabled_graph_stands_still() {
    let mut yard = Yard::new();
    let ((own, stock), prefab) = (masked(&mut yard), yard.prefab);
    let both = [yard.add((IsA(prefab), own)), stock];
    agree_for(&mut yard, 3, both);
    both.into_iter()
        .for_each(|it| _ = yard.entity_mut(it).disable_tree());
    agree_for(&mut yard, 3, both);
    both.into_iter()
        .for_each(|it| _ = yard.entity_mut(it).enable_tree());
    agree_for(&mut yard, 3, both);
}

#[test]
fn a_clip_for_more_than_transforms_unfolds_unless_its_target_is_an_entity() {
    for (joint, unfolds) in [("hips", true), ("knight", false)] {
        let (mut yard, mut clip) = (Yard::new(), AnimationClip::default());
        let keys = AnimatableKeyframeCurve::new([(0.0, Vec4::ZERO), (1.0, Vec4::ONE)]).unwrap();
        clip.add_curve_to_target(
            target(joint),
            AnimatableCurve::new(animated_field!(InstanceData::0), keys),
        );
        let (prefab, hips) = (yard.prefab, yard.at(yard.prefab, "hips"));
        yard.set(prefab, (target("knight"), InstanceData::default()));
        yard.set(hips, InstanceData::default());
        let (graph, node) = AnimationGraph::from_clip(yard.add_asset(clip));
        let (own, stock) = playing(&mut yard, graph, &[node]);
        yard.despawn(stock);
        let instance = yard.add((IsA(prefab), own));
        yard.frames(6);
        let moved = if unfolds {
            yard.at(instance, "hips")
        } else {
            instance
        };
        assert!(yard.own::<InstanceData>(moved).unwrap().0.x > 0.1);
        assert_eq!(logs::take(Level::INFO).len(), usize::from(unfolds));
        assert_eq!(yard.children(instance).is_empty(), !unfolds);
    }
}

#[test]
fn a_clip_of_a_graph_that_targets_nothing_is_reported_once() {
    let mut yard = Yard::new();
    let (graph, node) = AnimationGraph::from_clip(yard.add_asset(sliding("tail", [Vec3::X; 2])));
    let ((own, _), prefab) = (playing(&mut yard, graph, &[node]), yard.prefab);
    for _ in 0..2 {
        yard.add((IsA(prefab), own.clone()));
        yard.update();
    }
    logs::assert_error(&["knight", "targets none"]);
}

#[test]
fn a_ray_meets_a_part_that_an_additive_clip_has_carried_far() {
    let (mut yard, mut graph) = (Yard::new(), AnimationGraph::new());
    let (sum, far) = (
        graph.add_additive_blend(1.0, graph.root),
        yard.add_asset(sliding("right hand", [Vec3::NEG_X * 3.0; 2])),
    );
    let nodes = [
        graph.add_clip(yard.knight.walk.clone(), 1.0, sum),
        graph.add_clip(far, 9.0, sum),
    ];
    let ((own, stock), prefab) = (playing(&mut yard, graph, &nodes), yard.prefab);
    let instance = yard.add((IsA(prefab), own));
    yard.frames(3);
    let at = (yard.part_transform(stock, "**/sword").unwrap())
        .transform_point(Vec3::new(0.0, -0.03, 0.5));
    assert!(at.length() > 20.0);
    yard.despawn(stock);
    assert_eq!(
        super::rays::part_at(&mut yard, at).map(|it| it.root),
        Some(instance)
    );
}

#[test]
fn transitions_of_bevys_work_from_a_system() {
    let mut yard = Yard::new();
    let (stock, prefab) = (yard.stock(), yard.prefab);
    let graph = yard.own::<AnimationGraphHandle>(stock.root).unwrap();
    let instance = yard.add((
        IsA(prefab),
        graph,
        AnimationPlayer::default(),
        AnimationTransitions::new(),
    ));
    for node in [stock.walk, stock.strike, stock.walk] {
        yard.run(
            move |players: Query<(&mut AnimationTransitions, &mut AnimationPlayer)>| {
                for (mut transitions, mut player) in players {
                    transitions
                        .play(&mut player, node, Duration::from_millis(300))
                        .repeat();
                }
            },
        );
        agree_for(&mut yard, 3, [instance, stock.root]);
    }
}

#[test]
fn a_folded_rider_in_an_unfolded_instance_obeys_the_graph_on_the_root() {
    let mut yard = Yard::new();
    let (cart, (own, stock)) = (yard.cart(), masked(&mut yard));
    let instance = yard.add((IsA(cart), own));
    yard.frames(3);
    yard.entity_mut(instance).unfold();
    let orders: [fn(&mut AnimationPlayer) -> &mut AnimationPlayer; 3] = [
        AnimationPlayer::pause_all,
        AnimationPlayer::resume_all,
        AnimationPlayer::stop_all,
    ];
    for order in orders {
        yard.frames(3);
        for root in [instance, stock] {
            order(&mut yard.get_mut(root).unwrap());
        }
        yard.frames(5);
        assert!(sword(&yard, instance).distance(sword(&yard, stock)) < 1e-3);
    }
}

#[test]
fn a_save_or_a_clone_right_after_a_stop_has_the_pose() {
    let mut yard = Yard::new();
    let ((own, stock), prefab) = (masked(&mut yard), yard.prefab);
    let instance = yard.add((IsA(prefab), own));
    yard.frames(9);
    for root in [instance, stock] {
        yard.get_mut::<AnimationPlayer>(root).unwrap().stop_all();
    }
    let text = yard.instances_to_ron(&[instance]).unwrap();
    let loaded = yard.instances_from_ron(&text).unwrap()[0];
    let clone = yard.entity_mut(instance).clone_and_spawn();
    agree_for(&mut yard, 2, [loaded, stock]);
    agree_for(&mut yard, 2, [clone, stock]);
}

#[test]
fn a_bone_that_a_clip_has_left_behind_can_be_put_elsewhere() {
    let mut yard = Yard::new();
    let ((own, stock), prefab) = (masked(&mut yard), yard.prefab);
    let instance = yard.add((IsA(prefab), own));
    yard.frames(9);
    for root in [instance, stock] {
        yard.get_mut::<AnimationPlayer>(root).unwrap().stop_all();
    }
    yard.update();
    let (path, place) = ("hips/left thigh", Transform::from_xyz(0.5, 0.5, 0.0));
    yard.entity_mut(instance).insert_at(path, place);
    let thigh = yard.at(stock, path);
    yard.set(thigh, place);
    agree_for(&mut yard, 2, [instance, stock]);
}

#[test]
fn a_swarm_says_that_it_cannot_play_a_graph() {
    let mut yard = Yard::new();
    let ((own, _), prefab) = (masked(&mut yard), yard.prefab);
    yard.set(prefab, own);
    let mut swarm = Swarm::<()>::new(prefab);
    swarm.push(Transform::default(), ());
    yard.add(swarm);
    yard.frames(2);
    logs::assert_one(Level::WARN, &["swarm", "ClipPlayer"]);
}
