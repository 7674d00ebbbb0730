//! Unfolds one building of a folded city, and lets its pieces fall.

use bevy::{diagnostic::FrameCount, prelude::*};
use bevy_lineage::prelude::*;
use fastrand::Rng;

/// From the city down to a building, the name of the parts to choose among.
const LEVELS: [&str; 5] = ["borough", "district", "block", "lot", "building"];
/// The parts of a building that are unfolded in turn. Their parts are what flies.
const WHOLES: [&str; 2] = ["building", "floor"];
const GRAVITY: f32 = 9.8;
/// One building falls by itself, as soon as the city has its place.
const FIRST_FALL: u32 = 1;

/// A piece of a building that is falling.
#[derive(Component)]
pub struct Debris {
    velocity: Vec3,
    spin: Vec3,
}

pub(super) fn plugin(app: &mut App) {
    app.add_systems(Update, (aim, fall));
}

fn aim(
    camera: Single<(&Camera, &GlobalTransform)>,
    window: Option<Single<&Window>>,
    (keys, mouse): (Res<ButtonInput<KeyCode>>, Res<ButtonInput<MouseButton>>),
    frames: Res<FrameCount>,
    mut rays: InstanceRayCast,
    mut commands: Commands,
) {
    let (camera, place) = *camera;
    let ray = if mouse.just_pressed(MouseButton::Left) {
        let cursor = window.and_then(|window| window.cursor_position());
        cursor.and_then(|cursor| camera.viewport_to_world(place, cursor).ok())
    } else if keys.just_pressed(KeyCode::Space) || frames.0 == FIRST_FALL {
        Some(Ray3d::new(place.translation(), place.forward()))
    } else {
        None
    };
    let hit = ray.and_then(|ray| rays.cast_ray(ray, &default()).first().cloned());
    if let Some((entity, hit)) = hit {
        commands.queue(move |world: &mut World| _ = demolish(world, entity, hit.point));
    }
}

fn is_named(world: &World, entity: Entity, names: &[&str]) -> bool {
    (world.get::<Name>(entity)).is_some_and(|name| names.contains(&name.as_str()))
}

/// Unfolds only the way down to the building at a point. All beside that way stays folded.
fn demolish(world: &mut World, hit: Entity, point: Vec3) -> Option<()> {
    let above = |&entity: &Entity| Some(world.get::<ChildOf>(entity)?.parent());
    let mut entity = std::iter::successors(Some(hit), above).last()?;
    for level in LEVELS {
        world.entity_mut(entity).unfold();
        let distance = |&part: &Entity| {
            let place = world.get::<GlobalTransform>(part);
            place.map_or(f32::MAX, |place| {
                place.translation().xz().distance(point.xz())
            })
        };
        let parts = world.get::<Children>(entity)?.iter();
        entity = (parts.filter(|&part| is_named(world, part, &[level])))
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
    }

    let (mut unvisited, mut rng) = (vec![entity], Rng::with_seed(entity.to_bits()));
    while let Some(part) = unvisited.pop() {
        if is_named(world, part, &WHOLES) {
            world.entity_mut(part).unfold();
            unvisited.extend(world.get::<Children>(part).into_iter().flatten());
        } else {
            let outwards = world.get::<Transform>(part)?.translation.with_y(0.0);
            let mut jitter = || Vec3::new(rng.f32(), rng.f32(), rng.f32()) * 2.0 - 1.0;
            world.entity_mut(part).insert(Debris {
                velocity: outwards + jitter() * 3.0 + Vec3::Y * 9.0,
                spin: jitter(),
            });
        }
    }
    Some(())
}

/// The parents of the pieces are upright, so down is the same for all.
fn fall(
    mut pieces: Query<(Entity, &mut Debris, &mut Transform, &GlobalTransform)>,
    time: Res<Time>,
    mut commands: Commands,
) {
    let seconds = time.delta_secs();
    for (entity, mut debris, mut place, global) in &mut pieces {
        debris.velocity.y -= GRAVITY * seconds;
        place.translation += debris.velocity * seconds;
        place.rotate(Quat::from_scaled_axis(debris.spin * seconds));
        if debris.velocity.y < 0.0 && global.translation().y < 0.5 {
            commands.entity(entity).remove::<Debris>();
        }
    }
}
