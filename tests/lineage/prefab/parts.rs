//! Parts, nesting, and the plan that spawns them.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::fixture::*;

fn named(name: &'static str) -> Name {
    Name::new(name)
}

fn tank(game: &mut Game) -> Entity {
    game.prefab(children![
        (
            named("turret"),
            Health(1),
            Attack(2),
            Note(3),
            children![named("barrel")]
        ),
        named("tracks"),
    ])
}

#[test]
fn children_of_a_prefab_are_prefabs_until_they_move_out() {
    let mut game = Game::new();
    let (prefab, later) = (game.prefab(()), game.add(children![named("early")]));
    let part = game.add((named("part"), children![named("below")]));
    game.set(part, ChildOf(prefab));
    game.set(later, Prefab);
    assert_eq!(game.query::<&Name>().iter(&game).count(), 0);

    game.unset::<ChildOf>(part);
    assert_eq!(game.query::<&Name>().iter(&game).count(), 2);
    let instance = game.add(IsA(prefab));
    assert_eq!(game.outline(instance), "");
}

#[test]
fn parts_keep_their_names_and_order_and_follow_the_policies() {
    let mut game = Game::new();
    let prefab = tank(&mut game);
    let instance = game.add(IsA(prefab));
    let turret = game.at(instance, "turret");

    assert_eq!(game.outline(instance), "turret(barrel) tracks");
    assert_eq!(game.own(turret), Some(IsA(game.at(prefab, "turret"))));
    assert_eq!(
        (
            game.own(turret),
            game.seen(turret),
            game.own::<Attack>(turret)
        ),
        (Some(Health(1)), Some(Attack(2)), None)
    );
    assert!(game.get::<Note>(turret).is_none() && game.get::<Prefab>(turret).is_none());
}

#[test]
fn a_prefab_can_mix_both_storages() {
    let mut game = Game::eager();
    let prefab = game.prefab((
        GroupedChildren,
        children![(
            named("a"),
            children![(
                named("b"),
                GroupedChildren,
                children![named("c"), named("d")]
            )]
        )],
    ));
    let instance = game.add(IsA(prefab));
    game.update();
    assert_eq!(game.outline(instance), "a(b(c d))");
    assert!(
        game.get::<GroupedChildren>(game.at(instance, "a/b"))
            .is_some()
    );
}

#[test]
fn an_instances_parts_come_before_the_children_it_is_given() {
    let mut game = Game::new();
    let prefab = tank(&mut game);
    let together = game.add((IsA(prefab), children![named("flag")]));
    let later = game
        .spawn(children![named("flag")])
        .insert(IsA(prefab))
        .id();
    assert_eq!(
        [together, later].map(|instance| game.outline(instance)),
        ["turret(barrel) tracks flag"; 2]
    );
}

#[test]
fn a_nested_prefab_appears_once_for_each_use() {
    let mut game = Game::new();
    let wheel = game.prefab((Attack(1), Health(1), children![(named("hub"), Attack(2))]));
    let car = game.prefab(children![
        (named("left"), IsA(wheel)),
        (named("right"), IsA(wheel), Health(5))
    ]);
    let spare = game.add((named("spare"), IsA(wheel)));
    game.entity_mut(car).add_child(spare);
    let instance = game.add(IsA(car));

    assert_eq!(game.outline(instance), "left(hub) right(hub) spare(hub)");
    let [left, right, hub] = ["left", "right", "spare/hub"].map(|path| game.at(instance, path));
    assert_eq!(
        (game.seen(left), game.own(right), game.seen(hub)),
        (Some(Attack(1)), Some(Health(5)), Some(Attack(2)))
    );
    assert!(game.is_instance_of(left, wheel));
}

#[test]
fn one_use_of_a_nested_prefab_can_override_an_inner_part() {
    let mut game = Game::new();
    let wheel = game.prefab(children![(
        named("hub"),
        Health(1),
        Speed(1),
        children![named("nut")]
    )]);
    let car = game.prefab(children![
        (
            named("left"),
            IsA(wheel),
            children![(named("hub"), Health(9))]
        ),
        (named("right"), IsA(wheel))
    ]);
    let instance = game.add(IsA(car));

    assert_eq!(game.outline(instance), "left(hub(nut)) right(hub(nut))");
    let hubs = ["left/hub", "right/hub"].map(|path| game.at(instance, path));
    assert_eq!(
        hubs.map(|hub| (
            game.own::<Health>(hub).unwrap().0,
            game.own::<Speed>(hub).unwrap().0
        )),
        [(9, 1), (1, 1)]
    );
}

#[test]
fn a_variant_gets_its_own_parts_and_follows_the_bases() {
    let mut game = Game::new();
    let base = tank(&mut game);
    let variant = game.prefab(IsA(base));
    let second = game.prefab(IsA(variant));
    assert_eq!(game.outline(variant), "turret(barrel) tracks");
    assert_ne!(game.at(variant, "turret"), game.at(base, "turret"));

    let (turret, tracks) = (game.at(base, "turret"), game.at(base, "tracks"));
    game.child(turret, "hatch", ());
    game.despawn(tracks);
    assert_eq!(
        [game.outline(variant), game.outline(second)],
        ["turret(barrel hatch)"; 2]
    );

    game.set(turret, named("tower"));
    let instance = game.add(IsA(second));
    assert_eq!(game.outline(instance), "tower(barrel hatch)");
}

