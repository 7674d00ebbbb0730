//! Folded instances that play clips, against Bevy's own skinning at the same times.

use std::{path::Path, time::Duration};

use bevy::{
    animation::{AnimatedBy, animated_field},
    asset::io::embedded::EmbeddedAssetRegistry,
    core_pipeline::prepass::{DeferredPrepass, DepthPrepass},
    pbr::{DefaultOpaqueRendererMethod, ExtendedMaterial},
    prelude::*,
    render::{
        occlusion_culling::OcclusionCulling,
        settings::{WgpuSettings, WgpuSettingsPriority},
    },
    time::TimeUpdateStrategy,
};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use harness::{Device, finish_preparing};
use scenes::{
    knight::{Knight, SWORD_HAND, target},
    model::Model,
};

use super::{
    devices::{distrust, lose_device, recover},
    materials::{Custom, Stripes},
    passes::show,
    stage::*,
    swarms::Members,
};

/// Plays clips on instances, or with Bevy's player on the stock entities that stand for them.
pub struct Band {
    clips: Vec<Handle<AnimationClip>>,
    graph: (AnimationGraphHandle, Vec<AnimationNodeIndex>),
}

impl Band {
    /// Time stands still until [`advance`] is called.
    pub fn new(stage: &mut Stage, clips: &[&Handle<AnimationClip>]) -> Self {
        stage.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::ZERO));
        let clips: Vec<_> = clips.iter().map(|&clip| clip.clone()).collect();
        let (graph, nodes) = AnimationGraph::from_clips(clips.clone());
        let graph = (AnimationGraphHandle(stage.add_asset(graph)), nodes);
        Self { clips, graph }
    }

    fn player(&self, clip: usize, index: usize) -> ClipPlayer {
        let (speed, offset) = (0.5 + (index % 4) as f32 * 0.4, index as f32 * 0.0613 % 0.7);
        ClipPlayer::new(self.clips[clip].clone())
            .with_speed(speed)
            .with_offset(offset)
    }

    /// Each has a speed and an offset of its own. On the stock stage, `entities` get Bevy's player.
    pub fn start(&self, stage: &mut Stage, entities: &[Entity], clip: usize) {
        for (index, &entity) in entities.iter().enumerate() {
            let ours = self.player(clip, index);
            if stage.instanced {
                stage.set(entity, ours);
                continue;
            }
            let (mut player, mut transitions) =
                (AnimationPlayer::default(), AnimationTransitions::new());
            let active = transitions.play(&mut player, self.graph.1[clip], Duration::ZERO);
            (active.repeat().set_speed(ours.speed()))
                .set_seek_time(ours.seek_time(stage.resource()));
            stage.set(entity, (player, transitions, self.graph.0.clone()));
        }
    }

    pub fn fade_to(&self, stage: &mut Stage, entities: &[Entity], clip: usize) {
        const FADE: Duration = Duration::from_millis(400);
        for &entity in entities {
            if let Some(mut player) = stage.get_mut::<ClipPlayer>(entity) {
                player
                    .play(self.clips[clip].clone(), FADE)
                    .set_speed(1.0)
                    .set_once(true);
            } else {
                let mut query = stage.query::<(&mut AnimationTransitions, &mut AnimationPlayer)>();
                let (mut transitions, mut player) = query.get_mut(stage, entity).unwrap();
                transitions.play(&mut player, self.graph.1[clip], FADE);
            }
        }
    }
}

/// Bakes what is new. Then the next frame alone takes so long.
pub fn advance(stage: &mut Stage, seconds: f32) {
    (0..3).for_each(|_| stage.app.update());
    if stage.instanced {
        finish_preparing(&mut stage.app);
    }
    let step = Duration::from_secs_f32(seconds);
    stage.resource_mut::<Time<Virtual>>().set_max_delta(step);
    stage.resource_mut::<Time<Fixed>>().set_timestep(step);
    stage.insert_resource(TimeUpdateStrategy::ManualDuration(step));
}

#[track_caller]
pub fn shoot_after(stage: &mut Stage, seconds: f32, paths: Paths) {
    advance(stage, seconds);
    stage.shoot_next_frame(paths);
    stage.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::ZERO));
}

pub fn folded(stage: &mut Stage, build: impl Fn(&mut EntityWorldMut) + 'static) -> Kind {
    let kind = stage.kind_with(build);
    kind.prefab.iter().for_each(|&it| stage.set(it, Folded));
    kind
}

