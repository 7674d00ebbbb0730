//! Editing, re-basing and despawning prefabs that have instances.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{fixture::*, logs};

#[test]
fn a_shared_component_changed_added_or_removed_shows_at_once() {
    for mut game in [Game::new(), Game::eager()] {
        let base = game.prefab(Attack(1));
        let variant = game.prefab(IsA(base));
        let instances = [game.add(IsA(base)), game.add(IsA(variant))];
        let system = game.register_system(
            |attacks: Query<Shared<Attack>>, loot: Query<Shared<Loot>>| {
                (
                    attacks.iter().map(|attack| attack.0).sum::<u32>(),
                    loot.iter().count(),
                )
            },
        );
        assert_eq!(game.run_system(system).unwrap(), (2, 0));

        game.get_mut::<Attack>(base).unwrap().0 = 5;
        game.set(base, Loot(vec![1]));
        assert_eq!(game.run_system(system).unwrap(), (10, 2));
        game.set(variant, Attack(100));
        game.unset::<(Attack, Loot)>(base);
        assert_eq!(game.run_system(system).unwrap(), (100, 0));
        assert_eq!(
            instances.map(|instance| game.seen(instance)),
            [None, Some(Attack(100))]
        );
    }
}

#[test]
fn a_changed_copy_reaches_variants_and_new_instances_at_once_and_old_ones_on_a_refresh() {
    let mut game = Game::new();
    let base = game.prefab((Health(1), Speed(1)));
    let (variant, stubborn) = (game.prefab(IsA(base)), game.prefab(IsA(base)));
    game.get_mut::<Health>(stubborn).unwrap().0 = 7;
    let old = game.add(IsA(variant));

    game.get_mut::<Health>(base).unwrap().0 = 2;
    assert_eq!(game.get_shared(variant), Some(&Health(2)));
    let new = [base, variant, stubborn].map(|prefab| game.add(IsA(prefab)));
    assert_eq!(
        new.map(|instance| game.own::<Health>(instance).unwrap().0),
        [2, 2, 7]
    );

    game.update();
    assert_eq!(
        (game.own(variant), game.own(old)),
        (Some(Health(2)), Some(Health(1)))
    );
    game.refresh_instances(base);
    assert_eq!(game.own(old), Some(Health(2)));
}

#[test]
fn a_copied_component_added_after_first_use_reaches_new_instances() {
    let mut game = Game::new();
    let base = game.prefab(Health(1));
    let variant = game.prefab(IsA(base));
    let old = game.add(IsA(variant));
    game.set(base, Speed(4));
    game.unset::<Health>(base);

    let new = game.add(IsA(variant));
    assert_eq!(
        (game.own(new), game.own::<Health>(new)),
        (Some(Speed(4)), None)
    );
    assert_eq!(game.own::<Speed>(old), None);
    game.refresh_instances(base);
    assert_eq!(
        (game.own(old), game.own::<Health>(old)),
        (Some(Speed(4)), None)
    );
}

#[test]
fn a_variant_can_drop_an_inherited_component() {
    let mut game = Game::new();
    let base = game.prefab((Health(1), Speed(1)));
    let variant = game.prefab(IsA(base));
    game.unset::<Speed>(variant);
    game.set(base, Speed(2));
    game.update();

    let instance = game.add(IsA(variant));
    assert_eq!(
        (game.own(instance), game.own::<Speed>(instance)),
        (Some(Health(1)), None)
    );
}

#[test]
fn the_same_base_again_changes_nothing() {
    let mut game = Game::new();
    let prefab = game.prefab((Health(1), Speed(1), children![Name::new("arm")]));
    let instance = game.add(IsA(prefab));
    game.set(instance, Health(9));
    game.set(prefab, Speed(2));
    let parts = game.children(instance);

    game.set(instance, IsA(prefab));
    assert_eq!(
        (
            game.own(instance),
            game.own(instance),
            game.children(instance)
        ),
        (Some(Health(9)), Some(Speed(1)), parts)
    );
    game.refresh_instances(prefab);
    assert_eq!(
        (game.own(instance), game.own(instance)),
        (Some(Health(9)), Some(Speed(2)))
    );
}

#[test]
fn removing_the_base_ends_the_sharing_and_keeps_the_rest() {
    let mut game = Game::eager();
    let prefab = game.prefab((Health(1), Attack(2), children![Name::new("arm")]));
    let instance = game.add(IsA(prefab));
    game.unset::<IsA>(instance);
    assert_eq!(
        (
            game.seen::<Attack>(instance),
            game.own(instance),
            game.outline(instance).as_str()
        ),
        (None, Some(Health(1)), "arm")
    );
}

