//! Undo: an entity is taken away and put back as the same thing.

use super::*;
use crate::regions::{Home, OwnedBy, WorksAt};

#[test]
fn it_comes_back_with_its_parent_and_all_references_again_and_again() {
    let mut game = Game::new();
    let (prefab, street) = (soldier(&mut game), game.add(Transform::default()));
    game.child(street, "first", ());
    let mut guard = game.child(street, "guard", (IsA(prefab), Health(3), Home(street)));
    game.child(street, "last", ());
    let hand = game.at(guard, "arm/hand");
    let friend = game.add((Home(hand), WorksAt(guard)));
    let (outline, snapshot) = (game.outline(street), game.snapshot(guard).unwrap());
    for _ in 0..3 {
        game.despawn(guard);
        game.update();
        guard = game.restore(&snapshot).unwrap();
        assert_eq!(game.outline(street), outline);
        assert_eq!(
            (game.own(guard), game.own(guard)),
            (Some(Health(3)), Some(Home(street)))
        );
        let hand = game.at(guard, "arm/hand");
        assert_eq!(
            (game.own(friend), game.own(friend)),
            (Some(Home(hand)), Some(WorksAt(guard)))
        );
    }
    assert!(
        !game
            .instances_to_ron(&[street])
            .unwrap()
            .contains("identity")
    );
    crate::logs::assert_quiet();
}

#[test]
fn two_that_name_each_other_come_back_with_what_they_own() {
    let mut game = Game::new();
    let (house, villager) = (game.add(Health(1)), game.add(Health(2)));
    game.set(house, Home(villager));
    game.set(villager, Home(house));
    game.add((Health(3), OwnedBy(villager)));
    let snapshots = [house, villager].map(|it| {
        let snapshot = game.snapshot(it).unwrap();
        game.despawn(it);
        snapshot
    });
    let [villager, house] = [1, 0].map(|it| game.restore(&snapshots[it]).unwrap());
    assert_eq!(
        [house, villager].map(|it| game.own(it)),
        [Some(Home(villager)), Some(Home(house))]
    );
    assert_eq!(game.query::<&OwnedBy>().single(&game).unwrap().0, villager);
}

#[test]
fn it_is_refused_while_it_is_there_or_its_parent_is_not() {
    let mut game = Game::new();
    let street = game.add(());
    let house = game.child(street, "house", Health(1));
    let snapshot = game.snapshot(house).unwrap();
    assert_says(game.restore(&snapshot).unwrap_err(), &["still there"]);
    game.despawn(street);
    assert_says(game.restore(&snapshot).unwrap_err(), &["parent has gone"]);
    assert_says(game.snapshot(house).unwrap_err(), &["does not exist"]);
    assert_eq!(game.query::<&Health>().iter(&game).count(), 0);
}
