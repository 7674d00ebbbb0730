//! Blended and transmissive instances, which are sorted.

use bevy::{
    core_pipeline::oit::OrderIndependentTransparencySettings, pbr::ScreenSpaceTransmission,
    prelude::*,
};
use bevy_lineage::prelude::*;

use super::{materials::Custom, stage::*, swarms::Members};

/// Places that overlap on the screen, each at a depth of its own, in no order.
fn heap(index: usize) -> Transform {
    let depth = (index * 17 % 41) as f32 * 0.13;
    let across = Vec2::from_angle(index as f32 * 2.4) * (index as f32).sqrt() * 0.4;
    Transform::from_xyz(across.x, 1.5 + across.y * 0.4, depth - 1.0)
        .with_rotation(Quat::from_rotation_y(index as f32))
}

fn glass(stage: &mut Stage, hue: f32, alpha_mode: AlphaMode) -> MeshMaterial3d<StandardMaterial> {
    stage.material(StandardMaterial {
        base_color: Color::hsla(hue, 1.0, 0.5, 0.6),
        alpha_mode,
        ..default()
    })
}

/// Instances, folded ones, members of a swarm and ordinary meshes, all through each other.
fn mixed_heap(stage: &mut Stage) {
    let (cube, ball) = (stage.mesh(Cuboid::default()), stage.mesh(Sphere::new(0.6)));
    let [red, green, blue, yellow] =
        [0.0, 120.0, 240.0, 60.0].map(|hue| glass(stage, hue, AlphaMode::Blend));
    let (plain, members) = (
        stage.kind((cube.clone(), red)),
        stage.kind((ball.clone(), green)),
    );
    let part = (cube, blue, Transform::from_xyz(0.2, 0.0, 0.31));
    let folded = stage
        .kind_with(move |root| _ = root.insert(Visibility::default()).with_child(part.clone()));
    folded.prefab.iter().for_each(|&it| stage.set(it, Folded));
    let mut swarm = Members::new(stage, members);
    for index in 0..40 {
        match index % 4 {
            0 => _ = stage.place(&plain, heap(index)),
            1 => _ = stage.place(&folded, heap(index)),
            2 => swarm.push(stage, [heap(index)].into_iter()),
            _ => _ = stage.spawn((ball.clone(), yellow.clone(), heap(index))),
        }
    }
    stage.shoot(grouped(30));
    swarm.shift(stage, Vec3::Z * 1.07);
    // Bevy goes on sorting a mesh by where it was, until it has a reason to queue it again.
    let mut meshes = stage.query::<&mut Mesh3d>();
    meshes.iter_mut(stage).for_each(|mut it| it.set_changed());
    stage.shoot_next_frame(grouped(30));
    let camera = stage.camera;
    stage.set(
        camera,
        Transform::from_xyz(2.0, 4.0, -7.0).looking_at(Vec3::Y, Vec3::Y),
    );
    stage.shoot_next_frame(grouped(30));
}

fn lenses(stage: &mut Stage) {
    let lens = StandardMaterial {
        base_color: Color::srgb(0.7, 0.9, 1.0),
        specular_transmission: 0.9,
        thickness: 0.5,
        perceptual_roughness: 0.1,
        ..default()
    };
    let look = (stage.mesh(Sphere::new(0.7)), stage.material(lens));
    let (kind, opaque) = (stage.kind(look), stage.cubes(Srgba::RED));
    (0..12).for_each(|index| _ = stage.place(&kind, heap(index)));
    stage.fill(&opaque, 12..18);
    stage.shoot(grouped(18));
}

picture_tests! {
    fn blended_meshes_are_sorted_among_each_other_and_ordinary_ones(stage) {
        mixed_heap(stage);
    }

    fn order_independent_transparency(stage) {
        let camera = stage.camera;
        stage.set(camera, OrderIndependentTransparencySettings::default());
        mixed_heap(stage);
    }

    fn every_alpha_mode(stage) {
        let (camera, cube) = (stage.camera, stage.mesh(Cuboid::default()));
        stage.set(camera, Msaa::Sample4);
        let modes = [AlphaMode::Blend, AlphaMode::Premultiplied, AlphaMode::Add, AlphaMode::Multiply, AlphaMode::AlphaToCoverage];
        for (first, mode) in modes.into_iter().enumerate() {
            let look = (cube.clone(), glass(stage, first as f32 * 70.0, mode));
            let kind = stage.kind(look);
            (first..30).step_by(5).for_each(|index| _ = stage.place(&kind, heap(index)));
        }
        stage.shoot(grouped(30));
    }

    fn a_depth_bias_and_an_off_centre_mesh_count_in_the_order(stage) {
        let cube = stage.mesh(Mesh::from(Cuboid::default()).translated_by(Vec3::Z * 1.01));
        for (first, depth_bias) in [0.0, 2.03].into_iter().enumerate() {
            let base_color = Color::hsla(first as f32 * 200.0, 1.0, 0.5, 0.7);
            let look = (cube.clone(), stage.material(StandardMaterial { base_color, depth_bias, alpha_mode: AlphaMode::Blend, ..default() }));
            let kind = stage.kind(look);
            (first..24).step_by(2).for_each(|index| _ = stage.place(&kind, heap(index)));
        }
        stage.shoot(grouped(24));
    }

    fn transmissive(stage) {
        lenses(stage);
    }

    fn transmissive_in_several_steps(stage) {
        let camera = stage.camera;
        stage.set(camera, ScreenSpaceTransmission { steps: 3, ..default() });
        lenses(stage);
    }

    fn a_switch_to_a_blended_custom_material_drops_no_frame(stage) {
        let (kind, blended) = (stage.cubes(Srgba::RED), stage.material(Custom::BLENDED));
        let cubes: Vec<Entity> = (0..12).map(|index| stage.place(&kind, heap(index))).collect();
        stage.shoot(grouped(12));
        for &cube in &cubes[..8] {
            stage.entity_mut(cube).remove::<MeshMaterial3d<StandardMaterial>>().insert(blended.clone());
        }
        if !stage.instanced {
            (0..3).for_each(|_| stage.app.update());
        }
        stage.shoot_next_frame(grouped(12));
    }

    fn a_material_that_turns_blended_and_opaque_again(stage) {
        let (mesh, material) = (stage.mesh(Cuboid::default()), stage.color(Color::srgba(0.0, 0.3, 1.0, 0.4)));
        let other = stage.color(Color::srgba(1.0, 0.6, 0.0, 0.4));
        let kind = stage.kind((mesh, material.clone()));
        let things: Vec<Entity> = (0..12).map(|index| stage.place(&kind, heap(index))).collect();
        stage.shoot(grouped(12));

        for mode in [AlphaMode::Opaque, AlphaMode::Blend] {
            stage.resource_mut::<Assets<StandardMaterial>>().get_mut(&material).unwrap().alpha_mode = mode;
            stage.shoot_next_frame(grouped(12));
        }
        stage.edit(&kind, &things, other);
        stage.shoot_next_frame(grouped(12));
    }
}
