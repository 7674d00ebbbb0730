//! City's blocks, repeated until they come to a hundred million boxes, and drawn to the horizon.

mod demolition;

use bevy::prelude::*;

pub use demolition::Debris;

use crate::{
    Build,
    catalog::Catalog,
    city::{DISTRICT, Town, grid},
    daylight::spawn_daylight,
};

const BOROUGHS_ACROSS: f32 = 11.0;
const DISTRICTS_ACROSS: f32 = 10.0;
/// So thin that the edge of the city shows.
const HAZE: f32 = 0.00015;
/// In metres a second.
const FLYING_SPEED: f32 = 12.0;

/// Spawns the city at startup, flies over it, and lets the user demolish it.
#[derive(Clone, Copy)]
pub struct MetropolisPlugin {
    /// What it is built from. Only a folded city can be demolished.
    pub build: Build,
    /// The number of shapes, as a multiple of the default.
    pub scale: f32,
}

impl Plugin for MetropolisPlugin {
    fn build(&self, app: &mut App) {
        let metropolis = *self;
        app.add_systems(Startup, move |world: &mut World| metropolis.spawn(world))
            .add_systems(Update, fly);
        if self.build == Build::Folded {
            app.add_plugins(demolition::plugin);
        }
    }
}

impl MetropolisPlugin {
    fn spawn(self, world: &mut World) {
        let across = BOROUGHS_ACROSS * DISTRICTS_ACROSS * self.scale.sqrt();
        let boroughs = (across / DISTRICTS_ACROSS).round().max(1.0);
        let districts = (across / boroughs).round().max(1.0);

        let mut catalog = Catalog::new(world, self.build);
        catalog.simplifies = true;
        let district = Town::new(&mut catalog).district();
        let borough = catalog.group("borough", grid(district, districts as usize, DISTRICT));
        let city = grid(borough, boroughs as usize, DISTRICT * districts);
        let city = catalog.group("city", city);
        catalog.spawn(city, [Transform::IDENTITY]);
        let camera = Transform::from_xyz(-4.0, 48.0, 75.0);
        let camera = camera.looking_to(Vec3::new(0.35, -0.3, -1.0), Vec3::Y);
        let camera = spawn_daylight(world, camera);
        if let Some(mut fog) = world.get_mut::<DistanceFog>(camera) {
            fog.falloff = FogFalloff::Exponential { density: HAZE };
        }
    }
}

/// Until the user takes over.
fn fly(
    mut camera: Single<&mut Transform, With<Camera3d>>,
    keys: Res<ButtonInput<KeyCode>>,
    mouse: Res<ButtonInput<MouseButton>>,
    time: Res<Time>,
    mut stopped: Local<bool>,
) {
    *stopped |=
        keys.get_pressed().any(|&key| key != KeyCode::Space) || mouse.pressed(MouseButton::Right);
    if !*stopped {
        // A wide circle, so that it never reaches the edge.
        let (middle, distance) = (Vec3::X * 1500.0, FLYING_SPEED * time.delta_secs());
        camera.rotate_around(middle, Quat::from_rotation_y(-distance / middle.x));
    }
}
