//! The 2D scenes of the examples, on wgpu's noop device.

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use scenes::{
    Build,
    asteroids::{AsteroidsPlugin, Hand, Orbit},
    buoyancy::{BuoyancyPlugin, Buoyant, Method, Rise},
    rain::{Drop, RainPlugin},
    souls::{Points, Soul, SoulsPlugin},
};

use crate::{
    fixture::*,
    instancing::{next_frame, rendering},
};

/// Runs a scene's game logic alone.
fn simulate(scene: impl Plugin, steps: usize, before: impl FnOnce(&mut Game)) -> Game {
    let mut game = rendering(|app| _ = app.add_plugins(scene));
    game.update();
    before(&mut game);
    (0..steps).for_each(|_| game.run_schedule(Update));
    game
}

fn states<T: Component + Copy>(game: &mut Game) -> Vec<(Transform, T)> {
    game.query::<(&Transform, &T)>()
        .iter(game)
        .map(|(&place, &state)| (place, state))
        .collect()
}

#[test]
fn two_runs_of_asteroids_give_the_same_orbits() {
    let run = |hand| {
        let scene = AsteroidsPlugin {
            build: Build::Prefabs,
            scale: 0.05,
        };
        states::<Orbit>(&mut simulate(scene, 300, |game| {
            game.insert_resource(Hand(hand))
        }))
    };
    let pulled = run(Some((Vec2::X * 200.0, 1.0)));
    assert!(
        (1..500).contains(&pulled.len()),
        "some crash, and some do not"
    );
    assert_eq!(pulled, run(Some((Vec2::X * 200.0, 1.0))));
    assert_ne!(pulled, run(None));
}

#[test]
fn packed_buoyancy_equals_nested_queries() {
    let [rows, columns, nested] = [Method::Rows, Method::Columns, Method::Nested].map(|method| {
        // Long enough for the flags to change.
        let mut game = simulate(
            BuoyancyPlugin {
                build: Build::Prefabs,
                method,
                scale: 1.0,
            },
            500,
            |_| {},
        );
        assert_eq!(
            game.query::<&Buoyant>()
                .iter(&game)
                .filter(|body| body.now)
                .count(),
            200
        );
        // They move only up and down, and the order of tables is not theirs.
        let mut bodies = states::<Rise>(&mut game);
        bodies.sort_by(|a, b| a.0.translation.x.total_cmp(&b.0.translation.x));
        bodies
    });
    assert_eq!(nested.len(), 1000);
    assert!(
        nested
            .iter()
            .filter(|(place, _)| place.translation.y > -300.0)
            .count()
            >= 200
    );
    assert_eq!(rows, nested);
    assert_eq!(columns, nested);
}

#[test]
fn rain_is_replaced_as_it_falls_and_drawn_at_once() {
    let mut game = simulate(
        RainPlugin {
            build: Build::Prefabs,
            scale: 0.1,
        },
        0,
        |_| {},
    );
    let first: Vec<Entity> = game
        .query_filtered::<Entity, With<Drop>>()
        .iter(&game)
        .collect();
    (0..20).for_each(|_| game.update());
    let stats = next_frame(&mut game);
    assert_eq!((stats.groups, stats.instances, stats.draws), (1, 5000, 1));
    assert!(first.iter().filter(|&&drop| !game.exists(drop)).count() > 200);
}

#[test]
fn souls_turn_into_points_in_a_swarm_as_they_do_as_entities() {
    let [swarm, entities] = [true, false].map(|swarm| {
        let mut game = simulate(
            SoulsPlugin {
                build: Build::Prefabs,
                swarm,
                scale: 0.25,
            },
            100,
            |_| {},
        );
        let members: usize = game
            .query::<&Swarm<Soul>>()
            .iter(&game)
            .map(Swarm::len)
            .sum();
        assert_eq!(
            (members, states::<Soul>(&mut game).len()),
            if swarm { (1000, 0) } else { (0, 1000) }
        );
        game.resource::<Points>().0
    });
    assert!(swarm > 0);
    assert_eq!(swarm, entities);
}
