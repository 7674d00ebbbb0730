//! Ways of looking at Traffic that each ask something else of culling.

use bevy::{
    core_pipeline::prepass::DepthPrepass, light::PointLightShadowMap, prelude::*,
    render::occlusion_culling::OcclusionCulling,
};

use super::layout::PITCH;

/// Moves Traffic's camera once it has been spawned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Viewpoint {
    /// Over the roofs, where the example starts.
    Air,
    /// At eye level between the houses, with `OcclusionCulling`.
    Street,
    /// High up, and looking higher.
    Sky,
    /// Above a street with four point lights and four spot lights of 20 m, all with shadows. Two
    /// more are behind the camera.
    Lamps,
}

impl Viewpoint {
    /// Each of them.
    pub const ALL: [Self; 4] = [Self::Air, Self::Street, Self::Sky, Self::Lamps];
}

impl Plugin for Viewpoint {
    fn build(&self, app: &mut App) {
        let viewpoint = *self;
        app.add_systems(
            PostStartup,
            (move |camera: Single<(Entity, &mut Transform), With<Camera>>, commands: Commands| {
                let (camera, mut place) = camera.into_inner();
                viewpoint.take(camera, &mut place, commands);
            })
            .before(TransformSystems::Propagate),
        );
    }
}

impl Viewpoint {
    fn take(self, camera: Entity, place: &mut Transform, mut commands: Commands) {
        let street = Vec3::new(-PITCH / 2.0, 0.0, place.translation.z - PITCH / 2.0);
        let from = |height| Transform::from_translation(street + Vec3::Y * height);
        match self {
            Self::Air => {}
            Self::Street => {
                *place = from(1.8).looking_to(Vec3::new(0.3, 0.0, -1.0), Vec3::Y);
                (commands.entity(camera)).insert((DepthPrepass, OcclusionCulling));
            }
            Self::Sky => *place = from(400.0).looking_to(Vec3::Y, Vec3::Z),
            Self::Lamps => {
                *place = from(12.0).looking_to(Vec3::new(0.0, -0.3, -1.0), Vec3::Y);
                commands.insert_resource(PointLightShadowMap { size: 512 });
                for (index, ahead) in (0..).zip((2..10).chain(-8..-6)) {
                    let side = (index % 2) as f32 * 12.0 - 6.0;
                    let at = street + Vec3::new(side, 6.0, ahead as f32 * -9.0);
                    spawn_lamp(&mut commands, at, index % 2 == 0);
                }
            }
        }
    }
}

fn spawn_lamp(commands: &mut Commands, at: Vec3, is_spot: bool) {
    let mut lamp = commands.spawn(Transform::from_translation(at).looking_to(Vec3::NEG_Y, Vec3::X));
    let (intensity, range, shadow_maps_enabled) = (4e6, 20.0, true);
    if is_spot {
        lamp.insert(SpotLight {
            intensity,
            range,
            shadow_maps_enabled,
            outer_angle: 1.0,
            ..default()
        });
    } else {
        lamp.insert(PointLight {
            intensity,
            range,
            shadow_maps_enabled,
            ..default()
        });
    }
}
