//! The sun, the haze and the camera that the scenes share.

use bevy::{light::CascadeShadowConfigBuilder, prelude::*};

use crate::shape::hex;

/// Returns the camera.
pub(crate) fn spawn_daylight(world: &mut World, camera: Transform) -> Entity {
    let sky = hex(0xbfd8ee);
    world.insert_resource(ClearColor(sky));
    world.insert_resource(GlobalAmbientLight {
        color: hex(0xc8dcff),
        brightness: 700.0,
        ..default()
    });
    world.spawn((
        DirectionalLight {
            color: hex(0xfff0d8),
            illuminance: 7500.0,
            shadow_maps_enabled: true,
            ..default()
        },
        CascadeShadowConfigBuilder {
            first_cascade_far_bound: 70.0,
            maximum_distance: 700.0,
            ..default()
        }
        .build(),
        Transform::default().looking_to(Vec3::new(0.72, -0.66, -0.2), Vec3::Y),
    ));
    world
        .spawn((
            Camera3d::default(),
            camera,
            DistanceFog {
                color: sky,
                falloff: FogFalloff::ExponentialSquared { density: 0.0007 },
                ..default()
            },
        ))
        .id()
}
