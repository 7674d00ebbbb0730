//! Instances that a level nests, as a game changes them.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{fixture::*, logs};

#[test]
fn a_placed_instance_keeps_what_its_level_gave_it_when_it_is_re_based() {
    let mut game = Game::new();
    let [hut, manor] = [1, 2].map(|it| game.prefab((Transform::default(), Speed(it))));
    game.child(hut, "door", ());
    game.child(manor, "gate", ());
    let (level, place) = (game.prefab(()), Transform::from_xyz(50.0, 0.0, 0.0));
    let placed = game.child(level, "home", (IsA(hut), place, Health(2), Attack(3)));
    game.child(placed, "flag", ());
    let variant = game.prefab(IsA(level));
    for base in [level, variant] {
        let root = game.add(IsA(base));
        let home = game.at(root, "home");
        game.set(home, IsA(manor));
        assert_eq!(
            (
                game.own(home),
                game.own(home),
                game.seen(home),
                game.own(home)
            ),
            (
                Some(place),
                Some(Health(2)),
                Some(Attack(3)),
                Some(Speed(2))
            )
        );
        assert_eq!(game.outline(root), "home(gate flag)");
    }
    logs::assert_quiet();
}

#[test]
fn a_plain_part_keeps_its_place_when_it_is_re_based() {
    let mut game = Game::new();
    let (car, place) = (game.prefab(()), Transform::from_xyz(1.0, 0.0, 0.0));
    game.child(car, "wheel", (place, Health(1)));
    let (root, spiked) = (
        game.add(IsA(car)),
        game.prefab((Transform::default(), Health(9))),
    );
    let wheel = game.at(root, "wheel");
    game.set(wheel, IsA(spiked));
    assert_eq!(
        (game.own(wheel), game.own(wheel)),
        (Some(place), Some(Health(9)))
    );
}

#[test]
fn a_house_does_not_get_the_door_of_one_that_has_gone() {
    let mut game = Game::new();
    let (house, level) = (game.prefab(()), game.prefab(()));
    game.child(house, "door", Health(1));
    let [_, b] = ["a", "b"].map(|name| game.child(level, name, IsA(house)));
    let root = game.add(IsA(level));
    let door = game.at(root, "a/door");
    game.despawn(door);
    game.despawn(b);
    game.refresh_instances(level);
    assert_eq!(game.outline(root), "a");
}

#[test]
fn unfolding_one_house_leaves_the_references_of_its_level_right() {
    use crate::files::project::Aim;
    let mut game = Game::new();
    let (house, level) = (game.prefab(Folded), game.prefab(()));
    let [door, bell] = ["door", "bell"].map(|it| game.child(house, it, Transform::default()));
    game.child(house, "roof", Transform::default());
    game.set(door, Aim(bell));
    let [a, b, c] = ["a", "b", "c"].map(|name| game.child(level, name, IsA(house)));
    game.set(level, Aim(a));
    game.set(b, Aim(c));
    let root = game.add(IsA(level));
    let [a, b, c] = ["a", "b", "c"].map(|it| game.at(root, it));
    for house in [a, b, c] {
        game.entity_mut(house).unfold();
        assert_eq!(game.outline(house), "door bell roof");
        assert_eq!(
            game.own(game.at(house, "door")),
            Some(Aim(game.at(house, "bell")))
        );
    }
    assert_eq!([game.own(root), game.own(b)], [Some(Aim(a)), Some(Aim(c))]);
}

#[test]
fn a_placed_instance_keeps_what_its_level_did_to_its_parts_when_it_is_re_based() {
    let mut project = crate::files::project::Project::new();
    let root = project.instance_of(
        "Level",
        r#""House": (parts: [(name: "door", components: [Health(1), Attack(1)])]),
           "Stone": (base: "House", overrides: {"door": (components: [Health(2), Attack(2)])}),
           "Level": (parts: [(name: "inn", base: "House", overrides: {
               "door": (components: [Health(7)], parts: [(name: "bell")]),
           })]),"#,
    );
    let (inn, stone) = (
        project.at(root, "inn"),
        project.prefab_named("Stone").unwrap(),
    );
    project.set(inn, IsA(stone));
    assert_eq!(project.outline(inn), "door(bell)");
    let door = project.at(inn, "door");
    assert_eq!(
        (project.own(door), project.seen(door)),
        (Some(Health(7)), Some(Attack(2)))
    );
}
