//! Overrides, variants and mixins.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{fixture::*, logs};

fn two_warriors() -> (Game, Entity, [Entity; 2]) {
    let mut game = Game::eager();
    let prefab = game.prefab((Health(50), Attack(10), Loot(vec![1, 2])));
    let instances = [(); 2].map(|()| game.add(IsA(prefab)));
    (game, prefab, instances)
}

#[test]
fn setting_a_shared_component_changes_one_instance() {
    let (mut game, prefab, [a, b]) = two_warriors();
    game.set(a, Attack(99));
    assert_eq!(
        [a, b, prefab].map(|entity| game.seen::<Attack>(entity).unwrap().0),
        [99, 10, 10]
    );
}

#[test]
fn an_override_starts_from_the_inherited_value_once() {
    let (mut game, prefab, [a, _]) = two_warriors();
    game.run(move |mut commands: Commands| _ = commands.entity(a).override_component::<Attack>());
    game.set(prefab, Attack(20));
    game.entity_mut(a).override_component::<Attack>();
    game.refresh_instances(prefab);
    assert_eq!(game.own(a), Some(Attack(10)));
}

#[test]
fn removing_or_reverting_an_override_shows_the_shared_value_again() {
    let (mut game, _, [a, b]) = two_warriors();
    game.set(a, Attack(99));
    game.set(b, Attack(99));
    game.unset::<Attack>(a);
    game.entity_mut(b).revert_component::<Attack>();
    assert_eq!([game.seen(a), game.seen(b)], [Some(Attack(10)); 2]);
    assert_eq!(game.own::<Attack>(b), None);
}

#[test]
fn an_instance_can_opt_out_of_a_shared_component() {
    let (mut game, _, [a, b]) = two_warriors();
    game.set(a, OptOut::<Attack>::default());
    assert_eq!([game.seen(a), game.seen(b)], [None, Some(Attack(10))]);
    assert_eq!(game.seen(a), Some(Loot(vec![1, 2])));

    game.unset::<OptOut<Attack>>(a);
    assert_eq!(game.seen(a), Some(Attack(10)));
}

#[test]
fn a_variant_can_opt_its_instances_out() {
    let (mut game, prefab, _) = two_warriors();
    let pacifist = game.prefab((IsA(prefab), OptOut::<Attack>::default()));
    let instance = game.add(IsA(pacifist));
    assert_eq!(game.seen::<Attack>(instance), None);
}

#[test]
fn a_removed_copy_is_gone_until_it_is_taken_from_the_prefab_again() {
    let (mut game, prefab, [a, _]) = two_warriors();
    game.unset::<Health>(a);
    game.set(prefab, Health(70));
    assert_eq!(game.seen::<Health>(a), None);

    game.entity_mut(a).override_component::<Health>();
    assert_eq!(game.own(a), Some(Health(70)));
}

#[test]
fn a_reverted_copy_follows_the_prefab_again() {
    let (mut game, prefab, [a, _]) = two_warriors();
    game.set(a, Health(1));
    game.entity_mut(a).revert_component::<Health>();
    assert_eq!(game.own(a), Some(Health(50)));

    game.set(prefab, Health(70));
    game.refresh_instances(prefab);
    assert_eq!(game.own(a), Some(Health(70)));
}

#[test]
fn editing_one_field_of_an_override_keeps_the_others_until_it_is_reverted() {
    let (mut game, prefab, [a, _]) = two_warriors();
    game.entity_mut(a)
        .override_component::<Loot>()
        .get_mut::<Loot>()
        .unwrap()
        .0[0] = 9;
    assert_eq!(game.seen(a), Some(Loot(vec![9, 2])));

    game.set(prefab, Loot(vec![3, 4]));
    game.entity_mut(a).revert_component::<Loot>();
    assert_eq!(game.seen(a), Some(Loot(vec![3, 4])));
}

#[test]
fn overriding_what_is_not_inherited_is_an_error() {
    let (mut game, _, [a, _]) = two_warriors();
    game.set(a, (Name::new("hero"), Speed(1)));
    game.entity_mut(a).revert_component::<Speed>();
    logs::assert_error(&["/hero", "Speed"]);
    assert_eq!(game.own(a), Some(Speed(1)));
}

#[test]
fn a_variant_can_override_and_revert_too() {
    let (mut game, base, _) = two_warriors();
    let variant = game.prefab((IsA(base), Health(1)));
    game.entity_mut(variant)
        .override_component::<Attack>()
        .revert_component::<Health>();
    game.set(base, (Health(60), Attack(20)));

    let instance = game.add(IsA(variant));
    assert_eq!(
        (game.own(instance), game.seen(instance)),
        (Some(Health(60)), Some(Attack(10)))
    );
}

