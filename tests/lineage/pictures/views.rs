use bevy::{
    camera::{
        RenderTarget, ScalingMode, Viewport,
        visibility::{RenderLayers, VisibilityRange},
    },
    prelude::*,
    render::{render_resource::TextureFormat, view::NoIndirectDrawing},
};

use super::stage::*;

/// Six cubes each with no range, an abrupt one and one that fades, on the layers 0 and 1 by turns.
fn ranged_rows(stage: &mut Stage) {
    let fading = VisibilityRange {
        start_margin: 0.0..0.0,
        end_margin: 11.0..16.0,
        use_aabb: false,
    };
    for (row, range) in [
        None,
        Some(VisibilityRange::abrupt(0.0, 100.0)),
        Some(fading),
    ]
    .into_iter()
    .enumerate()
    {
        let look = (
            stage.mesh(Cuboid::default()),
            stage.color(Color::hsl(row as f32 * 100.0, 0.9, 0.5)),
        );
        let kind = stage.kind_with(move |entity| {
            entity.insert(look.clone());
            range
                .iter()
                .for_each(|range| _ = entity.insert(range.clone()));
        });
        for index in row * 6..row * 6 + 6 {
            stage.place(&kind, (spot(index), RenderLayers::layer(index % 2)));
        }
    }
}

