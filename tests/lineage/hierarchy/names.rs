use bevy::prelude::*;
use bevy_lineage::{hierarchy::PathStyle, prelude::*};

use super::Storage;
use crate::{allocations, fixture::*};

fn wide(game: &mut Game, storage: Storage, count: usize) -> (Entity, Vec<Entity>) {
    let parent = storage.node(game, "parent", None);
    let children = (0..count).map(|index| (Name::new(format!("child {index}")), ChildOf(parent)));
    (parent, game.spawn_batch(children).collect())
}

under_both_storages! {
    fn names_are_scoped_by_parent(game, storage) {
        let [tank, turret, barrel] = storage.chain(game, ["tank", "turret", "barrel"]);
        let [ship, _, gun] = storage.chain(game, ["ship", "turret", "barrel"]);

        assert_eq!(game.lookup(tank, "turret/barrel"), Some(barrel));
        assert_eq!(game.lookup(ship, "turret/barrel"), Some(gun));
        assert_eq!(game.lookup(turret, "barrel"), Some(barrel));
        assert_eq!(game.lookup(None, "tank/turret"), Some(turret));
        assert_eq!(game.lookup(ship, "/tank/turret"), Some(turret));
        assert_eq!(game.lookup(tank, ""), Some(tank));
        assert_eq!(game.lookup(tank, "turret//barrel/"), Some(barrel));
    }

    fn a_miss_finds_nothing(game, storage) {
        let [tank, turret, barrel] = storage.chain(game, ["tank", "turret", "barrel"]);
        for path in ["barrel", "turret/hatch", "Turret", "turret/barrel/bore", "/turret", "\\", "<", "#1v"] {
            assert_eq!(game.lookup(tank, path), None, "{path}");
        }
        game.despawn(barrel);
        assert_eq!(game.lookup(barrel, ""), None);
        assert_eq!(game.lookup(turret, "barrel"), None);
    }

    fn a_path_can_have_another_separator_and_prefix(game, storage) {
        let [tank, _, barrel] = storage.chain(game, ["tank", "a/b", "c:d"]);
        let style = PathStyle { separator: "::", root_prefix: "$" };

        assert_eq!(game.lookup_with(tank, "a/b::c:d", style), Some(barrel));
        assert_eq!(game.path_with(None, barrel, style), r"$tank::a/b::c\:d");
        assert_eq!(game.lookup_with(barrel, r"$tank::a/b::c\:d", style), Some(barrel));
    }

    fn awkward_names_survive_printing_and_lookup(game, storage) {
        let names = ["/root", "a/b", r"back\slash\", "open<", "close>", "#12v0", "Vec<a/b>", "größe/名", r"<\>", ""];
        let chain = storage.chain(game, names);
        for entity in chain {
            assert_eq!(game.lookup(None, &game.path(entity)), Some(entity));
            assert_eq!(game.lookup(chain[0], &game.path_from(chain[0], entity)), Some(entity));
        }
        assert_eq!(game.path(chain[1]), r"/\/root/a\/b");
    }

    fn a_separator_in_angle_brackets_does_not_split(game, storage) {
        let [root, _, leaf] = storage.chain(game, ["root", "Map<a/b, Vec<c/d>>", "leaf"]);
        assert_eq!(game.lookup(root, "Map<a/b, Vec<c/d>>/leaf"), Some(leaf));
    }

    fn namesakes_yield_the_latest_and_then_the_earlier(game, storage) {
        let (parent, [first, second, third]) = storage.family(game, ["twin", "twin", "other"]);
        assert_eq!(game.lookup(parent, "twin"), Some(second));

        game.update();
        game.set(first, Name::new("other"));
        assert_eq!(game.lookup(parent, "other"), Some(first));
        game.despawn(first);
        assert_eq!(game.lookup(parent, "other"), Some(third));
    }

    fn namesakes_under_a_wide_parent_yield_the_latest_and_then_the_earlier(game, storage) {
        let (parent, children) = wide(game, storage, 200);
        game.set(children[3], Name::new("child 150"));
        assert_eq!(game.lookup(parent, "child 150"), Some(children[3]));
        game.despawn(children[3]);
        assert_eq!(game.lookup(parent, "child 150"), Some(children[150]));
    }

    fn rename_reparent_clear_and_despawn_take_effect_at_once(game, storage) {
        for count in [5, 200] {
            let (parent, children) = wide(game, storage, count);
            let elsewhere = storage.node(game, "elsewhere", None);
            let below = storage.node(game, "below", children[0]);

            game.set(children[0], Name::new("inserted"));
            game.get_mut::<Name>(children[1]).unwrap().set("in place");
            game.set(children[2], ChildOf(elsewhere));
            game.entity_mut(children[3]).clear();
            game.despawn(children[4]);

            assert!((0..5).all(|index| game.lookup(parent, &format!("child {index}")).is_none()));
            assert_eq!(game.lookup(parent, "inserted/below"), Some(below));
            assert_eq!(game.lookup(parent, "in place"), Some(children[1]));
            assert_eq!(game.lookup(elsewhere, "child 2"), Some(children[2]));
        }
    }

    fn a_detached_entity_is_found_at_the_root(game, storage) {
        let [_, turret, barrel] = storage.chain(game, ["tank", "turret", "barrel"]);
        game.unset::<ChildOf>(turret);
        assert_eq!(game.lookup(None, "turret/barrel"), Some(barrel));
        assert_eq!(game.lookup(None, "tank/turret"), None);
    }

    fn a_root_renamed_in_place_is_found_after_the_frame(game, storage) {
        let [tank] = storage.chain(game, ["tank"]);
        game.get_mut::<Name>(tank).unwrap().set("wreck");
        assert_eq!(game.lookup(None, "tank"), None);
        game.update();
        assert_eq!(game.lookup(None, "wreck"), Some(tank));
    }

    fn a_relative_path_is_empty_for_itself_and_full_for_a_stranger(game, storage) {
        let [tank, turret, barrel] = storage.chain(game, ["tank", "turret", "barrel"]);
        assert_eq!(game.path_from(tank, barrel), "turret/barrel");
        assert_eq!(game.path_from(barrel, barrel), "");
        assert_eq!(game.path_from(barrel, turret), "/tank/turret");
    }

    fn a_system_sees_the_same_paths_through_prefabs_and_disabled_entities(game, storage) {
        let [tank, turret, barrel] = storage.chain(game, ["tank", "turret", "barrel"]);
        game.set(tank, Prefab);
        game.entity_mut(turret).disable_tree();
        let seen = game.run(move |hierarchy: Hierarchy| {
            (hierarchy.lookup(tank, "turret/barrel"), hierarchy.path(barrel), hierarchy.depth(barrel))
        });
        assert_eq!(seen, (Some(barrel), "/tank/turret/barrel".to_owned(), Some(2)));
    }

    fn lookup_among_a_hundred_thousand_allocates_nothing(game, storage) {
        let (parent, children) = wide(game, storage, 100_000);
        let paths: Vec<String> = (0..children.len()).map(|index| format!(r"child\ {index}")).collect();
        let calls = allocations::count(|| {
            assert!(paths.iter().zip(&children).all(|(path, &child)| game.lookup(parent, path) == Some(child)));
            assert_eq!(game.lookup(parent, "nobody"), None);
        });
        assert_eq!(calls, 0);
    }

    fn the_index_does_not_grow_with_names_that_have_gone(game, storage) {
        let (parent, _) = wide(game, storage, 100);
        let churn = |game: &mut Game, rounds: std::ops::Range<usize>| {
            for round in rounds {
                for index in 0..100 {
                    let name = Name::new(format!("{round} {index}"));
                    let gone = [game.add((name.clone(), ChildOf(parent))), game.add(name)];
                    gone.into_iter().for_each(|entity| _ = game.despawn(entity));
                }
                game.update();
            }
            allocations::held()
        };
        let early = churn(game, 0..10);
        assert!(churn(game, 10..100) - early < 100_000);
    }
}

#[test]
fn two_stars_find_the_nearest_name_at_any_depth() {
    let mut game = Game::new();
    let root = game.add(Name::new("knight"));
    let [left, right] = ["left", "right"].map(|name| game.child(root, name, ()));
    let nameless = game.add(ChildOf(left));
    let far = game.child(nameless, "hand", ());
    let near = game.child(right, "hand", ());
    let ring = game.child(near, "ring", ());

    assert_eq!(game.lookup(root, "**/hand"), Some(near));
    assert_eq!(game.lookup(root, "**/left"), Some(left));
    assert_eq!(game.lookup(root, "left/**/hand"), Some(far));
    assert_eq!(game.lookup(None, "knight/**/hand/ring"), Some(ring));
    let in_system = game.run(move |tree: Hierarchy| tree.lookup(root, "**/**/ring"));
    assert_eq!(in_system, Some(ring));
    for path in ["**/knight", "**/foot", "**", "/**/hand"] {
        assert_eq!(game.lookup(root, path), None, "{path}");
    }
}

#[test]
fn a_child_that_is_named_two_stars_is_still_found_by_its_path() {
    let mut game = Game::new();
    let root = game.add(Name::new("rating"));
    let stars = game.child(root, "**", ());
    assert_eq!(game.lookup(None, &game.path(stars)), Some(stars));
}
