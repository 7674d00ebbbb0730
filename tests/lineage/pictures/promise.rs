//! A level of `AutoLod` covers the pixels that the full mesh does, for the kinds of mesh that are hard.

use std::f32::consts::FRAC_PI_2;

use bevy::{
    core_pipeline::tonemapping::{DebandDither, Tonemapping},
    mesh::{
        VertexAttributeValues,
        skinning::{SkinnedMesh, SkinnedMeshInverseBindposes},
    },
    prelude::*,
};
use bevy_lineage::prelude::*;
use harness::{Device, GpuWork, capture, finish_preparing};
use image::RgbaImage;

use super::stage::*;
use crate::logs;

/// A stage with only a camera, which looks along -Z into the black.
pub fn void(device: Device) -> Stage {
    logs::install();
    let mut stage = Stage::new(device, true, |_| {});
    GpuWork::install(&mut stage.app);
    let floor = (stage.query_filtered::<Entity, With<Mesh3d>>()).single(&stage);
    let (camera, sun) = (stage.camera, stage.sun);
    stage.despawn(floor.unwrap());
    stage.despawn(sun);
    stage.insert_resource(ClearColor(Color::BLACK));
    let plain = (
        Transform::IDENTITY,
        Tonemapping::None,
        DebandDither::Disabled,
    );
    stage.set(camera, plain);
    stage
}

pub fn unlit(stage: &mut Stage, color: impl Into<Color>) -> MeshMaterial3d<StandardMaterial> {
    stage.material(StandardMaterial {
        unlit: true,
        ..color.into().into()
    })
}

/// A picture, and the triangles that it took.
pub struct Shot {
    pub picture: RgbaImage,
    pub triangles: u64,
}

impl Shot {
    fn covers(&self, x: u32, y: u32) -> bool {
        (self.picture.get_pixel_checked(x, y)).is_some_and(|it| it.0[..3].iter().any(|&it| it > 8))
    }

    fn covered(&self) -> impl Iterator<Item = (u32, u32)> {
        let all = self.picture.enumerate_pixels().map(|it| (it.0, it.1));
        all.filter(|&(x, y)| self.covers(x, y))
    }

    /// Its pixels that are further than one from any of another's.
    fn strays(&self, other: &Self) -> usize {
        let is_near = |(x, y): (u32, u32)| {
            (0..9)
                .any(|it| other.covers((x + it % 3).wrapping_sub(1), (y + it / 3).wrapping_sub(1)))
        };
        self.covered().filter(|&it| !is_near(it)).count()
    }

    /// Its empty pixels that another covers with all their neighbours.
    fn holes(&self, other: &Self) -> usize {
        let is_inside = |(x, y): (u32, u32)| {
            (0..9)
                .all(|it| other.covers((x + it % 3).wrapping_sub(1), (y + it / 3).wrapping_sub(1)))
        };
        (other
            .covered()
            .filter(|&it| is_inside(it) && !self.covers(it.0, it.1)))
        .count()
    }

    /// The sum of its pixels, in linear light.
    pub fn light(&self) -> Vec3 {
        let linear = |it: &image::Rgba<u8>| LinearRgba::from(Srgba::from_u8_array(it.0)).to_vec3();
        self.picture.pixels().map(linear).sum()
    }
}

/// The stage with its full meshes, and with its levels.
pub fn shoot_both(stage: &mut Stage, name: &str) -> [Shot; 2] {
    stage.finish_compiling();
    finish_preparing(&mut stage.app);
    let shots = [0.0, 1.0].map(|pixels| {
        stage.insert_resource(InstancingSettings::default().with_lod_error(pixels));
        (0..4).for_each(|_| stage.app.update());
        let work = GpuWork::measure(&mut stage.app, 0).unwrap();
        let picture = capture(&stage.app);
        save(&format!("{name}.{pixels}"), &picture);
        let triangles = work.triangles.map_or(0, |it| it.cameras);
        Shot { picture, triangles }
    });
    assert_eq!(logs::take(bevy::log::Level::ERROR), [""; 0]);
    shots
}

#[track_caller]
pub fn assert_same_outline([full, simple]: &[Shot; 2]) {
    let (count, holes) = (full.covered().count(), simple.holes(full));
    let strays = full.strays(simple) + simple.strays(full);
    assert!(count > 1000, "{count}");
    assert!(
        (strays + holes) * 500 <= count,
        "{strays} and {holes} of {count}"
    );
}

