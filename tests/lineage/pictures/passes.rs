use bevy::{
    core_pipeline::prepass::{DeferredPrepass, DepthPrepass, MotionVectorPrepass, NormalPrepass},
    light::NotShadowCaster,
    pbr::DefaultOpaqueRendererMethod,
    prelude::*,
    render::occlusion_culling::OcclusionCulling,
};

use super::{
    materials::{Custom, masked},
    stage::*,
};

/// Twelve opaque things of two meshes each, and six with holes.
fn crowd(stage: &mut Stage) -> Vec<Entity> {
    let (opaque, holed) = (stage.snowmen(), masked(stage));
    [stage.fill(&opaque, 0..12), stage.fill(&holed, 12..18)].concat()
}

/// Covers the picture with one of the prepass textures.
pub fn show(stage: &mut Stage, material: Custom) {
    let (camera, screen) = (
        stage.camera,
        (
            stage.mesh(Rectangle::new(9.0, 9.0)),
            stage.material(material),
        ),
    );
    stage.set(camera, (DepthPrepass, NormalPrepass, MotionVectorPrepass));
    stage.spawn((
        screen,
        NotShadowCaster,
        Transform::from_xyz(0.0, 0.0, -1.0),
        ChildOf(camera),
    ));
}

/// A lamp in place of the sun, and a cube above the camera's view that shades the floor from it.
fn lamplight(stage: &mut Stage, lamp: impl Bundle) {
    let (sun, cubes) = (stage.sun, stage.cubes(Color::WHITE));
    stage.despawn(sun);
    stage.spawn((
        lamp,
        Transform::from_xyz(1.0, 11.0, 4.0).looking_at(Vec3::ZERO, Vec3::Y),
    ));
    crowd(stage);
    stage.shoot(grouped(30));
    stage.place(&cubes, Transform::from_xyz(0.8, 8.5, 3.8));
    stage.shoot(grouped(31));
}

picture_tests! {
    fn directional_shadows_from_casters_out_of_view(stage) {
        let cubes = stage.cubes(Color::WHITE);
        crowd(stage);
        stage.shoot(grouped(30));
        stage.place(&cubes, Transform::from_xyz(-14.0, 20.0, -2.0).with_scale(Vec3::splat(2.0)));
        stage.shoot(grouped(31));
    }

    fn point_shadows_from_casters_out_of_view(stage) {
        stage.spawn((PointLight { shadow_maps_enabled: true, ..default() }, Transform::from_xyz(-6.0, 2.0, 0.0)));
        lamplight(stage, PointLight { shadow_maps_enabled: true, intensity: 6e6, range: 40.0, ..default() });
    }

    fn spot_shadows_from_casters_out_of_view(stage) {
        lamplight(stage, SpotLight { shadow_maps_enabled: true, intensity: 6e6, range: 40.0, outer_angle: 0.6, ..default() });
    }

    fn depth_prepass(stage) {
        show(stage, Custom::DEPTH);
        crowd(stage);
        stage.shoot(grouped(30));
    }

    fn normal_prepass(stage) {
        show(stage, Custom::NORMALS);
        crowd(stage);
        stage.shoot(grouped(30));
    }

    fn motion_vectors_belong_to_the_instances_that_moved(stage) {
        show(stage, Custom::MOTION);
        let (things, cubes) = (crowd(stage), stage.cubes(Color::WHITE));
        stage.place(&cubes, spot(20));
        (0..5).for_each(|_| stage.app.update());
        let nudge = |stage: &mut Stage, indices: &[usize], by: Vec3| {
            indices.iter().for_each(|&index| stage.get_mut::<Transform>(things[index]).unwrap().translation += by);
        };

        nudge(stage, &[0, 1, 2, 11, 13], Vec3::X * 0.4);
        stage.shoot_next_frame(grouped(31));
        // The first five stand still now, and a despawn moves a neighbour into another row.
        nudge(stage, &[4, 5, 8, 11], Vec3::Y * 0.3);
        stage.despawn(things[3]);
        stage.shoot_next_frame(grouped(29));
        // A newcomer takes the free slot, and has not come from where its last owner stood.
        stage.place(&cubes, spot(3).with_scale(Vec3::splat(1.3)));
        nudge(stage, &[0, 1, 6, 7], Vec3::Z * 0.5);
        stage.shoot_next_frame(grouped(30));
    }

    fn motion_vectors_survive_the_tidying_of_cells(stage) {
        show(stage, Custom::MOTION);
        let (cubes, mut rng) = (stage.cubes(Color::WHITE), fastrand::Rng::with_seed(3));
        let place = |index: usize| Transform::from_xyz((index % 60) as f32 * 0.2 - 6.0, 0.5, (index / 60) as f32 * -0.2 + 4.0).with_scale(Vec3::splat(0.15));
        let mut all: Vec<Entity> = (0..3000).map(|index| stage.place(&cubes, place(index))).collect();
        (0..5).for_each(|_| stage.app.update());
        // Each thinning leaves so many holes that the rest get other slots while they move.
        for (count, step) in [(1800, Vec3::X), (1000, Vec3::NEG_Z), (1000, Vec3::NEG_X)] {
            rng.shuffle(&mut all);
            all.split_off(count).into_iter().for_each(|cube| _ = stage.despawn(cube));
            all.iter().for_each(|&cube| stage.get_mut::<Transform>(cube).unwrap().translation += step * 0.4);
            stage.shoot_next_frame(grouped(count));
        }
    }

    fn deferred(stage) {
        let camera = stage.camera;
        stage.insert_resource(DefaultOpaqueRendererMethod::deferred());
        stage.set(camera, (DepthPrepass, DeferredPrepass));
        crowd(stage);
        stage.shoot(grouped(30));
    }

    fn deferred_without_any_ordinary_mesh(stage) {
        let (camera, floor) = (stage.camera, stage.query_filtered::<Entity, With<Mesh3d>>().single(stage));
        stage.despawn(floor.unwrap());
        stage.insert_resource(DefaultOpaqueRendererMethod::deferred());
        stage.set(camera, (DepthPrepass, DeferredPrepass));
        crowd(stage);
        stage.shoot(grouped(30));
    }

    fn multisampling(stage) {
        let camera = stage.camera;
        stage.set(camera, Msaa::Sample4);
        crowd(stage);
        stage.shoot(grouped(30));
    }

    fn occlusion_culling(stage) {
        let (camera, sun, walls) = (stage.camera, stage.sun, stage.cubes(Color::WHITE));
        stage.set(camera, (DepthPrepass, OcclusionCulling));
        stage.set(sun, OcclusionCulling);
        let ordinary = (stage.mesh(Torus::default()), stage.color(Srgba::GREEN));
        stage.spawn((ordinary, Transform::from_xyz(-1.0, 2.0, 0.0)));
        crowd(stage);
        let wall = stage.place(&walls, Transform::from_xyz(-1.5, 2.0, 3.5).with_scale(Vec3::new(4.0, 4.0, 0.2)));
        stage.shoot(grouped(31));
        stage.despawn(wall);
        stage.shoot_next_frame(grouped(30));
    }
}