#[test]
fn a_variant_edits_its_own_copy_of_a_part() {
    let mut game = Game::new();
    let base = tank(&mut game);
    let variant = game.prefab(IsA(base));
    let turret = game.at(variant, "turret");
    game.set(turret, Speed(4));
    game.get_mut::<Health>(turret).unwrap().0 += 10;

    let [special, plain] = [variant, base]
        .map(|prefab| game.add(IsA(prefab)))
        .map(|instance| game.at(instance, "turret"));
    assert_eq!(
        (game.own(special), game.own(special), game.seen(special)),
        (Some(Speed(4)), Some(Health(11)), Some(Attack(2)))
    );
    assert_eq!(
        (game.own::<Speed>(plain), game.own(plain)),
        (None, Some(Health(1)))
    );
}

#[test]
fn a_child_declared_on_a_variant_overrides_its_namesake() {
    let mut game = Game::new();
    let base = game.prefab(children![
        (
            named("gun"),
            Transform::from_xyz(0.0, 2.0, 0.0),
            Health(1),
            children![named("sight")]
        ),
        named("tracks")
    ]);
    // `Mesh3d` brings a default `Transform`, which must not hide the base's.
    let variant = game.prefab((
        IsA(base),
        children![(named("gun"), Health(9), Mesh3d::default())],
    ));
    let instance = game.add(IsA(variant));

    assert_eq!(
        [game.outline(variant), game.outline(instance)],
        ["gun(sight) tracks"; 2]
    );
    let gun = game.at(instance, "gun");
    assert_eq!(
        (game.own(gun), game.own(gun)),
        (Some(Health(9)), Some(Transform::from_xyz(0.0, 2.0, 0.0)))
    );
}

#[test]
fn a_variants_new_parts_come_after_the_bases() {
    let mut game = Game::new();
    let base = tank(&mut game);
    let variant = game.prefab((IsA(base), children![named("flag")]));
    game.child(base, "lamp", ());
    let instance = game.add(IsA(variant));
    assert_eq!(game.outline(instance), "turret(barrel) tracks lamp flag");
}

#[test]
fn a_variant_can_drop_a_part() {
    let mut game = Game::new();
    let base = tank(&mut game);
    let variant = game.prefab(IsA(base));
    let turret = game.at(variant, "turret");
    game.despawn(turret);
    game.child(base, "lamp", ());
    let instance = game.add(IsA(variant));
    assert_eq!(game.outline(instance), "tracks lamp");
}

#[test]
fn parts_of_one_name_from_two_bases_merge() {
    let mut game = Game::new();
    let a = game.prefab(children![
        (named("arm"), Health(1), children![named("hand")]),
        named("leg")
    ]);
    let b = game.prefab(children![
        named("wing"),
        (named("arm"), Health(2), Attack(2), children![named("claw")])
    ]);
    let variant = game.prefab((IsA(a), Mixins(vec![b])));

    for instance in [game.add(IsA(variant)), game.add((IsA(a), Mixins(vec![b])))] {
        assert_eq!(game.outline(instance), "arm(hand claw) leg wing");
        let arm = game.at(instance, "arm");
        assert_eq!(
            (game.own(arm), game.seen(arm)),
            (Some(Health(1)), Some(Attack(2)))
        );
    }
}

#[test]
fn a_diamond_gives_each_part_once() {
    let mut game = Game::new();
    let top = game.prefab(children![named("arm"), Health(1), Health(2)]);
    let (left, right) = (
        game.prefab((IsA(top), children![named("left")])),
        game.prefab((IsA(top), children![named("right")])),
    );
    let instance = game.add((IsA(left), Mixins(vec![right, top])));
    assert_eq!(game.outline(instance), "arm _ _ left right");
}

#[test]
fn siblings_that_share_a_name_or_have_none_stay_distinct() {
    let mut game = Game::new();
    let base = game.prefab(children![
        (named("twin"), Health(1)),
        (named("twin"), Health(2)),
        Health(3),
        Health(4)
    ]);
    let variant = game.prefab(IsA(base));
    let instance = game.add(IsA(variant));
    let parts = game.children(instance);
    game.refresh_instances(base);

    assert_eq!(game.children(instance), parts);
    assert_eq!(
        parts
            .iter()
            .map(|&part| game.own::<Health>(part).unwrap().0)
            .collect::<Vec<_>>(),
        [1, 2, 3, 4]
    );
}

#[test]
fn an_instances_part_is_found_by_the_prefab_part_at_any_depth_and_through_variants() {
    let mut game = Game::new();
    let base = game.prefab(children![Health(1), (Health(2), children![Health(3)])]);
    let deep = game.children(game.children(base)[1])[0];
    let variant = game.prefab(IsA(base));
    let instance = game.add(IsA(variant));
    game.add((IsA(base), ChildOf(instance)));

    let part = game.instance_part(instance, deep).unwrap();
    assert_eq!(
        (game.own(part), game.depth(part)),
        (Some(Health(3)), Some(2))
    );
}

