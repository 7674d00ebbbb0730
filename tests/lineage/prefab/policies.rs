//! Copied, shared and private components.

use bevy::{ecs::entity_disabling::Disabled, log::Level, prelude::*};
use bevy_lineage::prelude::*;

use crate::{fixture::*, logs};

#[test]
fn a_copied_component_is_the_instances_own() {
    let mut game = Game::new();
    let prefab = game.prefab((Health(50), Speed(3)));
    let [a, b] = [(); 2].map(|()| game.add(IsA(prefab)));
    game.get_mut::<Health>(a).unwrap().0 = 1;
    game.get_mut::<Speed>(prefab).unwrap().0 = 9;

    assert_eq!(
        [a, b, prefab].map(|entity| game.own::<Health>(entity).unwrap().0),
        [1, 50, 50]
    );
    assert_eq!(game.own(b), Some(Speed(3)));
}

#[test]
fn a_shared_component_is_the_one_value_on_the_prefab() {
    let mut game = Game::new();
    let prefab = game.prefab(Attack(10));
    let instance = game.add(IsA(prefab));

    assert_eq!(
        (game.seen(instance), game.own::<Attack>(instance)),
        (Some(Attack(10)), None)
    );
    assert!(std::ptr::eq(
        game.get_shared::<Attack>(instance).unwrap(),
        game.get(prefab).unwrap()
    ));
}

#[test]
fn a_private_component_stays_on_the_prefab() {
    let mut game = Game::new();
    let prefab = game.prefab(Note(7));
    let (instance, variant) = (game.add(IsA(prefab)), game.prefab(IsA(prefab)));
    assert_eq!(
        (game.seen::<Note>(instance), game.seen::<Note>(variant)),
        (None, None)
    );

    game.entity_mut(instance).entry::<Note>().or_default();
    assert_eq!(game.own(instance), Some(Note(0)));
}

#[test]
fn an_instance_gets_neither_name_nor_parent_nor_marker() {
    let mut game = Game::new();
    let library = game.add(());
    let prefab = game.prefab((Name::new("Unit"), ChildOf(library)));
    let instance = game.spawn(IsA(prefab));
    assert!(
        !instance.contains::<Name>()
            && !instance.contains::<ChildOf>()
            && !instance.contains::<Prefab>()
    );
}

#[test]
fn auto_override_gives_instances_a_copy_through_variants_and_for_that_prefab_alone() {
    let mut game = Game::new();
    let base = game.prefab((Attack(10), AutoOverride::<Attack>::default()));
    let (variant, other) = (game.prefab(IsA(base)), game.prefab(Attack(10)));
    let instances = [base, variant, other].map(|prefab| game.add(IsA(prefab)));

    assert_eq!(
        instances.map(|instance| game.own(instance)),
        [Some(Attack(10)), Some(Attack(10)), None]
    );
    assert!(game.get::<AutoOverride<Attack>>(instances[0]).is_none());
}

#[test]
fn what_an_entity_owns_before_its_base_is_kept_in_either_order() {
    let mut game = Game::new();
    let prefab = game.prefab((Health(50), Speed(3), Attack(10)));
    let entities = game.run(move |mut commands: Commands| {
        let own = || (Health(1), Speed(1), Attack(1));
        [
            commands.spawn(own()).insert(IsA(prefab)).id(),
            commands.spawn(IsA(prefab)).insert(own()).id(),
            commands.spawn((IsA(prefab), own())).id(),
            commands.spawn_instances(prefab, [own()])[0],
        ]
    });
    game.refresh_instances(prefab);
    for entity in entities {
        assert_eq!(
            (game.own(entity), game.own(entity), game.seen(entity)),
            (Some(Health(1)), Some(Speed(1)), Some(Attack(1)))
        );
    }
}

#[test]
fn an_ordinary_base_is_copied_from_once_without_its_children() {
    let mut game = Game::new();
    let armed = game.prefab(Loot(vec![1]));
    let base = game.add((
        IsA(armed),
        Health(50),
        Attack(10),
        Note(1),
        children![Health(1)],
    ));
    let copies = [game.add(IsA(base)), game.spawn_instances(base, [()])[0]];
    game.set(base, (Health(2), Attack(2)));
    game.update();

    for copy in copies {
        assert_eq!(
            (game.own(copy), game.own(copy), game.own(copy)),
            (Some(Health(50)), Some(Attack(10)), Some(Loot(vec![1])))
        );
        assert_eq!(
            (game.own::<Note>(copy), game.children(copy)),
            (None, vec![])
        );
    }
}

#[test]
fn queries_skip_prefabs_and_their_parts_unless_they_ask() {
    let mut game = Game::new();
    let prefab = game.prefab((Health(1), Attack(5), children![Health(2)]));
    game.add(IsA(prefab));

    assert_eq!(game.query::<&Health>().iter(&game).count(), 2);
    assert_eq!(game.query::<Shared<Attack>>().iter(&game).count(), 1);
    assert_eq!(
        game.query_filtered::<&Health, With<Prefab>>()
            .iter(&game)
            .count(),
        2
    );
    assert_eq!(
        game.query_filtered::<&Health, Allow<Prefab>>()
            .iter(&game)
            .count(),
        4
    );
}

#[test]
fn a_policy_changed_after_use_is_refused() {
    let mut game = Game::new();
    let prefab = game.prefab(Health(50));
    game.add(IsA(prefab));
    game.app.share_component::<Health>();

    logs::assert_error(&["Health", "share_component"]);
    let later = game.add(IsA(prefab));
    assert_eq!(game.own(later), Some(Health(50)));
}

