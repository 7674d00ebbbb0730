//! The benchmarks' scenes in Flecs 4.1.2, which gives the children of each parent their own tables.
//!
//! It gets its best set-up: instances made in bulk, cached queries that are read a table at a time,
//! parts without
//! names, and a tag that keeps still entities out of propagation. The arithmetic is Bevy's.
#![cfg(feature = "flecs")]

use bevy_transform::components::{GlobalTransform, Transform};
use flecs_ecs::prelude::*;

#[derive(Component, Clone, Copy, Default)]
struct Local(Transform);

#[derive(Component, Clone, Copy, Default)]
struct Global(GlobalTransform);

#[derive(Component)]
struct Moving;

#[derive(Component, Clone, Copy, Default)]
struct Attack(u32);

#[derive(Component, Clone, Copy, Default)]
struct Damage(u32);

/// A prefab or one of its parts.
pub struct Model {
    /// Its place in its parent.
    pub place: Transform,
    /// Its parts.
    pub parts: Vec<Model>,
}

type Cascade = Query<(&'static Local, &'static Global, &'static mut Global)>;

/// Instances under two parents, one for those that move and one for the rest.
pub struct Scene {
    cascade: Cascade,
    parents: [Entity; 2],
    world: World,
}

impl Default for Scene {
    fn default() -> Self {
        let world = World::new();
        let parents = [(); 2].map(|()| world.entity().set(Global::default()).id());
        let cascade = world
            .query::<(&Local, &Global, &mut Global)>()
            .term_at(1)
            .parent()
            .cascade()
            .with(Moving)
            .set_cached()
            .build();
        Self {
            cascade,
            parents,
            world,
        }
    }
}

impl Scene {
    fn prefab(&self, model: &Model, parent: Option<Entity>, moves: bool) -> Entity {
        let prefab = self
            .world
            .prefab()
            .set(Local(model.place))
            .set(Global::default());
        if let Some(parent) = parent {
            prefab.child_of(parent);
        }
        if moves {
            prefab.add(Moving);
        }
        model
            .parts
            .iter()
            .for_each(|part| _ = self.prefab(part, Some(prefab.id()), moves));
        prefab.id()
    }

    /// Spawns an instance of a model at each place.
    pub fn spawn(&self, model: &Model, places: &[Transform], moves: bool) {
        let (prefab, parent) = (
            self.prefab(model, None, moves),
            self.parents[usize::from(moves)],
        );
        let places: Vec<Local> = places.iter().copied().map(Local).collect();
        self.world
            .entity_bulk(places.len() as u32)
            .add_id((flecs::IsA::ID, prefab))
            .add_id((flecs::ChildOf::ID, parent))
            .set(&places)
            .build();
    }

    /// Shifts every entity that moves.
    pub fn drive(&self) {
        self.world
            .query::<&mut Local>()
            .with(Moving)
            .build()
            .each(|local| local.0.translation.y += 0.01);
    }

    /// Works out the global transforms of the entities that move.
    pub fn propagate(&self) {
        self.cascade.run(|mut tables| {
            while tables.next() {
                let (locals, above, mut globals) = (
                    tables.field::<Local>(0),
                    tables.field::<Global>(1),
                    tables.field_mut::<Global>(2),
                );
                let above = above[0usize].0;
                for (global, local) in globals.as_mut_slice().iter_mut().zip(locals.as_slice()) {
                    global.0 = above.mul_transform(local.0);
                }
            }
        });
    }

    /// The number of moving entities. It panics if one has the wrong global transform.
    pub fn check(&self) -> usize {
        let mut count = 0;
        let mut query = self.world.query::<(&Local, &Global, &Global)>();
        query
            .term_at(1)
            .parent()
            .with(Moving)
            .build()
            .each(|(local, above, global)| {
                assert_eq!(global.0, above.0.mul_transform(local.0));
                count += 1;
            });
        count
    }
}

/// Units of some prefabs, which share their attack.
pub struct Army {
    query: Query<(&'static mut Damage, &'static Attack)>,
    _world: World,
}

impl Army {
    /// `each` units of each of `kinds`.
    pub fn new(kinds: usize, each: u32, attack: u32) -> Self {
        let world = World::new();
        world
            .component::<Attack>()
            .add_trait::<(flecs::OnInstantiate, flecs::Inherit)>();
        for _ in 0..kinds {
            let prefab = world.prefab().set(Attack(attack)).set(Damage(0)).id();
            world
                .entity_bulk(each)
                .add_id((flecs::IsA::ID, prefab))
                .build();
        }
        Self {
            query: world.query::<(&mut Damage, &Attack)>().set_cached().build(),
            _world: world,
        }
    }

    /// Adds each unit's attack to its damage.
    pub fn fight(&self) {
        self.query.run(|mut tables| {
            while tables.next() {
                let attack = tables.field::<Attack>(1)[0usize].0;
                tables
                    .field_mut::<Damage>(0)
                    .as_mut_slice()
                    .iter_mut()
                    .for_each(|damage| damage.0 += attack);
            }
        });
    }

    /// The number of units with this much damage.
    pub fn count_with(&self, wanted: u32) -> usize {
        let mut count = 0;
        self.query
            .each(|(damage, _)| count += usize::from(damage.0 == wanted));
        count
    }
}
