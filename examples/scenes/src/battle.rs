//! Two armies of knights march through a forest, meet, strike, fall and fade. The fallen come back
//! at the rear, so it never ends.

mod bar;
mod saving;
mod scenery;
mod tactics;
mod units;

use bevy::prelude::*;

use crate::{Build, daylight::spawn_daylight};
pub use saving::QuickSavePlugin;
pub use tactics::TacticsPlugin;
use units::{Act, Armoury, Unit};

/// The distance between two files, and about that between two ranks.
const PITCH: f32 = 1.7;
/// In metres a second.
const PACE: f32 = 1.5;
/// So many ranks of each army fight at a time.
const FRONT_RANKS: usize = 8;
/// The share of all units that is hit in a frame, unless that is more than the next of those who fight.
const HIT_SHARES: [f32; 2] = [0.01, 0.03];
const DAMAGE: f32 = 0.07;
/// In seconds.
const FLASH: f32 = 0.12;
const LYING: f32 = 1.6;
const FADING: f32 = 1.0;

/// Spawns the armies, the forest, a sun and a camera at startup.
#[derive(Clone, Copy)]
pub struct BattlePlugin {
    /// What it is built from.
    pub build: Build,
    /// The knights of both armies.
    pub units: usize,
    /// The trees, bushes and rocks.
    pub scenery: usize,
}

/// How the armies are drawn up.
#[derive(Resource, Clone, Copy)]
struct Field {
    files: usize,
    ranks: usize,
}

impl Field {
    /// The seconds that the last rank marches for.
    fn longest_march(self) -> f32 {
        (self.ranks.saturating_sub(FRONT_RANKS) as f32 * PITCH / PACE).max(6.0)
    }

    /// A unit and its opponent meet at one point, and arrive there together.
    fn unit(self, index: usize) -> Unit {
        let (pair, side) = (index / 2, if index.is_multiple_of(2) { 1.0 } else { -1.0 });
        let (file, rank) = (pair % self.files, pair / self.files);
        let mut rng = fastrand::Rng::with_seed(pair as u64);
        let depth = ((rank * 3 % FRONT_RANKS) as f32 + 0.5 - FRONT_RANKS as f32 / 2.0) * 2.6;
        let x = (file as f32 - self.files as f32 / 2.0) * PITCH;
        let meeting = Vec3::new(
            x + rng.f32() * 0.6,
            0.0,
            depth + (x * 0.07).sin() * 3.0 + rng.f32(),
        );
        let marching = rank.saturating_sub(FRONT_RANKS - 1) as f32 * PITCH / PACE;
        Unit {
            goal: meeting + Vec3::Z * side * 0.6,
            side,
            // Those who have further to go start nearer the front, so that the ranks stay in order.
            lag: -depth * side,
            health: if marching > 0.0 {
                1.0
            } else {
                0.1 + fastrand::Rng::with_seed(index as u64).f32() * 0.9
            },
            act: if marching > 0.0 {
                Act::March
            } else {
                Act::Fight
            },
            timer: marching,
            is_selected: false,
        }
    }
}

impl Plugin for BattlePlugin {
    fn build(&self, app: &mut App) {
        let battle = *self;
        bar::add_material(app, self.build);
        app.add_systems(Startup, move |world: &mut World| battle.spawn(world));
        if self.build.has_prefabs() {
            app.add_systems(Update, fight.pipe(units::show_folded));
        } else {
            app.add_systems(Update, fight.pipe(units::show_stock));
        }
    }
}

impl BattlePlugin {
    fn spawn(self, world: &mut World) {
        let files = (self.units * 2).isqrt().max(1);
        let field = Field {
            files,
            ranks: (self.units / 2).div_ceil(files),
        };
        let armoury = Armoury::new(world);
        armoury.spawn(
            world,
            self.build,
            (0..self.units).map(|index| field.unit(index)),
        );
        world.insert_resource(armoury);
        world.insert_resource(field);
        scenery::spawn(world, self.build, self.scenery, field.files as f32 * PITCH);
        let camera = Transform::from_xyz(-(files as f32 * PITCH * 0.4).min(60.0), 7.5, 15.0);
        spawn_daylight(
            world,
            camera.looking_to(Vec3::new(1.0, -0.3, -0.62), Vec3::Y),
        );
    }
}

/// Returns the units whose look has changed, each with whether it has begun another act.
fn fight(
    mut units: Query<(Entity, &mut Unit, &mut Transform)>,
    (field, time): (Res<Field>, Res<Time>),
    (mut rng, mut fighters): (Local<Option<fastrand::Rng>>, Local<usize>),
) -> Vec<(Entity, bool)> {
    let (rng, seconds) = (
        rng.get_or_insert_with(|| fastrand::Rng::with_seed(3)),
        time.delta_secs(),
    );
    let all = (field.files * field.ranks * 2) as f32;
    let chance = (HIT_SHARES[0] * all / std::mem::take(&mut *fighters) as f32).min(HIT_SHARES[1]);
    let mut changed = Vec::new();
    for (entity, mut unit, mut place) in &mut units {
        let (act, before) = (unit.act, unit.timer);
        unit.timer = (before - seconds).max(0.0);
        let is_over = unit.timer == 0.0;
        let mut looks_different = false;
        match act {
            Act::March => {
                place.translation = unit.place();
                unit.act = if is_over { Act::Fight } else { act };
            }
            Act::Fight => {
                *fighters += 1;
                looks_different = is_over && before > 0.0;
                if rng.f32() < chance {
                    (unit.health, unit.timer, looks_different) =
                        (unit.health - DAMAGE, FLASH, true);
                }
                if unit.health <= 0.0 {
                    (unit.act, unit.timer) = (Act::Fall, LYING + FADING);
                }
            }
            Act::Fall if is_over => {
                (unit.act, unit.timer, unit.health) = (Act::March, field.longest_march(), 1.0);
                place.translation = unit.place();
            }
            Act::Fall => looks_different = unit.timer < FADING,
        }
        if looks_different || unit.act != act {
            changed.push((entity, unit.act != act));
        }
    }
    changed
}
