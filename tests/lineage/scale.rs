//! Scenes that take a Vulkan driver, a release build and gigabytes of memory.

use bevy::{
    core_pipeline::tonemapping::Tonemapping, log::Level, prelude::*, render::renderer::RenderDevice,
};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use harness::{Device, Offscreen, capture, wait_for_gpu};
use scenes::{Build, traffic::TrafficPlugin};

use crate::logs;

#[test]
#[ignore = "needs a Vulkan driver, a release build and 5 GB of memory"]
fn five_million_instances_each_fill_their_pixel() {
    const SIZE: UVec2 = UVec2::new(2500, 2000);
    logs::install();
    let mut app = Offscreen {
        device: Device::adapter(),
        size: SIZE,
        lineage: true,
    }
    .build(logs::watch);
    let world = app.world_mut();
    let projection = Projection::from(OrthographicProjection::default_3d());
    world.spawn((
        Camera3d::default(),
        projection,
        Msaa::Off,
        Tonemapping::None,
        Transform::from_xyz(0.0, 0.0, 10.0),
    ));

    // Red and green columns, in which each triangle covers the middle of one pixel.
    let mesh: Handle<Mesh> = world.add_asset(Triangle2d::new(
        Vec2::new(0.0, 0.4),
        Vec2::new(-0.4, -0.3),
        Vec2::new(0.4, -0.3),
    ));
    for (first, color) in [(0, Srgba::RED), (1, Srgba::GREEN)] {
        let material = world.add_asset::<StandardMaterial>(StandardMaterial {
            unlit: true,
            ..Color::from(color).into()
        });
        let prefab = world
            .spawn((
                Prefab,
                Instanced,
                Mesh3d(mesh.clone()),
                MeshMaterial3d(material),
            ))
            .id();
        let pixels = (first..SIZE.element_product())
            .step_by(2)
            .map(|index| UVec2::new(index % SIZE.x, index / SIZE.x));
        let places = pixels.map(|pixel| {
            Transform::from_translation((pixel.as_vec2() + 0.5 - SIZE.as_vec2() / 2.0).extend(0.0))
        });
        world.spawn_instances(prefab, places);
    }
    (0..3).for_each(|_| app.update());

    let picture = capture(&app);
    let is_right = |(x, _, pixel): &(u32, u32, &image::Rgba<u8>)| {
        pixel[*x as usize % 2] > 240 && pixel[1 - *x as usize % 2] < 15
    };
    assert_eq!(
        picture.enumerate_pixels().filter(is_right).count(),
        5_000_000
    );
    assert_eq!(
        app.world().resource::<InstancingStats>().instances,
        5_000_000
    );
    assert_eq!(logs::take(bevy::log::Level::ERROR), [""; 0]);
}

#[test]
#[ignore = "needs a Vulkan driver and a release build"]
fn traffic_takes_no_more_gpu_memory_than_stock_entities() {
    let allocated = |build| {
        let mut app = Offscreen {
            device: Device::adapter(),
            size: UVec2::splat(64),
            lineage: build == Build::Prefabs,
        }
        .build(|app| _ = app.add_plugins(TrafficPlugin { build, scale: 0.1 }));
        for _ in 0..6 {
            app.update();
            wait_for_gpu(&app);
        }
        let device = app.world().resource::<RenderDevice>().wgpu_device();
        let report = device.generate_allocator_report().unwrap();
        report.total_allocated_bytes
    };
    let (ours, stock) = (allocated(Build::Prefabs), allocated(Build::StockGpuCulled));
    println!("{ours} bytes as instances, {stock} as stock entities");
    assert!(ours <= stock);
}

/// A software device's memory is the process's own, so that it can be rationed.
#[cfg(target_os = "linux")]
fn leave_the_process(bytes: Option<usize>) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:"));
    let kilobytes: usize = size
        .unwrap()
        .trim_matches([' ', '\t', 'k', 'B'])
        .parse()
        .unwrap();
    let limit = bytes.map_or("unlimited".into(), |bytes| {
        (kilobytes * 1024 + bytes).to_string()
    });
    let status = std::process::Command::new("prlimit")
        .args([
            format!("--pid={}", std::process::id()),
            format!("--as={limit}:"),
        ])
        .status();
    assert!(status.unwrap().success());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs lavapipe and a release build"]
fn instances_beyond_the_memory_of_the_device_are_an_error_until_there_are_fewer() {
    use bevy::{
        ecs::schedule::SingleThreadedExecutor,
        light::{CascadeShadowConfigBuilder, DirectionalLightShadowMap},
        render::RenderApp,
    };

    if !crate::process::is_alone() {
        return crate::process::run_alone();
    }
    logs::install();
    let mut app = Offscreen {
        device: Device::adapter(),
        size: UVec2::splat(64),
        lineage: true,
    }
    .build(|app| logs::watch(app.insert_resource(DirectionalLightShadowMap { size: 64 })));
    // The log is kept per thread.
    let render_world = app.sub_app_mut(RenderApp).world_mut();
    for (_, schedule) in render_world.resource_mut::<Schedules>().iter_mut() {
        schedule.set_executor(SingleThreadedExecutor::new());
    }

    let world = app.world_mut();
    world.spawn((
        Camera3d::default(),
        Tonemapping::None,
        Transform::from_xyz(0.0, 0.0, 5.0),
    ));
    let light = DirectionalLight {
        shadow_maps_enabled: true,
        ..default()
    };
    for _ in 0..8 {
        world.spawn((light, CascadeShadowConfigBuilder::default().build()));
    }
    let mesh = Mesh3d(world.add_asset(Rectangle::new(1.5, 1.5)));
    let [red, green] = [Srgba::RED, Srgba::GREEN].map(|color| {
        let material = StandardMaterial {
            unlit: true,
            ..Color::from(color).into()
        };
        MeshMaterial3d::<StandardMaterial>(world.add_asset(material))
    });
    world.spawn((mesh.clone(), red, Transform::from_xyz(-1.0, 0.0, 0.0)));
    let prefab = world.spawn((Prefab, Instanced, mesh, green)).id();
    world.spawn((IsA(prefab), Transform::from_xyz(1.0, 0.0, 0.0)));
    let stock_and_instance_show = |app: &mut App| {
        (0..3).for_each(|_| app.update());
        assert_eq!(app.should_exit(), None);
        let picture = capture(app);
        (picture[(16, 32)][0] > 240, picture[(48, 32)][1] > 240)
    };
    assert_eq!(stock_and_instance_show(&mut app), (true, true));

    // In the view and in 32 cascades, these would take up to 5.8 GB.
    let world = app.world_mut();
    let crowd = world
        .spawn((
            GroupedChildren,
            Transform::from_scale(Vec3::splat(1e-4)),
            Visibility::default(),
        ))
        .id();
    world.spawn_instances(prefab, (0..1_000_000).map(|_| ChildOf(crowd)));
    leave_the_process(Some(1500 << 20));
    let shown = stock_and_instance_show(&mut app);
    leave_the_process(None);
    assert!(shown.0, "Bevy's own mesh is gone");
    assert_eq!(logs::take(Level::ERROR), [""; 0]);
    let warnings = logs::take(Level::WARN);
    assert_eq!(
        warnings.iter().filter(|it| it.contains("furthest")).count(),
        1,
        "{warnings:?}"
    );

    app.world_mut().despawn_tree(crowd);
    assert_eq!(stock_and_instance_show(&mut app), (true, true));
}
