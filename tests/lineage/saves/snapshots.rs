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

#[test]
fn a_relationship_comes_back_whichever_end_is_restored_first() {
    let mut game = Game::new();
    let mill = game.add(Health(1));
    let miller = game.add(WorksAt(mill));
    let snapshots = [miller, mill].map(|it| (game.snapshot(it).unwrap(), game.despawn(it)).0);
    let [miller, mill] = snapshots.map(|it| game.restore(&it).unwrap());
    assert_eq!(game.own(miller), Some(WorksAt(mill)));
}

#[test]
fn a_restored_part_is_a_part_again_and_can_be_folded() {
    let mut game = Game::new();
    let house = game.prefab((Name::new("House"), Folded, Transform::default()));
    for name in ["door", "roof"] {
        game.child(house, name, Transform::default());
    }
    let house = game.add((IsA(house), Unfolded));
    let (before, door) = (
        game.instances_to_ron(&[house]).unwrap(),
        game.at(house, "door"),
    );
    let snapshot = game.snapshot(door).unwrap();
    game.despawn(door);
    game.restore(&snapshot).unwrap();
    assert_eq!(game.instances_to_ron(&[house]).unwrap(), before);
    game.entity_mut(house).fold();
    assert_eq!(game.outline(house), "");
    crate::logs::assert_quiet();
}

#[test]
fn a_snapshot_keeps_the_file_of_its_prefab() {
    let mut project = crate::files::project::Project::new();
    project.write(
        "mill.prefab.ron",
        "(prefabs: { \"Mill\": (components: [Health(3)]) })",
    );
    let mill = project.instance("mill.prefab.ron#Mill");
    let snapshot = project.snapshot(mill).unwrap();
    project.despawn(mill);
    (0..50).for_each(|_| project.update());
    let mill = project.restore(&snapshot).unwrap();
    assert_eq!(project.own(mill), Some(Health(3)));
}