pub fn place(index: usize) -> Transform {
    let at = spot(index).translation.with_y(0.0) + Vec3::Z * 1.5;
    Transform::from_translation(at)
        .with_rotation(Quat::from_rotation_y(index as f32))
        .with_scale(Vec3::splat(1.3))
}

/// Knights whose body and sword `dress` may change.
pub fn knights(
    stage: &mut Stage,
    dress: impl Fn(&mut World, [Entity; 2]) + 'static,
) -> (Kind, Band) {
    let knight = Knight::new(stage);
    let band = Band::new(stage, &[&knight.walk, &knight.strike, &knight.fall]);
    let kind = folded(stage, move |root| {
        let parts = knight.build(root);
        root.world_scope(|world| dress(world, parts));
    });
    (kind, band)
}

pub fn twelve(stage: &mut Stage, kind: &Kind) -> Vec<Entity> {
    (0..12)
        .map(|index| stage.place(kind, place(index)))
        .collect()
}

/// At rest, walking, in a cross-fade, and fallen.
fn play(stage: &mut Stage, paths: Paths) {
    let (kind, band) = knights(stage, |_, _| {});
    let all = twelve(stage, &kind);
    stage.shoot(paths);
    band.start(stage, &all, 0);
    shoot_after(stage, 0.2137, paths);
    band.fade_to(stage, &all[..6], 1);
    band.fade_to(stage, &all[6..], 2);
    shoot_after(stage, 0.19, paths);
    shoot_after(stage, 3.0, paths);
}

fn play_swarm(stage: &mut Stage, paths: fn(usize) -> Paths) {
    let (kind, band) = knights(stage, |_, _| {});
    let mut swarm = Members::new(stage, kind);
    swarm.push(stage, (0..12).map(place));
    if stage.instanced {
        (0..10).for_each(|index| swarm.set(stage, index, band.player(1, index)));
    } else {
        let members = stage.placed.clone();
        band.start(stage, &members[..10], 1);
    }
    shoot_after(stage, 0.31, paths(24));
    [0, 3]
        .into_iter()
        .for_each(|index| swarm.remove(stage, index));
    shoot_after(stage, 0.27, paths(20));
}

/// A tower with sails, which turn and pulse.
fn windmills(stage: &mut Stage, sails: usize) -> (Kind, Band) {
    let mut clip = AnimationClip::default();
    let turns = AnimatableKeyframeCurve::new(
        (0..=4).map(|key| (key as f32 * 0.25, Quat::from_rotation_z(key as f32 * 1.5))),
    );
    let sizes = AnimatableKeyframeCurve::new([(0.0, Vec3::ONE), (1.0, Vec3::new(1.6, 0.7, 1.0))]);
    clip.add_curve_to_target(
        target("hub"),
        AnimatableCurve::new(animated_field!(Transform::rotation), turns.unwrap()),
    );
    clip.add_curve_to_target(
        target("hub"),
        AnimatableCurve::new(animated_field!(Transform::scale), sizes.unwrap()),
    );
    let clip = stage.add_asset(clip);
    let tower = (
        stage.mesh(Cuboid::new(0.3, 2.0, 0.3)),
        stage.color(Srgba::RED),
    );
    let sail = (
        stage.mesh(Cuboid::new(0.5, 0.06, 0.05)),
        stage.color(Srgba::BLUE),
    );
    let kind = folded(stage, move |root| {
        let hub = (
            Transform::from_xyz(0.0, 1.0, 0.3),
            Visibility::default(),
            target("hub"),
            AnimatedBy(root.id()),
        );
        root.insert(tower.clone()).with_children(|root| {
            let mut hub = root.spawn(hub);
            for index in 0..sails {
                let turn = Transform::from_rotation(Quat::from_rotation_z(index as f32 * 1.57));
                hub.with_child((
                    sail.clone(),
                    turn * Transform::from_xyz(0.4, 0.0, index as f32 * 0.01),
                ));
            }
        });
    });
    (kind, Band::new(stage, &[&clip]))
}

