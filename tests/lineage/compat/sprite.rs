use bevy::{
    camera::{CompositingSpace, Hdr},
    core_pipeline::{
        core_2d::Transparent2d,
        tonemapping::{DebandDither, Tonemapping},
    },
    sprite_render::{AlphaMode2d, ExtractedSprites},
};

use super::*;

fn scene() -> (Game, Entity) {
    let mut game = rendering(|_| {});
    let camera = game.add(Camera2d);
    (game, camera)
}

fn square(game: &mut Game, alpha_mode: AlphaMode2d) -> impl Bundle + Clone + use<> {
    let material = ColorMaterial {
        alpha_mode,
        ..default()
    };
    (
        Mesh2d(game.add_asset(Rectangle::from_length(1.0))),
        MeshMaterial2d::<ColorMaterial>(game.add_asset(material)),
    )
}

#[test]
fn the_draw_function_of_a_material_draws_the_instances_in_each_phase() {
    let (mut game, _) = scene();
    wait_for_shaders(&mut game);
    let modes = [
        AlphaMode2d::Opaque,
        AlphaMode2d::Mask(0.5),
        AlphaMode2d::Blend,
    ];
    for (before, mode) in modes.into_iter().enumerate() {
        let look = square(&mut game, mode);
        let prefab = game.prefab((Instanced, look));
        game.spawn_instances(prefab, [(); 50]);
        assert_eq!(settle(&mut game).draws, before + 1, "{mode:?}");
    }
}

#[test]
fn sprites_get_the_pipeline_that_bevy_picks_for_each_kind_of_camera() {
    let (mut game, camera) = scene();
    let sprite = Sprite::from_image(game.add_asset(Image::default()));
    let prefab = game.prefab((Instanced, sprite.clone()));
    game.add(IsA(prefab));
    game.add(sprite);
    let changes: [fn(&mut EntityWorldMut); 5] = [
        |_| {},
        |camera| _ = camera.insert(Msaa::Off),
        |camera| _ = camera.insert((Tonemapping::Reinhard, DebandDither::Enabled)),
        |camera| _ = camera.insert(CompositingSpace::Oklab),
        |camera| _ = camera.insert(Hdr),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let before = pipelines(&game).len();
        change(&mut game.entity_mut(camera));
        settle(&mut game);
        let mut new = pipelines(&game).split_off(before);
        // Our two for flat sprites have other buffers.
        new.retain(|it| {
            it.label.as_deref() == Some("sprite_pipeline") && it.vertex.buffers.len() == 1
        });
        assert!(matches!(&new[..], [a, b] if a == b), "change {index}");
    }
}

#[test]
fn sprites_that_we_give_to_bevy_are_queued_as_its_own() {
    let (mut game, _) = scene();
    let sprite = Sprite::from_image(game.add_asset(Image::default()));
    let prefab = game.prefab((Instanced, sprite.clone()));
    for z in (0..100).map(|index| index as f32) {
        game.add((IsA(prefab), Transform::from_xyz(0.0, 0.0, z)));
        game.add((sprite.clone(), Transform::from_xyz(0.0, 0.0, z + 0.5)));
    }
    settle(&mut game);
    let phases = render_world(&game).resource::<ViewSortedRenderPhases<Transparent2d>>();
    let first = phases.values().flat_map(|it| it.items.values()).next();
    assert_eq!(first.unwrap().batch_range, 0..200);
}

#[test]
fn a_sprite_of_bevys_gets_its_tint() {
    let (mut game, _) = scene();
    let (sprite, tint) = (
        Sprite::from_image(game.add_asset(Image::default())),
        LinearRgba::rgb(0.25, 0.5, 0.75),
    );
    game.add((sprite, Tint(tint.into())));
    settle(&mut game);
    let extracted = &render_world(&game).resource::<ExtractedSprites>().sprites;
    assert_eq!(Vec::from_iter(extracted.iter().map(|it| it.color)), [tint]);
}

#[test]
fn a_faded_mesh_of_bevys_is_blended_for_as_long_as_it_fades() {
    let (mut game, _) = scene();
    let look = square(&mut game, AlphaMode2d::Opaque);
    let mesh = game.add((look, Tint(Color::WHITE.with_alpha(0.5))));
    wait_for_shaders(&mut game);
    settle(&mut game);
    assert_eq!(sorted_items::<Transparent2d>(&game), [mesh.into()]);
    game.set(mesh, Tint(Color::WHITE));
    settle(&mut game);
    assert_eq!(sorted_items::<Transparent2d>(&game), []);
}
