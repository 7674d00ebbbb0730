//! The cars, each of which drives round one block.

use std::f32::consts::{FRAC_PI_2, TAU};

use bevy::{
    animation::{AnimationTargetId, animated_field},
    prelude::*,
};
use bevy_lineage::prelude::*;

use crate::{
    Build,
    catalog::{Catalog, ModelId},
    shape::{Shape, hex},
};

/// From the middle of a block to the lane around it.
const LANE: f32 = 36.6;
const CORNER_RADIUS: f32 = 6.0;
const STRAIGHT: f32 = 2.0 * (LANE - CORNER_RADIUS);
const SIDE: f32 = STRAIGHT + CORNER_RADIUS * FRAC_PI_2;
pub(super) const LAP: f32 = 4.0 * SIDE;
/// In metres a second.
const SPEED: f32 = 9.0;
const WHEEL_RADIUS: f32 = 0.38;

/// The root of a car.
#[derive(Component, Clone, Copy)]
pub struct Car {
    /// The middle of its block.
    pub(super) block: Vec2,
    /// How far it is into its lap.
    pub(super) distance: f32,
}

/// One of a car's four wheels.
#[derive(Component, Reflect, Clone, Copy)]
#[reflect(Component, Clone)]
pub struct Wheel;

impl Car {
    /// Drives on for some time, and returns the new place.
    pub fn advance(&mut self, seconds: f32) -> Transform {
        self.distance += SPEED * seconds;
        if self.distance >= LAP {
            self.distance %= LAP;
        }
        self.place()
    }

    pub(super) fn place(self) -> Transform {
        const HALF: f32 = std::f32::consts::FRAC_1_SQRT_2;
        // The heading on each side of the block, and the direction from the block to that side.
        const SIDES: [(Quat, Vec2); 4] = [
            (Quat::IDENTITY, Vec2::NEG_X),
            (Quat::from_xyzw(0.0, -HALF, 0.0, HALF), Vec2::NEG_Y),
            (Quat::from_xyzw(0.0, -1.0, 0.0, 0.0), Vec2::X),
            (Quat::from_xyzw(0.0, HALF, 0.0, HALF), Vec2::Y),
        ];
        let side = (self.distance / SIDE) as usize;
        let (mut rotation, out) = SIDES[side % 4];
        let (ahead, along) = (out.perp(), self.distance - side as f32 * SIDE);

        let mut at = out * LANE + ahead * (along.min(STRAIGHT) - STRAIGHT / 2.0);
        if along > STRAIGHT {
            let angle = (along - STRAIGHT) / CORNER_RADIUS;
            let (sin, cos) = angle.sin_cos();
            at += (ahead * sin - out * (1.0 - cos)) * CORNER_RADIUS;
            rotation *= Quat::from_rotation_y(-angle);
        }
        Transform::from_xyz(self.block.x + at.x, 0.0, self.block.y + at.y).with_rotation(rotation)
    }
}

impl Wheel {
    /// How a wheel is turned after some time.
    pub fn rotation(seconds: f32) -> Quat {
        Quat::from_rotation_x(-seconds * SPEED / WHEEL_RADIUS)
    }
}

pub(super) fn drive(mut cars: Query<(&mut Car, &mut Transform)>, time: Res<Time>) {
    let seconds = time.delta_secs();
    cars.iter_mut()
        .for_each(|(mut car, mut transform)| *transform = car.advance(seconds));
}

pub(super) fn turn_wheels(mut wheels: Query<&mut Transform, With<Wheel>>, time: Res<Time>) {
    let rotation = Wheel::rotation(time.elapsed_secs_wrapped());
    wheels
        .par_iter_mut()
        .for_each(|mut transform| transform.rotation = rotation);
}