#[test]
fn an_instances_part_is_still_found_after_it_has_moved() {
    let mut game = Game::new();
    let prefab = tank(&mut game);
    let instance = game.add(IsA(prefab));
    let [barrel, tracks] = ["turret/barrel", "tracks"].map(|path| game.at(instance, path));
    game.set(barrel, (ChildOf(tracks), named("pipe")));
    assert_eq!(
        game.instance_part(instance, game.at(prefab, "turret/barrel")),
        Some(barrel)
    );

    game.despawn(barrel);
    assert_eq!(
        game.instance_part(instance, game.at(prefab, "turret/barrel")),
        None
    );
}

#[test]
fn one_plan_is_right_at_any_depth() {
    let mut game = Game::eager();
    let step = Transform::from_xyz(1.0, 0.0, 0.0);
    let prefab = game.prefab((step, children![(named("socket"), step)]));
    let mut parent = game.add(step);
    for _ in 0..40 {
        let instance = game.spawn_instances(prefab, [ChildOf(parent)])[0];
        parent = game.at(instance, "socket");
    }
    game.update();
    assert_eq!(assert_propagated(&mut game), 81);
}

#[test]
fn parts_added_removed_moved_or_reordered_after_first_use_reach_new_instances() {
    let mut game = Game::new();
    let prefab = tank(&mut game);
    let [turret, barrel, tracks] =
        ["turret", "turret/barrel", "tracks"].map(|path| game.at(prefab, path));
    let edits: [(&dyn Fn(&mut Game), &str); 5] = [
        (&|_| {}, "turret(barrel) tracks"),
        (
            &|game| _ = game.child(tracks, "wheel", ()),
            "turret(barrel) tracks(wheel)",
        ),
        (
            &|game| game.set(barrel, ChildOf(prefab)),
            "turret tracks(wheel) barrel",
        ),
        (
            &|game| game.get_mut::<Children>(prefab).unwrap().swap(0, 2),
            "barrel tracks(wheel) turret",
        ),
        (&|game| _ = game.despawn(turret), "barrel tracks(wheel)"),
    ];
    for (edit, expected) in edits {
        edit(&mut game);
        let instance = game.add(IsA(prefab));
        assert_eq!(game.outline(instance), expected);
    }
}

#[test]
fn a_parts_components_edited_after_first_use_reach_new_instances() {
    let mut game = Game::new();
    let prefab = tank(&mut game);
    let old = game.add(IsA(prefab));
    let turret = game.at(prefab, "turret");
    game.entity_mut(turret)
        .insert((Speed(4), Attack(5)))
        .remove::<Health>();

    let new = game.add(IsA(prefab));
    let [old, new] = [old, new].map(|instance| game.at(instance, "turret"));
    assert_eq!(
        (game.own(new), game.own::<Health>(new), game.seen(old)),
        (Some(Speed(4)), None, Some(Attack(5)))
    );
}

#[test]
fn a_part_can_be_instantiated_alone() {
    let mut game = Game::new();
    let prefab = tank(&mut game);
    let (turret, carrier) = (game.at(prefab, "turret"), game.add(IsA(prefab)));
    let loose = game.add((IsA(turret), ChildOf(carrier)));
    game.refresh_instances(prefab);

    assert_eq!(
        (game.outline(loose).as_str(), game.seen(loose)),
        ("barrel", Some(Attack(2)))
    );
    assert_eq!(game.outline(carrier), "turret(barrel) tracks _(barrel)");
}

#[test]
fn a_variant_keeps_a_part_between_inherited_ones() {
    let mut game = Game::new();
    let menu = game.prefab(children![Name::new("play"), Name::new("quit")]);
    let variant = game.prefab((IsA(menu), children![Name::new("logo")]));
    let (early, row) = (game.add(IsA(variant)), game.add(Name::new("options")));
    game.entity_mut(variant).insert_child(1, row);
    game.child(menu, "credits", ());
    game.refresh_instances(menu);

    let further = game.prefab(IsA(variant));
    for entity in [variant, early, game.add(IsA(further))] {
        assert_eq!(game.outline(entity), "play options quit credits logo");
    }
}

#[test]
fn the_variants_of_a_prefab_with_many_parts_follow_by_the_next_spawn() {
    let mut game = Game::new();
    let base = game.prefab(());
    let variant = game.prefab(IsA(base));
    let parts: Vec<Entity> = (0..100)
        .map(|index| game.add((Name::new(index.to_string()), Health(1), ChildOf(base))))
        .collect();
    game.child(variant, "99", Health(2));
    game.despawn(parts[70]);
    let instance = game.add(IsA(variant));
    assert_eq!(
        (game.children(instance).len(), game.children(variant).len()),
        (99, 99)
    );
    assert_eq!(game.own(game.at(instance, "99")), Some(Health(2)));
}
