//! Bringing live instances up to date.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{allocations, fixture::*};

fn knight() -> (Game, Entity, Entity) {
    let mut game = Game::eager();
    let prefab = game.prefab((Health(1), Speed(1)));
    let arm = game.child(prefab, "arm", (Health(1), Attack(1)));
    game.child(arm, "hand", ());
    game.child(prefab, "leg", ());
    let instance = game.add(IsA(prefab));
    (game, prefab, instance)
}

#[test]
fn an_untouched_value_follows_and_a_changed_one_stays_through_many_refreshes() {
    let (mut game, prefab, instance) = knight();
    let batched = game.spawn_instances(prefab, [()])[0];
    game.get_mut::<Speed>(instance).unwrap().0 = 9;
    game.get_mut::<Health>(batched).unwrap().0 = 9;
    for value in 2..5 {
        game.set(prefab, (Health(value), Speed(value)));
        game.run(move |mut commands: Commands| commands.refresh_instances(prefab));
        assert_eq!(
            (game.own(instance), game.own(instance)),
            (Some(Health(value)), Some(Speed(9)))
        );
        assert_eq!(
            (game.own(batched), game.own(batched)),
            (Some(Health(9)), Some(Speed(value)))
        );
    }
}

#[test]
fn a_value_changed_by_a_system_stays() {
    let (mut game, prefab, instance) = knight();
    game.app
        .add_systems(Update, |mut speeds: Query<&mut Speed>| {
            speeds.iter_mut().for_each(|mut speed| speed.0 += 1)
        });
    game.update();
    game.set(prefab, (Health(5), Speed(5)));
    game.refresh_instances(prefab);
    assert_eq!(
        (game.own(instance), game.own(instance)),
        (Some(Health(5)), Some(Speed(2)))
    );
}

#[test]
fn a_value_that_was_written_but_not_changed_follows() {
    let (mut game, prefab, first) = knight();
    game.set(prefab, Health(2));
    let second = game.add(IsA(prefab));
    game.run(|mut healths: Query<&mut Health>| {
        healths
            .iter_mut()
            .for_each(|mut health| health.0 = health.0.min(100))
    });

    game.set(prefab, Health(3));
    game.refresh_instances(prefab);
    assert_eq!([game.own(first), game.own(second)], [Some(Health(3)); 2]);
}

#[test]
fn what_the_instance_removed_stays_away() {
    let (mut game, prefab, instance) = knight();
    let arm = game.at(instance, "arm");
    game.unset::<Health>(instance);
    game.despawn(arm);
    for _ in 0..2 {
        game.refresh_instances(prefab);
        assert_eq!(
            (
                game.own::<Health>(instance),
                game.outline(instance).as_str()
            ),
            (None, "leg")
        );
    }
}

#[test]
fn parts_come_and_go_and_the_survivors_keep_their_entity() {
    let (mut game, prefab, instance) = knight();
    let leg = game.at(instance, "leg");
    let [old_arm, head] = [
        game.at(prefab, "arm"),
        game.add((Name::new("head"), children![Name::new("eye")])),
    ];
    game.entity_mut(prefab).insert_children(0, &[head]);
    game.despawn(old_arm);
    let arm = game.at(instance, "arm");
    assert_eq!(
        game.seen(arm),
        Some(Attack(1)),
        "it shows what it did until the refresh"
    );

    game.refresh_instances(prefab);
    assert_eq!(
        (game.outline(instance).as_str(), game.at(instance, "leg")),
        ("head(eye) leg", leg)
    );
    assert!(!game.exists(arm));
}

#[test]
fn children_that_the_user_attached_stay_even_when_their_part_goes() {
    let (mut game, prefab, instance) = knight();
    let sword = game.prefab(children![Name::new("blade")]);
    let [hand, leg] = ["arm/hand", "leg"].map(|path| game.at(instance, path));
    game.child(hand, "sword", IsA(sword));
    game.child(leg, "spur", ());
    let arm = game.at(prefab, "arm");
    game.despawn_tree(arm);

    game.refresh_instances(prefab);
    assert_eq!(game.outline(instance), "leg(spur) sword(blade)");
}

