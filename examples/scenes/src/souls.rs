//! Pickups that bounce off the level, float in water, drift to the player and turn into points.

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use fastrand::Rng;

use crate::{
    Build,
    shape::hex,
    sprites::{HALF_SCREEN, Kind, STEP, disc, spawn_box, spawn_camera},
    water::{GRAVITY, Water},
};

const SOULS: f32 = 4000.0;
const DENSITY: f32 = 0.5;
/// The player draws souls from this far, and takes them from this near.
const REACH: [f32; 2] = [150.0, 16.0];

const fn area(left: f32, bottom: f32, right: f32, top: f32) -> Rect {
    Rect {
        min: Vec2::new(left, bottom),
        max: Vec2::new(right, top),
    }
}

const LEDGES: [Rect; 4] = [
    area(-640.0, -360.0, 640.0, -320.0),
    area(-520.0, -20.0, -240.0, 10.0),
    area(-100.0, 120.0, 160.0, 150.0),
    area(300.0, -60.0, 540.0, -30.0),
];
const POOL: Water = Water(area(-300.0, -320.0, 260.0, -180.0));

/// Spawns the level and the souls at startup. A soul that has been taken falls anew.
#[derive(Clone, Copy)]
pub struct SoulsPlugin {
    /// What it is built from.
    pub build: Build,
    /// With prefabs: whether the souls are a swarm, or an entity each.
    pub swarm: bool,
    /// The number of souls, as a multiple of 4,000.
    pub scale: f32,
}

/// A soul's velocity.
#[derive(Component, Clone, Copy, Debug)]
pub struct Soul(Vec2);

/// The number of souls that the player has taken.
#[derive(Resource, Default)]
pub struct Points(pub usize);

#[derive(Component)]
struct Player;

#[derive(Resource)]
struct Source {
    kind: Kind<Sprite>,
    rng: Rng,
}

fn new_soul(rng: &mut Rng) -> (Transform, Soul) {
    let at = Vec2::new(rng.f32() * 2.0 - 1.0, rng.f32() * 0.5 + 0.5) * HALF_SCREEN;
    (
        Transform::from_translation(at.extend(1.0)),
        Soul(Vec2::new(rng.f32() * 120.0 - 60.0, rng.f32() * -150.0)),
    )
}

impl Soul {
    /// Moves it by one step. Returns `false` once the player has it.
    #[inline]
    fn step(&mut self, place: &mut Transform, player: Vec2) -> bool {
        let (mut at, mut velocity) = (place.translation.truncate(), self.0);
        let distance_squared = at.distance_squared(player);
        if distance_squared < REACH[0] * REACH[0] {
            velocity = velocity.lerp((player - at).normalize_or_zero() * 260.0, 0.08);
        } else {
            velocity.y = POOL.float(at, velocity.y, DENSITY) - GRAVITY * STEP;
        }
        let next = at + velocity * STEP;
        match LEDGES.iter().find(|ledge| ledge.contains(next)) {
            Some(ledge) if (ledge.min.x..=ledge.max.x).contains(&at.x) => velocity.y *= -0.55,
            None if next.x.abs() <= HALF_SCREEN.x => at = next,
            _ => velocity.x = -velocity.x,
        }
        (place.translation.x, place.translation.y, self.0) = (at.x, at.y, velocity);
        distance_squared > REACH[1] * REACH[1]
    }
}

impl Plugin for SoulsPlugin {
    fn build(&self, app: &mut App) {
        let scene = *self;
        app.init_resource::<Points>()
            .add_systems(Startup, move |world: &mut World| scene.spawn(world))
            .add_systems(
                Update,
                (roam, move_swarm, move_entities, show_points).chain(),
            );
    }
}

impl SoulsPlugin {
    fn spawn(self, world: &mut World) {
        spawn_camera(world, hex(0x14101e));
        LEDGES
            .into_iter()
            .for_each(|ledge| spawn_box(world, ledge, 0.0, hex(0x4a4060), ()));
        POOL.spawn(world);
        let player = disc(world, hex(0xffb347), Vec2::splat(REACH[1] * 2.0));
        world.spawn((Player, player, Transform::from_xyz(0.0, 0.0, 3.0)));
        world.spawn((
            Text2d::default(),
            Transform::from_xyz(0.0, HALF_SCREEN.y - 30.0, 4.0),
        ));

        let look = disc(world, hex(0x9dffe0).with_alpha(0.8), Vec2::splat(6.0));
        let (kind, mut rng) = (Kind::new(world, self.build, look), Rng::with_seed(13));
        let souls = (0..(SOULS * self.scale) as usize).map(|_| new_soul(&mut rng));
        match kind {
            Kind::Prefab(prefab) if self.swarm => {
                let mut swarm = Swarm::new(prefab);
                swarm.extend(souls);
                world.spawn(swarm);
            }
            _ => kind.spawn(world, souls),
        }
        world.insert_resource(Source { kind, rng });
    }
}

fn roam(mut player: Single<&mut Transform, With<Player>>, mut time: Local<f32>) {
    *time += STEP;
    player.translation.x = (*time * 0.45).sin() * 540.0;
    player.translation.y = (*time * 0.8).cos() * 150.0 - 110.0;
}

fn move_swarm(
    mut swarm: Single<&mut Swarm<Soul>>,
    player: Single<&Transform, With<Player>>,
    mut source: ResMut<Source>,
    mut points: ResMut<Points>,
) {
    let (before, player) = (swarm.len(), player.translation.truncate());
    swarm.retain(|place, soul| soul.step(place, player));
    let taken = before - swarm.len();
    swarm.extend((0..taken).map(|_| new_soul(&mut source.rng)));
    points.0 += taken;
}

fn move_entities(
    mut souls: Query<(Entity, &mut Transform, &mut Soul), Without<Player>>,
    player: Single<&Transform, With<Player>>,
    mut commands: Commands,
) {
    let (mut taken, player) = (Vec::new(), player.translation.truncate());
    souls.iter_mut().for_each(|(entity, mut place, mut soul)| {
        if !soul.step(&mut place, player) {
            taken.push(entity);
        }
    });
    commands.queue(move |world: &mut World| {
        taken.iter().for_each(|&soul| _ = world.despawn(soul));
        world.resource_mut::<Points>().0 += taken.len();
        world.resource_scope(|world, source: Mut<Source>| {
            let Source { kind, rng } = source.into_inner();
            kind.spawn(world, taken.iter().map(|_| new_soul(rng)));
        });
    });
}

fn show_points(mut text: Single<&mut Text2d>, points: Res<Points>) {
    text.0 = format!("{} points", points.0);
}