/// Each of red, green and blue adds up to the same, but for a share of the brightest.
#[track_caller]
pub fn assert_same_light([full, simple]: &[Shot; 2], share: f32) {
    let (full, simple) = (full.light(), simple.light());
    assert!(full.max_element() > 200.0, "{full}");
    let most = full.max_element() * share;
    assert!(full.abs_diff_eq(simple, most), "{full} against {simple}");
}

#[track_caller]
pub fn assert_saves([full, simple]: &[Shot; 2], times: u64) {
    let (full, simple) = (full.triangles, simple.triangles);
    assert!(simple > 0 && simple * times < full, "{simple} of {full}");
}

/// Places across the picture, at which a thing of size one is so many pixels high.
pub fn places_for(pixels: f32) -> impl Iterator<Item = Transform> {
    let depth = SIZE.y as f32 / (2.0 * pixels * (std::f32::consts::PI / 8.0).tan());
    let count = (SIZE.as_vec2() / (pixels * 1.6)).as_uvec2().max(UVec2::ONE);
    (0..count.x * count.y).map(move |index| {
        let cell = UVec2::new(index % count.x, index / count.x).as_vec2();
        let at = (cell - (count - 1).as_vec2() / 2.0) * 1.57;
        Transform::from_translation(at.extend(-depth))
            .with_rotation(Quat::from_rotation_y(index as f32 * 0.4))
    })
}

/// Shows a prefab of size one at some sizes in pixels.
fn at_sizes(name: &str, sizes: &[f32], build: impl Fn(&mut Stage, Entity)) -> Vec<[Shot; 2]> {
    let mut stage = void(Device::adapter());
    let root = (Transform::IDENTITY, Visibility::default());
    let prefab = stage.spawn((Prefab, Folded, AutoLod::default(), root)).id();
    build(&mut stage, prefab);
    let shoot = |&pixels: &f32| {
        let instances = stage.spawn_instances(prefab, Vec::from_iter(places_for(pixels)));
        let shots = shoot_both(&mut stage, &format!("promise.{name}.{pixels}"));
        instances.into_iter().for_each(|it| _ = stage.despawn(it));
        shots
    };
    sizes.iter().map(shoot).collect()
}

fn of_mesh(name: &str, sizes: &[f32], mesh: &Mesh, place: Transform) -> Vec<[Shot; 2]> {
    at_sizes(name, sizes, |stage, prefab| {
        let look = (stage.mesh(mesh.clone()), unlit(stage, Srgba::GREEN));
        stage.spawn((look, place, ChildOf(prefab)));
    })
}

fn joined(pieces: impl Iterator<Item = Mesh>) -> Mesh {
    let join = |mut all: Mesh, piece| {
        all.merge(&piece).unwrap();
        all
    };
    pieces.reduce(join).unwrap()
}

