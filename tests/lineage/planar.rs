//! What sprites and 2D meshes cost, on wgpu's noop device.

use bevy::{prelude::*, sprite_render::AlphaMode2d};
use bevy_lineage::prelude::*;

use crate::{
    fixture::*,
    instancing::{next_frame, rendering},
};

const SPRITE_BYTES: usize = 80;
const MESH_BYTES: usize = 96;

/// A game whose camera sees 100 by 100.
fn flat() -> (Game, Entity) {
    let mut game = rendering(|_| {});
    let camera = game.add(Camera2d);
    (game, camera)
}

fn sprite(game: &mut Game) -> Sprite {
    Sprite::from_image(game.add_asset(Image::default()))
}

fn mesh(game: &mut Game, alpha_mode: AlphaMode2d) -> (Mesh2d, MeshMaterial2d<ColorMaterial>) {
    let material = ColorMaterial {
        alpha_mode,
        ..default()
    };
    (
        Mesh2d(game.add_asset(Rectangle::from_length(1.0))),
        MeshMaterial2d(game.add_asset(material)),
    )
}

/// Instances at `x`, each at a z of its own.
fn pile(game: &mut Game, look: impl Bundle, x: f32, count: usize) -> Vec<Entity> {
    let prefab = game.prefab((Instanced, look));
    let place = |index| Transform::from_xyz(x, 0.0, index as f32 * 0.01);
    game.spawn_instances(prefab, (0..count).map(place))
}

fn settle(game: &mut Game) {
    (0..8).for_each(|_| game.update());
}

fn nudge(game: &mut Game, entity: Entity) {
    game.get_mut::<Transform>(entity).unwrap().translation.x += 0.1;
}

#[test]
fn what_stands_still_is_drawn_and_not_uploaded_again() {
    let (mut game, camera) = flat();
    let (sprite, mesh) = (sprite(&mut game), mesh(&mut game, AlphaMode2d::Opaque));
    pile(&mut game, sprite, 0.0, 500);
    pile(&mut game, mesh, 0.0, 500);
    settle(&mut game);
    nudge(&mut game, camera);
    let stats = next_frame(&mut game);
    assert_eq!((stats.instances, stats.uploaded_bytes), (1000, 0));
    assert!(stats.draws >= 2);
}

#[test]
fn a_few_that_move_do_not_have_a_still_batch_uploaded() {
    let (mut game, _) = flat();
    let (still, moving) = (sprite(&mut game), sprite(&mut game));
    pile(&mut game, still, 0.0, 5000);
    let movers = pile(&mut game, moving, 0.0, 3);
    for _ in 0..8 {
        nudge(&mut game, movers[0]);
        game.update();
    }
    nudge(&mut game, movers[0]);
    assert_eq!(next_frame(&mut game).uploaded_bytes, 3 * SPRITE_BYTES);
}

#[test]
fn what_no_camera_sees_is_not_uploaded_until_one_does() {
    let (mut game, camera) = flat();
    let (sprite, mesh) = (sprite(&mut game), mesh(&mut game, AlphaMode2d::Opaque));
    let far = [
        pile(&mut game, sprite, 500.0, 300),
        pile(&mut game, mesh, 500.0, 200),
    ];
    settle(&mut game);
    far.iter().for_each(|all| nudge(&mut game, all[0]));
    let stats = next_frame(&mut game);
    assert_eq!(
        (stats.instances, stats.uploaded_bytes, stats.draws),
        (500, 0, 0)
    );
    game.get_mut::<Transform>(camera).unwrap().translation.x = 500.0;
    let bytes = 300 * SPRITE_BYTES + 200 * MESH_BYTES;
    assert_eq!(next_frame(&mut game).uploaded_bytes, bytes);
}

#[test]
fn meshes_that_override_their_material_take_a_draw_for_each_material() {
    let (mut game, _) = flat();
    let look = mesh(&mut game, AlphaMode2d::Opaque);
    let paints = [(); 4].map(|()| mesh(&mut game, AlphaMode2d::Opaque).1);
    for (index, entity) in pile(&mut game, look, 0.0, 400).into_iter().enumerate() {
        game.entity_mut(entity).insert(paints[index % 4].clone());
    }
    settle(&mut game);
    let stats = next_frame(&mut game);
    assert_eq!((stats.groups, stats.draws, stats.uploaded_bytes), (4, 4, 0));
}

#[test]
fn sprites_that_alternate_with_bevys_share_its_draw() {
    let (mut game, _) = flat();
    let look = sprite(&mut game);
    pile(&mut game, look.clone(), 0.0, 400);
    for index in 0..400 {
        game.add((
            look.clone(),
            Transform::from_xyz(0.0, 0.0, (index as f32 + 0.5) * 0.01),
        ));
    }
    settle(&mut game);
    assert_eq!(next_frame(&mut game).draws, 1);
}