/// Four bodies in five colours, each a chassis on four wheels.
pub(super) fn models(catalog: &mut Catalog) -> Vec<ModelId> {
    let wheel = wheel(catalog);
    let paints = [0xd8342c, 0xf2b705, 0x2a6fd1, 0xf1f1ee, 0x1fa187].map(|color| {
        catalog.asset(StandardMaterial {
            base_color: hex(color),
            perceptual_roughness: 0.35,
            ..default()
        })
    });
    // The length, and the cabin's middle, length and height.
    let bodies = [
        (4.3, 0.2, 2.2, 0.55),
        (3.6, 0.45, 2.1, 0.6),
        (4.9, 0.45, 3.6, 0.95),
        (4.9, -0.45, 1.6, 0.7),
    ];

    let mut cars = Vec::new();
    for (length, cabin_at, cabin_length, cabin_height) in bodies {
        let mesh = catalog.asset(chassis(length, cabin_at, cabin_length, cabin_height));
        for paint in &paints {
            let chassis = catalog.solid("chassis", &mesh, paint);
            let axle = length / 2.0 - 0.8;
            let wheels = [(-0.85, -axle), (0.85, -axle), (-0.85, axle), (0.85, axle)]
                .map(|(x, z)| (Transform::from_xyz(x, WHEEL_RADIUS, z), wheel));
            cars.push(catalog.group(
                "car",
                [(Transform::IDENTITY, chassis)].into_iter().chain(wheels),
            ));
        }
    }
    if catalog.build == Build::Animated {
        catalog.set_extras(wheel, |wheel| _ = wheel.insert(wheel_target()));
        let clip = Rolling(catalog.asset(rolling()));
        catalog.world.insert_resource(clip);
        for &car in &cars {
            catalog.set_extras(car, |car| {
                let clip = car.resource::<Rolling>().0.clone();
                car.insert(ClipPlayer::new(clip));
            });
        }
    }
    cars
}

#[derive(Resource)]
struct Rolling(Handle<AnimationClip>);

fn wheel_target() -> AnimationTargetId {
    AnimationTargetId::from_iter(["wheel"])
}

/// One turn of a wheel.
fn rolling() -> AnimationClip {
    let times = (0..=4).map(|quarter| quarter as f32 / 4.0 * TAU * WHEEL_RADIUS / SPEED);
    let keys = AnimatableKeyframeCurve::new(times.map(|time| (time, Wheel::rotation(time))));
    let curve = AnimatableCurve::new(
        animated_field!(Transform::rotation),
        keys.expect("there are several keys"),
    );
    let mut clip = AnimationClip::default();
    clip.add_curve_to_target(wheel_target(), curve);
    clip
}

fn chassis(length: f32, cabin_at: f32, cabin_length: f32, cabin_height: f32) -> Mesh {
    Shape::default()
        .block([0.0, 0.32, 0.0], [1.8, 0.62, length], Color::WHITE)
        .block(
            [0.0, 0.94, cabin_at],
            [1.6, cabin_height, cabin_length],
            hex(0x2c343e),
        )
        .block(
            [0.0, 0.94 + cabin_height, cabin_at],
            [1.64, 0.08, cabin_length - 0.15],
            Color::WHITE,
        )
        .block([0.0, 0.28, 0.0], [1.7, 0.2, length + 0.2], hex(0x444444))
        .finish()
}

fn wheel(catalog: &mut Catalog) -> ModelId {
    let sideways = Transform::from_rotation(Quat::from_rotation_z(FRAC_PI_2));
    let mesh = Shape::default()
        .add(
            Cylinder::new(WHEEL_RADIUS, 0.28).mesh().resolution(8),
            sideways,
            hex(0x1c1c1e),
        )
        // A spoke, so that it can be seen to turn.
        .add(
            Cuboid::new(0.32, 0.5, 0.12),
            Transform::IDENTITY,
            hex(0xd0d0d0),
        )
        .finish();
    let (mesh, rubber) = (catalog.asset(mesh), catalog.paint(Color::WHITE));
    let wheel = catalog.solid("wheel", &mesh, &rubber);
    catalog.set_extras(wheel, |wheel| _ = wheel.insert(Wheel));
    wheel
}
