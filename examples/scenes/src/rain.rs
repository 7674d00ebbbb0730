//! Falling sprites. Those that leave the screen are despawned, and as many new ones spawned.

use bevy::prelude::*;
use fastrand::Rng;

use crate::{
    Build,
    shape::hex,
    sprites::{HALF_SCREEN, Kind, STEP, disc, spawn_box, spawn_camera},
};

const DROPS: f32 = 50_000.0;
const LENGTH: f32 = 9.0;

/// Spawns the rain at startup, and keeps it falling.
#[derive(Clone, Copy)]
pub struct RainPlugin {
    /// What it is built from.
    pub build: Build,
    /// The number of drops, as a multiple of 50,000.
    pub scale: f32,
}

/// A drop, and its speed in pixels a second.
#[derive(Component, Clone, Copy)]
pub struct Drop(f32);

#[derive(Resource)]
struct Cloud {
    drop: Kind<Sprite>,
    rng: Rng,
    landed: Vec<Entity>,
}

impl Cloud {
    /// Spawns drops within `depth` of the top.
    fn release(&mut self, world: &mut World, count: usize, depth: f32) {
        let rng = &mut self.rng;
        let drops = (0..count).map(|_| {
            let x = (rng.f32() * 2.0 - 1.0) * HALF_SCREEN.x;
            let y = HALF_SCREEN.y + LENGTH - rng.f32() * depth;
            (
                Transform::from_xyz(x, y, 1.0),
                Drop(150.0 + 200.0 * rng.f32()),
            )
        });
        self.drop.spawn(world, drops);
    }
}

impl Plugin for RainPlugin {
    fn build(&self, app: &mut App) {
        let rain = *self;
        app.add_systems(Startup, move |world: &mut World| rain.spawn(world))
            .add_systems(Update, (fall, replace).chain());
    }
}

impl RainPlugin {
    fn spawn(self, world: &mut World) {
        spawn_camera(world, hex(0x1c2433));
        let mut rng = Rng::with_seed(3);
        // Ordinary sprites: a skyline behind the rain, and roofs in front of it.
        for (z, tallest, color) in [(0.0, 420.0, hex(0x2c3850)), (2.0, 170.0, hex(0x0b0e15))] {
            for left in (-8..8).map(|house| house as f32 * 80.0) {
                let roof = tallest * (0.35 + 0.65 * rng.f32()) - HALF_SCREEN.y;
                spawn_box(
                    world,
                    Rect::new(left, -HALF_SCREEN.y, left + 76.0, roof),
                    z,
                    color,
                    (),
                );
            }
        }
        let alpha = (0.3 / self.scale).min(0.8);
        let look = disc(
            world,
            hex(0xa8c8ff).with_alpha(alpha),
            Vec2::new(1.4, LENGTH),
        );
        let mut cloud = Cloud {
            drop: Kind::new(world, self.build, look),
            rng,
            landed: Vec::new(),
        };
        cloud.release(
            world,
            (DROPS * self.scale) as usize,
            (HALF_SCREEN.y + LENGTH) * 2.0,
        );
        world.insert_resource(cloud);
    }
}

fn fall(mut drops: Query<(Entity, &mut Transform, &Drop)>, mut cloud: ResMut<Cloud>) {
    let landed = std::sync::Mutex::new(&mut cloud.landed);
    drops.par_iter_mut().for_each(|(entity, mut place, drop)| {
        place.translation.y -= drop.0 * STEP;
        if place.translation.y < -HALF_SCREEN.y - LENGTH {
            landed.lock().expect("no thread panics").push(entity);
        }
    });
}

fn replace(world: &mut World) {
    world.resource_scope(|world, mut cloud: Mut<Cloud>| {
        let count = cloud.landed.len();
        cloud
            .landed
            .drain(..)
            .for_each(|drop| _ = world.despawn(drop));
        cloud.release(world, count, 4.0);
    });
}