#[test]
fn re_basing_keeps_the_entity_and_what_was_changed() {
    let mut game = Game::eager();
    let a = game.prefab((
        Health(1),
        Speed(1),
        Attack(1),
        Loot(vec![1]),
        Transform::from_xyz(1.0, 0.0, 0.0),
    ));
    game.child(a, "arm", (Health(1), Attack(1)));
    game.child(a, "tail", ());
    let b = game.prefab((Health(2), Attack(2), Transform::from_xyz(2.0, 0.0, 0.0)));
    game.child(b, "wing", ());
    let new_arm = game.child(b, "arm", (Health(2), Attack(2)));

    let instance = game.add(IsA(a));
    game.child(instance, "hat", ());
    game.get_mut::<Health>(instance).unwrap().0 = 9;
    let arm = game.at(instance, "arm");
    game.set(instance, IsA(b));

    assert_eq!(
        (game.own(instance), game.own::<Speed>(instance)),
        (Some(Health(9)), None)
    );
    assert_eq!(
        (game.seen(instance), game.seen::<Loot>(instance)),
        (Some(Attack(2)), None)
    );
    assert_eq!(game.own(instance), Some(Transform::from_xyz(2.0, 0.0, 0.0)));
    assert_eq!(
        (game.outline(instance).as_str(), game.at(instance, "arm")),
        ("wing arm hat", arm)
    );
    assert_eq!(
        (game.own(arm), game.seen(arm), game.own(arm)),
        (Some(Health(2)), Some(Attack(2)), Some(IsA(new_arm)))
    );
}

#[test]
fn a_variant_can_be_re_based() {
    let mut game = Game::new();
    let a = game.prefab((
        Health(1),
        Attack(1),
        children![Name::new("arm"), Name::new("tail")],
    ));
    let b = game.prefab((
        Health(2),
        Attack(2),
        children![Name::new("arm"), Name::new("wing")],
    ));
    let variant = game.prefab(IsA(a));
    let arm = game.at(variant, "arm");
    game.set(arm, Speed(5));
    let old = game.add(IsA(variant));

    game.set(variant, IsA(b));
    assert_eq!(
        (game.outline(variant).as_str(), game.seen(old)),
        ("arm wing", Some(Attack(2)))
    );
    game.refresh_instances(variant);
    assert_eq!(
        (game.outline(old).as_str(), game.own(old)),
        ("arm wing", Some(Health(2)))
    );
    assert_eq!(game.own(game.at(old, "arm")), Some(Speed(5)));
}

const DESPAWNS: [fn(&mut World, Entity) -> bool; 2] =
    [|world, entity| world.despawn(entity), World::despawn_tree];

#[test]
fn instances_keep_what_they_read_when_their_prefab_is_despawned() {
    for despawn in DESPAWNS {
        let mut game = Game::eager();
        let base = game.prefab(Loot(vec![1]));
        let prefab = game.prefab((
            IsA(base),
            Attack(2),
            children![(Name::new("arm"), Attack(3))],
        ));
        let [plain, special] = [(); 2].map(|()| game.add(IsA(prefab)));
        game.set(special, (Attack(9), OptOut::<Loot>::default()));

        despawn(&mut game, prefab);
        let arm = game.at(plain, "arm");
        assert_eq!(
            [plain, special, arm].map(|entity| game.seen::<Attack>(entity).unwrap().0),
            [2, 9, 3]
        );
        assert_eq!(
            [game.seen(plain), game.seen(special)],
            [Some(Loot(vec![1])), None]
        );
        assert_eq!([game.own::<IsA>(plain), game.own(arm)], [None; 2]);
        game.update();
        logs::assert_quiet();
    }
}

#[test]
fn variants_keep_what_they_inherited_when_their_base_is_despawned() {
    for despawn in DESPAWNS {
        let mut game = Game::eager();
        let wheel = game.prefab((Loot(vec![7]), children![Name::new("hub")]));
        let top = game.prefab((Loot(vec![1]), children![Name::new("roof")]));
        let base = game.prefab((IsA(top), Health(2), Attack(2)));
        game.child(base, "wheel", (IsA(wheel), Attack(3)));
        let variant = game.prefab(IsA(base));
        let old = game.add(IsA(variant));

        despawn(&mut game, base);
        game.set(top, Loot(vec![5]));
        game.refresh_instances(variant);
        for instance in [old, game.add(IsA(variant))] {
            assert_eq!(game.outline(instance), "roof wheel(hub)");
            assert_eq!(
                (game.own(instance), game.seen(instance), game.seen(instance)),
                (Some(Health(2)), Some(Attack(2)), Some(Loot(vec![5])))
            );
            let wheel = game.at(instance, "wheel");
            assert_eq!(
                (game.seen(wheel), game.seen(wheel)),
                (Some(Attack(3)), Some(Loot(vec![7])))
            );
        }
    }
}

