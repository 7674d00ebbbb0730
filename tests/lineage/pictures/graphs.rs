//! Folded instances that play Bevy's graphs, and the corners of posing on the GPU.

use std::time::Duration;

use bevy::{
    animation::{AnimatedBy, animated_field, gltf_curves::SteppedKeyframeCurve},
    mesh::{
        VertexAttributeValues,
        skinning::{SkinnedMesh, SkinnedMeshInverseBindposes},
    },
    prelude::*,
    render::settings::WgpuSettingsPriority,
    time::TimeUpdateStrategy,
};
use bevy_lineage::instancing::InstancingStats;
use harness::Device;
use scenes::knight::{Knight, target};

use super::{
    animation::{Band, advance, folded, knights, place, shoot_after, twelve},
    devices::{device, distrust},
    materials::Custom,
    passes::show,
    stage::*,
};
use crate::animation::random_graphs::{random_clip, random_graph};

/// Each clip has another weight, speed and offset in each entity.
fn play(
    stage: &mut Stage,
    entities: &[Entity],
    (graph, nodes): (AnimationGraph, Vec<AnimationNodeIndex>),
) {
    let graph = AnimationGraphHandle(stage.add_asset(graph));
    for (index, &entity) in entities.iter().enumerate() {
        let mut player = AnimationPlayer::default();
        for (other, &node) in nodes.iter().enumerate() {
            let share = ((index * 7 + other * 3) % 10) as f32 / 10.0;
            (player.play(node).repeat().set_weight(0.2 + share * 0.6))
                .set_speed(1.5 - share)
                .set_seek_time(share * 0.19);
        }
        stage.set(entity, (player, graph.clone()));
    }
}

fn steer(stage: &mut Stage, entities: &[Entity], change: impl Fn(&mut AnimationPlayer)) {
    entities
        .iter()
        .for_each(|&it| change(&mut stage.get_mut(it).unwrap()));
}

fn play_masked(stage: &mut Stage, paths: Paths) {
    let (kind, graph) = (
        knights(stage, |_, _| {}).0,
        Knight::new(stage).masked_graph(),
    );
    let (all, strike) = (twelve(stage, &kind), graph.1[2]);
    play(stage, &all, graph);
    shoot_after(stage, 0.21, paths);
    steer(stage, &all[..6], |player| _ = player.stop(strike));
    shoot_after(stage, 0.17, paths);
}

fn stepped(joint: &str, keys: &[(f32, Vec3)]) -> AnimationClip {
    let (mut clip, keys) = (
        AnimationClip::default(),
        SteppedKeyframeCurve::new(keys.to_vec()).unwrap(),
    );
    clip.add_curve_to_target(
        target(joint),
        AnimatableCurve::new(animated_field!(Transform::translation), keys),
    );
    clip
}

fn take_time(stage: &mut Stage, seconds: f32) {
    stage.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_secs_f32(
        seconds,
    )));
}

/// A chain of so many joints, with a skinned cube on every tenth and a rigid one at its end.
fn snakes(stage: &mut Stage, joints: usize) -> (Kind, Band) {
    let (mut clip, name) = (AnimationClip::default(), |index: usize| {
        target(&index.to_string())
    });
    for index in 0..joints {
        let keys = AnimatableKeyframeCurve::new([
            (0.0, Quat::IDENTITY),
            (1.0, Quat::from_rotation_z(4.0 / joints as f32)),
        ]);
        clip.add_curve_to_target(
            name(index),
            AnimatableCurve::new(animated_field!(Transform::rotation), keys.unwrap()),
        );
    }
    let cube = |joint| {
        let cube = Mesh::from(Cuboid::from_length(0.1));
        let joints = VertexAttributeValues::Uint16x4(vec![[joint, 0, 0, 0]; 24]);
        (cube.with_inserted_attribute(Mesh::ATTRIBUTE_JOINT_INDEX, joints))
            .with_inserted_attribute(Mesh::ATTRIBUTE_JOINT_WEIGHT, vec![[1.0, 0.0, 0.0, 0.0]; 24])
    };
    let skinned = joints.div_ceil(10);
    let body = (0..skinned as u16)
        .map(cube)
        .reduce(|mut all, it| all.merge(&it).map(|()| all).unwrap());
    let (body, head, paint) = (
        stage.mesh(body.unwrap()),
        stage.mesh(Sphere::new(0.15)),
        stage.color(Srgba::RED),
    );
    let inverse_bindposes: Handle<SkinnedMeshInverseBindposes> =
        stage.add_asset(vec![Mat4::IDENTITY; skinned]);
    let kind = folded(stage, move |root| {
        let mut chain = vec![root.insert(Visibility::default()).id()];
        root.world_scope(|world| {
            for index in 0..joints {
                let step = (
                    Transform::from_xyz(0.0, 2.0 / joints as f32, 0.0),
                    Visibility::default(),
                );
                chain.push(
                    world
                        .spawn((
                            step,
                            name(index),
                            AnimatedBy(chain[0]),
                            ChildOf(chain[index]),
                        ))
                        .id(),
                );
            }
            let skin = SkinnedMesh {
                inverse_bindposes: inverse_bindposes.clone(),
                joints: chain[1..].iter().step_by(10).copied().collect(),
            };
            world.spawn((body.clone(), paint.clone(), skin, ChildOf(chain[0])));
            world.spawn((head.clone(), paint.clone(), ChildOf(chain[joints])));
        });
    });
    let clip = stage.add_asset(clip);
    (kind, Band::new(stage, &[&clip]))
}

