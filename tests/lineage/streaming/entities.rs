//! Spawning and despawning.

use std::time::Duration;

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use super::{endings, record_endings};
use crate::{fixture::*, logs};

fn set_budget(game: &mut Game, budget: Duration) {
    game.insert_resource(StreamingSettings::default().with_time_per_frame(budget));
}

/// A game that takes one step a frame, and a prefab with two parts.
fn slow_game() -> (Game, Entity) {
    let mut game = Game::new();
    record_endings(&mut game);
    set_budget(&mut game, Duration::from_nanos(1));
    let prefab = game.prefab(Attack(1));
    let arm = game.child(prefab, "arm", ());
    game.child(arm, "hand", ());
    (game, prefab)
}

fn start(game: &mut Game, stream: impl FnOnce(&mut Commands) -> Entity) -> Entity {
    let stream = stream(&mut game.commands());
    game.flush();
    stream
}

/// The units' healths. It asserts that each unit is whole.
fn units(game: &mut Game) -> Vec<u32> {
    let mut units: Vec<(u32, Entity)> = game
        .query::<(&Health, Entity)>()
        .iter(game)
        .map(|(health, unit)| (health.0, unit))
        .collect();
    units.sort_unstable();
    units
        .iter()
        .for_each(|&(_, unit)| assert_eq!(game.outline(unit), "arm(hand)"));
    assert_eq!(game.query::<&IsA>().iter(game).len(), units.len() * 3);
    units.into_iter().map(|(health, _)| health).collect()
}

#[test]
fn instances_come_whole_and_in_order_with_progress_and_one_event() {
    let (mut game, prefab) = slow_game();
    let stream = start(&mut game, |commands| {
        commands.stream_instances(prefab, (0..4).map(Health)).id()
    });
    for done in 0..4 {
        assert_eq!(units(&mut game), Vec::from_iter(0..done));
        assert_eq!(
            game.own::<StreamProgress>(stream).unwrap().fraction(),
            Some(done as f32 / 4.0)
        );
        assert_eq!(endings(&game), []);
        game.update();
    }
    game.update();
    assert_eq!(units(&mut game), [0, 1, 2, 3]);
    assert_eq!(endings(&game), [(stream, Ok(()))]);
    assert!(!game.exists(stream));
}

#[test]
fn a_large_budget_serves_all_streams_in_one_frame_in_their_order() {
    let (mut game, prefab) = slow_game();
    set_budget(&mut game, Duration::MAX);
    let streams = [
        start(&mut game, |commands| {
            commands
                .stream_instances(prefab, (0..500).filter(|n| n % 2 == 0).map(Health))
                .id()
        }),
        start(&mut game, |commands| {
            commands.stream_spawn((0..300).map(Note)).id()
        }),
        start(&mut game, |commands| {
            commands.stream_instances(prefab, [(); 0]).id()
        }),
        start(&mut game, |commands| commands.stream_despawn([]).id()),
    ];
    assert_eq!(game.own::<StreamProgress>(streams[0]).unwrap().total, None);
    game.update();
    assert_eq!(
        (
            units(&mut game).len(),
            game.query::<&Note>().iter(&game).len()
        ),
        (250, 300)
    );
    assert_eq!(endings(&game), streams.map(|stream| (stream, Ok(()))));
}

#[test]
fn a_stream_that_ends_in_the_middle_of_a_slice_leaves_the_free_ids_whole() {
    let (mut game, _) = slow_game();
    set_budget(&mut game, Duration::MAX);
    let gone: Vec<Entity> = game.spawn_batch([(); 9000]).collect();
    gone.into_iter().for_each(|entity| _ = game.despawn(entity));
    start(&mut game, |commands| {
        commands
            .stream_spawn((0..9000).filter(|&n| n < 1100).map(Note))
            .id()
    });
    game.update();
    (0..9000).for_each(|_| _ = game.add(Note(0)));
    assert_eq!(game.query::<&Note>().iter(&game).len(), 10_100);
}

#[test]
fn a_budget_of_zero_pauses() {
    let (mut game, prefab) = slow_game();
    set_budget(&mut game, Duration::ZERO);
    start(&mut game, |commands| {
        commands.stream_instances(prefab, [Health(0)]).id()
    });
    game.update();
    assert_eq!(units(&mut game), [0; 0]);
}

#[test]
fn despawning_a_stream_cancels_the_rest_and_lets_the_next_go_on() {
    let (mut game, prefab) = slow_game();
    let endless = start(&mut game, |commands| {
        commands.stream_instances(prefab, (0..).map(Health)).id()
    });
    let next = start(&mut game, |commands| {
        commands.stream_instances(prefab, [Health(9)]).id()
    });
    (0..2).for_each(|_| game.update());
    game.despawn(endless);
    (0..3).for_each(|_| game.update());
    assert_eq!(units(&mut game), [0, 1, 9]);
    assert_eq!(endings(&game), [(next, Ok(()))]);
}

#[test]
fn a_stream_whose_prefab_goes_fails_once() {
    let (mut game, prefab) = slow_game();
    let stream = start(&mut game, |commands| {
        commands.stream_instances(prefab, (0..5).map(Health)).id()
    });
    game.update();
    game.despawn(prefab);
    (0..3).for_each(|_| game.update());
    logs::assert_error(&["after 1", "does not exist"]);
    assert!(matches!(endings(&game), [(ended, Err(_))] if *ended == stream));
    assert_eq!(game.query::<&Health>().iter(&game).len(), 1);
}

#[test]
fn a_tree_goes_from_its_leaves_and_each_instance_whole() {
    let (mut game, prefab) = slow_game();
    let root = game.add(());
    let branch = game.add(ChildOf(root));
    game.spawn_instances(prefab, (0..3).map(|index| (Health(index), ChildOf(branch))));
    let gone = game.add(());
    let stream = start(&mut game, |commands| {
        commands.stream_despawn([root, gone]).id()
    });
    game.despawn(gone);
    for left in (0..3).rev() {
        game.update();
        assert_eq!(units(&mut game), Vec::from_iter(0..left));
        assert!(game.exists(branch));
    }
    (0..3).for_each(|_| game.update());
    assert!(!game.exists(root));
    assert_eq!(endings(&game), [(stream, Ok(()))]);
}

#[test]
fn a_branch_that_leaves_a_tree_that_is_going_stays() {
    let (mut game, prefab) = slow_game();
    let root = game.add(());
    let branch = game.add(ChildOf(root));
    game.spawn_instances(prefab, (0..3).map(|index| (Health(index), ChildOf(branch))));
    start(&mut game, |commands| commands.stream_despawn([root]).id());
    game.update();
    game.unset::<ChildOf>(branch);
    (0..5).for_each(|_| game.update());
    assert_eq!((game.exists(root), units(&mut game)), (false, vec![0, 1]));
}
