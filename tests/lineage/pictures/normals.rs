//! A tint leaves the normals as they are, whoever reads them.

use bevy::{
    log::Level,
    prelude::*,
    shader::{Shader, Source},
};
use bevy_lineage::prelude::*;
use harness::Device;

use super::{devices::distrust, materials::Custom, stage::*};
use crate::logs;

/// Twelve instances and six plain meshes.
fn squashed_balls(stage: &mut Stage, material: impl Bundle + Clone, style: impl Bundle + Clone) {
    let mesh = stage.mesh(Sphere::new(0.7));
    let kind = stage.kind((mesh, material));
    for index in 0..18 {
        let kind = if index < 12 {
            kind.clone()
        } else {
            kind.as_stock()
        };
        let place = spot(index).with_scale(Vec3::new(1.0, 0.5, 1.2));
        stage.place(&kind, (place, style.clone()));
    }
}

fn read_the_matrix(stage: &mut Stage, paths: Paths) {
    let material = stage.material(Custom::NORMAL_MATRIX);
    squashed_balls(stage, material, Tint(Color::srgb(1.0, 0.2, 0.1)));
    stage.shoot(paths);
}

picture_tests! {
    fn a_shader_reads_the_normal_matrix_of_a_tinted_mesh(stage) {
        read_the_matrix(stage, grouped(12));
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn the_normal_matrix_is_whole_in_records_that_the_cpu_builds() {
    compare_with("normals on the cpu", Device::adapter(), distrust, |stage| {
        read_the_matrix(stage, fallen_back(12));
    });
}

/// As a fork of Bevy might.
fn move_a_shader(app: &mut App) {
    let rename = |mut shaders: ResMut<Assets<Shader>>| {
        let is_meant = |shader: &Shader| shader.path.ends_with("/mesh_functions.wgsl");
        let found = shaders.iter().find(|it| is_meant(it.1)).map(|it| it.0);
        if let Some(shader) = found.and_then(|id| shaders.get_mut_untracked(id)) {
            assert!(matches!(&shader.source, Source::Wgsl(text) if !text.contains("lineage")));
            shader.path += ".moved";
        }
    };
    app.add_systems(PostUpdate, rename);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn no_styling_is_written_for_shaders_that_were_not_edited() {
    compare_with("unedited", Device::adapter(), move_a_shader, |stage| {
        let material = stage.color(Srgba::RED);
        let style = (Tint(Color::BLACK), InstanceData(Vec4::ONE));
        squashed_balls(stage, material, style);
        stage.shoot(grouped(12));
        if stage.instanced {
            logs::take(Level::WARN);
            (0..100).for_each(|_| stage.app.update());
            logs::assert_one(Level::WARN, &["no effect", "mesh_functions.wgsl"]);
        }
    });
}