#[test]
fn a_2d_mesh_that_changes_its_look_after_a_rest_is_drawn_in_that_frame() {
    let (mut game, _) = flat();
    let [first, second, third, fourth] = [(); 4].map(|()| mesh(&mut game, AlphaMode2d::Opaque));
    let instances = pile(&mut game, first.clone(), 0.0, 40);
    let (one, prefab) = (instances[0], game.get::<IsA>(instances[0]).unwrap().0);
    game.set(instances[1], Tint(Color::WHITE));
    let edits: [(&dyn Fn(&mut Game), usize); 7] = [
        (&|game| game.set(one, second.1.clone()), 2),
        (&|game| *game.get_mut(one).unwrap() = third.1.clone(), 2),
        (&|game| *game.get_mut(one).unwrap() = first.1.clone(), 1),
        (&|game| *game.get_mut(prefab).unwrap() = fourth.1.clone(), 2),
        (&|game| game.unset::<MeshMaterial2d<ColorMaterial>>(one), 1),
        (&|game| *game.get_mut(prefab).unwrap() = fourth.0.clone(), 1),
        (
            &|game| game.get_mut::<Tint>(instances[1]).unwrap().0.set_alpha(0.5),
            2,
        ),
    ];
    for (index, (edit, groups)) in edits.into_iter().enumerate() {
        settle(&mut game);
        edit(&mut game);
        let stats = next_frame(&mut game);
        assert_eq!(
            (stats.instances, stats.groups),
            (40, groups),
            "edit {index}"
        );
    }
}

#[test]
fn an_instance_that_is_spawned_with_its_own_sprite_is_seen() {
    let (mut game, _) = flat();
    let look = sprite(&mut game);
    let prefab = game.prefab((Instanced, look.clone()));
    let instance = game.add((IsA(prefab), look));
    (0..3).for_each(|_| _ = next_frame(&mut game));
    assert!(game.own::<ViewVisibility>(instance).unwrap().get());
    assert!(
        !game
            .entity(instance)
            .contains::<bevy::camera::visibility::NoCpuCulling>()
    );
}

#[test]
fn an_own_sprite_goes_back_to_its_frame_when_its_atlas_index_is_removed() {
    let (mut game, _) = flat();
    let layout = game.add_asset(TextureAtlasLayout::from_grid(UVec2::ONE, 4, 1, None, None));
    let look = Sprite {
        texture_atlas: Some(TextureAtlas { layout, index: 1 }),
        ..sprite(&mut game)
    };
    let instance = pile(&mut game, look.clone(), 0.0, 1)[0];
    game.set(instance, look);
    let shown = |game: &mut Game| {
        next_frame(game);
        game.own::<Sprite>(instance)
            .unwrap()
            .texture_atlas
            .unwrap()
            .index
    };
    for index in [2, 3] {
        game.set(instance, AtlasIndex(index));
        assert_eq!(shown(&mut game), index);
    }
    game.unset::<AtlasIndex>(instance);
    assert_eq!(shown(&mut game), 1);
}

#[test]
fn what_is_out_of_its_visibility_range_is_not_drawn() {
    use bevy::camera::visibility::VisibilityRange;
    let near = || VisibilityRange::abrupt(0.0, 20.0);
    let ways: [fn(&mut Game, Sprite, VisibilityRange); 4] = [
        |game, sprite, range| _ = pile(game, (sprite, range), 0.0, 100),
        |game, _, range| {
            let look = mesh(game, AlphaMode2d::Opaque);
            pile(game, (look, range), 0.0, 100);
        },
        |game, sprite, range| {
            for entity in pile(game, sprite, 0.0, 100) {
                game.set(entity, range.clone());
            }
        },
        |game, sprite, range| {
            let prefab = game.prefab((Folded, Transform::default(), range));
            game.child(prefab, "body", sprite);
            game.spawn_instances(prefab, [(); 100]);
        },
    ];
    for (index, spawn) in ways.into_iter().enumerate() {
        let (mut game, camera) = flat();
        let look = sprite(&mut game);
        spawn(&mut game, look, near());
        // The first step is within the margin in which still rows are not culled again.
        for (x, draws) in [(15.0, 1), (22.0, 0), (15.0, 1)] {
            game.get_mut::<Transform>(camera).unwrap().translation.x = x;
            settle(&mut game);
            assert_eq!(next_frame(&mut game).draws, draws, "way {index} at {x}");
        }
    }
}
