use bevy::{
    camera::{RenderTarget, ScalingMode, Viewport, visibility::RenderLayers},
    prelude::*,
    render::{render_resource::TextureFormat, view::NoIndirectDrawing},
};

use super::stage::*;

picture_tests! {
    fn two_cameras_each_cull_for_themselves(stage) {
        let half = |x| Some(Viewport { physical_position: UVec2::new(x, 0), physical_size: SIZE / UVec2::new(2, 1), ..default() });
        let (camera, kind) = (stage.camera, stage.snowmen());
        stage.set(camera, Camera { viewport: half(0), ..default() });
        stage.spawn((
            Camera3d::default(),
            Msaa::Off,
            NoIndirectDrawing,
            Camera { viewport: half(SIZE.x / 2), order: 1, ..default() },
            Transform::from_xyz(9.0, 3.0, -5.0).looking_at(Vec3::X * 4.0, Vec3::Y),
        ));
        stage.fill(&kind, 0..36);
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
