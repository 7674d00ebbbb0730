//! Asteroids of a few shapes orbit a planet, and go when they hit it.

use std::f32::consts::TAU;

use bevy::prelude::*;
use fastrand::Rng;

use crate::{
    Build,
    shape::hex,
    sprites::{Kind, STEP, spawn_camera},
};

const ASTEROIDS: f32 = 10_000.0;
const PLANET_RADIUS: f32 = 50.0;
/// The planet's pull at a distance of one pixel.
const GRAVITY: f32 = 2.5e6;
/// The number of corners, the radius and the colour of each kind.
const KINDS: [(u32, f32, u32); 4] = [
    (5, 1.6, 0x9a8f84),
    (6, 2.2, 0x6f6a66),
    (3, 2.0, 0xc98f5a),
    (4, 1.3, 0xb9d4e8),
];

/// Spawns the planet and its belt at startup, and moves them.
#[derive(Clone, Copy)]
pub struct AsteroidsPlugin {
    /// What it is built from.
    pub build: Build,
    /// The number of asteroids, as a multiple of 10,000.
    pub scale: f32,
}

/// An asteroid's motion, in pixels and seconds.
#[derive(Component, Clone, Copy, Debug, PartialEq)]
pub struct Orbit {
    velocity: Vec2,
    acceleration: Vec2,
}

/// The pointer's place in the world, and its pull as a share of the planet's.
#[derive(Resource, Default)]
pub struct Hand(pub Option<(Vec2, f32)>);

impl Plugin for AsteroidsPlugin {
    fn build(&self, app: &mut App) {
        let belt = *self;
        // Each step reads what the one before has written. Without `chain`, their order could
        // differ from run to run, and the orbits with it.
        app.init_resource::<Hand>()
            .add_systems(Startup, move |world: &mut World| belt.spawn(world))
            .add_systems(Update, (input, pull, accelerate, advance, crash).chain());
    }
}

fn look(
    world: &mut World,
    shape: impl Into<Mesh>,
    color: u32,
) -> (Mesh2d, MeshMaterial2d<ColorMaterial>) {
    (
        Mesh2d(world.add_asset(shape)),
        MeshMaterial2d(world.add_asset(hex(color))),
    )
}

impl AsteroidsPlugin {
    fn spawn(self, world: &mut World) {
        spawn_camera(world, hex(0x07080f));
        let planet = look(
            world,
            Circle::new(PLANET_RADIUS).mesh().resolution(64),
            0x3f78c8,
        );
        world.spawn((planet, Transform::from_xyz(0.0, 0.0, 10.0)));

        let mut rng = Rng::with_seed(5);
        for (layer, (corners, radius, color)) in KINDS.into_iter().enumerate() {
            let look = look(
                world,
                RegularPolygon::new(radius / self.scale.max(1.0).cbrt(), corners),
                color,
            );
            let asteroids = (0..(ASTEROIDS * self.scale) as usize / KINDS.len()).map(|_| {
                let (outwards, distance) =
                    (Vec2::from_angle(rng.f32() * TAU), 110.0 + 230.0 * rng.f32());
                let speed = (GRAVITY / distance).sqrt() * (0.72 + 0.36 * rng.f32());
                (
                    Transform::from_translation((outwards * distance).extend(layer as f32))
                        .with_rotation(Quat::from_rotation_z(rng.f32() * TAU)),
                    Orbit {
                        velocity: outwards.perp() * speed,
                        acceleration: Vec2::ZERO,
                    },
                )
            });
            Kind::new(world, self.build, look).spawn(world, asteroids);
        }
    }
}

/// It is skipped where there is no window.
fn input(
    window: Single<&Window>,
    camera: Single<(&Camera, &GlobalTransform)>,
    buttons: Res<ButtonInput<MouseButton>>,
    mut hand: ResMut<Hand>,
) {
    let strength = f32::from(buttons.pressed(MouseButton::Left))
        - f32::from(buttons.pressed(MouseButton::Right));
    let at = window
        .cursor_position()
        .and_then(|cursor| camera.0.viewport_to_world_2d(camera.1, cursor).ok());
    hand.0 = at.filter(|_| strength != 0.0).map(|at| (at, strength));
}

fn pull(mut asteroids: Query<(&Transform, &mut Orbit)>, hand: Res<Hand>) {
    let towards = |way: Vec2| way * GRAVITY / way.length().max(PLANET_RADIUS).powi(3);
    asteroids.par_iter_mut().for_each(|(place, mut orbit)| {
        let at = place.translation.truncate();
        orbit.acceleration = towards(-at)
            + hand
                .0
                .map_or(Vec2::ZERO, |(hand, strength)| towards(hand - at) * strength);
    });
}

fn accelerate(mut asteroids: Query<&mut Orbit>) {
    for orbit in asteroids.iter_mut().map(Mut::into_inner) {
        orbit.velocity += orbit.acceleration * STEP;
    }
}

fn advance(mut asteroids: Query<(&mut Transform, &Orbit)>) {
    for (mut place, orbit) in &mut asteroids {
        place.translation += orbit.velocity.extend(0.0) * STEP;
    }
}

fn crash(asteroids: Query<(Entity, &Transform), With<Orbit>>, mut commands: Commands) {
    for (asteroid, place) in &asteroids {
        if place.translation.truncate().length_squared() < PLANET_RADIUS * PLANET_RADIUS {
            commands.entity(asteroid).despawn();
        }
    }
}
