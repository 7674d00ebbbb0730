//! Saved games: our own, and those of Bevy's world serialization.

mod alike;
mod bevys_types;
mod differences;
mod files;
mod hidden_state;
mod interference;
mod kinds;
mod later_versions;
mod limits;
mod model;
mod patches;
mod releases;
mod serialization;
mod side_effects;
mod snapshots;
mod values;

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{
    files::project::{Aim, Stats},
    fixture::*,
};

const OUTLINE: &str = "arm(hand) leg leg";

fn stats(strength: u32, speed: f32) -> Stats {
    Stats { strength, speed }
}

/// A prefab whose `Aim` is at its own hand, and whose legs are namesakes.
fn soldier(game: &mut Game) -> Entity {
    let prefab = game.prefab((
        Name::new("Soldier"),
        Transform::default(),
        Health(10),
        Attack(1),
        stats(2, 3.0),
    ));
    let arm = game.child(prefab, "arm", (Transform::default(), Health(4)));
    let hand = game.child(arm, "hand", (Transform::default(), Attack(5)));
    game.set(prefab, Aim(hand));
    for health in [6, 7] {
        game.child(prefab, "leg", Health(health));
    }
    prefab
}

/// Another run of the game, in which the entities have other ids.
fn next_run() -> Game {
    let mut game = Game::new();
    game.spawn_batch((0..13).map(Note)).for_each(drop);
    game
}

/// Loads into a new game that has the soldier, and asserts that saving again gives the same text.
#[track_caller]
fn reload(game: &Game, roots: &[Entity], prefabs: impl FnOnce(&mut Game)) -> (Game, Vec<Entity>) {
    let (text, mut next) = (game.instances_to_ron(roots).unwrap(), next_run());
    soldier(&mut next);
    prefabs(&mut next);
    let loaded = next
        .instances_from_ron(&text)
        .unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!(next.instances_to_ron(&loaded).unwrap(), text);
    (next, loaded)
}

fn prefab_named(game: &Game, name: &str) -> Entity {
    let has_name = |&it: &Entity| game.get::<Name>(it).is_some_and(|it| it.as_str() == name);
    game.prefabs().into_iter().find(has_name).unwrap()
}

#[track_caller]
fn assert_says(error: impl ToString, words: &[&str]) {
    let error = error.to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}
