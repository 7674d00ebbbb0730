use bevy::{
    asset::RenderAssetUsages,
    camera::{NormalizedRenderTarget, RenderTarget},
    picking::{
        hover::HoverMap,
        mesh_picking::MeshPickingPlugin,
        pointer::{Location, PointerAction, PointerId, PointerInput},
    },
    prelude::*,
    render::render_resource::{Extent3d, TextureDimension, TextureFormat},
    sprite::{Anchor, SpritePickingMode, SpritePickingSettings},
    window::PrimaryWindow,
};
use bevy_lineage::prelude::*;

use super::at;
use crate::{
    fixture::Game,
    instancing::{rendering, with_crates},
};

/// Bevy casts no ray in an app without a window.
fn open_window(game: &mut Game) {
    game.add((Window::default(), PrimaryWindow));
    (0..2).for_each(|_| game.update());
}

/// The picture is 100 pixels wide, and `offset` is from its middle.
fn act(game: &mut Game, offset: Vec2, action: PointerAction) {
    let RenderTarget::Image(image) = game.query::<&RenderTarget>().single(game).unwrap().clone()
    else {
        panic!("the camera renders to an image");
    };
    let location = Location {
        target: NormalizedRenderTarget::Image(image),
        position: 50.0 + offset * vec2(1.0, -1.0),
    };
    game.write_message(PointerInput::new(PointerId::Mouse, location, action));
    (0..2).for_each(|_| game.update());
}

/// What is under the mouse, each with the index that it has if it is a member.
fn hover(game: &mut Game, x: f32, y: f32) -> Vec<(Entity, Option<usize>)> {
    act(game, vec2(x, y), PointerAction::Move { delta: Vec2::ONE });
    let hovered = game.resource::<HoverMap>()[&PointerId::Mouse].iter();
    hovered
        .map(|(&entity, hit)| {
            (
                entity,
                hit.extra_as::<InstanceHit>().and_then(|it| it.member),
            )
        })
        .collect()
}

#[test]
fn a_pointer_event_reaches_the_part_and_bubbles_up() {
    #[derive(Resource, Default)]
    struct Pressed(Vec<Entity>);

    let (mut game, prefab) = with_crates(|app| {
        _ = app
            .add_plugins(MeshPickingPlugin)
            .init_resource::<Pressed>()
    });
    let stack = game.add((Transform::default(), Visibility::default()));
    let [hit, _] = [0.0, 3.0].map(|x| game.add((IsA(prefab), at(x, 0.0, 0.0), ChildOf(stack))));
    game.add_observer(|event: On<Pointer<Press>>, mut pressed: ResMut<Pressed>| {
        pressed.0.push(event.entity)
    });
    open_window(&mut game);
    hover(&mut game, 0.0, 0.0);
    act(
        &mut game,
        Vec2::ZERO,
        PointerAction::Press(PointerButton::Primary),
    );
    assert_eq!(
        game.resource::<Pressed>().0,
        [game.at(hit, "body"), hit, stack]
    );
}

/// A 2D game, and a sprite of 20 by 20 whose left half is transparent.
fn with_flag() -> (Game, Sprite) {
    let mut game = rendering(|_| {});
    game.add(Camera2d);
    let size = Extent3d {
        width: 2,
        height: 1,
        depth_or_array_layers: 1,
    };
    let (pixels, format) = ([[0; 4], [255; 4]].concat(), TextureFormat::Rgba8UnormSrgb);
    let image = Image::new(
        size,
        TextureDimension::D2,
        pixels,
        format,
        RenderAssetUsages::all(),
    );
    let sprite = Sprite {
        image: game.add_asset(image),
        custom_size: Some(Vec2::splat(20.0)),
        ..default()
    };
    (game, sprite)
}

#[test]
fn a_shared_sprite_is_picked_where_one_of_its_own_would_be() {
    let seen = [false, true].map(|is_shared| {
        let (mut game, sprite) = with_flag();
        let rest = (
            Pickable::default(),
            Anchor::BOTTOM_LEFT,
            at(-10.0, 0.0, 0.0),
        );
        let flag = if is_shared {
            let prefab = game.prefab((Instanced, sprite));
            game.add((IsA(prefab), rest))
        } else {
            game.add((sprite, rest))
        };
        open_window(&mut game);
        [
            SpritePickingMode::AlphaThreshold(0.1),
            SpritePickingMode::BoundingBox,
        ]
        .map(|mode| {
            game.resource_mut::<SpritePickingSettings>().picking_mode = mode;
            [(5.0, 5.0), (-5.0, 5.0), (5.0, -5.0)]
                .map(|(x, y)| hover(&mut game, x, y) == [(flag, None)])
        })
    });
    assert_eq!(seen, [[[true, false, false], [true, true, false]]; 2]);
}

#[test]
fn the_topmost_pickable_sprite_wins_be_it_folded_or_a_member() {
    let (mut game, sprite) = with_flag();
    let prefab = game.prefab((Folded, Transform::default(), Visibility::default()));
    game.child(prefab, "cloth", sprite);
    let folded = game.add((IsA(prefab), Pickable::default(), at(0.0, 0.0, 1.0)));
    game.add((IsA(prefab), at(0.0, 0.0, 9.0)));
    let mut members = Swarm::new(prefab);
    members.extend([at(0.0, 0.0, 0.0), at(0.0, 15.0, 2.0)].map(|place| (place, ())));
    let swarm = game.add((members, Pickable::default()));
    open_window(&mut game);
    assert_eq!(hover(&mut game, 5.0, 0.0), [(folded, None)]);
    assert_eq!(hover(&mut game, 5.0, 7.0), [(swarm, Some(1))]);
    game.resource_mut::<SpritePickingSettings>().require_markers = true;
    assert_eq!(hover(&mut game, 5.0, 0.0), []);
}

#[test]
fn a_shared_2d_mesh_is_picked() {
    let mut game = rendering(|app| _ = app.add_plugins(MeshPickingPlugin));
    game.add(Camera2d);
    let look = (
        Mesh2d(game.add_asset(Circle::new(10.0))),
        MeshMaterial2d::<ColorMaterial>(game.add_asset(Color::WHITE)),
    );
    let prefab = game.prefab((Instanced, look));
    let coin = game.add((IsA(prefab), at(20.0, 0.0, 0.0)));
    open_window(&mut game);
    assert_eq!(hover(&mut game, 22.0, 3.0), [(coin, None)]);
    assert_eq!(hover(&mut game, 29.0, 9.0), []);
}