picture_tests! {
    fn cameras_come_go_and_change_their_layers(stage) {
        let (camera, both) = (stage.camera, RenderLayers::from_layers(&[0, 1]));
        ranged_rows(stage);
        stage.shoot(grouped(18));

        for is_active in [false, true] {
            stage.get_mut::<Camera>(camera).unwrap().is_active = is_active;
            stage.app.update();
        }
        stage.get_mut::<Transform>(camera).unwrap().translation.x += 1.0;
        stage.shoot(grouped(18));
        stage.set(camera, both.clone());
        stage.shoot_next_frame(grouped(18));
        stage.entity_mut(camera).remove::<RenderLayers>();
        stage.shoot_next_frame(grouped(18));
        stage.despawn(camera);
        stage.spawn((Camera3d::default(), Msaa::Off, both, Transform::from_xyz(6.0, 6.0, 7.0).looking_at(Vec3::ZERO, Vec3::Y)));
        stage.shoot(grouped(18));
    }

    fn lights_come_go_and_change_their_layers(stage) {
        let (camera, sun, both) = (stage.camera, stage.sun, RenderLayers::from_layers(&[0, 1]));
        stage.set(camera, (both.clone(), bevy::camera::ShadowLodOrigin));
        ranged_rows(stage);
        stage.shoot(grouped(18));

        stage.set(sun, both.clone());
        stage.shoot(grouped(18));
        for enabled in [false, true] {
            stage.get_mut::<DirectionalLight>(sun).unwrap().shadow_maps_enabled = enabled;
            stage.shoot(grouped(18));
        }
        stage.despawn(sun);
        let lamp = PointLight { shadow_maps_enabled: true, intensity: 3e6, ..default() };
        let lamp = stage.spawn((lamp, Transform::from_xyz(0.0, 4.0, -4.0))).id();
        stage.shoot(grouped(18));
        stage.set(lamp, both);
        stage.get_mut::<Transform>(lamp).unwrap().translation.x += 1.0;
        stage.shoot(grouped(18));
        for visibility in [Visibility::Hidden, Visibility::Inherited] {
            stage.set(lamp, visibility);
            stage.shoot(grouped(18));
        }
    }

    fn a_camera_that_turns_round_or_teleports_misses_nothing(stage) {
        let (camera, kind) = (stage.camera, stage.snowmen());
        for offset in [Vec3::ZERO, Vec3::Z * 25.0, Vec3::X * 5000.0] {
            (0..90).map(spot).for_each(|at| _ = stage.place(&kind, at.with_translation(at.translation * Vec3::new(1.0, 1.0, 0.5) + offset)));
        }
        stage.shoot(grouped(540));
        stage.get_mut::<Transform>(camera).unwrap().look_at(Vec3::Z * 20.0, Vec3::Y);
        stage.shoot_next_frame(grouped(540));
        stage.set(camera, Transform::from_xyz(5000.0, 6.0, 9.0).looking_at(Vec3::X * 5000.0, Vec3::Y));
        stage.shoot_next_frame(grouped(540));
    }

    fn two_cameras_each_cull_for_themselves(stage) {
        let half = |x| Some(Viewport { physical_position: UVec2::new(x, 0), physical_size: SIZE / UVec2::new(2, 1), ..default() });
        let (camera, kind) = (stage.camera, stage.snowmen());
        stage.set(camera, Camera { viewport: half(0), ..default() });
        stage.spawn((
            Camera3d::default(),
            Msaa::Off,
            Camera { viewport: half(SIZE.x / 2), order: 1, ..default() },
            Transform::from_xyz(9.0, 3.0, -5.0).looking_at(Vec3::X * 4.0, Vec3::Y),
        ));
        stage.fill(&kind, 0..36);
        stage.shoot(grouped(72));
    }

    fn a_camera_that_refuses_indirect_draws_has_bevy_draw(stage) {
        let (camera, kind) = (stage.camera, stage.snowmen());
        stage.get_mut::<Camera>(camera).unwrap().is_active = false;
        let place = *stage.get::<Transform>(camera).unwrap();
        let direct = stage.spawn((Camera3d::default(), Msaa::Off, NoIndirectDrawing, place)).id();
        stage.fill(&kind, 0..36);
        stage.shoot(fallen_back(72));
        stage.despawn(direct);
        stage.get_mut::<Camera>(camera).unwrap().is_active = true;
        stage.set(camera, place.with_translation(place.translation + Vec3::X));
        stage.shoot(grouped(72));
    }

    fn orthographic(stage) {
        let (camera, kind) = (stage.camera, stage.snowmen());
        let scaling_mode = ScalingMode::FixedVertical { viewport_height: 5.0 };
        stage.set(camera, Projection::from(OrthographicProjection { scaling_mode, ..OrthographicProjection::default_3d() }));
        stage.fill(&kind, 0..36);
        stage.shoot(grouped(72));
    }

    fn render_to_texture(stage) {
        let image = stage.resource_mut::<Assets<Image>>().add(Image::new_target_texture(128, 128, TextureFormat::Rgba8UnormSrgb, None));
        stage.spawn((
            Camera3d::default(),
            Msaa::Off,
            Camera { order: -1, ..default() },
            RenderTarget::from(image.clone()),
            Transform::from_xyz(0.0, 9.0, 0.0).looking_at(Vec3::ZERO, Vec3::NEG_Z),
        ));
        let screen = (stage.mesh(Rectangle::new(4.0, 4.0)), stage.material(StandardMaterial { base_color_texture: Some(image), unlit: true, ..default() }));
        let (camera, kind) = (stage.camera, stage.snowmen());
        stage.set(camera, RenderLayers::from_layers(&[0, 1]));
        stage.spawn((screen, RenderLayers::layer(1), Transform::from_xyz(0.0, 2.5, -3.5)));
        stage.fill(&kind, 0..18);
        stage.shoot(grouped(36));
    }

    fn render_layers_of_cameras_and_lights(stage) {
        let (camera, plain) = (stage.camera, stage.cubes(Srgba::RED));
        let look = (stage.mesh(Sphere::new(0.6)), stage.color(Srgba::GREEN), RenderLayers::layer(1));
        let layered = stage.kind(look);
        let cubes = stage.fill(&plain, 0..6);
        stage.fill(&layered, 6..12);
        stage.shoot(grouped(12));

        stage.set(camera, RenderLayers::from_layers(&[0, 1]));
        stage.set(cubes[0], RenderLayers::layer(2));
        stage.shoot(grouped(12));
        *stage.get_mut::<RenderLayers>(cubes[0]).unwrap() = RenderLayers::layer(1);
        stage.shoot(grouped(12));
    }
}
