//! The same work in Flecs. `cargo bench --features bench_flecs` includes it.
//!
//! Flecs does this work on one thread, so both sides run in a process that has one core.

use std::{collections::BTreeMap, time::Duration};

use bevy::{prelude::*, transform::systems::StaticTransformOptimizations};
use bevy_lineage::prelude::*;
use flecs_peer::{Army, Model, Scene};
use scenes::{
    Build,
    traffic::{Car, TrafficPlugin},
};

use crate::{
    comparison::{Contestant, time},
    prefabs, propagation,
    setup::headless,
    shared,
};

fn model_of(world: &World, entity: Entity) -> Model {
    let parts = world.get::<Children>(entity).into_iter().flatten();
    Model {
        place: *world.get(entity).unwrap(),
        parts: parts.map(|&part| model_of(world, part)).collect(),
    }
}

/// Each model of Traffic, with its places and whether it moves.
pub struct Blueprint(Vec<(Model, Vec<Transform>, bool)>);

impl Blueprint {
    /// Also returns the app that it was read from, whose memory would otherwise be used again.
    pub fn of_traffic() -> (Self, App) {
        let mut app = headless(true);
        let world = app.world_mut();
        TrafficPlugin {
            build: Build::Prefabs,
            scale: 1.0,
        }
        .spawn(world);
        let mut models = BTreeMap::new();
        for (root, is_a, &place, child_of, moves) in world
            .query::<(Entity, &IsA, &Transform, &ChildOf, Has<Car>)>()
            .iter(world)
        {
            if world.get::<IsA>(child_of.parent()).is_none() {
                models
                    .entry(is_a.0)
                    .or_insert_with(|| (model_of(world, root), Vec::new(), moves))
                    .1
                    .push(place);
            }
        }
        (Self(models.into_values().collect()), app)
    }

    pub fn build(&self) -> Scene {
        let scene = Scene::default();
        self.0
            .iter()
            .for_each(|(model, places, moves)| scene.spawn(model, places, *moves));
        scene.propagate();
        scene
    }
}

struct Propagating(Scene);

impl Contestant for Propagating {
    fn run(&mut self) -> Duration {
        self.0.drive();
        time(|| self.0.propagate())
    }

    fn check(&mut self) {
        assert_eq!(self.0.check(), 240_000);
    }
}

struct Spawning(Option<Scene>);

impl Contestant for Spawning {
    fn run(&mut self) -> Duration {
        self.0 = None;
        let scene = self.0.insert(Scene::default());
        let part = |_| Model {
            place: prefabs::PART,
            parts: Vec::new(),
        };
        let car = Model {
            parts: prefabs::PARTS.map(part).into(),
            ..part("car")
        };
        time(|| {
            let places: Vec<Transform> = (0..40_000)
                .map(|index| Transform::from_xyz(index as f32, 0.0, 0.0))
                .collect();
            scene.spawn(&car, &places, true);
            scene.propagate();
        })
    }

    fn check(&mut self) {
        assert_eq!(self.0.as_ref().unwrap().check(), 240_000);
    }
}

struct Fighting(Army, u32);

impl Contestant for Fighting {
    fn run(&mut self) -> Duration {
        self.1 += 1;
        time(|| self.0.fight())
    }

    fn check(&mut self) {
        assert_eq!(self.0.count_with(self.1 * 3), 1_000_000);
    }
}

type Pair = [fn() -> Box<dyn Contestant>; 2];

/// Each with our contestant and that of Flecs.
pub const CASES: [(&str, Pair); 3] = [
    (
        "propagate Traffic, all cars moving",
        [
            || {
                propagation::driving(
                    Build::Prefabs,
                    StaticTransformOptimizations::Enabled,
                    Some(1),
                    1.0,
                )
            },
            || Box::new(Propagating(Blueprint::of_traffic().0.build())),
        ],
    ),
    (
        "spawn 40,000 cars without meshes",
        [
            || prefabs::spawning(Build::Prefabs, false),
            || Box::new(Spawning(None)),
        ],
    ),
    (
        "1,000,000 integer adds of a shared component, by group",
        [shared::by_group, || {
            Box::new(Fighting(Army::new(10, 100_000, 3), 0))
        }],
    ),
];

pub fn compare(pair: Pair) -> String {
    let [ours, theirs] = pair.map(|begin| {
        let mut contestant = begin();
        let median = crate::probes::median(|| contestant.run());
        contestant.check();
        median
    });
    let ratio = theirs.div_duration_f64(ours);
    let mark = if ratio < 1.0 { " **Flecs wins**" } else { "" };
    format!("{ours:.2?} against {theirs:.2?}: {ratio:.2}×{mark}")
}
