//! One scene with every feature of the renderer, on each class of device that the manual lists.

use bevy::{
    core_pipeline::prepass::{DepthPrepass, MotionVectorPrepass},
    prelude::*,
    render::{
        RenderApp, RenderStartup,
        batching::gpu_preprocessing::{GpuPreprocessingMode, GpuPreprocessingSupport},
        init_gpu_resource,
        occlusion_culling::OcclusionCulling,
        renderer::RenderDevice,
        settings::WgpuSettingsPriority,
        view::NoIndirectDrawing,
    },
};
use bevy_lineage::prelude::*;
use harness::Device;

use super::{
    animation::{knights, shoot_after},
    devices::{a_bit_of_everything, device, distrust, webgl2},
    materials::{Custom, masked},
    stage::*,
};
use crate::process;

/// The 3D meshes of the scene. It also has three sprites, which never fall back.
const MESHES: usize = 42 + 6 + 40 + 12;

fn play(stage: &mut Stage, is_instanced: bool, can_occlude: bool) {
    let (camera, limits) = (stage.camera, stage.resource::<RenderDevice>().limits());
    if limits.max_storage_buffers_per_shader_stage > 0 {
        stage.set(camera, (DepthPrepass, MotionVectorPrepass));
    }
    if can_occlude {
        stage.set(camera, OcclusionCulling);
    }
    let lamp = PointLight {
        shadow_maps_enabled: true,
        ..default()
    };
    stage.spawn((lamp, Transform::from_xyz(2.0, 4.0, 3.0)));

    a_bit_of_everything(stage);
    let front = |index: usize| {
        let place = Transform::from_xyz(index as f32 * 0.5 - 3.0, 0.4, 4.0 + index as f32 * 0.02);
        place.with_scale(Vec3::splat(0.45))
    };
    let (kind, band) = knights(stage, |_, _| {});
    let walkers =
        [0, 2, 4].map(|index| stage.place(&kind, spot(index).with_scale(Vec3::splat(1.5))));
    band.start(stage, &walkers, 0);

    let brick = (
        stage.mesh(Cuboid::from_length(0.2)),
        stage.color(Srgba::WHITE),
    );
    let wall = stage.kind_with(move |root| {
        root.insert((Folded, Transform::default(), Visibility::default()));
        for index in 0..40 {
            let place =
                Transform::from_xyz((index % 10) as f32 * 0.3, (index / 10) as f32 * 0.3, 0.0);
            root.with_child((brick.clone(), place));
        }
    });
    stage.place(
        &wall,
        (
            Transform::from_xyz(-1.5, 3.0, 3.0),
            Tint(Color::srgb(1.0, 0.6, 0.1)),
        ),
    );

    let glass = StandardMaterial {
        specular_transmission: 0.9,
        ..default()
    };
    let glass = (stage.mesh(Sphere::new(0.6)), stage.material(glass));
    let custom = (stage.mesh(Cuboid::default()), stage.material(Custom::TAGS));
    let ball = (
        stage.mesh(Sphere::new(0.6)),
        stage.color(Srgba::WHITE),
        AutoLod::default(),
    );
    let kinds = [
        stage.cubes(Srgba::BLUE.with_alpha(0.5)),
        stage.kind(glass),
        masked(stage),
        stage.kind(custom),
        stage.kind(ball),
        stage.cubes(Srgba::GREEN),
    ];
    for index in 0..12 {
        let thing = stage.place(&kinds[index % 6], front(index));
        if index % 6 == 5 {
            stage.set(thing, Tint(Color::WHITE.with_alpha(0.4)));
        }
    }
    if stage.instanced {
        stage.resource_mut::<InstancingSettings>().lod_error = 0.05;
    }

    let target = stage.get::<bevy::camera::RenderTarget>(camera).cloned();
    let overlay = Camera {
        order: 1,
        clear_color: ClearColorConfig::None,
        ..default()
    };
    stage.spawn((Camera2d, overlay, Msaa::Off, target.unwrap()));
    let sprites = stage.kind(Sprite::from_color(Srgba::RED, Vec2::splat(14.0)));
    for index in 0..3 {
        stage.place(
            &sprites,
            Transform::from_xyz(index as f32 * 20.0 - 140.0, 100.0, 0.0),
        );
    }

    let paths = if is_instanced {
        grouped(MESHES + 3)
    } else {
        Paths {
            grouped: 3,
            fallen_back: MESHES,
        }
    };
    stage.shoot_tinted(paths);
    shoot_after(stage, 0.3, paths);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn on_a_desktop() {
    compare("everything", Device::adapter(), |stage| {
        play(stage, true, true)
    });
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn on_webgpu() {
    let device = device(WgpuSettingsPriority::WebGPU, default());
    compare("everything on webgpu", device, |stage| {
        play(stage, true, false)
    });
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn on_a_phone_that_only_preprocesses() {
    fn only_preprocess(app: &mut App) {
        let max_supported_mode = GpuPreprocessingMode::PreprocessingOnly;
        let support = GpuPreprocessingSupport { max_supported_mode };
        let again = move |mut commands: Commands| commands.insert_resource(support);
        (app.sub_app_mut(RenderApp).insert_resource(support)).add_systems(
            RenderStartup,
            again.after(init_gpu_resource::<GpuPreprocessingSupport>),
        );
    }
    compare_with(
        "everything on a phone",
        Device::adapter(),
        only_preprocess,
        |stage| play(stage, true, true),
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn on_a_driver_that_bevy_distrusts() {
    compare_with(
        "everything distrusted",
        Device::adapter(),
        distrust,
        |stage| play(stage, false, false),
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn without_indirect_draws() {
    compare("everything direct", Device::adapter(), |stage| {
        let camera = stage.camera;
        stage.set(camera, NoIndirectDrawing);
        play(stage, false, false);
    });
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn on_webgl2() {
    // Bevy remembers for the whole process whether its first device had storage buffers.
    if !process::is_alone() {
        return process::run_alone();
    }
    compare("everything on webgl2", webgl2(), |stage| {
        play(stage, false, false)
    });
}
