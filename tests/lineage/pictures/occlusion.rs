//! Whatever was hidden in the last frame is there in the very next, if it can be seen.

use bevy::{
    camera::Viewport,
    core_pipeline::prepass::{DeferredPrepass, DepthPrepass},
    pbr::DefaultOpaqueRendererMethod,
    prelude::*,
    render::occlusion_culling::OcclusionCulling,
};

use super::{materials::masked, stage::*};

/// Stock entities are the truth only without occlusion culling, under which Bevy's shadows lag.
fn ask(stage: &mut Stage, entity: Entity) {
    if stage.instanced {
        stage.set(entity, OcclusionCulling);
    }
}

/// A wall before a crowd goes, comes back, and is passed by the camera.
fn hide_and_seek(stage: &mut Stage) {
    let (camera, snowmen, holed, walls) = (
        stage.camera,
        stage.snowmen(),
        masked(stage),
        stage.cubes(Color::WHITE),
    );
    stage.fill(&snowmen, 0..24);
    stage.fill(&holed, 24..30);
    let before_camera = Transform::from_xyz(-1.5, 3.0, 4.5).with_scale(Vec3::new(5.0, 6.0, 0.2));
    let wall = stage.place(&walls, before_camera);
    stage.shoot(grouped(55));

    stage.set(wall, Visibility::Hidden);
    stage.shoot_next_frame(grouped(55));
    stage.set(wall, Visibility::Inherited);
    stage.shoot(grouped(55));
    stage.set(
        camera,
        Transform::from_xyz(0.0, 5.0, -12.0).looking_at(Vec3::ZERO, Vec3::Y),
    );
    stage.shoot_next_frame(grouped(55));
}

/// A roof under the sun moves away, and the shadows of what it covered appear.
fn unroof(stage: &mut Stage) {
    let (sun, snowmen, roofs) = (stage.sun, stage.snowmen(), stage.cubes(Color::WHITE));
    ask(stage, sun);
    stage.fill(&snowmen, 0..24);
    let roof = stage.place(
        &roofs,
        Transform::from_xyz(-7.0, 8.0, -3.0).with_scale(Vec3::new(9.0, 0.2, 9.0)),
    );
    stage.shoot(grouped(49));
    stage.get_mut::<Transform>(roof).unwrap().translation.x += 7.0;
    stage.shoot_next_frame(grouped(49));
    stage.entity_mut(sun).remove::<OcclusionCulling>();
    stage.despawn(roof);
    stage.shoot_next_frame(grouped(48));
}

fn occlude_for_camera(stage: &mut Stage, more: impl Bundle) {
    let camera = stage.camera;
    stage.set(camera, (DepthPrepass, more));
    ask(stage, camera);
}

picture_tests! {
    fn for_a_camera(stage) {
        occlude_for_camera(stage, ());
        hide_and_seek(stage);
    }

    fn with_multisampling(stage) {
        occlude_for_camera(stage, Msaa::Sample4);
        hide_and_seek(stage);
    }

    fn with_deferred_shading(stage) {
        stage.insert_resource(DefaultOpaqueRendererMethod::deferred());
        occlude_for_camera(stage, DeferredPrepass);
        hide_and_seek(stage);
    }

    fn in_a_viewport(stage) {
        let viewport = Viewport { physical_position: UVec2::new(40, 30), physical_size: UVec2::new(200, 190), ..default() };
        occlude_for_camera(stage, Camera { viewport: Some(viewport), ..default() });
        hide_and_seek(stage);
    }

    fn for_a_sun_alone(stage) {
        unroof(stage);
    }

    fn for_a_sun_and_its_camera(stage) {
        occlude_for_camera(stage, ());
        unroof(stage);
    }
}
