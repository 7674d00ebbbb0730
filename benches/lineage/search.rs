//! Rays and searches among a million instances, and what keeping their index costs.

use std::{hint::black_box, time::Duration};

use bevy::{ecs::system::SystemState, prelude::*};
use bevy_lineage::prelude::*;
use fastrand::Rng;
use scenes::Build;

use crate::{
    comparison::{Comparisons, Contestant, time},
    frames::changing,
    setup::settled,
};

const COUNT: usize = 1_000_000;
/// The side of the field. There is a rock to every four square metres.
const SIDE: f32 = 2000.0;
/// A search of this radius finds about ten.
const RADIUS: f32 = 3.0;

#[derive(Component)]
struct Rolls(Vec3);

fn somewhere(rng: &mut Rng) -> Vec3 {
    vec3(rng.f32() - 0.5, 0.0, rng.f32() - 0.5) * SIDE
}

/// The rocks are spawned in no order, and a tenth of them can roll.
fn field(build: Build, place: fn(&mut Rng) -> Vec3) -> App {
    settled(build, move |app: &mut App| {
        app.add_systems(Startup, move |world: &mut World| {
            let look = (
                Mesh3d(world.add_asset(Cuboid::default())),
                MeshMaterial3d::<StandardMaterial>(world.add_asset(Color::WHITE)),
            );
            let mut rng = Rng::with_seed(1);
            let places: Vec<_> = (0..COUNT)
                .map(|_| Transform::from_translation(place(&mut rng)))
                .collect();
            let (rolling, still) = places.split_at(COUNT / 10);
            let rolling = rolling
                .iter()
                .map(|&it| (it, Rolls(somewhere(&mut rng).normalize() * 0.025)));
            if build.has_prefabs() {
                let prefab = world.spawn((Prefab, Instanced, look)).id();
                world.spawn_instances(prefab, still.to_vec());
                world.spawn_instances(prefab, rolling);
            } else {
                world.spawn_batch(places.iter().map(|&it| (it, look.clone())));
            }
            world.spawn((Camera3d::default(), Transform::from_xyz(0.0, 20.0, 0.0)));
        });
    })
}

fn indexed(mut app: App) -> App {
    SystemState::<InstanceSearch>::new(app.world_mut());
    app
}

/// At a walking pace, each in its own direction.
fn roll(world: &mut World, _: u32) {
    for (mut place, rolls) in world.query::<(&mut Transform, &Rolls)>().iter_mut(world) {
        place.translation += rolls.0;
    }
}

/// The worst for the index: each leaves its cell in every frame.
fn jump(world: &mut World, frame: u32) {
    let mut rng = Rng::with_seed(frame.into());
    for mut place in (world.query_filtered::<&mut Transform, With<Rolls>>()).iter_mut(world) {
        place.translation = somewhere(&mut rng);
    }
}

/// Each question is about another point, so that none finds its cells in the cache. `ask` returns
/// how much it has found.
struct Asking<F> {
    ask: F,
    rng: Rng,
    found: usize,
}

fn asking(ask: impl FnMut(Vec3) -> usize + 'static) -> Box<dyn Contestant> {
    Box::new(Asking {
        ask,
        rng: Rng::with_seed(2),
        found: 0,
    })
}

impl<F: FnMut(Vec3) -> usize> Contestant for Asking<F> {
    fn run(&mut self) -> Duration {
        let point = somewhere(&mut self.rng);
        time(|| self.found += black_box((self.ask)(point)))
    }

    fn check(&mut self) {
        assert!(self.found > 0);
    }
}

fn searching(mut app: App, ask: fn(&InstanceSearch, Vec3) -> usize) -> Box<dyn Contestant> {
    let mut state = SystemState::<InstanceSearch>::new(app.world_mut());
    asking(move |point| ask(&state.get(app.world()).unwrap(), point))
}

fn scanning(place: fn(&mut Rng) -> Vec3, ask: fn(&[Vec3], Vec3) -> usize) -> Box<dyn Contestant> {
    let mut rng = Rng::with_seed(1);
    let positions: Vec<Vec3> = (0..COUNT).map(|_| place(&mut rng)).collect();
    asking(move |point| ask(&positions, point))
}

/// From the height of a camera, down at a slant.
fn ray_to(point: Vec3) -> Ray3d {
    Ray3d::new(
        point + vec3(0.0, 20.0, 100.0),
        Dir3::from_xyz(0.01, -0.2, -1.0).unwrap(),
    )
}

fn nearest_ten(positions: &[Vec3], point: Vec3) -> usize {
    let mut best = [f32::MAX; 10];
    for distance in positions.iter().map(|it| it.distance_squared(point)) {
        if distance < best[9] {
            best[9] = distance;
            best.sort_unstable_by(f32::total_cmp);
        }
    }
    black_box(best).len()
}

pub fn all(comparisons: &mut Comparisons) {
    let ours = || field(Build::Prefabs, somewhere);
    let visible = || MeshRayCastSettings::default().with_visibility(RayCastVisibility::Visible);
    comparisons.compare(
        "search: a ray among a million",
        &[
            ("InstanceRayCast", &|| {
                let mut app = ours();
                let mut state = SystemState::<InstanceRayCast>::new(app.world_mut());
                asking(move |to| {
                    (state.get_mut(app.world_mut()).unwrap())
                        .cast_ray(ray_to(to), &visible())
                        .len()
                })
            }),
            ("MeshRayCast", &|| {
                let mut app = field(Build::Stock, somewhere);
                let mut state = SystemState::<MeshRayCast>::new(app.world_mut());
                asking(move |to| {
                    (state.get_mut(app.world_mut()).unwrap())
                        .cast_ray(ray_to(to), &visible())
                        .len()
                })
            }),
        ],
    );
    let within = |search: &InstanceSearch, point| search.within(point, RADIUS).count();
    comparisons.compare_several(
        "search: about ten of a million",
        2,
        &[
            ("still", &|| searching(ours(), within)),
            ("after 100,000 have moved for 1,000 frames", &|| {
                let mut app = indexed(ours());
                for frame in 0..1000 {
                    roll(app.world_mut(), frame);
                    app.update();
                }
                searching(app, within)
            }),
            ("a scan of positions", &|| {
                scanning(somewhere, |all, point| {
                    (all.iter()
                        .filter(|it| it.distance_squared(point) <= (RADIUS + 0.5).powi(2)))
                    .count()
                })
            }),
        ],
    );
    let places: [(&str, fn(&mut Rng) -> Vec3); 2] = [
        ("a million", somewhere),
        ("a million at one point", |_| Vec3::ZERO),
    ];
    for (among, place) in places {
        comparisons.compare(
            &format!("search: the nearest ten of {among}"),
            &[
                ("InstanceSearch", &|| {
                    searching(field(Build::Prefabs, place), |search, point| {
                        search.nearest(point).take(10).count()
                    })
                }),
                ("a scan of positions", &|| scanning(place, nearest_ten)),
            ],
        );
    }
    let changes: [(&str, fn(&mut World, u32)); 2] =
        [("moving", roll), ("jumping across the world", jump)];
    for (doing, change) in changes {
        comparisons.compare(
            &format!("search: frame of a million, 100,000 {doing}"),
            &[
                ("with the index", &|| {
                    changing(indexed(ours()), COUNT, change)
                }),
                ("without", &|| changing(ours(), COUNT, change)),
            ],
        );
    }
}
