//! Devices that lack something, and devices that are lost.

use bevy::{
    camera::visibility::VisibilityRange,
    log::Level,
    prelude::*,
    render::{
        RenderApp, RenderStartup,
        batching::gpu_preprocessing::{GpuPreprocessingMode, GpuPreprocessingSupport},
        error_handler::{ErrorType, RenderError, RenderErrorHandler, RenderErrorPolicy},
        init_gpu_resource,
        renderer::RenderDevice,
        settings::{WgpuSettings, WgpuSettingsPriority},
    },
};
use harness::Device;

use super::{sprites::cell, stage::*, swarms::Members};
use crate::logs;

/// Six cubes with an abrupt range, twelve that fade, and a swarm of twelve snowmen: 42 meshes.
pub fn a_bit_of_everything(stage: &mut Stage) -> Members {
    // Bevy cannot make a pipeline that fades without storage buffers.
    let can_fade = stage
        .resource::<RenderDevice>()
        .limits()
        .max_storage_buffers_per_shader_stage
        > 0;
    let start = if can_fade { 10.0 } else { 14.0 };
    let fading = VisibilityRange {
        start_margin: 0.0..0.0,
        end_margin: start..14.0,
        use_aabb: false,
    };
    for (range, spots) in [(VisibilityRange::abrupt(0.0, 10.0), 0..6), (fading, 6..18)] {
        let look = (
            stage.mesh(Cuboid::default()),
            stage.color(Srgba::GREEN),
            range,
        );
        let kind = stage.kind(look);
        stage.fill(&kind, spots);
    }
    let kind = stage.snowmen();
    let mut swarm = Members::new(stage, kind);
    swarm.push(stage, (18..30).map(spot));
    swarm
}

fn play(stage: &mut Stage, paths: fn(usize) -> Paths) {
    let mut swarm = a_bit_of_everything(stage);
    stage.shoot(paths(42));
    swarm.shift(stage, Vec3::Y);
    swarm.remove(stage, 0);
    stage.shoot_next_frame(paths(40));
    swarm.set_visibility(stage, Visibility::Hidden);
    // A hidden swarm has no stand-ins.
    stage.shoot_next_frame(Paths {
        fallen_back: paths(18).fallen_back,
        ..paths(40)
    });
}

pub fn device(priority: WgpuSettingsPriority, limits: wgpu::Limits) -> Device {
    Device::Adapter(Box::new(WgpuSettings {
        priority,
        limits,
        ..default()
    }))
}

pub fn webgl2() -> Device {
    device(
        WgpuSettingsPriority::WebGL2,
        wgpu::Limits::downlevel_webgl2_defaults(),
    )
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn webgpu_draws_everything_per_group() {
    let device = device(WgpuSettingsPriority::WebGPU, default());
    compare("webgpu", device, |stage| play(stage, grouped));
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn webgpu_draws_blended_instances_beneath_a_shadowed_sun() {
    let device = device(WgpuSettingsPriority::WebGPU, default());
    compare("webgpu blended", device, |stage| {
        let (solid, glass) = (
            stage.cubes(Srgba::RED),
            stage.cubes(Srgba::BLUE.with_alpha(0.5)),
        );
        stage.fill(&solid, 0..9);
        stage.fill(&glass, 9..12);
        stage.shoot(grouped(12));
    });
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn webgl2_draws_everything_through_bevy() {
    // Bevy remembers for the whole process whether its first device had storage buffers.
    if !crate::process::is_alone() {
        return crate::process::run_alone();
    }
    compare("webgl2", webgl2(), |stage| play(stage, fallen_back));
}

/// Makes Bevy think that the driver's compute shaders are faulty.
pub fn distrust(app: &mut App) {
    let none = GpuPreprocessingSupport {
        max_supported_mode: GpuPreprocessingMode::None,
    };
    // Bevy reads this when its plugins finish, and works it out again when rendering starts.
    let again = move |mut commands: Commands| commands.insert_resource(none);
    (app.sub_app_mut(RenderApp).insert_resource(none)).add_systems(
        RenderStartup,
        again.after(init_gpu_resource::<GpuPreprocessingSupport>),
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_driver_that_bevy_distrusts_draws_everything_through_bevy() {
    compare_with("distrusted", Device::adapter(), distrust, |stage| {
        play(stage, fallen_back)
    });
}

/// Destroys the device, and runs some frames in which `entity` moves. Stock entities only move,
/// since Bevy's own sprites and ranges do not survive a recovery.
pub fn lose_device(
    stage: &mut Stage,
    entity: Entity,
    handler: fn(&RenderError, &mut World, &mut World) -> RenderErrorPolicy,
) {
    if !stage.instanced {
        return stage.get_mut::<Transform>(entity).unwrap().translation.x += 6.0 * 0.2;
    }
    stage.insert_resource(RenderErrorHandler(handler));
    stage.resource::<RenderDevice>().wgpu_device().destroy();
    for _ in 0..6 {
        stage.get_mut::<Transform>(entity).unwrap().translation.x += 0.2;
        // A window's loop would do this, and wgpu reports the loss only then.
        _ = stage
            .resource::<RenderDevice>()
            .poll(wgpu::PollType::wait_indefinitely());
        stage.app.update();
    }
    let errors = logs::take(Level::ERROR);
    assert!(
        errors.iter().any(|error| error.contains("DeviceLost")),
        "{errors:?}"
    );
    assert!(
        !errors
            .iter()
            .any(|error| error.contains("lineage") || error.contains("Instanced")),
        "{errors:?}"
    );
}

pub fn recover(error: &RenderError, _: &mut World, _: &mut World) -> RenderErrorPolicy {
    assert_eq!(error.ty, ErrorType::DeviceLost, "{}", error.description);
    RenderErrorPolicy::Recover(default())
}

picture_tests! {
    fn meshes_come_back_on_a_new_device(stage) {
        a_bit_of_everything(stage);
        stage.shoot(grouped(42));
        let moving = stage.placed[2];
        lose_device(stage, moving, recover);
        stage.shoot(grouped(42));
    }

    fn sprites_come_back_on_a_new_device(stage) {
        let sprite = stage.flatten();
        let kind = stage.kind(sprite);
        let all: Vec<Entity> = (0..12).map(|index| stage.place(&kind, cell(index))).collect();
        stage.shoot(grouped(12));
        lose_device(stage, all[0], recover);
        stage.get_mut::<Transform>(all[1]).unwrap().translation.y += 20.0;
        stage.shoot(grouped(12));
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn the_game_goes_on_when_rendering_stops() {
    logs::install();
    let mut stage = Stage::new(Device::adapter(), true, |_| {});
    a_bit_of_everything(&mut stage);
    let sprites = stage.kind(Sprite::default());
    stage.place(&sprites, Transform::default());
    stage.shoot(grouped(43));
    let moving = stage.placed[0];
    lose_device(&mut stage, moving, |_, _, _| {
        RenderErrorPolicy::StopRendering
    });
    assert_eq!(stage.app.should_exit(), None);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn an_error_that_is_ignored_loses_no_instance() {
    compare("ignored", Device::adapter(), |stage| {
        let swarm = a_bit_of_everything(stage);
        stage.shoot(grouped(42));
        stage.insert_resource(RenderErrorHandler(|_, _, _| RenderErrorPolicy::Ignore));
        stage
            .resource::<RenderDevice>()
            .create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: 4,
                usage: wgpu::BufferUsages::empty(),
                mapped_at_creation: false,
            });
        logs::assert_error(&["Validation"]);
        swarm.shift(stage, Vec3::Y);
        stage.shoot_next_frame(grouped(42));
    });
}
