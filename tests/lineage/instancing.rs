//! Instanced rendering as far as the CPU sees it, on wgpu's noop device.

use bevy::{camera::visibility::VisibilityRange, mesh::VertexAttributeValues, prelude::*};
use bevy_lineage::{
    instancing::{InstancingProxy, InstancingStats},
    prelude::*,
};
use harness::{Device, Offscreen};
use scenes::{Build, traffic::TrafficPlugin};

use crate::{fixture::*, logs};

const BYTES_PER_UPDATE: usize = 64;

pub fn rendering(setup: impl FnOnce(&mut App)) -> Game {
    logs::install();
    let app = Offscreen {
        device: Device::Noop,
        size: UVec2::splat(100),
        lineage: true,
    }
    .build(|app| setup(app.add_plugins(logs::watch)));
    Game { app }
}

/// A game whose camera looks down the z axis, and a prefab whose part `body` is a cube.
pub fn with_crates(setup: impl FnOnce(&mut App)) -> (Game, Entity) {
    let mut game = rendering(setup);
    let mesh = game.resource_mut::<Assets<Mesh>>().add(Cuboid::default());
    let material = game
        .resource_mut::<Assets<StandardMaterial>>()
        .add(Color::WHITE);
    let prefab = game.prefab((Instanced, Transform::default(), Visibility::default()));
    game.child(prefab, "body", (Mesh3d(mesh), MeshMaterial3d(material)));
    game.add((Camera3d::default(), Transform::from_xyz(0.0, 0.0, 10.0)));
    (game, prefab)
}

/// A mesh that falls back, since it has joints.
pub fn jointed_cube(game: &mut Game) -> Mesh3d {
    let joints = VertexAttributeValues::Uint16x4(vec![[0; 4]; 24]);
    let mesh =
        Mesh::from(Cuboid::default()).with_inserted_attribute(Mesh::ATTRIBUTE_JOINT_INDEX, joints);
    Mesh3d(game.add_asset(mesh))
}

pub fn next_frame(game: &mut Game) -> InstancingStats {
    game.update();
    assert!(game.app.should_exit().is_none(), "the renderer failed");
    *game.resource()
}

#[test]
fn instances_share_their_mesh_and_no_entity_has_one() {
    let (mut game, prefab) = with_crates(|_| {});
    let variant = game.prefab(IsA(prefab));
    let instance = game.spawn_instances(variant, [(); 50])[0];
    game.update();

    let (body, part) = (game.at(instance, "body"), game.at(prefab, "body"));
    assert_eq!(game.seen::<Mesh3d>(body), game.own(part));
    assert!(
        game.seen::<MeshMaterial3d<StandardMaterial>>(body)
            .is_some()
    );
    assert_eq!(game.query::<&Mesh3d>().iter(&game).count(), 0);
}

#[test]
fn a_fading_range_has_a_proxy_that_comes_back_and_goes_with_its_group() {
    let (mut game, prefab) = with_crates(|_| {});
    let fading = VisibilityRange {
        end_margin: 10.0..20.0,
        ..default()
    };
    game.set(game.at(prefab, "body"), fading);
    let instance = game.add(IsA(prefab));
    let proxies = |game: &mut Game| -> Vec<Entity> {
        game.update();
        game.query_filtered::<Entity, With<InstancingProxy>>()
            .iter(game)
            .collect()
    };
    let [proxy] = proxies(&mut game)[..] else {
        panic!("there is one proxy");
    };
    game.despawn(proxy);
    assert_eq!(proxies(&mut game).len(), 1);
    game.despawn(instance);
    assert_eq!(proxies(&mut game), []);
}

#[test]
fn prefabs_are_never_drawn() {
    let (mut game, _) = with_crates(|_| {});
    (0..3).for_each(|_| assert_eq!(next_frame(&mut game), default()));
    assert_eq!(game.query::<&Mesh3d>().iter(&game).count(), 0);
}

#[test]
fn instanced_can_be_switched_on_a_live_prefab() {
    let (mut game, prefab) = with_crates(|_| {});
    let instance = game.add(IsA(prefab));
    let body = game.at(instance, "body");
    for instanced in [false, true] {
        match instanced {
            true => game.set(prefab, Instanced),
            false => game.unset::<Instanced>(prefab),
        }
        game.refresh_instances(prefab);
        assert_eq!(
            (
                next_frame(&mut game).instances,
                game.own::<Mesh3d>(body).is_none()
            ),
            (usize::from(instanced), instanced)
        );
    }
}

#[test]
fn traffic_has_one_draw_for_each_pipeline_and_view() {
    let mut game = rendering(|app| {
        _ = app.add_plugins(TrafficPlugin {
            build: Build::Prefabs,
            scale: 0.1,
        })
    });
    (0..4).for_each(|_| game.update());
    let stats = next_frame(&mut game);
    // Three pipelines, for a camera and four shadow cascades.
    assert_eq!(
        (stats.groups, stats.draws, stats.fallbacks),
        (170, 3 * 5, 0)
    );
    assert_eq!(
        stats.uploaded_bytes,
        256 * 16 * 5 * BYTES_PER_UPDATE,
        "only the cars' meshes move"
    );
}

