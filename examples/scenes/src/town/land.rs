//! What a region has when it is first entered.

use std::f32::consts::{PI, TAU};

use bevy::prelude::*;
use fastrand::Rng;

use super::{
    REGION,
    art::{Kind, LEAVES, ROOFS},
    folk::{Gear, LOOKS, TUNICS},
    life::Errand,
};

pub(super) struct Thing {
    pub(super) kind: Kind,
    pub(super) place: Transform,
    pub(super) dye: u32,
}

pub(super) struct Person {
    /// Indices into `LOOKS` and `TUNICS`.
    pub(super) looks: usize,
    pub(super) tunic: usize,
    pub(super) gear: Vec<Gear>,
    pub(super) errand: Errand,
}

pub(super) struct Plan {
    pub(super) things: Vec<Thing>,
    pub(super) people: Vec<Person>,
    middle: Vec3,
    rng: Rng,
}

impl Plan {
    pub(super) fn of(cell: IVec2) -> Self {
        let middle = (cell.as_vec2() + 0.5) * REGION;
        let mut plan = Self {
            things: Vec::new(),
            people: Vec::new(),
            middle: Vec3::new(middle.x, 0.0, middle.y),
            rng: Rng::with_seed(
                u64::from(cell.x.cast_unsigned()) << 32 | u64::from(cell.y.cast_unsigned()),
            ),
        };
        let clearing = match plan.rng.f32() {
            chance if chance < 0.4 || cell == IVec2::ZERO => plan.found_village(),
            chance if chance < 0.55 => {
                let size = 0.7 + plan.rng.f32() * 0.5;
                plan.add(Kind::Hill, Vec3::ZERO, chance * 99.0, size, 0);
                36.0 * size
            }
            _ => 0.0,
        };
        plan.plant_woods(clearing);
        plan
    }

    fn add(&mut self, kind: Kind, offset: Vec3, turn: f32, size: f32, dye: u32) {
        let place = Transform::from_translation(self.middle + offset)
            .with_rotation(Quat::from_rotation_y(turn));
        self.things.push(Thing {
            kind,
            place: place.with_scale(Vec3::splat(size)),
            dye,
        });
    }

    /// Returns how far it reaches.
    fn found_village(&mut self) -> f32 {
        let around =
            |angle: f32, distance: f32| Vec3::new(angle.sin(), 0.0, angle.cos()) * distance;
        self.add(Kind::Square, Vec3::ZERO, 0.0, 1.0, 0);
        // The houses leave a gap towards +z, and the fields are behind them.
        for step in 2..13 {
            let (angle, distance) = (step as f32 * TAU / 14.0, 17.0 + self.rng.f32() * 4.0);
            let kind = if self.rng.f32() < 0.3 {
                Kind::Manor
            } else {
                Kind::House
            };
            let roof = ROOFS[self.rng.usize(..ROOFS.len())];
            self.add(kind, around(angle, distance), angle + PI, 1.0, roof);
            self.add(
                Kind::Bush,
                around(angle + 0.2, distance - 3.0),
                angle,
                1.0,
                LEAVES[step % 3],
            );
            if step % 2 == 0 {
                self.add(Kind::Field, around(angle, 33.0), angle, 1.0, 0);
            }
        }
        let [pile, field] = [around(-0.42, 20.0), around(0.35, 28.0)];
        self.add(Kind::Woodpile, pile - Vec3::X * 2.0, 0.3, 1.0, 0);
        self.add(Kind::Field, field + Vec3::X * 7.0, 0.0, 1.0, 0);
        for index in 0..36 {
            let (source, gear, load) = match index % 2 {
                0 => (pile, [Gear::Axe, Gear::Cap], Gear::Log),
                _ => (
                    field.with_z(field.z + 2.0),
                    [Gear::Hoe, Gear::StrawHat],
                    Gear::Sheaf,
                ),
            };
            let stray = around(self.rng.f32() * TAU, 2.0);
            let yard = around((self.rng.f32() - 0.5) * 2.2, 4.5 + self.rng.f32() * 5.5);
            self.people.push(Person {
                looks: self.rng.usize(..LOOKS.len()),
                tunic: self.rng.usize(..TUNICS.len()),
                gear: gear[..self.rng.usize(1..=2)].to_vec(),
                errand: Errand {
                    source: self.middle + source + stray,
                    home: self.middle + yard,
                    load,
                    progress: self.rng.f32() * 2.0,
                },
            });
        }
        42.0
    }

    fn plant_woods(&mut self, clearing: f32) {
        let pines = self.rng.f32();
        for _ in 0..420 {
            let offset = Vec3::new(self.rng.f32() - 0.5, 0.0, self.rng.f32() - 0.5) * REGION;
            let at = self.middle + offset;
            let density = 0.45 + 0.5 * (at.x * 0.031).sin() * (at.z * 0.027 + 1.0).cos();
            if offset.length() > clearing && self.rng.f32() < density {
                let kind = match self.rng.f32() {
                    chance if chance < 0.25 => Kind::Bush,
                    _ if self.rng.f32() < pines => Kind::Pine,
                    _ => Kind::Oak,
                };
                let (turn, size, leaves) = (
                    self.rng.f32() * TAU,
                    0.8 + self.rng.f32() * 0.6,
                    self.rng.usize(..10) / 3,
                );
                self.add(kind, offset, turn, size, LEAVES[leaves]);
            }
        }
    }
}