/// A straight tube on two bones, which is bent at its middle. Its vertices are `unit` times too small,
/// and its first bone makes up for that.
fn bent_tube(unit: f32, stage: &mut Stage, prefab: Entity) {
    let mesh = Cylinder::new(0.08, 1.0).mesh().resolution(24).segments(60);
    let mesh = mesh.build().scaled_by(Vec3::splat(unit.recip()));
    let points = mesh.attribute(Mesh::ATTRIBUTE_POSITION).unwrap();
    let shares =
        (points.as_float3().unwrap().iter()).map(|it| (it[1] * unit * 5.0 + 0.5).clamp(0.0, 1.0));
    let weights = Vec::from_iter(shares.map(|it| [1.0 - it, it, 0.0, 0.0]));
    let joints = VertexAttributeValues::Uint16x4(vec![[0, 1, 0, 0]; weights.len()]);
    let mesh = (mesh.with_inserted_attribute(Mesh::ATTRIBUTE_JOINT_WEIGHT, weights))
        .with_inserted_attribute(Mesh::ATTRIBUTE_JOINT_INDEX, joints);
    let upper = Transform::from_scale(Vec3::splat(unit));
    let upper = stage
        .spawn((
            Name::new("upper"),
            upper,
            Visibility::default(),
            ChildOf(prefab),
        ))
        .id();
    let lower = Transform::from_rotation(Quat::from_rotation_z(FRAC_PI_2));
    let lower = stage
        .spawn((
            Name::new("lower"),
            lower,
            Visibility::default(),
            ChildOf(upper),
        ))
        .id();
    let skin = SkinnedMesh {
        inverse_bindposes: stage
            .add_asset(SkinnedMeshInverseBindposes::from(vec![Mat4::IDENTITY; 2])),
        joints: vec![upper, lower],
    };
    let look = (stage.mesh(mesh), unlit(stage, Srgba::GREEN));
    stage.spawn((look, skin, ChildOf(prefab)));
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_bent_skin_keeps_its_elbow_whatever_the_scale_of_its_bones() {
    for unit in [1.0, 100.0, 0.01] {
        let build = |stage: &mut Stage, prefab| bent_tube(unit, stage, prefab);
        let all = at_sizes(&format!("tube.{unit}"), &[200.0, 60.0, 20.0], build);
        all.iter().for_each(assert_same_outline);
        assert_saves(&all[2], 4);
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_ball_stays_closed_along_its_seam_under_any_scale() {
    let ball = Sphere::new(0.5).mesh().uv(64, 36);
    for (name, scale) in [("ball", Vec3::ONE), ("egg", Vec3::new(0.2, 1.4, -0.6))] {
        let all = of_mesh(
            name,
            &[120.0, 40.0, 12.0],
            &ball,
            Transform::from_scale(scale),
        );
        all.iter().for_each(assert_same_outline);
        assert_saves(&all[2], 10);
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_crown_of_separate_leaves_keeps_its_cover() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut any = move || Vec3::new(rng.f32(), rng.f32(), rng.f32()) - 0.5;
    let crown = joined((0..6000).map(|_| {
        let place = Transform::from_translation(any().clamp_length_max(0.5));
        Mesh::from(Rectangle::new(0.02, 0.015)).transformed_by(place.looking_to(any(), Vec3::Y))
    }));
    let all = of_mesh("crown", &[50.0, 16.0, 8.0], &crown, Transform::IDENTITY);
    all.iter().for_each(|it| assert_same_light(it, 0.08));
    assert_saves(&all[2], 8);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_fence_of_thin_slats_keeps_its_cover() {
    let slat = |index| {
        Mesh::from(Cuboid::new(0.008, 0.8, 0.004))
            .translated_by(Vec3::X * (index as f32 / 41.0 - 0.5))
    };
    let all = of_mesh(
        "fence",
        &[50.0, 16.0, 8.0],
        &joined((0..42).map(slat)),
        Transform::IDENTITY,
    );
    // Cover is kept on average over all sides, and from above a fence has next to none.
    all.iter().for_each(|it| assert_same_light(it, 0.15));
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_faceted_mesh_with_a_palette_keeps_its_colour_and_its_light() {
    let mut ball = Sphere::new(0.5)
        .mesh()
        .ico(4)
        .unwrap()
        .with_duplicated_vertices()
        .with_computed_flat_normals();
    let points = ball
        .attribute(Mesh::ATTRIBUTE_POSITION)
        .unwrap()
        .as_float3()
        .unwrap();
    // The top is red and the rest is green. The blue between them in the palette is not used.
    let uvs = points
        .chunks(3)
        .flat_map(|it| [[if it[0][1] > 0.1 { 0.1 } else { 0.9 }, 0.5_f32]; 3]);
    ball.insert_attribute(Mesh::ATTRIBUTE_UV_0, Vec::from_iter(uvs));
    let all = at_sizes("palette", &[8.0, 4.0, 2.5], |stage, prefab| {
        let texels = [Srgba::RED, Srgba::BLUE, Srgba::BLUE, Srgba::GREEN].map(Srgba::to_u8_array);
        let size = wgpu::Extent3d {
            width: 4,
            ..default()
        };
        let (dimension, format) = (
            wgpu::TextureDimension::D2,
            wgpu::TextureFormat::Rgba8UnormSrgb,
        );
        let palette: Handle<Image> = stage.add_asset(Image::new(
            size,
            dimension,
            texels.concat(),
            format,
            default(),
        ));
        let look = (
            stage.mesh(ball.clone()),
            stage.material(StandardMaterial::from(palette)),
        );
        // A part that stays an entity has only the levels of its mesh.
        stage.spawn((look, Unfolded, Glow(Color::BLACK), ChildOf(prefab)));
        let sun = DirectionalLight {
            illuminance: 2500.0,
            ..default()
        };
        stage.spawn((
            sun,
            Transform::default().looking_to(Vec3::new(-1.0, -0.3, -0.5), Vec3::Y),
        ));
    });
    all.iter().for_each(|it| assert_same_light(it, 0.15));
    assert_saves(&all[1], 5);
}