#[test]
fn a_still_group_uploads_nothing_and_a_stirring_one_what_moved() {
    let (mut game, prefab) = with_crates(|_| {});
    let roots = game.spawn_instances(prefab, [(); 10_000]);
    (0..3).for_each(|_| game.update());
    assert_eq!(next_frame(&mut game).uploaded_bytes, 0);

    roots
        .iter()
        .step_by(100)
        .for_each(|&root| game.set(root, Transform::from_xyz(1.0, 0.0, 0.0)));
    assert_eq!(next_frame(&mut game).uploaded_bytes, 100 * BYTES_PER_UPDATE);
    game.despawn(roots[17]);
    assert_eq!(next_frame(&mut game).uploaded_bytes, 0);
}

#[test]
fn gpu_memory_and_assets_return_when_groups_go() {
    let (mut game, prefab) = with_crates(|_| {});
    let roots = game.spawn_instances(prefab, [(); 10_000]);
    (0..3).for_each(|_| game.update());
    let full = next_frame(&mut game).gpu_bytes;

    // The survivors are spread over all the slots.
    roots
        .iter()
        .enumerate()
        .filter(|(index, _)| index % 100 != 99)
        .for_each(|(_, &root)| _ = game.despawn(root));
    (0..3).for_each(|_| game.update());
    let thinned = next_frame(&mut game);
    assert_eq!(thinned.instances, 100);
    assert!(
        thinned.gpu_bytes < full / 20,
        "{} of {full}",
        thinned.gpu_bytes
    );

    let mesh = game.get::<Mesh3d>(game.at(prefab, "body")).unwrap().id();
    game.despawn_with_instances(prefab);
    (0..3).for_each(|_| game.update());
    assert!(next_frame(&mut game).gpu_bytes < 1000);
    assert!(!game.resource::<Assets<Mesh>>().contains(mesh));
}

#[test]
fn a_ray_cast_names_the_nearest_visible_part() {
    let (mut game, prefab) = with_crates(|_| {});
    let [hidden, near, far, _] = [(0.0, 4.0), (0.0, 2.0), (0.0, 0.0), (3.0, 6.0)]
        .map(|(x, z)| game.add((IsA(prefab), Transform::from_xyz(x, 0.0, z))));
    game.set(hidden, Visibility::Hidden);
    game.update();

    let hits = game.run(|mut ray_cast: InstanceRayCast| {
        let ray = Ray3d::new(Vec3::new(0.1, 0.2, 10.0), Dir3::NEG_Z);
        [default(), MeshRayCastSettings::default().never_early_exit()].map(|settings| {
            ray_cast
                .cast_ray(ray, &settings)
                .iter()
                .map(|(entity, hit)| (*entity, hit.distance))
                .collect::<Vec<_>>()
        })
    });
    let [near, far] = [near, far].map(|root| game.at(root, "body"));
    assert_eq!(hits, [vec![(near, 7.5)], vec![(near, 7.5), (far, 9.5)]]);
}

#[test]
fn an_instance_that_falls_back_loses_its_mesh_with_its_base() {
    let (mut game, _) = with_crates(|_| {});
    let look = (
        jointed_cube(&mut game),
        MeshMaterial3d::<StandardMaterial>::default(),
    );
    let prefab = game.prefab((Instanced, look));
    let instance = game.add(IsA(prefab));
    (0..3).for_each(|_| game.update());
    assert!(game.own::<Mesh3d>(instance).is_some());
    game.unset::<IsA>(instance);
    game.update();
    assert_eq!(game.own::<Mesh3d>(instance), None);
}

#[test]
fn clips_are_baked_ahead_in_the_background() {
    let (mut game, _) = with_crates(|_| {});
    let knight = scenes::knight::Knight::new(&mut game);
    let mut long = (game.resource::<Assets<AnimationClip>>().get(&knight.walk))
        .unwrap()
        .clone();
    long.set_duration(60.0);
    let (long, prefab) = (game.add_asset(long), game.prefab(Folded));
    knight.build(&mut game.entity_mut(prefab));
    game.add((IsA(prefab), ClipPlayer::new(knight.walk)));
    (0..5).for_each(|_| game.update());
    let before = next_frame(&mut game);
    game.add(BakeClips(vec![long]));
    assert_eq!((before.baking, next_frame(&mut game).baking), (0, 1));
    while next_frame(&mut game).baking > 0 {}
    (0..3).for_each(|_| game.update());
    assert!(next_frame(&mut game).gpu_bytes > before.gpu_bytes + 2_000_000);
}
