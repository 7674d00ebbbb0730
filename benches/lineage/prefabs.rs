//! Editing shared components, and spawning and despawning instances.

use std::{hint::black_box, time::Duration};

use bevy::{camera::visibility::NoCpuCulling, prelude::*};
use bevy_lineage::prelude::*;
use fastrand::Rng;
use scenes::Build;

use crate::{
    comparison::{Comparisons, Contestant, check_propagated, time},
    setup::{headless, settled},
};

const KINDS: usize = 10;
/// Work that takes well under a microsecond is timed this many times at once.
const REPEATS: u32 = 100;

#[derive(Component, Clone, Copy)]
struct Attack(u32);

/// `count` units of ten prefabs, which share their `Attack`.
fn army(count: usize) -> (App, Entity) {
    let mut app = headless(true);
    app.share_component::<Attack>();
    let world = app.world_mut();
    let prefabs = [(); KINDS].map(|()| world.spawn((Prefab, Attack(3))).id());
    prefabs
        .into_iter()
        .for_each(|prefab| _ = world.spawn_instances(prefab, (0..count / KINDS).map(|_| ())));
    app.update();
    (app, prefabs[0])
}

/// Replaces a shared value, a hundred times.
struct SharedEdit {
    app: App,
    prefab: Entity,
}

impl Contestant for SharedEdit {
    fn run(&mut self) -> Duration {
        let world = self.app.world_mut();
        time(|| {
            (1..=REPEATS).for_each(|attack| {
                _ = world
                    .entity_mut(self.prefab)
                    .insert(Attack(black_box(attack)))
            })
        })
    }

    fn check(&mut self) {
        let world = self.app.world();
        assert!(
            world.instances_of(self.prefab).iter().all(|&unit| world
                .get_shared::<Attack>(unit)
                .unwrap()
                .0
                == REPEATS)
        );
    }
}

/// Cars of a root and five parts under one parent, as instances or as plain entities.
struct Cars {
    app: App,
    parent: Entity,
    prefab: Option<Entity>,
    look: Option<(Mesh3d, MeshMaterial3d<StandardMaterial>)>,
    build: Build,
}

pub const PARTS: [&str; 5] = [
    "chassis",
    "front left",
    "front right",
    "rear left",
    "rear right",
];
pub const PART: Transform = Transform::from_xyz(1.0, 0.0, 0.0);

impl Cars {
    fn new(build: Build, with_meshes: bool) -> Self {
        let lineage = build == Build::Prefabs;
        let mut app = if with_meshes {
            settled(build, |_: &mut App| {})
        } else {
            headless(lineage)
        };
        let world = app.world_mut();
        let parent = world.spawn(Transform::default()).id();
        let look = with_meshes.then(|| {
            world.entity_mut(parent).insert(Visibility::default());
            world.spawn(Camera3d::default());
            (
                Mesh3d(world.add_asset(Cuboid::default())),
                MeshMaterial3d(world.add_asset(Color::WHITE)),
            )
        });
        let prefab = lineage.then(|| {
            world.entity_mut(parent).insert(GroupedChildren);
            let prefab = world.spawn((Prefab, Transform::default())).id();
            for name in PARTS {
                let mut part = world.spawn((Name::new(name), PART, ChildOf(prefab)));
                look.iter().for_each(|look| _ = part.insert(look.clone()));
            }
            if with_meshes {
                world
                    .entity_mut(prefab)
                    .insert((Instanced, Visibility::default()));
            }
            prefab
        });
        Self {
            app,
            parent,
            prefab,
            look,
            build,
        }
    }

    fn spawn(&mut self, count: usize) -> Vec<Entity> {
        let (world, parent) = (self.app.world_mut(), self.parent);
        let roots = (0..count)
            .map(move |index| (Transform::from_xyz(index as f32, 0.0, 0.0), ChildOf(parent)));
        if let Some(prefab) = self.prefab {
            return world.spawn_instances(prefab, roots);
        }
        let roots: Vec<Entity> = match self.look {
            Some(_) => world
                .spawn_batch(roots.map(|root| (root, Visibility::default())))
                .collect(),
            None => world.spawn_batch(roots).collect(),
        };
        let parts: Vec<_> = roots
            .iter()
            .flat_map(|&root| PARTS.map(|name| (Name::new(name), PART, ChildOf(root))))
            .collect();
        match (&self.look, self.build) {
            (None, _) => _ = world.spawn_batch(parts),
            (Some(look), Build::Stock) => {
                _ = world.spawn_batch(parts.into_iter().map(|part| (part, look.clone())))
            }
            (Some(look), _) => {
                _ = world.spawn_batch(
                    parts
                        .into_iter()
                        .map(|part| (part, look.clone(), NoCpuCulling)),
                )
            }
        }
        roots
    }