#[test]
fn a_policy_chosen_before_the_first_instance_holds() {
    let mut game = Game::new();
    let base = game.prefab(Health(50));
    let variant = game.prefab(IsA(base));
    game.app
        .share_component::<Health>()
        .share_component::<Attack>();

    let instance = game.add(IsA(variant));
    assert_eq!(
        (game.seen(instance), game.own::<Health>(instance)),
        (Some(Health(50)), None)
    );
    logs::assert_quiet();
}

#[test]
fn an_instance_of_a_disabled_prefab_is_disabled() {
    let mut game = Game::new();
    let prefab = game.prefab((Disabled, Health(1)));
    let instance = game.spawn(IsA(prefab));
    assert!(instance.contains::<Disabled>() && instance.contains::<Health>());
}

#[test]
fn a_component_that_cannot_be_copied_gets_one_warning() {
    #[derive(Component)]
    struct Unique;

    let mut game = Game::new();
    for _ in 0..2 {
        let prefab = game.prefab((Name::new("Relic"), Unique, Health(1)));
        let instance = game.spawn(IsA(prefab));
        assert!(instance.contains::<Health>() && !instance.contains::<Unique>());
    }
    logs::assert_one(
        Level::WARN,
        &["Unique", "/Relic", "Derive `Clone`", "never_inherit"],
    );
}

#[test]
fn sparse_and_immutable_components_follow_their_policies() {
    #[derive(Component, Clone, Debug, PartialEq)]
    #[component(storage = "SparseSet", immutable)]
    struct Copied(u32);
    #[derive(Component, Clone, Debug, PartialEq)]
    #[component(storage = "SparseSet", immutable)]
    struct Common(u32);

    let mut game = Game::eager();
    game.app.share_component::<Common>();
    let prefab = game.prefab((Copied(1), Common(2)));
    let [plain, special] = [(); 2].map(|()| game.add(IsA(prefab)));
    game.set(special, (Copied(8), Common(9)));
    game.set(prefab, Copied(3));
    game.refresh_instances(prefab);

    assert_eq!(
        (game.own(plain), game.seen(plain)),
        (Some(Copied(3)), Some(Common(2)))
    );
    assert_eq!(
        (game.own(special), game.seen(special)),
        (Some(Copied(8)), Some(Common(9)))
    );
}

#[derive(Component, Reflect, Clone)]
#[reflect(Component)]
#[require(Health, Attack, Transform)]
struct Soldier;

#[test]
fn required_defaults_do_not_hide_the_prefabs_values() {
    let mut game = Game::new();
    let prefab = game.prefab((Health(50), Attack(10), Transform::from_xyz(1.0, 2.0, 3.0)));
    let variant = game.prefab((IsA(prefab), Soldier));
    let entities = [
        game.add((IsA(prefab), Soldier)),
        game.spawn(Note(0)).insert((IsA(prefab), Soldier)).id(),
        game.spawn_instances(prefab, [Soldier])[0],
        game.add(IsA(variant)),
        game.spawn_instances(variant, [()])[0],
    ];
    game.set(prefab, Attack(11));
    game.refresh_instances(prefab);
    for entity in entities {
        assert_eq!(
            (game.own(entity), game.seen(entity)),
            (Some(Health(50)), Some(Attack(11)))
        );
        assert_eq!(game.own(entity), Some(Transform::from_xyz(1.0, 2.0, 3.0)));
    }
}

#[test]
fn a_default_that_is_asked_for_does_hide_the_prefabs_value() {
    let mut game = Game::new();
    let prefab = game.prefab(Health(50));
    let implied = game.spawn(Note(0)).insert((IsA(prefab), Soldier)).id();
    let spawned = game.add((IsA(prefab), Soldier, Health(0)));
    let inserted = game
        .spawn(Note(0))
        .insert((IsA(prefab), Soldier, Health(0)))
        .id();
    assert_eq!(
        [implied, spawned, inserted].map(|entity| game.own::<Health>(entity).unwrap().0),
        [50, 0, 0]
    );
}

#[test]
fn hooks_run_once_for_each_instance_and_see_the_prefabs_values() {
    #[derive(Resource, Default)]
    struct Seen(Vec<(u32, u32)>);
    #[derive(Component, Clone, Default)]
    struct Fuel(u32);
    #[derive(Component, Reflect, Clone)]
    #[reflect(Component)]
    #[require(Fuel, Attack)]
    #[component(on_add = record)]
    struct Engine;

    fn record(
        mut world: bevy::ecs::world::DeferredWorld,
        context: bevy::ecs::lifecycle::HookContext,
    ) {
        let entity = world.entity(context.entity);
        let seen = (
            entity.get::<Fuel>().unwrap().0,
            entity.get::<Attack>().unwrap().0,
        );
        world.resource_mut::<Seen>().0.push(seen);
    }

    let mut game = Game::new();
    game.init_resource::<Seen>();
    let prefab = game.prefab(children![(Engine, Fuel(7), Attack(8))]);
    game.resource_mut::<Seen>().0.clear();
    let instance = game.spawn_instances(prefab, [(), ()])[0];

    assert_eq!(game.resource::<Seen>().0, [(7, 8); 2]);
    assert_eq!(game.own::<Attack>(game.children(instance)[0]), None);
}
