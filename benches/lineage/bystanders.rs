//! Work beside many things that have nothing to do with it, against the same work alone.

use std::{hint::black_box, time::Duration};

use bevy::{ecs::system::SystemState, prelude::*};
use bevy_lineage::prelude::*;
use fastrand::Rng;
use scenes::Build;

use crate::{
    comparison::{Comparisons, Contestant, time},
    growth::Aim,
    setup::settled,
};

#[derive(Component, Clone, Copy)]
struct Walks(Vec3);

/// The closure checks its own work.
struct Repeated<F>(F);

impl<F: FnMut() -> Duration> Contestant for Repeated<F> {
    fn run(&mut self) -> Duration {
        self.0()
    }

    fn check(&mut self) {
        self.0();
    }
}

fn app() -> App {
    settled(Build::Folded, |app: &mut App| {
        app.world_mut().spawn(Camera3d::default());
    })
}

fn model(world: &mut World, parts: usize) -> Entity {
    let look = (
        Mesh3d(world.add_asset(Cuboid::default())),
        MeshMaterial3d::<StandardMaterial>(world.add_asset(Color::WHITE)),
    );
    let mut prefab = world.spawn((Prefab, Folded, Transform::default(), Visibility::default()));
    (0..parts).for_each(|part| _ = prefab.with_child((Name::new(part.to_string()), look.clone())));
    prefab.id()
}

fn unfold_one(has_reference: bool) -> Box<dyn Contestant> {
    let mut app = app();
    let world = app.world_mut();
    let house = model(world, 5);
    let level = world
        .spawn((Prefab, Folded, Transform::default(), Visibility::default()))
        .id();
    let houses: Vec<Entity> = (0..4000)
        .map(|index| {
            world
                .spawn((
                    IsA(house),
                    Name::new(format!("{index}")),
                    Unfolded,
                    ChildOf(level),
                ))
                .id()
        })
        .collect();
    if has_reference {
        world.entity_mut(houses[0]).insert(Aim(houses[1]));
    }
    let instance = world.spawn(IsA(level)).id();
    let house = world.lookup(instance, "2000").unwrap();
    Box::new(Repeated(move || {
        let world = app.world_mut();
        world.entity_mut(house).fold();
        assert!(world.lookup(house, "4").is_none());
        let taken = time(|| _ = world.entity_mut(house).unfold());
        assert!(world.lookup(house, "4").is_some());
        taken
    }))
}

fn first_instance(variants: usize) -> Box<dyn Contestant> {
    let mut app = app();
    let knight = model(app.world_mut(), 52);
    for _ in 0..variants {
        let variant = app.world_mut().spawn((Prefab, IsA(knight))).id();
        app.world_mut().spawn(IsA(variant));
    }
    Box::new(Repeated(move || {
        (0..3).for_each(|_| app.update());
        let mut prefab = Entity::PLACEHOLDER;
        let taken = time(|| {
            prefab = app.world_mut().spawn((Prefab, IsA(knight))).id();
            app.world_mut().spawn(IsA(prefab));
            app.update();
        });
        let stats = app
            .world()
            .resource::<bevy_lineage::instancing::InstancingStats>();
        assert_eq!(stats.instances, (variants + 1) * 52);
        let world = app.world_mut();
        (world.instances_of(prefab).into_iter().chain([prefab]))
            .for_each(|it| _ = world.despawn(it));
        taken
    }))
}

fn spawn_beside_observers(observed: usize) -> Box<dyn Contestant> {
    let mut app = app();
    let world = app.world_mut();
    for _ in 0..observed {
        (world.spawn((Prefab, Transform::default())))
            .observe_instances(|_: On<InstanceReady>| panic!("it has no instance"))
            .observe_instances(|_: On<Add, Transform>| panic!("it has no instance"));
    }
    let prefab = model(world, 3);
    Box::new(Repeated(move || {
        let mut all = Vec::new();
        let taken = time(|| all = app.world_mut().spawn_instances(prefab, vec![(); 10_000]));
        assert_eq!(all.len(), 10_000);
        all.into_iter()
            .for_each(|it| _ = app.world_mut().despawn(it));
        app.update();
        taken
    }))
}

/// 100,000 walk for some frames. With `is_new`, the index is made only afterwards.
fn search_after_walking(is_new: bool) -> Box<dyn Contestant> {
    let (mut app, mut rng) = (app(), Rng::with_seed(3));
    let mut somewhere = move || vec3(rng.f32() - 0.5, 0.0, rng.f32() - 0.5) * 600.0;
    let prefab = model(app.world_mut(), 1);
    let walker = |_| {
        (
            Transform::from_translation(somewhere()),
            Walks(somewhere().normalize() * 0.05),
        )
    };
    let walkers: Vec<_> = (0..100_000).map(walker).collect();
    app.world_mut().spawn_instances(prefab, walkers);
    app.update();
    let early = (!is_new).then(|| SystemState::<InstanceSearch>::new(app.world_mut()));
    for _ in 0..1000 {
        let world = app.world_mut();
        for (mut place, walks) in world.query::<(&mut Transform, &Walks)>().iter_mut(world) {
            place.translation += walks.0;
        }
        app.update();
    }
    let mut state = early.unwrap_or_else(|| SystemState::new(app.world_mut()));
    Box::new(Repeated(move || {
        let (search, mut found) = (state.get(app.world()).unwrap(), 0);
        let taken = time(|| {
            for _ in 0..100 {
                found += black_box(search.within(somewhere(), 3.0).count());
            }
        });
        assert!(found > 0);
        taken
    }))
}

pub fn all(comparisons: &mut Comparisons) {
    comparisons.compare_slow(
        "beside: unfold a house in a level of 4,000",
        &[
            ("with a reference", &|| unfold_one(true)),
            ("without", &|| unfold_one(false)),
        ],
    );
    comparisons.compare_slow(
        "beside: the frame of a new variant's first instance",
        &[
            ("1,000 other variants", &|| first_instance(1000)),
            ("one other", &|| first_instance(1)),
        ],
    );
    comparisons.compare_slow(
        "beside: spawn 10,000",
        &[
            ("200 observed prefabs", &|| spawn_beside_observers(200)),
            ("none", &|| spawn_beside_observers(0)),
        ],
    );
    comparisons.compare_slow(
        "beside: 100 searches after 100,000 have walked",
        &[
            ("the index that followed", &|| search_after_walking(false)),
            ("a new index", &|| search_after_walking(true)),
        ],
    );
}