    fn check(&mut self, count: usize) {
        self.app.update();
        let world = self.app.world_mut();
        assert_eq!(
            world.query::<(&Transform, &ChildOf)>().iter(world).len(),
            count * 6
        );
        check_propagated(world);
    }
}

/// Spawns 40,000 cars into a new app, and runs its first frame.
struct Spawn {
    build: Build,
    with_meshes: bool,
    last: Option<Cars>,
}

pub fn spawning(build: Build, with_meshes: bool) -> Box<dyn Contestant> {
    Box::new(Spawn {
        build,
        with_meshes,
        last: None,
    })
}

impl Contestant for Spawn {
    fn run(&mut self) -> Duration {
        self.last = None;
        let cars = self.last.insert(Cars::new(self.build, self.with_meshes));
        // One car is there already, so that the shaders have been compiled.
        cars.spawn(1);
        (0..5).for_each(|_| cars.app.update());
        time(|| {
            cars.spawn(40_000);
            crate::setup::draw_frame(&mut cars.app);
        })
    }

    fn check(&mut self) {
        self.last.as_mut().unwrap().check(40_001);
    }
}

/// Despawns a hundred random cars, which are replaced outside the timing.
struct Despawn {
    cars: Cars,
    roots: Vec<Entity>,
    rng: Rng,
}

impl Despawn {
    fn among(count: usize, lineage: bool) -> Box<dyn Contestant> {
        let mut cars = Cars::new(
            if lineage {
                Build::Prefabs
            } else {
                Build::Stock
            },
            false,
        );
        let roots = cars.spawn(count);
        cars.app.update();
        Box::new(Self {
            cars,
            roots,
            rng: Rng::with_seed(1),
        })
    }
}

impl Contestant for Despawn {
    fn run(&mut self) -> Duration {
        let doomed: Vec<Entity> = (0..REPEATS)
            .map(|_| self.roots.swap_remove(self.rng.usize(..self.roots.len())))
            .collect();
        let elapsed = time(|| {
            doomed
                .iter()
                .for_each(|&root| _ = self.cars.app.world_mut().despawn(root))
        });
        self.roots.extend(self.cars.spawn(doomed.len()));
        self.cars.app.world_mut().clear_trackers();
        elapsed
    }

    fn check(&mut self) {
        self.cars.check(self.roots.len());
    }
}

/// Despawns a hundred instances that were just spawned, so that cache misses do not hide the work.
struct DespawnUnits {
    app: App,
    prefab: Entity,
    count: usize,
}

impl Contestant for DespawnUnits {
    fn run(&mut self) -> Duration {
        let world = self.app.world_mut();
        let doomed = world.spawn_instances(self.prefab, [(); REPEATS as usize]);
        let elapsed = time(|| doomed.iter().for_each(|&unit| _ = world.despawn(unit)));
        world.clear_trackers();
        elapsed
    }

    fn check(&mut self) {
        let world = self.app.world_mut();
        assert_eq!(world.query::<&IsA>().iter(world).len(), self.count);
    }
}

pub fn all(comparisons: &mut Comparisons) {
    let edit = |count| {
        let (app, prefab) = army(count);
        Box::new(SharedEdit { app, prefab })
    };
    comparisons.compare(
        "edit a shared value 100 times, 1,000,000 instances",
        &[
            ("1,000,000 instances", &|| edit(1_000_000)),
            ("1,000 instances", &|| edit(1000)),
        ],
    );
    let despawn = |count| {
        let (app, prefab) = army(count);
        Box::new(DespawnUnits { app, prefab, count })
    };
    comparisons.compare(
        "despawn 100 new instances of 1,000,000",
        &[
            ("1,000,000 instances", &|| despawn(1_000_000)),
            ("1,000 instances", &|| despawn(1000)),
        ],
    );

    comparisons.compare(
        "spawn 40,000 cars without meshes",
        &[
            ("bevy_lineage", &|| spawning(Build::Prefabs, false)),
            ("Bevy", &|| spawning(Build::Stock, false)),
        ],
    );
    comparisons.compare_slow(
        "spawn 40,000 cars with meshes",
        &[
            ("bevy_lineage", &|| spawning(Build::Prefabs, true)),
            ("Bevy", &|| spawning(Build::Stock, true)),
            ("Bevy, NoCpuCulling", &|| {
                spawning(Build::StockGpuCulled, true)
            }),
        ],
    );
    for (title, count) in [("1,000", 1000), ("400,000", 400_000)] {
        comparisons.compare(
            &format!("despawn 100 random cars of {title}"),
            &[
                ("bevy_lineage", &|| Despawn::among(count, true)),
                ("Bevy", &|| Despawn::among(count, false)),
            ],
        );
    }
}