picture_tests! {
    fn knights_rest_walk_cross_fade_and_fall(stage) {
        play(stage, grouped(24));
        assert!(stage.get_resource::<InstancingStats>().is_none_or(|it| it.uploaded_bytes == 0));
    }

    fn knights_in_a_deferred_view_with_occlusion_culling(stage) {
        let camera = stage.camera;
        stage.insert_resource(DefaultOpaqueRendererMethod::deferred());
        stage.set(camera, (DepthPrepass, DeferredPrepass, OcclusionCulling));
        play(stage, grouped(24));
    }

    fn poses_have_motion_vectors(stage) {
        show(stage, Custom::MOTION);
        let (kind, band) = knights(stage, |_, _| {});
        let all = twelve(stage, &kind);
        band.start(stage, &all, 1);
        shoot_after(stage, 0.15, grouped(24));
        advance(stage, 0.1);
        all[..6].iter().for_each(|&it| stage.get_mut::<Transform>(it).unwrap().translation.x += 0.3);
        stage.shoot_next_frame(grouped(24));
    }

    fn knights_are_tinted_faded_and_may_have_any_material(stage) {
        let striped = stage.material(ExtendedMaterial { base: StandardMaterial::default(), extension: Stripes::RED });
        let (kind, band) = knights(stage, move |world, [_, sword]| {
            world.entity_mut(sword).remove::<MeshMaterial3d<StandardMaterial>>().insert(striped.clone());
        });
        let all = twelve(stage, &kind);
        band.start(stage, &all, 0);
        for (index, &knight) in all.iter().enumerate() {
            stage.set(knight, Tint(Color::hsla(index as f32 * 30.0, 1.0, 0.5, if index % 2 == 0 { 0.6 } else { 1.0 })));
        }
        (0..4).for_each(|_| stage.app.update());
        if stage.instanced {
            finish_preparing(&mut stage.app);
        }
        stage.shoot_tinted(grouped(24));
    }

    fn a_torch_follows_its_bone_and_the_rest_stays_folded(stage) {
        let sun = stage.sun;
        stage.despawn(sun);
        let (kind, band) = knights(stage, |world, [_, sword]| {
            let hand = world.get::<ChildOf>(sword).unwrap().clone();
            world.spawn((PointLight { intensity: 30_000.0, range: 4.0, ..default() }, Transform::from_xyz(0.0, 0.0, 0.4), hand));
        });
        let all: Vec<Entity> = [1, 3, 8].map(|index| stage.place(&kind, place(index))).into();
        band.start(stage, &all, 1);
        shoot_after(stage, 0.2, grouped(6));
        shoot_after(stage, 0.4, grouped(6));
        assert_eq!(stage.lookup(all[0], &format!("{SWORD_HAND}/sword")).is_none(), stage.instanced);
    }

    fn unfolding_and_folding_change_no_pixel(stage) {
        let (kind, band) = knights(stage, |_, _| {});
        let all = twelve(stage, &kind);
        band.start(stage, &all, 1);
        shoot_after(stage, 0.1, grouped(24));
        for (unfolds, paths) in [(true, Paths { grouped: 18, fallen_back: 6 }), (false, grouped(24))] {
            advance(stage, 0.23);
            for &knight in &all[..6 * usize::from(stage.instanced)] {
                let mut knight = stage.entity_mut(knight);
                if unfolds { knight.unfold() } else { knight.fold() };
            }
            stage.shoot_next_frame(paths);
            stage.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::ZERO));
        }
    }

    fn swarm_members_play_clips(stage) {
        play_swarm(stage, grouped);
    }

    fn rigid_parts_turn_in_small_and_large_models(stage) {
        for (sails, spots) in [(4, 0..6), (40, 6..12)] {
            let (kind, band) = windmills(stage, sails);
            let all: Vec<Entity> = spots.map(|index| stage.place(&kind, place(index))).collect();
            band.start(stage, &all, 0);
        }
        for seconds in [0.13, 0.4] {
            shoot_after(stage, seconds, grouped(6 * 5 + 6 * 41));
        }
    }

    fn bounds_cover_the_whole_clip(stage) {
        let mut clip = AnimationClip::default();
        let way = AnimatableKeyframeCurve::new([(0.0, Vec3::Y), (2.0, Vec3::new(-60.0, 1.0, 0.0))]).unwrap();
        clip.add_curve_to_target(target("hips"), AnimatableCurve::new(animated_field!(Transform::translation), way));
        let (kind, clip) = (knights(stage, |_, _| {}).0, stage.add_asset(clip));
        let all = [stage.place(&kind, Transform::from_xyz(60.0, 0.0, 3.0).with_scale(Vec3::splat(2.0)))];
        Band::new(stage, &[&clip]).start(stage, &all, 0);
        shoot_after(stage, 2.0, grouped(2));
    }

    fn nested_knights_rest_in_a_folded_square(stage) {
        let (statue, _) = knights(stage, |_, _| {});
        let square = folded(stage, move |root| {
            let id = root.insert(Visibility::default()).id();
            root.world_scope(|world| (0..3).for_each(|index| statue.make(&mut world.spawn((place(index), ChildOf(id))))));
        });
        [0.0, -3.0].into_iter().for_each(|z| _ = stage.place(&square, Transform::from_xyz(2.0, 0.0, z)));
        stage.shoot(grouped(12));
    }

    fn poses_are_exact_after_days_and_come_back_on_a_new_device(stage) {
        let (kind, band) = knights(stage, |_, _| {});
        let all = twelve(stage, &kind);
        band.start(stage, &all, 0);
        if stage.instanced {
            // The clip lasts a second. At half its speed, an even number of those is whole loops.
            all.iter().for_each(|&it| _ = stage.get_mut::<ClipPlayer>(it).unwrap().set_speed(0.5));
            advance(stage, 864_000.0);
            stage.app.update();
            stage.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::ZERO));
        }
        shoot_after(stage, 1e-6, grouped(24));
        lose_device(stage, all[0], recover);
        stage.shoot(grouped(24));
    }

    fn a_gltf_plays_its_clip(stage) {
        let mut model = Model::default();
        let rig = model.add_node(None, "rig", Vec3::ZERO);
        let (bone, skin) = (model.add_node(Some(rig), "bone", Vec3::Z * 0.6), model.add_box(Some(rig), "skin", Vec3::ZERO, Srgba::BLUE));
        model.add_box(Some(bone), "hat", Vec3::Y * 0.5, Srgba::RED);
        model.add_skin(skin, bone);
        play_file(stage, model.glb(), (1, 1.0), grouped(24));
    }
}

