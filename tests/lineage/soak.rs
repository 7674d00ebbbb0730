//! Levels come and go, and memory stays where it was after the first.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{allocations, fixture::*};

#[derive(Clone, Copy, Debug)]
struct Census {
    bytes: isize,
    tables: usize,
    entities: u32,
}

/// Plays `round` again and again. It may leave things for the next round, but no more and more.
#[track_caller]
fn soak(rounds: usize, mut round: impl FnMut(&mut Game, &mut fastrand::Rng)) -> Game {
    let (mut game, mut random) = (Game::new(), fastrand::Rng::with_seed(7));
    // Other threads would free what this one has counted.
    harness::choose_executors(&mut game.app);
    game.update();
    let empty = allocations::held();
    let mut play = |game: &mut Game| {
        round(game, &mut random);
        (0..3).for_each(|_| game.update());
        Census {
            bytes: allocations::held() - empty,
            tables: game.storages().tables.len(),
            entities: game.entity_count(),
        }
    };
    let first = play(&mut game);
    for number in 1..rounds {
        let now = play(&mut game);
        let is_level = now.bytes <= 2 * first.bytes
            && now.tables <= 2 * first.tables
            && now.entities <= first.entities;
        assert!(is_level, "{first:?} has become {now:?} in round {number}");
    }
    game
}

fn one_large_group_among_many(spawn: fn(&mut Game, Entity, usize)) {
    soak(8, |game, random| {
        let mut prefabs: Vec<Entity> = (0..41).map(|_| game.prefab(Transform::default())).collect();
        let large = random.usize(..prefabs.len());
        for (index, &prefab) in prefabs.iter().enumerate() {
            spawn(game, prefab, if index == large { 12_000 } else { 40 });
        }
        game.update();
        let crowd = game.instances_of(prefabs[large]);
        let table = game.entity(crowd[0]).archetype().len();
        assert_eq!(table, 12_000, "the crowd has a table of its own");

        random.shuffle(&mut prefabs);
        prefabs
            .into_iter()
            .for_each(|prefab| game.despawn_with_instances(prefab));
    });
}

#[test]
fn a_large_batch_gets_the_table_of_the_last() {
    one_large_group_among_many(|game, prefab, count| {
        _ = game.spawn_instances(prefab, vec![(); count])
    });
}

#[test]
fn a_large_group_that_grows_one_by_one_gets_the_table_of_the_last() {
    one_large_group_among_many(|game, prefab, count| {
        (0..count).for_each(|_| _ = game.add(IsA(prefab)))
    });
}

#[test]
fn chunks_of_changing_kinds_replace_each_other() {
    let (mut kinds, mut chunks) = (Vec::new(), Vec::new());
    soak(16, |game, random| {
        kinds.resize_with(12, || game.prefab(Transform::default()));
        chunks.resize(25, Entity::PLACEHOLDER);
        for chunk in &mut chunks {
            game.despawn_tree(*chunk);
            *chunk = game.add((GroupedChildren, Transform::default()));
            game.spawn_instances(kinds[random.usize(..12)], vec![ChildOf(*chunk); 1000]);
            game.update();
        }
    });
}

#[test]
fn prefabs_that_stay_take_turns_at_being_numerous() {
    let mut prefabs = Vec::new();
    soak(12, |game, random| {
        prefabs.resize_with(12, || game.prefab(Transform::default()));
        let crowd = game.spawn_instances(prefabs[random.usize(..12)], vec![(); 12_000]);
        game.update();
        assert_eq!(assert_propagated(game), 12_000);
        crowd
            .into_iter()
            .for_each(|instance| _ = game.despawn(instance));
    });
}

#[test]
fn the_hidden_prefabs_behind_mixins_go_with_their_last_instance() {
    let mut prefabs = Vec::new();
    let mut game = soak(10, |game, random| {
        prefabs.resize_with(20, || game.prefab((Health(1), children![Name::new("arm")])));
        for _ in 0..100 {
            let mixins = (0..3).map(|_| prefabs[random.usize(..20)]).collect();
            let instance = game.add(Mixins(mixins));
            game.despawn(instance);
        }
    });
    assert_eq!(game.query::<&Prefab>().iter(&game).count(), 40);
}

#[test]
fn a_hidden_prefab_stays_while_it_has_an_instance() {
    let mut game = Game::new();
    let bases = vec![game.prefab(Attack(1)), game.prefab(Loot(vec![2]))];
    let first = game.add(Mixins(bases.clone()));
    game.despawn(first);
    let second = game.add(Mixins(bases.clone()));
    game.update();
    game.set(bases[0], Attack(3));
    assert_eq!(
        (game.seen(second), game.own::<Attack>(second)),
        (Some(Attack(3)), None)
    );
}

/// A component for each number, so that prefabs can differ in their components.
#[derive(Component, Clone, Copy)]
struct Trait<const N: usize>(#[expect(dead_code, reason = "it only takes room")] [u64; 4]);

fn prefab_of_kind(game: &mut Game, kind: usize) -> Entity {
    fn add<const N: usize>(prefab: &mut EntityWorldMut, kind: usize) {
        if kind >> N & 1 == 1 {
            prefab.insert(Trait::<N>([0; 4]));
        }
    }
    let prefab = game.prefab(Transform::default());
    for add in [add::<0>, add::<1>, add::<2>, add::<3>, add::<4>] {
        add(&mut game.entity_mut(prefab), kind);
    }
    prefab
}

#[test]
fn chunks_with_mixes_of_unlike_prefabs_replace_each_other() {
    let (mut kinds, mut chunks) = (Vec::new(), [Entity::PLACEHOLDER; 25]);
    soak(4, |game, random| {
        (kinds.len()..20).for_each(|kind| kinds.push(prefab_of_kind(game, kind)));
        for chunk in &mut chunks {
            game.despawn_tree(*chunk);
            *chunk = game.add((GroupedChildren, Transform::default()));
            random.shuffle(&mut kinds);
            for &kind in &kinds[..6] {
                game.spawn_instances(kind, vec![ChildOf(*chunk); 300]);
            }
            game.update();
        }
    });
}

#[test]
fn prefabs_with_names_of_their_own_leave_nothing_behind() {
    let mut count = 0;
    soak(40, |game, _| {
        for _ in 0..200 {
            count += 1;
            let name = |what| Name::new(format!("{what} {count:0200}"));
            let prefab = game.prefab((name("ship"), children![name("mast")]));
            game.add(IsA(prefab));
            game.despawn_with_instances(prefab);
        }
    });
}