#[test]
fn the_nearest_definition_wins_along_a_chain_of_variants() {
    let (mut game, base, [plain, _]) = two_warriors();
    let middle = game.prefab((IsA(base), Attack(20), Speed(2)));
    let top = game.prefab((IsA(middle), Health(70)));
    let instance = game.add(IsA(top));

    assert_eq!(
        (game.own(instance), game.own(instance)),
        (Some(Health(70)), Some(Speed(2)))
    );
    assert_eq!(
        (game.seen(instance), game.seen(instance)),
        (Some(Attack(20)), Some(Loot(vec![1, 2])))
    );
    assert!(
        [base, middle, top]
            .iter()
            .all(|&prefab| game.is_instance_of(instance, prefab))
    );
    assert!(!game.is_instance_of(plain, middle) && !game.is_instance_of(top, base));
}

#[test]
fn variants_can_be_thousands_deep() {
    let (mut game, base, _) = two_warriors();
    let top = (0..3000).fold(base, |base, _| game.prefab(IsA(base)));
    game.set(base, (Attack(1), Speed(2)));
    let instance = game.add(IsA(top));
    assert_eq!(
        (game.seen(instance), game.own(instance)),
        (Some(Attack(1)), Some(Speed(2)))
    );
}

#[test]
fn two_bases_give_the_union_of_their_components() {
    let mut game = Game::eager();
    let (a, b) = (
        game.prefab((Health(1), Attack(2))),
        game.prefab((Speed(3), Loot(vec![4]))),
    );
    let variant = game.prefab((IsA(a), Mixins(vec![b])));
    let late = game.add(IsA(a));
    game.set(late, Mixins(vec![b]));
    let instances = [
        game.add((IsA(a), Mixins(vec![b]))),
        game.add(Mixins(vec![a, b])),
        game.add(IsA(variant)),
        game.spawn_instances(a, [Mixins(vec![b])])[0],
        late,
    ];
    for instance in instances {
        assert_eq!(
            (game.own(instance), game.seen(instance)),
            (Some(Health(1)), Some(Attack(2)))
        );
        assert_eq!(
            (game.own(instance), game.seen(instance)),
            (Some(Speed(3)), Some(Loot(vec![4])))
        );
        assert!(game.is_instance_of(instance, a) && game.is_instance_of(instance, b));
    }
    assert_eq!(game.prefabs(), [a, b, variant]);
}

#[test]
fn the_is_a_chain_comes_before_mixins_and_those_go_in_order() {
    let mut game = Game::new();
    let second = game.prefab((Attack(3), Loot(vec![3]), Health(3)));
    let first = game.prefab((Attack(2), Loot(vec![2]), Health(2)));
    let ancestor = game.prefab(Attack(1));
    let base = game.prefab(IsA(ancestor));
    let instance = game.add((IsA(base), Mixins(vec![first, second])));
    assert_eq!(
        (game.seen(instance), game.seen(instance), game.own(instance)),
        (Some(Attack(1)), Some(Loot(vec![2])), Some(Health(2)))
    );
}

#[test]
fn removing_mixins_takes_back_what_they_gave() {
    let mut game = Game::eager();
    let (a, b) = (
        game.prefab(Attack(1)),
        game.prefab((Loot(vec![2]), Speed(2), children![Name::new("cape")])),
    );
    let instance = game.add((IsA(a), Mixins(vec![b])));
    game.unset::<Mixins>(instance);

    assert_eq!(
        (
            game.seen(instance),
            game.seen::<Loot>(instance),
            game.own::<Speed>(instance)
        ),
        (Some(Attack(1)), None, None)
    );
    assert_eq!(game.outline(instance), "");
}

#[test]
fn a_later_requirement_does_not_hide_a_shared_value() {
    #[derive(Component)]
    #[require(Attack)]
    struct Armed;

    let mut game = Game::new();
    let prefab = game.prefab(Attack(5));
    let [armed, stronger] = [(); 2].map(|()| game.add(IsA(prefab)));
    game.set(armed, Armed);
    game.set(stronger, (Armed, Attack(0)));
    game.set(prefab, Attack(6));
    assert_eq!(
        [armed, stronger].map(|it| game.seen(it)),
        [Some(Attack(6)), Some(Attack(0))]
    );
}
