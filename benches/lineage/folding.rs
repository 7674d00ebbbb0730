//! Folded instances, against Bevy drawing the same picture from plain entities.

use std::time::Duration;

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use scenes::{
    Build,
    metropolis::MetropolisPlugin,
    plantation::{MESHES, Plantation, PlantationPlugin},
};

use crate::{
    comparison::{Comparisons, Contestant, time},
    frames::{changing, meshes_in, still},
    setup::settled,
};

pub const MILLION: usize = 1_000_000;

/// Each run has a new app, in which one tree has been drawn.
struct Planting {
    build: Build,
    last: Option<App>,
}

impl Planting {
    const TREES: usize = 40_000;
}

impl Contestant for Planting {
    fn run(&mut self) -> Duration {
        self.last = None;
        let build = self.build;
        let app = self
            .last
            .insert(settled(build, PlantationPlugin { build, trees: 0 }));
        let mut plantation = Plantation::new(app.world_mut(), build);
        plantation.plant(app.world_mut(), 1);
        (0..5).for_each(|_| app.update());
        time(|| {
            plantation.plant(app.world_mut(), Self::TREES);
            crate::setup::draw_frame(app);
        })
    }

    fn check(&mut self) {
        let meshes = meshes_in(self.last.as_mut().unwrap());
        assert_eq!(meshes, (Self::TREES + 1) * MESHES);
    }
}

fn plantation(build: Build, trees: usize, change: fn(&mut World, u32)) -> Box<dyn Contestant> {
    let app = settled(build, PlantationPlugin { build, trees });
    changing(app, trees * MESHES, change)
}

fn tree_prefab(world: &World) -> Entity {
    let is_tree = |&prefab: &Entity| world.get::<Name>(prefab).unwrap().as_str() == "tree";
    world.prefabs().into_iter().find(is_tree).unwrap()
}

/// The worst edit: the model never stops growing.
fn lift_trunk(world: &mut World, frame: u32) {
    let trunk = world.lookup(tree_prefab(world), "trunk").unwrap();
    world.get_mut::<Transform>(trunk).unwrap().translation.y = 1.0 + frame as f32 * 0.02;
}

fn sway(world: &mut World, frame: u32) {
    let mut roots = world.query_filtered::<&mut Transform, (Without<ChildOf>, Without<Camera>)>();
    let step = if frame.is_multiple_of(2) { 0.1 } else { -0.1 };
    (roots.iter_mut(world)).for_each(|mut place| place.translation.x += step);
}

/// Unfolds a hundred trees, and in the next frame folds them again.
fn toggle(world: &mut World, frame: u32) {
    let mut trees = world.query_filtered::<Entity, (With<IsA>, Without<ChildOf>, With<Unfolded>)>();
    if frame.is_multiple_of(2) {
        for tree in trees.iter(world).collect::<Vec<_>>() {
            world.entity_mut(tree).fold();
        }
        return;
    }
    let mut trees = world.query_filtered::<Entity, (With<IsA>, Without<ChildOf>)>();
    for tree in trees.iter(world).take(100).collect::<Vec<_>>() {
        world.entity_mut(tree).unfold();
    }
}

/// Instances of 40 meshes, just too many for one thread of the GPU, and all in view.
fn thicket(build: Build) -> Box<dyn Contestant> {
    const BUSHES: usize = 10_000;
    let spawn = move |world: &mut World| {
        let at = Transform::from_xyz(0.0, 400.0, 0.0);
        world.spawn((Camera3d::default(), at.looking_at(Vec3::ZERO, Vec3::Z)));
        let mesh = Mesh3d(world.add_asset(Cuboid::default()));
        let paint = MeshMaterial3d::<StandardMaterial>(world.add_asset(Color::WHITE));
        let grow = |bush: &mut EntityWorldMut| {
            for twig in 0..40 {
                let place = Transform::from_xyz(0.0, twig as f32 * 0.1, 0.0);
                bush.with_child((mesh.clone(), paint.clone(), place));
            }
        };
        let places = (0..BUSHES).map(|index| {
            let (x, z) = ((index % 100) as f32 - 50.0, (index / 100) as f32 - 50.0);
            (
                Transform::from_xyz(x * 3.0, 0.0, z * 3.0),
                Visibility::default(),
            )
        });
        if !build.has_prefabs() {
            return places.for_each(|place| grow(&mut world.spawn(place)));
        }
        let mut prefab = world.spawn((
            Prefab,
            Instanced,
            Transform::default(),
            Visibility::default(),
        ));
        if build == Build::Folded {
            prefab.insert(Folded);
        }
        grow(&mut prefab);
        let prefab = prefab.id();
        world.spawn_instances(prefab, places);
    };
    let scene = move |app: &mut App| _ = app.add_systems(Startup, spawn);
    changing(settled(build, scene), BUSHES * 40, still)
}

pub fn all(comparisons: &mut Comparisons) {
    let planting = |build| Box::new(Planting { build, last: None }) as Box<dyn Contestant>;
    comparisons.compare_several(
        "folding: spawn 40,000 instances of ten meshes",
        2,
        &[
            ("folded", &|| planting(Build::Folded)),
            ("unfolded", &|| planting(Build::Prefabs)),
            ("Bevy", &|| planting(Build::Stock)),
            ("Bevy, NoCpuCulling", &|| planting(Build::StockGpuCulled)),
        ],
    );
    comparisons.compare_each(
        "folding: frame of a million still instances of ten meshes",
        &[
            ("folded", &|| plantation(Build::Folded, MILLION, still)),
            ("its camera and sun alone", &|| {
                plantation(Build::Folded, 0, still)
            }),
        ],
    );
    comparisons.compare_each(
        "folding: frame in which a part of a million instances moves",
        &[
            ("a million", &|| {
                plantation(Build::Folded, MILLION, lift_trunk)
            }),
            ("10,000 instances", &|| {
                plantation(Build::Folded, 10_000, lift_trunk)
            }),
        ],
    );
    comparisons.compare_several(
        "folding: frame of 40,000 moving instances of ten meshes",
        2,
        &[
            ("folded", &|| plantation(Build::Folded, 40_000, sway)),
            ("unfolded", &|| plantation(Build::Prefabs, 40_000, sway)),
            ("Bevy", &|| plantation(Build::Stock, 40_000, sway)),
            ("Bevy, NoCpuCulling", &|| {
                plantation(Build::StockGpuCulled, 40_000, sway)
            }),
        ],
    );
    comparisons.compare_each(
        "folding: frame in which 100 of 40,000 instances fold or unfold",
        &[
            ("folded", &|| plantation(Build::Folded, 40_000, toggle)),
            ("a still frame", &|| {
                plantation(Build::Folded, 40_000, still)
            }),
        ],
    );
    comparisons.compare_several(
        "folding: frame of 10,000 instances of 40 meshes, all in view",
        2,
        &[
            ("folded", &|| thicket(Build::Folded)),
            ("unfolded", &|| thicket(Build::Prefabs)),
            ("Bevy", &|| thicket(Build::Stock)),
        ],
    );
    let metropolis = |scale| {
        let build = Build::Folded;
        let mut app = settled(build, MetropolisPlugin { build, scale });
        harness::finish_preparing(&mut app);
        changing(app, 100 * MILLION, still)
    };
    comparisons.compare_each(
        "folding: frame of Metropolis",
        &[
            ("folded", &|| metropolis(1.0)),
            ("ten times as large", &|| metropolis(10.0)),
            ("a camera and sun alone", &|| {
                plantation(Build::Folded, 0, still)
            }),
        ],
    );
}