/// Plays each of so many clips of a `.glb`, which is shown at a scale.
fn play_file(stage: &mut Stage, glb: Vec<u8>, (clips, scale): (usize, f32), paths: Paths) {
    (stage.resource::<EmbeddedAssetRegistry>()).insert_asset(default(), Path::new("cast.glb"), glb);
    let server = stage.resource::<AssetServer>().clone();
    let scene: Handle<WorldAsset> = server.load("embedded://cast.glb#Scene0");
    let load = |index| server.load(format!("embedded://cast.glb#Animation{index}"));
    let handles: Vec<Handle<AnimationClip>> = (0..clips).map(load).collect();
    let band = Band::new(stage, &handles.iter().collect::<Vec<_>>());
    let source = || PrefabSource(server.add(scene.clone().into()));
    let prefab = (stage.instanced).then(|| stage.spawn((Prefab, Folded, source())).id());
    for index in 0..12 {
        let mut entity = stage.spawn(place(index).with_scale(Vec3::splat(scale)));
        match prefab {
            Some(prefab) => entity.insert(IsA(prefab)),
            None => entity.insert(WorldAssetRoot(scene.clone())),
        };
        let entity = entity.id();
        stage.placed.push(entity);
    }
    // Instances get their players before anything has been loaded.
    let mut players = stage.placed.clone();
    if stage.instanced {
        band.start(stage, &players, 0);
    }
    while !server.is_loaded_with_dependencies(&scene)
        || !handles.iter().all(|it| server.is_loaded(it))
    {
        stage.app.update();
    }
    (0..3).for_each(|_| stage.app.update());
    if !stage.instanced {
        let mut all = stage.query_filtered::<Entity, With<AnimationPlayer>>();
        let all: Vec<Entity> = all.iter(stage).collect();
        for root in &mut players {
            *root = *all
                .iter()
                .find(|&&it| crate::fixture::root_of(stage, it) == *root)
                .unwrap();
        }
    }
    for clip in 0..clips {
        if clip > 0 || !stage.instanced {
            band.start(stage, &players, clip);
        }
        shoot_after(stage, 0.317, paths);
    }
    assert!(!stage.instanced || stage.get::<Children>(players[0]).is_none());
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn clips_play_on_a_driver_that_bevy_distrusts() {
    compare_with("knights.distrusted", Device::adapter(), distrust, |stage| {
        play(stage, fallen_back(24));
    });
    compare_with(
        "knights.swarm.distrusted",
        Device::adapter(),
        distrust,
        |stage| {
            play_swarm(stage, fallen_back);
        },
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn clips_play_on_webgpu() {
    let settings = WgpuSettings {
        priority: WgpuSettingsPriority::WebGPU,
        ..default()
    };
    compare(
        "knights.webgpu",
        Device::Adapter(Box::new(settings)),
        |stage| play(stage, grouped(24)),
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn clips_play_on_webgl2() {
    // Bevy remembers for the whole process whether its first device had storage buffers.
    if !crate::process::is_alone() {
        return crate::process::run_alone();
    }
    compare("knights.webgl2", super::devices::webgl2(), |stage| {
        play(stage, fallen_back(24))
    });
}