#[test]
fn a_part_replaced_by_a_namesake_keeps_its_entity_and_shares_again() {
    let (mut game, prefab, instance) = knight();
    let (arm, old) = (game.at(instance, "arm"), game.at(prefab, "arm"));
    game.despawn(old);
    game.child(prefab, "arm", (Health(2), Attack(2)));
    game.refresh_instances(prefab);

    assert_eq!(game.at(instance, "arm"), arm);
    assert_eq!(
        (game.own(arm), game.seen(arm), game.own::<Attack>(arm)),
        (Some(Health(2)), Some(Attack(2)), None)
    );
}

#[test]
fn a_part_renamed_or_moved_in_the_prefab_follows_with_its_entity() {
    let (mut game, prefab, instance) = knight();
    let hand = game.at(instance, "arm/hand");
    let [part, leg] = ["arm/hand", "leg"].map(|path| game.at(prefab, path));
    game.set(part, (ChildOf(leg), Name::new("foot")));
    game.refresh_instances(prefab);
    assert_eq!(
        (
            game.outline(instance).as_str(),
            game.at(instance, "leg/foot")
        ),
        ("arm leg(foot)", hand)
    );
}

#[test]
fn a_part_that_the_user_moved_stays_where_it_is_and_still_follows() {
    let (mut game, prefab, instance) = knight();
    let [hand, leg] = ["arm/hand", "leg"].map(|path| game.at(instance, path));
    game.set(hand, ChildOf(leg));
    let part = game.at(prefab, "arm/hand");
    game.set(part, Speed(3));
    game.refresh_instances(prefab);
    assert_eq!(
        (game.outline(instance).as_str(), game.own(hand)),
        ("arm leg(hand)", Some(Speed(3)))
    );
}

#[test]
fn a_part_taken_from_another_instance_is_left_alone() {
    let (mut game, prefab, instance) = knight();
    let victim = game.add(IsA(prefab));
    let trophy = game.at(victim, "arm");
    game.set(trophy, ChildOf(instance));
    game.refresh_instances(prefab);
    assert_eq!(
        [game.outline(instance), game.outline(victim)],
        ["arm(hand) leg arm(hand)", "leg"]
    );
}

#[test]
fn refreshing_a_nested_prefab_reaches_the_instances_that_contain_it() {
    let (mut game, knight, _) = knight();
    let squad = game.prefab(children![
        (Name::new("a"), IsA(knight)),
        (Name::new("b"), IsA(knight))
    ]);
    let instance = game.add(IsA(squad));
    game.set(knight, Health(5));
    game.child(knight, "head", ());
    game.refresh_instances(knight);

    assert_eq!(
        game.outline(instance),
        "a(arm(hand) leg head) b(arm(hand) leg head)"
    );
    assert_eq!(game.own(game.at(instance, "b")), Some(Health(5)));
}

#[test]
fn a_refresh_keeps_no_copy_of_the_old_values_for_each_instance() {
    let (mut game, prefab, _) = knight();
    // Bevy allocates for the first insert into each archetype.
    game.set(prefab, Health(3));
    game.refresh_instances(prefab);
    game.spawn_instances(prefab, (0..10_000).map(|_| ()));
    let before = allocations::held();
    game.set(prefab, Health(2));
    game.refresh_instances(prefab);
    assert!(
        allocations::held() - before < 10_000,
        "it took {} bytes",
        allocations::held() - before
    );
}

#[test]
fn a_part_whose_override_goes_is_not_taken_for_a_new_namesake() {
    let mut game = Game::new();
    let base = game.prefab(children![(Name::new("post"), Health(1))]);
    let variant = game.prefab((IsA(base), children![(Name::new("post"), Speed(1))]));
    let instance = game.add(IsA(variant));
    let (part, changed) = (game.at(instance, "post"), game.at(variant, "post"));
    let first = game.add((Name::new("post"), Health(2)));
    game.entity_mut(base).insert_child(0, first);
    game.despawn(changed);
    game.refresh_instances(base);

    let posts = game.children(instance);
    assert_eq!((posts.len(), posts[1]), (2, part));
    assert_eq!(
        (game.own(part), game.own::<Speed>(part)),
        (Some(Health(1)), None)
    );
}
