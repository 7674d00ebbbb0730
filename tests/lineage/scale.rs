//! Scenes that take a Vulkan driver, a release build and gigabytes of memory.

use bevy::{core_pipeline::tonemapping::Tonemapping, prelude::*};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use harness::{Device, Offscreen, capture};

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
    .build(|_| {});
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
