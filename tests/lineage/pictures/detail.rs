//! Levels of detail, made by hand and by `AutoLod`.

use bevy::{camera::visibility::VisibilityRange, prelude::*};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use harness::{Device, GpuWork, Triangles, capture, finish_preparing};
use image::{Rgba, RgbaImage};

use super::{stage::*, swarms::Members};
use crate::logs;

picture_tests! {
    fn levels_made_by_hand_cross_fade_in_a_folded_prefab(stage) {
        let range = |start_margin, end_margin| VisibilityRange { start_margin, end_margin, use_aabb: false };
        let near = (stage.mesh(Sphere::new(0.7)), stage.color(Srgba::RED), range(0.0..0.0, 9.0..13.0));
        let far = (stage.mesh(Cuboid::default()), stage.color(Srgba::BLUE), range(9.0..13.0, 40.0..40.0));
        let kind = stage.kind_with(move |root| _ = root.insert(Visibility::default()).with_child(near.clone()).with_child(far.clone()));
        kind.prefab.iter().for_each(|&it| stage.set(it, Folded));
        let roots = stage.fill(&kind, 0..30);
        stage.shoot(grouped(60));
        assert_eq!(stage.get::<Children>(roots[0]).is_none(), stage.instanced);
        let camera = stage.camera;
        stage.get_mut::<Transform>(camera).unwrap().translation *= 0.8;
        stage.shoot_next_frame(grouped(60));
    }

    fn each_instance_has_a_range_of_its_own(stage) {
        let kind = stage.cubes(Srgba::GREEN);
        for index in 0..30 {
            let end = 8.0 + (index * 7 % 30) as f32 * 0.3;
            let fade = if index % 2 == 0 { 0.0 } else { 3.0 };
            stage.place(&kind, (spot(index), VisibilityRange { start_margin: 0.0..0.0, end_margin: end..end + fade, use_aabb: false }));
        }
        stage.shoot(grouped(30));
    }
}

/// The pixels that show a ring in one picture, and are further than a pixel from any in the other.
/// Only the rings have a colour.
fn beyond_a_pixel(a: &RgbaImage, b: &RgbaImage) -> usize {
    let is_ring = |&Rgba([red, green, blue, _]): &Rgba<u8>| {
        red.max(green).max(blue) - red.min(green).min(blue) > 12
    };
    let is_near = |x: u32, y: u32| {
        let around = (0..9).map(|it| ((x + it % 3).wrapping_sub(1), (y + it / 3).wrapping_sub(1)));
        around
            .filter_map(|(x, y)| b.get_pixel_checked(x, y))
            .any(is_ring)
    };
    let rings = a.enumerate_pixels().filter(|it| is_ring(it.2));
    assert!(rings.clone().count() > 3000);
    rings.filter(|&(x, y, _)| !is_near(x, y)).count()
}

/// Shows rows of detailed rings that run into the distance, in full and then with their levels.
fn assert_simplified(
    name: &str,
    color: Color,
    spawn: fn(&mut Stage, &Kind, Vec<Transform>),
) -> [Triangles; 2] {
    logs::install();
    let mut stage = Stage::new(Device::adapter(), true, |_| {});
    GpuWork::install(&mut stage.app);
    let ring = Torus::new(0.3, 0.7)
        .mesh()
        .major_resolution(64)
        .minor_resolution(32);
    let part = (
        stage.mesh(ring),
        // In shade, a lit ring has too little colour to be told from the floor.
        stage.material(StandardMaterial {
            unlit: true,
            ..color.into()
        }),
        Transform::from_scale(Vec3::splat(0.5)),
    );
    let kind = stage.kind_with(move |root| {
        _ = root
            .insert((AutoLod::default(), Visibility::default()))
            .with_child(part.clone())
    });
    let places =
        (0..48).map(|index| spot(index).with_scale(Vec3::splat(1.0 + (index % 3) as f32 * 0.6)));
    spawn(&mut stage, &kind, places.collect());
    finish_preparing(&mut stage.app);

    let [full, simple] = [0.0, 1.0].map(|pixels| {
        stage.insert_resource(InstancingSettings::default().with_lod_error(pixels));
        (0..3).for_each(|_| stage.app.update());
        let work = GpuWork::measure(&mut stage.app, 0).unwrap();
        let picture = capture(&stage.app);
        save(&format!("{name}.{pixels}"), &picture);
        (work.triangles.unwrap(), picture)
    });
    assert_eq!(stage.resource::<InstancingStats>().groups, 1);
    assert!(full.0.cameras > 40 * 4096, "{:?}", full.0);
    assert!(simple.0.cameras * 5 < full.0.cameras, "{:?}", simple.0);
    let strays = beyond_a_pixel(&simple.1, &full.1) + beyond_a_pixel(&full.1, &simple.1);
    assert!(strays <= 5, "{strays}");
    assert_eq!(logs::take(bevy::log::Level::ERROR), [""; 0]);
    [full.0, simple.0]
}

fn instances(stage: &mut Stage, kind: &Kind, places: Vec<Transform>) {
    places
        .into_iter()
        .for_each(|place| _ = stage.place(kind, place));
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn auto_lod_stays_within_a_pixel_and_simplifies_shadows_too() {
    let [full, simple] = assert_simplified("lod", Srgba::RED.into(), instances);
    assert!(simple.cascades * 5 < full.cascades, "{simple:?}");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn auto_lod_of_folded_blended_instances() {
    assert_simplified(
        "lod.folded",
        Color::srgba(0.0, 0.2, 1.0, 0.7),
        |stage, kind, places| {
            stage.set(kind.prefab.unwrap(), Folded);
            instances(stage, kind, places);
        },
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn auto_lod_of_a_swarm() {
    assert_simplified("lod.swarm", Srgba::GREEN.into(), |stage, kind, places| {
        Members::new(stage, kind.clone()).push(stage, places.into_iter());
    });
}
