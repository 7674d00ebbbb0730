//! A small game. Villagers carry wood and grain in a land that streams to the horizon, and the player
//! builds houses there.
//!
//! `land` decides what stands where, and `art` and `folk` what it looks like. `prefabs` and `stock`
//! put that into the world in two ways. `life` moves the villagers, and `building` is the player's part.

mod art;
mod building;
mod folk;
mod land;
mod life;
mod prefabs;
mod stock;

use std::path::PathBuf;

use bevy::{light::CascadeShadowConfigBuilder, prelude::*};

use crate::{Build, shape::hex};
pub use building::{BuildingPlugin, Order};
pub use prefabs::TownReady;

/// The length of a region's sides.
const REGION: f32 = 100.0;

/// Spawns the land, its villagers, a sun and a camera.
#[derive(Clone)]
pub struct TownPlugin {
    /// What it is built from. Plain entities are neither streamed nor stored.
    pub build: Build,
    /// The area that is loaded, as a multiple of the default.
    pub scale: f32,
    /// Where the world is stored.
    pub folder: PathBuf,
}

/// The point of the ground that the player points at.
#[derive(Resource, Default)]
pub struct Cursor(pub Vec3);

#[derive(Component)]
struct Ground;

impl Plugin for TownPlugin {
    fn build(&self, app: &mut App) {
        let radius = 800.0 * self.scale.sqrt();
        app.init_resource::<Cursor>()
            .add_systems(PreStartup, move |world: &mut World| {
                set_the_scene(world, radius)
            })
            .add_systems(Update, (follow_cursor, move_ground));
        match self.build.has_prefabs() {
            true => prefabs::install(app, radius, self.folder.clone()),
            false => stock::install(app, radius, self.build),
        }
    }
}

fn set_the_scene(world: &mut World, radius: f32) {
    let haze = hex(0xcfe3ec);
    world.insert_resource(ClearColor(haze));
    world.insert_resource(GlobalAmbientLight {
        color: hex(0xdfe6ff),
        brightness: 1300.0,
        ..default()
    });
    world.spawn((
        DirectionalLight {
            color: hex(0xffe9c4),
            illuminance: 7000.0,
            shadow_maps_enabled: true,
            ..default()
        },
        CascadeShadowConfigBuilder {
            first_cascade_far_bound: 40.0,
            maximum_distance: 400.0,
            ..default()
        }
        .build(),
        Transform::default().looking_to(Vec3::new(-0.45, -0.6, -0.66), Vec3::Y),
    ));
    let falloff = FogFalloff::Linear {
        start: 60.0,
        end: radius.max(200.0),
    };
    world.spawn((
        Camera3d::default(),
        Transform::from_xyz(53.0, 10.5, 79.0).looking_to(Vec3::new(-0.1, -0.28, -1.0), Vec3::Y),
        DistanceFog {
            color: haze,
            falloff,
            ..default()
        },
    ));
    let grass = StandardMaterial {
        perceptual_roughness: 1.0,
        reflectance: 0.0,
        ..art::GRASS.into()
    };
    let ground = Mesh3d(world.add_asset(Plane3d::new(Vec3::Y, Vec2::splat(5000.0))));
    let grass = MeshMaterial3d::<StandardMaterial>(world.add_asset(grass));
    world.spawn((Ground, ground, grass));
    world.resource_mut::<Cursor>().0 = Vec3::new(54.0, 0.0, 70.0);
}

fn follow_cursor(
    window: Single<&Window>,
    camera: Single<(&Camera, &GlobalTransform)>,
    mut cursor: ResMut<Cursor>,
) {
    let ray = window
        .cursor_position()
        .and_then(|it| camera.0.viewport_to_world(camera.1, it).ok());
    if let Some(spot) =
        ray.and_then(|it| it.plane_intersection_point(Vec3::ZERO, InfinitePlane3d::default()))
    {
        cursor.0 = spot;
    }
}

fn move_ground(
    mut ground: Single<&mut Transform, With<Ground>>,
    camera: Single<&GlobalTransform, With<Camera>>,
) {
    ground.set_if_neq(Transform::from_translation(
        (camera.translation().with_y(0.0) / REGION).round() * REGION,
    ));
}
