//! Whole frames of 2D scenes that are hard for instancing, and of a crowd in the manner of Bevy's
//! `bevymark`.

use bevy::{
    ecs::bundle::NoBundleEffect,
    prelude::*,
    render::render_resource::{Extent3d, TextureDimension, TextureFormat},
    sprite_render::AlphaMode2d,
};
use bevy_lineage::prelude::*;
use fastrand::Rng;
use scenes::Build;

use crate::{comparison::Comparisons, crowds::compare};

const HALF_SCREEN: Vec2 = Vec2::new(630.0, 350.0);

#[derive(Component, Clone, Copy)]
struct Velocity(Vec2);

fn bounce(mut all: Query<(&mut Transform, &mut Velocity)>) {
    for (mut place, mut velocity) in &mut all {
        let at = place.translation.truncate();
        let is_leaving = at.abs().cmpgt(HALF_SCREEN) & (at * velocity.0).cmpgt(Vec2::ZERO);
        velocity.0 = Vec2::select(is_leaving, -velocity.0, velocity.0);
        place.translation += velocity.0.extend(0.0);
    }
}

/// Somewhere on the screen, and on its way.
fn mover(rng: &mut Rng, z: f32) -> (Transform, Velocity) {
    let mut signed = || Vec2::new(rng.f32(), rng.f32()) * 2.0 - 1.0;
    let place = Transform::from_translation((signed() * HALF_SCREEN).extend(z));
    (place, Velocity(signed() * 3.0))
}

fn sprite(world: &mut World) -> Sprite {
    let size = Extent3d {
        width: 8,
        height: 8,
        depth_or_array_layers: 1,
    };
    let (dimension, format) = (TextureDimension::D2, TextureFormat::Rgba8UnormSrgb);
    let image = Image::new_fill(size, dimension, &[255; 4], format, default());
    Sprite::from_image(world.add_asset(image))
}

fn material(world: &mut World, alpha_mode: AlphaMode2d) -> MeshMaterial2d<ColorMaterial> {
    MeshMaterial2d(world.add_asset(ColorMaterial {
        alpha_mode,
        ..default()
    }))
}

fn square(world: &mut World) -> Mesh2d {
    Mesh2d(world.add_asset(Rectangle::from_length(8.0)))
}

/// Spawns instances of a prefab with a look, or plain entities with it.
fn spawn(
    world: &mut World,
    build: Build,
    look: impl Bundle<Effect: NoBundleEffect> + Clone,
    all: impl Iterator<Item: Bundle<Effect: NoBundleEffect>>,
) {
    if build.has_prefabs() {
        let prefab = world.spawn((Prefab, Instanced, look)).id();
        world.spawn_instances(prefab, all);
    } else {
        world.spawn_batch(all.map(|own| (own, look.clone())));
    }
}

fn scene(
    build: Build,
    fill: impl Fn(&mut World, Build, &mut Rng) + Copy + Send + Sync + 'static,
) -> impl Plugin {
    move |app: &mut App| {
        let start = move |world: &mut World| {
            world.spawn(Camera2d);
            fill(world, build, &mut Rng::with_seed(3));
        };
        app.add_systems(Startup, start).add_systems(Update, bounce);
    }
}

fn every_other_instanced(world: &mut World, build: Build, rng: &mut Rng) {
    let look = sprite(world);
    for (first, build) in [(0, build), (1, Build::Stock)] {
        let z = (first..32_000).step_by(2).map(|index| index as f32 * 0.01);
        spawn(world, build, look.clone(), z.map(|z| mover(rng, z)));
    }
}

fn alternating_meshes(world: &mut World, build: Build, rng: &mut Rng) {
    for first in 0..2 {
        let look = (square(world), material(world, AlphaMode2d::Blend));
        let z = (first..32_000).step_by(2).map(|index| index as f32 * 0.01);
        spawn(world, build, look, z.map(|z| mover(rng, z)));
    }
}

