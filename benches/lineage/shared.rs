//! Reading a shared component, against reading an owned one.

use std::time::Duration;

use bevy::{ecs::system::SystemId, prelude::*};
use bevy_lineage::prelude::*;

use crate::{
    comparison::{Comparisons, Contestant, time},
    setup::headless,
};

const UNITS: usize = 1_000_000;
const KINDS: usize = 10;

#[derive(Component, Reflect, Clone, Copy)]
#[reflect(Component)]
struct Attack(u32);

#[derive(Component, Reflect, Clone, Copy)]
#[reflect(Component)]
struct Velocity(Vec3);

#[derive(Component, Reflect, Clone, Copy)]
#[reflect(Component)]
struct Damage(u32);

/// A system over units of ten prefabs, which own or share their `Attack` and `Velocity`.
struct Reading {
    app: App,
    system: SystemId,
    rounds: u32,
    /// The number of rounds whose effect a unit shows.
    progress: fn(&Damage, &Transform) -> u32,
}

fn reading<M>(
    shared: bool,
    progress: fn(&Damage, &Transform) -> u32,
    system: impl IntoSystem<(), (), M> + 'static,
) -> Box<dyn Contestant> {
    let mut app = headless(true);
    if shared {
        app.share_component::<Attack>()
            .share_component::<Velocity>();
    }
    let world = app.world_mut();
    for _ in 0..KINDS {
        let prefab = world
            .spawn((
                Prefab,
                Attack(3),
                Velocity(Vec3::X),
                Damage(0),
                Transform::default(),
            ))
            .id();
        world.spawn_instances(prefab, (0..UNITS / KINDS).map(|_| ()));
    }
    app.update();
    Box::new(Reading {
        system: app.register_system(system),
        app,
        rounds: 0,
        progress,
    })
}

impl Contestant for Reading {
    fn run(&mut self) -> Duration {
        self.rounds += 1;
        time(|| self.app.world_mut().run_system(self.system).unwrap())
    }

    fn check(&mut self) {
        let world = self.app.world_mut();
        let mut units = world.query::<(&Damage, &Transform)>();
        assert_eq!(
            units
                .iter(world)
                .filter(|(damage, place)| (self.progress)(damage, place) == self.rounds)
                .count(),
            UNITS
        );
    }
}

/// Compares one system body with `Shared<T>` and with `&T`.
macro_rules! compare {
    ($comparisons:ident, $title:literal, $progress:expr, |$units:ident: ($written:ty, $read:ty)| $body:expr) => {
        $comparisons.compare(
            concat!("read a shared component, ", $title),
            &[
                ("Shared<T>", &|| {
                    reading(
                        true,
                        $progress,
                        |mut $units: Query<(&mut $written, Shared<$read>)>| $body,
                    )
                }),
                ("&T", &|| {
                    reading(
                        false,
                        $progress,
                        |mut $units: Query<(&mut $written, &$read)>| $body,
                    )
                }),
            ],
        )
    };
}

fn hurt(damage: &Damage, _: &Transform) -> u32 {
    damage.0 / 3
}

/// Adds the shared attack to each damage, a group at a time.
pub fn by_group() -> Box<dyn Contestant> {
    let system = |mut units: InstanceGroups<&mut Damage>,
                  attacks: Query<Shared<Attack>, With<Prefab>>| {
        units.for_each(|prefab, _, damages| {
            let attack = attacks.get(prefab).unwrap().0;
            damages.iter_mut().for_each(|damage| damage.0 += attack);
        });
    };
    reading(true, hurt, system)
}

pub fn reads(comparisons: &mut Comparisons) {
    let moved = |_: &Damage, place: &Transform| place.translation.x as u32;
    compare!(
        comparisons,
        "moving 1,000,000 transforms in a for loop",
        moved,
        |units: (Transform, Velocity)| {
            for (mut place, velocity) in &mut units {
                place.translation += velocity.0;
            }
        }
    );
    compare!(
        comparisons,
        "moving 1,000,000 transforms with for_each",
        moved,
        |units: (Transform, Velocity)| {
            units
                .iter_mut()
                .for_each(|(mut place, velocity)| place.translation += velocity.0);
        }
    );

    // The least work that a row can have, which shows the cost of the fetch itself.
    compare!(
        comparisons,
        "1,000,000 integer adds in a for loop",
        hurt,
        |units: (Damage, Attack)| {
            for (mut damage, attack) in &mut units {
                damage.0 += attack.0;
            }
        }
    );
    compare!(
        comparisons,
        "1,000,000 integer adds with for_each",
        hurt,
        |units: (Damage, Attack)| {
            units
                .iter_mut()
                .for_each(|(mut damage, attack)| damage.0 += attack.0);
        }
    );

    let owned = |mut units: Query<(&mut Damage, &Attack)>| {
        units
            .iter_mut()
            .for_each(|(mut damage, attack)| damage.0 += attack.0)
    };
    comparisons.compare(
        "read a shared component, 1,000,000 integer adds by group",
        &[
            ("InstanceGroups", &by_group),
            ("&T", &|| reading(false, hurt, owned)),
        ],
    );
}
