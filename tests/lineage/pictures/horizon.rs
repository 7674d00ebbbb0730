//! The merged levels of whole prefabs, and crowds of instances that are each below a pixel.

use bevy::prelude::*;
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use harness::Device;

use super::{promise::*, stage::*};

/// A folded prefab with `AutoLod`.
fn group(stage: &mut Stage) -> Entity {
    let root = (Transform::IDENTITY, Visibility::default());
    stage.spawn((Prefab, Folded, AutoLod::default(), root)).id()
}

/// A prefab of size one, of 216 bricks. Its upper half is red and its lower half blue.
fn tower(stage: &mut Stage) -> Entity {
    let (tower, brick) = (group(stage), stage.mesh(Cuboid::from_length(1.0 / 6.0)));
    let paints = [Srgba::BLUE, Srgba::RED].map(|it| unlit(stage, it));
    for index in 0..216 {
        let cell = UVec3::new(index % 6, index / 36, index / 6 % 6);
        let place = Transform::from_translation((cell.as_vec3() - 2.5) / 6.0);
        let (name, paint) = (
            Name::new(format!("brick {index}")),
            paints[index as usize / 108].clone(),
        );
        stage.spawn((name, brick.clone(), paint, place, ChildOf(tower)));
    }
    tower
}

fn towers(device: Device) -> (Stage, Entity, Vec<Entity>) {
    let mut stage = void(device);
    let tower = tower(&mut stage);
    let instances = stage.spawn_instances(tower, Vec::from_iter(places_for(12.0)));
    (stage, tower, instances)
}