fn overridden_materials(world: &mut World, build: Build, rng: &mut Rng) {
    let (mesh, paints) = (
        square(world),
        [(); 11].map(|()| material(world, AlphaMode2d::Opaque)),
    );
    let all = (0..20_000).map(|index| (mover(rng, 0.0), paints[index % 10].clone()));
    if build.has_prefabs() {
        spawn(world, build, (mesh, paints[10].clone()), all);
    } else {
        spawn(world, build, mesh, all);
    }
}

/// The level is ten screens wide and ten high.
fn level(world: &mut World, build: Build, rng: &mut Rng) {
    let places = (0..200_000).map(|_| {
        let at = (Vec2::new(rng.f32(), rng.f32()) - 0.5) * Vec2::new(12_800.0, 7200.0);
        Transform::from_translation(at.extend(-at.y * 0.1))
    });
    let look = sprite(world);
    spawn(world, build, look, places);
}

/// The worst for what is kept between frames: all that is in view changes, and so does the view.
fn level_in_a_hurry(world: &mut World, build: Build, rng: &mut Rng) {
    level(world, build, rng);
    let mut schedules = world.resource_mut::<Schedules>();
    schedules.add_systems(Update, |mut all: Query<(&mut Transform, Has<Camera>)>| {
        for (index, (mut place, is_camera)) in all.iter_mut().enumerate() {
            if is_camera {
                place.rotate_z(0.01);
            } else if index % 50 == 0 {
                place.translation.x += 0.1;
            }
        }
    });
}

#[derive(Clone, Copy)]
struct Flock {
    /// `None` for sprites.
    meshes: Option<AlphaMode2d>,
    kinds: usize,
    has_random_z: bool,
}

impl Flock {
    const SIZE: usize = 50_000;

    fn spawn(self, world: &mut World, build: Build, rng: &mut Rng) {
        for kind in 0..self.kinds {
            let all = (0..Self::SIZE / self.kinds).map(|_| {
                let z = if self.has_random_z {
                    rng.f32()
                } else {
                    kind as f32 * 0.1
                };
                mover(rng, z)
            });
            if let Some(alpha_mode) = self.meshes {
                let look = (square(world), material(world, alpha_mode));
                spawn(world, build, look, all);
            } else {
                let look = sprite(world);
                spawn(world, build, look, all);
            }
        }
    }
}

pub fn all(comparisons: &mut Comparisons) {
    let scenes: [(&str, usize, fn(&mut World, Build, &mut Rng)); 5] = [
        (
            "32,000 sprites at their own z, every other one instanced",
            32_000,
            every_other_instanced,
        ),
        (
            "two blended meshes that alternate in z",
            32_000,
            alternating_meshes,
        ),
        (
            "20,000 meshes that override their material",
            20_000,
            overridden_materials,
        ),
        ("200,000 still sprites, 1% on screen", 1500, level),
        (
            "the same with 2% moving and a turning camera",
            1500,
            level_in_a_hurry,
        ),
    ];
    for (title, size, fill) in scenes {
        compare(comparisons, title, size, |build| scene(build, fill));
    }
    let (opaque, blended) = (Some(AlphaMode2d::Opaque), Some(AlphaMode2d::Blend));
    for (title, meshes, kinds, has_random_z) in [
        ("sprites at random z", None, 1, true),
        ("sprites of ten images at random z", None, 10, true),
        ("sprites of 1,000 images", None, 1000, false),
        ("opaque meshes at random z", opaque, 1, true),
        ("opaque meshes of 1,000 kinds", opaque, 1000, false),
        ("blended meshes at random z", blended, 1, true),
    ] {
        let flock = Flock {
            meshes,
            kinds,
            has_random_z,
        };
        let fill = move |world: &mut World, build, rng: &mut Rng| flock.spawn(world, build, rng);
        let title = format!("50,000 bouncing {title}");
        compare(comparisons, &title, Flock::SIZE, |build| scene(build, fill));
    }
}
