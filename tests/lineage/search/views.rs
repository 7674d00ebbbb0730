use bevy::{
    camera::{
        CameraPlugin, ComputedCameraValues, RenderTargetInfo,
        visibility::{RenderLayers, VisibilityRange},
    },
    prelude::*,
};
use bevy_lineage::prelude::*;

use super::*;

/// A camera at z = 10 that looks down the z axis, and sees 10 to each side at the origin.
fn with_camera() -> (Game, Entity) {
    let mut game = server_with(|app| _ = app.add_plugins(CameraPlugin));
    let projection = Projection::from(PerspectiveProjection {
        fov: std::f32::consts::FRAC_PI_2,
        ..default()
    });
    let computed = ComputedCameraValues {
        clip_from_view: projection.get_clip_from_view(),
        target_info: Some(RenderTargetInfo {
            physical_size: UVec2::splat(200),
            scale_factor: 1.0,
        }),
        ..default()
    };
    let camera = game.add((
        Camera {
            computed,
            ..default()
        },
        projection,
        at(0.0, 0.0, 10.0),
    ));
    (game, camera)
}

#[test]
fn an_instance_is_in_view_only_where_the_camera_could_draw_it() {
    let (mut game, camera) = with_camera();
    let prefab = tree(&mut game, (Folded, Visibility::default()));
    let cases = [
        (game.add(IsA(prefab)), true),
        (game.add((IsA(prefab), Unfolded)), true),
        // Only the crown is above the lower edge.
        (game.add((IsA(prefab), at(0.0, -12.0, 0.0))), true),
        (game.add((IsA(prefab), at(0.0, -14.0, 0.0))), false),
        (game.add((IsA(prefab), at(0.0, 0.0, 20.0))), false),
        (game.add((IsA(prefab), Unfolded, at(0.0, 0.0, 20.0))), false),
        (game.add((IsA(prefab), Visibility::Hidden)), false),
        (game.add((IsA(prefab), RenderLayers::layer(2))), false),
        (
            game.add((IsA(prefab), VisibilityRange::abrupt(0.0, 5.0))),
            false,
        ),
    ];
    (0..2).for_each(|_| game.update());
    let seen = game.run(move |search: InstanceSearch| {
        cases.map(|(it, _)| (it, search.is_in_view(it, camera)))
    });
    assert_eq!(seen, cases);
}

#[test]
fn a_dragged_rectangle_selects_what_is_in_it_and_in_front() {
    let (mut game, _) = with_camera();
    let prefab = tree(&mut game, Folded);
    let places = [
        at(5.0, 5.0, 0.0),
        at(50.0, 50.0, -90.0),
        at(-5.0, 5.0, 0.0),
        at(5.0, -5.0, 0.0),
        at(-5.0, -5.0, 20.0),
    ];
    let all = game.spawn_instances(prefab, places);
    game.update();
    let selected = game.run(
        |search: InstanceSearch, camera: Single<(&Camera, &GlobalTransform)>| {
            let upper_right = Rect::new(120.0, 20.0, 180.0, 80.0);
            sorted(search.in_viewport_rect(camera.0, camera.1, upper_right))
        },
    );
    assert_eq!(selected, sorted([all[0], all[1]]));
}

#[test]
fn ranges_are_measured_from_the_camera_and_not_along_the_ray() {
    let (mut game, camera) = with_camera();
    let prefab = tree(
        &mut game,
        (
            Folded,
            Visibility::default(),
            VisibilityRange::abrupt(0.0, 60.0),
        ),
    );
    game.add(IsA(prefab));
    game.update();
    assert_eq!(hits_from(&mut game, vec3(0.1, 0.2, 500.0)).len(), 1);
    game.set(camera, at(0.0, 0.0, 500.0));
    game.update();
    assert_eq!(hits_from(&mut game, vec3(0.1, 0.2, 5.0)).len(), 0);
}
