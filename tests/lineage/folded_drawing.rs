//! What the renderer does for folded instances, on wgpu's noop device.

use bevy::{camera::visibility::RenderLayers, log::Level, prelude::*};
use bevy_lineage::prelude::*;
use scenes::{
    Build,
    metropolis::{Debris, MetropolisPlugin},
};

use crate::{
    fixture::*,
    instancing::{jointed_cube, next_frame, rendering, with_crates},
    logs,
};

/// A crate with a lid, which is two meshes.
fn with_folded_crates() -> (Game, Entity) {
    let (mut game, prefab) = with_crates(|_| {});
    let body = game.at(prefab, "body");
    let look: (Mesh3d, MeshMaterial3d<StandardMaterial>) =
        (game.own(body).unwrap(), game.own(body).unwrap());
    game.child(prefab, "lid", (look, Transform::from_xyz(0.0, 2.0, 0.0)));
    game.set(prefab, Folded);
    (game, prefab)
}

#[test]
fn an_instance_uploads_one_transform_for_all_its_meshes() {
    let (mut game, prefab) = with_folded_crates();
    game.update();
    game.spawn_instances(prefab, [(); 100]);
    let stats = next_frame(&mut game);
    assert_eq!((stats.instances, stats.uploaded_bytes), (200, 100 * 64));
}

#[test]
fn editing_a_folded_part_uploads_no_instance() {
    let (mut game, prefab) = with_folded_crates();
    game.spawn_instances(prefab, [(); 500]);
    (0..3).for_each(|_| game.update());
    let (lid, red) = (
        game.at(prefab, "lid"),
        game.add_asset::<StandardMaterial>(Color::BLACK),
    );
    let after = |game: &mut Game| {
        let stats = next_frame(game);
        // The view's lists change. The instances would take 32,000 bytes.
        assert!(stats.uploaded_bytes < 1024);
        (stats.instances, stats.groups)
    };

    game.get_mut::<Transform>(lid).unwrap().translation.y = 50.0;
    assert_eq!(after(&mut game), (1000, 1));
    game.set(lid, MeshMaterial3d(red.clone()));
    assert_eq!(after(&mut game), (1000, 2));
    game.set(lid, Visibility::Hidden);
    assert_eq!(after(&mut game).0, 500);
    game.set(lid, Visibility::Visible);
    assert_eq!(after(&mut game).0, 1000);
    let loading = Mesh3d(game.resource::<Assets<Mesh>>().reserve_handle());
    game.child(prefab, "handle", (loading, MeshMaterial3d(red)));
    assert_eq!(after(&mut game).0, 1500);
    game.despawn(lid);
    assert_eq!(after(&mut game).0, 1000);
}

#[test]
fn an_edit_reaches_variants_and_prefabs_that_nest_it() {
    let (mut game, prefab) = with_folded_crates();
    let (variant, pile) = (game.prefab(IsA(prefab)), game.prefab(Folded));
    (0..30).for_each(|_| _ = game.child(pile, "crate", IsA(variant)));
    game.spawn_instances(pile, [(); 2]);
    game.add(IsA(variant));
    assert_eq!(next_frame(&mut game).instances, 122);
    let lid = game.at(prefab, "lid");
    game.despawn(lid);
    assert_eq!(next_frame(&mut game).instances, 61);
}

#[test]
fn nothing_is_left_once_the_instances_have_gone() {
    let (mut game, prefab) = with_folded_crates();
    let all = game.spawn_instances(prefab, [(); 10]);
    game.update();
    all.into_iter()
        .for_each(|instance| _ = game.despawn(instance));
    (0..3).for_each(|_| game.update());
    let stats = next_frame(&mut game);
    assert_eq!((stats.instances, stats.groups, stats.gpu_bytes), (0, 0, 0));
}

#[test]
fn nesting_beyond_all_room_warns_once_and_the_game_goes_on() {
    for layer in [0, 1] {
        let (mut game, mut prefab) = with_folded_crates();
        game.insert_resource(InstancingSettings::default().with_max_visible_meshes(2000));
        for _ in 0..70 {
            let inner = std::mem::replace(&mut prefab, game.prefab(Folded));
            (0..2).for_each(|_| _ = game.child(prefab, "half", IsA(inner)));
        }
        game.add((IsA(prefab), RenderLayers::layer(layer)));
        harness::run_systems_on_one_thread(&mut game.app);
        (0..4).for_each(|_| game.update());
        assert!(next_frame(&mut game).gpu_bytes < 10_000_000);
        let warnings = logs::take(Level::WARN);
        let about_room = warnings.iter().filter(|it| it.contains("furthest"));
        assert_eq!(about_room.count(), 1, "{warnings:?}");
    }
}

#[test]
fn what_the_renderer_hands_to_the_parts_does_not_hinder_folding() {
    let (mut game, prefab) = with_folded_crates();
    let (lid, jointed) = (game.at(prefab, "lid"), jointed_cube(&mut game));
    game.set(lid, jointed);
    let instance = game.add((IsA(prefab), Unfolded, RenderLayers::layer(2)));
    (0..3).for_each(|_| game.update());
    assert_eq!(
        game.own(game.at(instance, "lid")),
        Some(RenderLayers::layer(2))
    );
    game.entity_mut(instance).fold();
    assert_eq!(logs::take(Level::ERROR), [""; 0]);
    let stats = next_frame(&mut game);
    assert_eq!(
        (
            game.children(instance).len(),
            stats.instances,
            stats.fallbacks
        ),
        (0, 1, 1)
    );
}

#[test]
fn a_ray_hits_a_folded_part_in_the_name_of_its_root() {
    let (mut game, prefab) = with_folded_crates();
    let [hidden, near, far] =
        [4.0, 2.0, 0.0].map(|z| game.add((IsA(prefab), Transform::from_xyz(0.0, 0.0, z))));
    game.set(hidden, Visibility::Hidden);
    game.update();
    let mut hits_at = |y: f32| {
        game.run(move |mut rays: InstanceRayCast, _: Query<&mut Transform>| {
            let ray = Ray3d::new(Vec3::new(0.1, y, 10.0), Dir3::NEG_Z);
            let hits = rays.cast_ray(ray, &MeshRayCastSettings::default().never_early_exit());
            Vec::from_iter(hits.iter().map(|(entity, hit)| (*entity, hit.distance)))
        })
    };
    assert_eq!(hits_at(2.2), [(near, 7.5), (far, 9.5)]);
    assert_eq!(hits_at(1.0), []);
}

#[test]
fn explain_says_how_a_folded_instance_is_drawn() {
    let (mut game, prefab) = with_folded_crates();
    let instance = game.spawn_instances(prefab, [(); 3])[0];
    game.update();
    let explanation = game.explain(instance);
    for words in ["folded: yes, all its parts", "one of 3 alike, with 2 in 3D"] {
        assert!(explanation.contains(words), "{explanation}");
    }
}

#[test]
fn metropolis_has_a_hundred_million_meshes_and_one_building_falls() {
    let (build, scale) = (Build::Folded, 1.0);
    let mut game = rendering(|app| _ = app.add_plugins(MetropolisPlugin { build, scale }));
    (0..3).for_each(|_| game.update());
    assert!(next_frame(&mut game).instances > 100_000_000);
    assert!(game.query::<&Debris>().iter(&game).len() > 10);
    assert!(game.query::<&IsA>().iter(&game).len() < 400);
    assert_eq!(logs::take(Level::ERROR), [""; 0]);
}