picture_tests! {
    fn a_masked_graph_plays_and_uploads_nothing(stage) {
        play_masked(stage, grouped(24));
        take_time(stage, 0.003);
        (0..2).for_each(|_| stage.app.update());
        assert!(stage.get_resource::<InstancingStats>().is_none_or(|it| it.uploaded_bytes == 0));
    }

    fn random_graphs_play_and_leave_their_pose_behind(stage) {
        let kind = knights(stage, |_, _| {}).0;
        let all = twelve(stage, &kind);
        for round in 0..3 {
            for (seed, knight) in (round * 12..).zip(all.chunks(1)) {
                let graph = random_graph(stage, seed, random_clip);
                play(stage, knight, graph);
            }
            shoot_after(stage, 0.113, grouped(24));
        }
        steer(stage, &all, |player| _ = player.stop_all());
        all.iter().for_each(|&it| stage.get_mut::<Transform>(it).unwrap().rotate_y(0.5));
        shoot_after(stage, 0.1, grouped(24));
    }

    fn a_graph_that_is_too_deep_for_the_gpu_is_posed_by_the_cpu(stage) {
        let (kind, mut graph) = (knights(stage, |_, _| {}).0, AnimationGraph::new());
        let (all, mut parent, mut nodes) = (twelve(stage, &kind), graph.root, Vec::new());
        for clip in Knight::clips().into_iter().cycle().take(20) {
            nodes.push(graph.add_clip(clip, 1.0, parent));
            parent = if nodes.len() % 3 == 0 { graph.add_blend(3.0, parent) } else { parent };
        }
        play(stage, &all, (graph, nodes));
        [0.2, 0.13].into_iter().for_each(|it| shoot_after(stage, it, grouped(24)));
    }

    fn changing_weights_have_motion_vectors(stage) {
        show(stage, Custom::MOTION);
        let (kind, graph) = (knights(stage, |_, _| {}).0, Knight::new(stage).masked_graph());
        let (all, fall) = (twelve(stage, &kind), graph.1[1]);
        play(stage, &all, graph);
        shoot_after(stage, 0.3, grouped(24));
        advance(stage, 0.05);
        steer(stage, &all, |player| _ = player.play(fall).set_weight(3.0));
        stage.shoot_next_frame(grouped(24));
    }

    fn stepped_keys_are_never_between_two(stage) {
        let clip = stepped("hips", &[(0.0, Vec3::Y), (0.204, Vec3::ONE), (0.5, Vec3::Y * 2.0), (1.0, Vec3::Y)]);
        let (kind, clip) = (knights(stage, |_, _| {}).0, stage.add_asset(clip));
        let all = twelve(stage, &kind);
        let (graph, node) = AnimationGraph::from_clip(clip);
        play(stage, &all, (graph, vec![node]));
        for (index, knight) in all.chunks(1).enumerate() {
            let time = [0.201, 0.203, 0.205, 0.207, 0.495, 0.5][index % 6];
            steer(stage, knight, |player| _ = player.play(node).set_seek_time(time).pause());
        }
        shoot_after(stage, 0.1, grouped(24));
    }

    fn the_first_frame_of_a_clip_has_its_pose(stage) {
        let (kind, band) = knights(stage, |_, _| {});
        let all = twelve(stage, &kind);
        stage.shoot(grouped(24));
        advance(stage, 0.2);
        band.start(stage, &all, 2);
        stage.shoot_next_frame(grouped(24));
    }

    fn a_bone_without_keys_in_the_new_clip_stays(stage) {
        let kind = knights(stage, |_, _| {}).0;
        let (all, hop) = (twelve(stage, &kind), stage.add_asset(stepped("hips", &[(0.0, Vec3::Y * 1.5), (1.0, Vec3::Y)])));
        let band = Band::new(stage, &[&Knight::clips()[1], &hop]);
        band.start(stage, &all, 0);
        shoot_after(stage, 0.2, grouped(24));
        band.fade_to(stage, &all, 1);
        [0.15, 0.3].into_iter().for_each(|it| shoot_after(stage, it, grouped(24)));
    }

    fn a_blended_part_is_sorted_by_where_its_bone_has_it(stage) {
        let (pane, red, blue) = (stage.mesh(Cuboid::new(0.8, 1.5, 0.05)), stage.color(Srgba::RED.with_alpha(0.8)), stage.color(Srgba::BLUE.with_alpha(0.8)));
        let kind = folded(stage, move |root| {
            let hinge = (Transform::from_xyz(0.0, 0.0, -0.5), Visibility::default(), target("hinge"), AnimatedBy(root.id()));
            let door = (pane.clone(), blue.clone(), Transform::from_xyz(0.2, 0.7, 0.0));
            root.insert(Visibility::default()).with_child((pane.clone(), red.clone(), Transform::from_xyz(0.0, 0.7, 0.0)));
            root.with_child((hinge, children![door]));
        });
        let clip = stage.add_asset(stepped("hinge", &[(0.0, Vec3::Z * 0.5), (1.0, Vec3::ZERO)]));
        let all = Vec::from_iter((0..12).map(|it| stage.place(&kind, place(it).with_rotation(Quat::IDENTITY))));
        Band::new(stage, &[&clip]).start(stage, &all, 0);
        shoot_after(stage, 0.1, grouped(24));
    }

    fn rigs_of_any_size_are_posed(stage) {
        for (joints, spots) in [(1, 0..2), (63, 2..5), (127, 5..7), (128, 7..9), (400, 9..12)] {
            let (kind, band) = snakes(stage, joints);
            let all = Vec::from_iter(spots.map(|it| stage.place(&kind, place(it).with_rotation(Quat::IDENTITY))));
            band.start(stage, &all, 0);
        }
        shoot_after(stage, 0.2, grouped(24));
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_graph_plays_on_a_driver_that_bevy_distrusts() {
    compare_with("graph.distrusted", Device::adapter(), distrust, |stage| {
        play_masked(stage, fallen_back(24))
    });
}

/// The poses of 900 knights take five such bindings, and ten with motion vectors.
#[test]
#[ignore = "needs a Vulkan driver"]
fn poses_that_outgrow_a_binding_are_all_drawn() {
    for has_motion_vectors in [false, true] {
        let render = |instanced: bool| {
            let limits = wgpu::Limits {
                max_storage_buffer_binding_size: if instanced { 320 << 10 } else { 128 << 20 },
                ..default()
            };
            let mut stage = Stage::new(
                device(WgpuSettingsPriority::WebGPU, limits),
                instanced,
                |_| {},
            );
            if has_motion_vectors {
                show(&mut stage, Custom::MOTION);
            }
            let glass = stage.color(Srgba::BLUE.with_alpha(0.7));
            let (kind, band) = knights(&mut stage, move |world, [_, sword]| {
                _ = world.entity_mut(sword).insert(glass.clone())
            });
            let at = |index: usize| {
                Transform::from_xyz(
                    (index % 30) as f32 * 0.25 - 4.0,
                    0.0,
                    (index / 30) as f32 * 0.251 - 3.0,
                )
            };
            let all = Vec::from_iter(
                (0..900).map(|it| stage.place(&kind, at(it).with_scale(Vec3::splat(0.3)))),
            );
            band.start(&mut stage, &all, 1);
            stage.shoot(grouped(1800));
            shoot_after(&mut stage, 0.2, grouped(1800));
            harness::capture(&stage.app)
        };
        assert_alike(
            &format!("shelves.{has_motion_vectors}"),
            &render(true),
            &render(false),
        );
    }
}
