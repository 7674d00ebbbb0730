//! Each mistake gets one error, and leaves the world as it was.

use bevy::prelude::*;
use bevy_lineage::{prefab::PrefabSettings, prelude::*};

use crate::{fixture::*, logs};

#[test]
fn an_is_a_cycle_is_refused_and_the_old_base_stays() {
    let mut game = Game::new();
    let top = game.prefab((Attack(1), children![Name::new("arm")]));
    let a = game.prefab((Name::new("A"), IsA(top)));
    let b = game.prefab((Name::new("B"), IsA(a)));
    let c = game.prefab((Name::new("C"), IsA(b)));
    let arm = game.at(a, "arm");

    for base in [a, b, c] {
        game.set(a, IsA(base));
        logs::assert_error(&["/A keeps", &game.path(base), "third prefab"]);
        game.set(a, Mixins(vec![base]));
        logs::assert_error(&["/A keeps"]);
        assert_eq!(
            (game.own(a), game.own::<Mixins>(a), game.at(a, "arm")),
            (Some(IsA(top)), None, arm)
        );
    }
    let instance = game.add(IsA(c));
    assert_eq!(
        (game.seen(instance), game.outline(instance).as_str()),
        (Some(Attack(1)), "arm")
    );
}

#[test]
fn a_part_that_inherits_from_its_own_root_is_refused() {
    let mut game = Game::new();
    let root = game.prefab(Name::new("Tree"));
    let variant = game.prefab(IsA(root));
    let branch = game.child(root, "branch", ());

    game.set(branch, IsA(variant));
    logs::assert_error(&["/Tree/branch"]);
    game.add((IsA(root), Name::new("twig"), ChildOf(branch)));
    logs::assert_error(&["/Tree/branch/twig"]);
    game.child(branch, "leaf", IsA(root));
    logs::assert_error(&["/Tree/branch/leaf"]);

    let instance = game.add(IsA(variant));
    assert_eq!(game.outline(instance), "branch(twig leaf)");
}

#[test]
fn attaching_an_instance_to_its_own_prefab_is_refused() {
    let mut game = Game::new();
    let prefab = game.prefab((Name::new("Box"), Attack(1)));
    let shelf = game.add(Name::new("shelf"));
    let instance = game.child(shelf, "box", IsA(prefab));
    game.set(instance, ChildOf(prefab));

    logs::assert_error(&["/shelf/box", "/Box"]);
    assert_eq!(
        (game.parent(instance), game.seen(instance)),
        (Some(shelf), Some(Attack(1)))
    );
    assert!(game.get::<Prefab>(instance).is_none() && game.children(prefab).is_empty());
}

#[test]
fn a_parent_cycle_within_a_prefab_leaves_its_variants_alone() {
    let mut game = Game::new();
    let base = game.prefab(children![(Name::new("arm"), children![Name::new("hand")])]);
    let variant = game.prefab(IsA(base));
    let ([arm, hand], copy) = (
        ["arm", "arm/hand"].map(|path| game.at(base, path)),
        game.at(variant, "arm"),
    );
    for parent in [hand, arm] {
        game.set(arm, ChildOf(parent));
        logs::assert_error(&["its own ancestor"]);
        assert_eq!(
            (game.outline(variant).as_str(), game.at(variant, "arm")),
            ("arm(hand)", copy)
        );
    }
}

#[test]
fn a_dead_base_is_refused() {
    let mut game = Game::new();
    let (alive, dead) = (game.prefab((Attack(1), Health(1))), game.prefab(()));
    game.despawn(dead);

    let fresh = game.add((Name::new("fresh"), IsA(dead), Health(2)));
    logs::assert_error(&["/fresh", "does not exist", "Spawn the prefab first"]);
    assert_eq!(
        (game.own::<IsA>(fresh), game.own(fresh)),
        (None, Some(Health(2)))
    );

    let old = game.add(IsA(alive));
    game.set(old, IsA(dead));
    logs::assert_error(&["does not exist"]);
    game.set(alive, Health(3));
    game.refresh_instances(alive);
    assert_eq!(
        (game.own(old), game.seen(old), game.own(old)),
        (Some(IsA(alive)), Some(Attack(1)), Some(Health(3)))
    );
}

#[test]
fn a_batch_of_a_dead_prefab_spawns_nothing() {
    let mut game = Game::new();
    let dead = game.prefab(());
    game.despawn(dead);
    let before = game.entity_count();

    assert_eq!(game.spawn_instances(dead, [Health(1)]), []);
    logs::assert_error(&["does not exist"]);
    game.commands().spawn_instances(dead, [Health(1)]);
    game.flush();
    logs::assert_error(&["does not exist"]);
    assert_eq!(game.entity_count(), before);
}

#[test]
fn a_prefab_that_nests_to_billions_is_refused_before_anything_is_spawned() {
    let mut game = Game::new();
    let mut prefab = game.prefab(Health(1));
    for _ in 0..30 {
        let outer = game.prefab(Name::new("Swarm"));
        (0..10).for_each(|_| _ = game.add((IsA(prefab), ChildOf(outer))));
        prefab = outer;
    }
    let before = game.entity_count();

    let entity = game.add(IsA(prefab));
    logs::assert_error(&["/Swarm", "4000000", "max_instance_size"]);
    assert_eq!(game.spawn_instances(prefab, [()]), []);
    logs::assert_error(&["/Swarm"]);
    assert_eq!(
        (game.entity_count(), game.own::<IsA>(entity)),
        (before + 1, None)
    );
}

#[test]
fn the_size_limit_is_a_setting() {
    let mut game = Game::new();
    let prefab = game.prefab(children![(), ()]);
    for (limit, spawned) in [(2, 0), (3, 1), (2, 0)] {
        game.insert_resource(PrefabSettings::default().with_max_instance_size(limit));
        assert_eq!(game.spawn_instances(prefab, [()]).len(), spawned);
    }
}

#[test]
fn a_world_without_the_plugin_says_so() {
    logs::install();
    let mut world = World::new();
    let prefab = world.spawn((Prefab, Health(1))).id();
    assert_eq!(world.spawn_instances(prefab, [()]), []);
    logs::assert_error(&["Add `PrefabPlugin`"]);
}
