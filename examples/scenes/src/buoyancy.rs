//! Bodies in ten pools. A fifth of them float, by a flag that keeps changing.

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use fastrand::Rng;

use crate::{
    Build,
    shape::hex,
    sprites::{HALF_SCREEN, Kind, STEP, disc, spawn_camera},
    water::{GRAVITY, Water},
};

const BODIES: f32 = 1000.0;
const POOLS: usize = 10;
/// One in this many bodies floats.
const TURNS: usize = 5;
/// The frames for which the same bodies float.
const TURN_FRAMES: usize = 400;
const FLOOR: f32 = -330.0;

/// How the bodies are checked against the pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// With `PackedRows`.
    Rows,
    /// With `PackedColumns`.
    Columns,
    /// With one query inside another.
    Nested,
}

/// Spawns the pools and the bodies at startup, and moves the bodies.
#[derive(Clone, Copy)]
pub struct BuoyancyPlugin {
    /// What it is built from. Stock entities allow only [`Method::Nested`].
    pub build: Build,
    /// How the bodies are checked.
    pub method: Method,
    /// The number of bodies, as a multiple of 1,000.
    pub scale: f32,
}

/// The one system that the methods differ in.
#[derive(bevy::ecs::schedule::ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Float;

/// A body's vertical speed.
#[derive(Component, Clone, Copy, Debug, PartialEq)]
pub struct Rise(f32);

/// Whether a body floats now. It is a flag, because a marker would move the entity at each change.
#[derive(Component)]
pub struct Buoyant {
    /// The flag.
    pub now: bool,
    turn: usize,
}

#[derive(Component, Clone, Copy)]
struct Density(f32);

impl Plugin for BuoyancyPlugin {
    fn build(&self, app: &mut App) {
        let scene = *self;
        if self.build == Build::Prefabs && self.method != Method::Nested {
            app.share_component::<Density>();
        }
        match self.method {
            Method::Rows => app.add_systems(Float, float_rows),
            Method::Columns => app.add_systems(Float, float_columns),
            Method::Nested => app.add_systems(Float, float_nested),
        };
        app.edit_schedule(Float, |schedule| {
            _ = schedule.set_executor(bevy::ecs::schedule::SingleThreadedExecutor::new())
        })
        .add_systems(Startup, move |world: &mut World| scene.spawn(world))
        .add_systems(
            Update,
            (
                take_turns,
                |world: &mut World| world.run_schedule(Float),
                sink,
            )
                .chain(),
        );
    }
}

impl BuoyancyPlugin {
    fn spawn(self, world: &mut World) {
        spawn_camera(world, hex(0x151a22));
        let mut rng = Rng::with_seed(11);
        let width = HALF_SCREEN.x * 2.0 / POOLS as f32;
        for left in (0..POOLS).map(|pool| pool as f32 * width - HALF_SCREEN.x) {
            Water(Rect::new(
                left,
                -HALF_SCREEN.y,
                left + width,
                rng.f32() * 300.0 - 100.0,
            ))
            .spawn(world);
        }
        for (density, color) in [(0.4, 0xf2c14e), (0.75, 0xe4572e)] {
            let look = (disc(world, hex(color), Vec2::splat(10.0)), Density(density));
            let bodies = (0..(BODIES * self.scale) as usize / 2).map(|index| {
                let at = (Vec2::new(rng.f32(), rng.f32()) * 2.0 - 1.0) * (HALF_SCREEN - 30.0);
                (
                    Transform::from_translation(at.extend(1.0)),
                    Rise(0.0),
                    Buoyant {
                        now: false,
                        turn: index % TURNS,
                    },
                )
            });
            Kind::new(world, self.build, look).spawn(world, bodies);
        }
    }
}

fn take_turns(mut bodies: Query<&mut Buoyant>, mut frame: Local<usize>) {
    if frame.is_multiple_of(TURN_FRAMES) {
        bodies
            .iter_mut()
            .for_each(|mut body| body.now = body.turn == *frame / TURN_FRAMES % TURNS);
    }
    *frame += 1;
}

#[derive(Clone, PartialEq)]
struct Body {
    at: Vec2,
    rise: f32,
    density: f32,
}

/// What is gathered, and what is written back. Each row is looked up for that, and the fewer
/// components a query has, the quicker.
type Bodies<'w, 's> = ParamSet<
    'w,
    's,
    (
        Query<
            'static,
            'static,
            (
                Entity,
                &'static Buoyant,
                &'static Transform,
                &'static Rise,
                Shared<Density>,
            ),
        >,
        Query<'static, 'static, &'static mut Rise>,
    ),
>;

fn float_rows(mut packed: Local<PackedRows<Body>>, mut bodies: Bodies, pools: Query<&Water>) {
    let buoyant = bodies.p0().into_iter().filter(|body| body.1.now);
    packed.gather(buoyant.map(|(entity, _, place, rise, density)| {
        (
            entity,
            Body {
                at: place.translation.truncate(),
                rise: rise.0,
                density: density.0,
            },
        )
    }));
    for &pool in &pools {
        for body in packed.rows_mut() {
            body.rise = pool.float(body.at, body.rise, body.density);
        }
    }
    packed.write_back(&mut bodies.p1(), |body, mut rise| rise.0 = body.rise);
}

fn float_columns(
    mut packed: Local<PackedColumns<(f32, f32, f32, f32)>>,
    mut bodies: Bodies,
    pools: Query<&Water>,
) {
    let buoyant = bodies.p0().into_iter().filter(|body| body.1.now);
    packed.gather(buoyant.map(|(entity, _, place, rise, density)| {
        (
            entity,
            (place.translation.x, place.translation.y, density.0, rise.0),
        )
    }));
    let (xs, ys, densities, rises) = packed.columns_mut();
    for &pool in &pools {
        for (((rise, &x), &y), &density) in rises.iter_mut().zip(&*xs).zip(&*ys).zip(&*densities) {
            *rise = pool.float(Vec2::new(x, y), *rise, density);
        }
    }
    packed.write_back(&mut bodies.p1(), |&(.., new), mut rise| rise.0 = new);
}

fn float_nested(
    mut bodies: Query<(&Buoyant, &Transform, &mut Rise, &Density)>,
    pools: Query<&Water>,
) {
    bodies
        .iter_mut()
        .filter(|body| body.0.now)
        .for_each(|(_, place, mut rise, density)| {
            let at = place.translation.truncate();
            let new = pools
                .iter()
                .fold(rise.0, |rise, pool| pool.float(at, rise, density.0));
            rise.set_if_neq(Rise(new));
        });
}

fn sink(mut bodies: Query<(&mut Transform, &mut Rise)>) {
    for (mut place, mut rise) in &mut bodies {
        rise.0 = (rise.0 - GRAVITY * STEP).max(-120.0);
        place.translation.y += rise.0 * STEP;
        if place.translation.y < FLOOR {
            (place.translation.y, rise.0) = (FLOOR, 0.0);
        }
    }
}
