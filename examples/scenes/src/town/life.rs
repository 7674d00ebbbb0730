//! Villagers walk to fetch a load, carry it home, and look at the cursor.

use bevy::prelude::*;

use super::folk::Gear;

/// In metres a second.
const PACE: f32 = 1.5;
/// A villager notices the cursor from so far.
pub(super) const SIGHT: f32 = 14.0;

#[derive(Component, Reflect, Clone, Copy)]
#[reflect(Component)]
pub(super) struct Errand {
    pub(super) source: Vec3,
    pub(super) home: Vec3,
    pub(super) load: Gear,
    /// From 0 to 1 on the way out, and on to 2 on the way home.
    pub(super) progress: f32,
}

impl Errand {
    pub(super) fn carries(&self) -> bool {
        self.progress >= 1.0
    }

    pub(super) fn place(&self) -> Transform {
        let [from, to] = if self.carries() {
            [self.source, self.home]
        } else {
            [self.home, self.source]
        };
        Transform::from_translation(from.lerp(to, self.progress.fract()))
            .looking_to(from - to, Vec3::Y)
    }
}

/// Returns those who have taken up their load or have put it down.
pub(super) fn walk(
    mut villagers: Query<(Entity, &mut Errand, &mut Transform)>,
    time: Res<Time>,
) -> Vec<(Entity, Errand)> {
    let mut arrived = Vec::new();
    for (villager, mut errand, mut place) in &mut villagers {
        let (carried, seconds) = (errand.carries(), time.delta_secs());
        errand.progress =
            (errand.progress + PACE * seconds / errand.home.distance(errand.source)) % 2.0;
        let goal = errand.place();
        (place.translation, place.rotation) = (
            goal.translation,
            place.rotation.rotate_towards(goal.rotation, 6.0 * seconds),
        );
        arrived.extend((errand.carries() != carried).then_some((villager, *errand)));
    }
    arrived
}

/// How far a head turns towards a point, which is less the further off that is.
pub(super) fn glance(place: &Transform, point: Vec3) -> Quat {
    let way = place.rotation.inverse() * (point - place.translation);
    let interest =
        ((SIGHT - way.length()) / 4.0).clamp(0.0, 1.0) * (way.normalize_or_zero().z + 1.0).min(1.0);
    Quat::from_rotation_y(way.x.atan2(way.z).clamp(-1.2, 1.2) * interest)
}