#[track_caller]
fn assert_merged(stage: &mut Stage, name: &str) -> [Shot; 2] {
    let shots = shoot_both(stage, &format!("horizon.{name}"));
    assert_same_outline(&shots);
    assert_same_light(&shots, 0.06);
    assert_saves(&shots, 4);
    shots
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_prefab_is_merged_with_its_colours_and_again_after_each_edit() {
    let (mut stage, tower, _) = towers(Device::adapter());
    let first = assert_merged(&mut stage, "towers")[1].light();
    assert!(first.x > 1000.0 && first.z > 1000.0, "{first}");

    let brick = stage.get::<Children>(tower).unwrap()[215];
    let red = stage
        .get::<MeshMaterial3d<StandardMaterial>>(brick)
        .unwrap()
        .id();
    (stage
        .resource_mut::<Assets<StandardMaterial>>()
        .get_mut(red)
        .unwrap())
    .base_color = Srgba::GREEN.into();
    assert!(assert_merged(&mut stage, "painted")[1].light().y > 1000.0);

    stage.set(
        brick,
        Transform::from_xyz(0.0, 0.7, 0.0).with_scale(Vec3::splat(2.5)),
    );
    assert_merged(&mut stage, "edited");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn what_cannot_be_merged_is_drawn_beside_the_rest() {
    let (mut stage, tower, _) = towers(Device::adapter());
    let glass = unlit(&mut stage, Color::srgba(0.0, 1.0, 0.0, 0.8));
    let roof = (stage.mesh(Cuboid::new(1.0, 0.4, 1.0)), glass);
    stage.spawn((roof, Transform::from_xyz(0.0, 0.7, 0.0), ChildOf(tower)));
    assert!(assert_merged(&mut stage, "glass")[1].light().y > 1000.0);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn tints_and_overrides_show_from_afar() {
    let (mut stage, _, instances) = towers(Device::adapter());
    let sign = (
        unlit(&mut stage, Srgba::GREEN),
        Transform::from_scale(Vec3::splat(7.0)),
    );
    for (index, &instance) in instances.iter().enumerate() {
        match index % 8 {
            0 => {
                _ = stage
                    .entity_mut(instance)
                    .insert_at("brick 3", sign.clone())
            }
            1..5 => stage.set(instance, Tint(Color::srgb(0.2, 1.0, 1.0))),
            _ => {}
        }
    }
    assert!(assert_merged(&mut stage, "own")[1].light().y > 1000.0);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn the_members_of_a_swarm_are_merged() {
    let mut stage = void(Device::adapter());
    let mut swarm = Swarm::<()>::new(tower(&mut stage));
    swarm.extend(places_for(12.0).map(|it| (it, ())));
    stage.spawn((swarm, Visibility::default()));
    assert_merged(&mut stage, "swarm");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn nested_prefabs_are_merged_folded_or_not_by_the_auto_lod_of_the_outermost() {
    let mut stage = void(Device::adapter());
    let (tower, block) = (tower(&mut stage), group(&mut stage));
    stage.entity_mut(tower).remove::<AutoLod>();
    for index in 0..8_u32 {
        let corner = UVec3::new(index % 2, index / 2 % 2, index / 4).as_vec3() - 0.5;
        let place = Transform::from_translation(corner / 2.0).with_scale(Vec3::splat(0.5));
        stage.spawn((IsA(tower), place, ChildOf(block)));
    }
    let blocks = stage.spawn_instances(block, Vec::from_iter(places_for(20.0)));
    assert_saves(&assert_merged(&mut stage, "blocks"), 10);
    blocks
        .into_iter()
        .for_each(|it| _ = stage.entity_mut(it).unfold());
    assert_merged(&mut stage, "unfolded");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn instances_below_a_pixel_are_few_and_keep_their_cover() {
    let (mut stage, mut rng) = (void(Device::adapter()), fastrand::Rng::with_seed(2));
    let (speck, look) = (
        group(&mut stage),
        (
            stage.mesh(Cuboid::default()),
            unlit(&mut stage, Srgba::GREEN),
        ),
    );
    stage.set(speck, look);
    let mut any = move || rng.f32() - 0.5;
    let places = (0..100_000).map(|_| {
        let place = Transform::from_xyz(any() * 1500.0, any() * 1500.0, -2500.0);
        place.looking_to(Vec3::new(any(), any(), any()), Vec3::Y)
    });
    stage.spawn_instances(speck, Vec::from_iter(places));
    let shots = shoot_both(&mut stage, "horizon.specks");
    assert_same_light(&shots, 0.15);
    assert_saves(&shots, 6);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_device_that_cannot_cull_shows_the_same_towers() {
    if !crate::process::is_alone() {
        return crate::process::run_alone();
    }
    let (mut stage, ..) = towers(super::devices::webgl2());
    let shots = shoot_both(&mut stage, "horizon.webgl2");
    assert_same_outline(&shots);
    assert_same_light(&shots, 0.06);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_views_lists_are_uploaded_only_when_they_change() {
    let (mut stage, ..) = towers(Device::adapter());
    shoot_both(&mut stage, "horizon.lists");
    let uploads = |stage: &mut Stage| -> usize {
        let frame = |_| {
            stage.app.update();
            stage.resource::<InstancingStats>().uploaded_bytes
        };
        (0..3).map(frame).sum()
    };
    assert_eq!(uploads(&mut stage), 0);
    let camera = stage.camera;
    stage.set(camera, Transform::from_xyz(20.0, 0.0, -10.0));
    assert!(uploads(&mut stage) > 0);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_floor_of_tiles_stays_closed() {
    let mut stage = void(Device::adapter());
    let tile = group(&mut stage);
    let look = (
        stage.mesh(Cuboid::new(1.0, 1.0, 0.1)),
        unlit(&mut stage, Srgba::GREEN),
    );
    stage.set(tile, look);
    let place = |index: u32| {
        Transform::from_xyz(
            (index % 200) as f32 - 100.0,
            (index / 200) as f32 - 100.0,
            -900.0,
        )
    };
    stage.spawn_instances(tile, Vec::from_iter((0..40_000).map(place)));
    assert_same_outline(&shoot_both(&mut stage, "horizon.tiles"));
}