#[test]
fn an_instance_with_mixins_keeps_what_it_read_when_a_base_is_despawned() {
    let mut game = Game::eager();
    let (a, b) = (game.prefab(Attack(1)), game.prefab(Loot(vec![2])));
    let instance = game.add((IsA(a), Mixins(vec![b])));
    game.despawn(a);
    game.set(b, Loot(vec![3]));
    assert_eq!(
        (
            game.seen(instance),
            game.seen(instance),
            game.own::<IsA>(instance)
        ),
        (Some(Attack(1)), Some(Loot(vec![3])), None)
    );
}

#[test]
fn instances_can_be_asked_to_go_with_their_prefab() {
    let mut game = Game::new();
    let (prefab, other) = (game.prefab(children![Health(1)]), game.prefab(Health(2)));
    let variant = game.prefab(IsA(prefab));
    [prefab, variant, other]
        .into_iter()
        .for_each(|prefab| _ = game.add(IsA(prefab)));

    game.run(move |mut commands: Commands| commands.despawn_with_instances(prefab));
    assert_eq!(
        game.query::<&Health>().iter(&game).collect::<Vec<_>>(),
        [&Health(2)]
    );
    assert_eq!(game.prefabs(), [other, variant]);
}

#[test]
fn bulk_removal_and_despawning_spare_the_prefabs() {
    let mut game = Game::new();
    let prefab = game.prefab((
        Health(1),
        children![(Name::new("arm"), Health(2), Speed(2))],
    ));
    game.add(IsA(prefab));
    game.run(|mut commands: Commands, all: Query<Entity, With<Speed>>| {
        all.iter()
            .for_each(|entity| _ = commands.entity(entity).remove::<Speed>())
    });
    game.run(|mut commands: Commands, all: Query<Entity, With<Health>>| {
        all.iter()
            .for_each(|entity| commands.entity(entity).try_despawn())
    });

    let later = game.add(IsA(prefab));
    assert_eq!(
        (game.own(later), game.own(game.at(later, "arm"))),
        (Some(Health(1)), Some(Speed(2)))
    );
}

#[test]
fn an_instance_can_become_a_prefab_and_an_instance_again() {
    let mut game = Game::eager();
    let base = game.prefab((
        Health(1),
        Speed(1),
        Attack(1),
        children![(Name::new("arm"), Attack(2))],
    ));
    let entity = game.add(IsA(base));
    game.set(entity, (Speed(9), Prefab));
    game.set(base, (Health(2), Speed(2)));

    let instance = game.add(IsA(entity));
    assert_eq!(
        (
            game.own(instance),
            game.own(instance),
            game.outline(instance).as_str()
        ),
        (Some(Health(2)), Some(Speed(9)), "arm")
    );

    game.unset::<Prefab>(entity);
    let arm = game.at(entity, "arm");
    assert!(game.is_instance_of(entity, base) && game.get::<Prefab>(arm).is_none());
    assert_eq!(
        (
            game.outline(entity).as_str(),
            game.seen(arm),
            game.seen(instance)
        ),
        ("arm", Some(Attack(2)), Some(Attack(1)))
    );
}

#[test]
fn a_variant_reverts_to_a_value_that_a_distant_base_has_just_gained() {
    let mut game = Game::new();
    let base = game.prefab(());
    let variant = (0..4).fold(base, |base, _| game.prefab(IsA(base)));
    game.set(base, Speed(1));
    game.set(variant, Speed(2));
    game.entity_mut(variant).revert_component::<Speed>();

    assert_eq!(game.own(variant), Some(Speed(1)));
}

#[test]
fn a_line_of_variants_outlasts_its_bases_one_by_one() {
    let mut game = Game::new();
    let parts = children![(Name::new("arm"), Health(2)), Name::new("tail")];
    let mut line = vec![game.prefab((Health(1), Attack(3), parts))];
    (0..4).for_each(|index| line.push(game.prefab(IsA(line[index]))));
    let tail = game.at(line[3], "tail");
    game.despawn(tail);
    let instance = game.add(IsA(line[4]));
    let arm = game.at(instance, "arm");
    for step in 0..4 {
        game.despawn(line[step]);
        assert_eq!(game.seen(instance), Some(Attack(3)));
        let (heir, value) = (line[step + 1], Health(10 + step as u32));
        for edited in [heir, game.at(heir, "arm")] {
            game.set(edited, value);
        }
        game.update();
        game.refresh_instances(heir);
        assert_eq!(game.children(instance), [arm]);
        assert_eq!(
            [instance, arm, line[4]].map(|it| game.own(it)),
            [Some(value); 3]
        );
    }
    crate::logs::assert_quiet();
}
