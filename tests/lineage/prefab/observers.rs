//! Hooks and observers that act on an instance while it is being spawned or synced.

use bevy::{log::Level, prelude::*};
use bevy_lineage::prelude::*;
use proptest::prelude::*;

use crate::{fixture::*, logs};

/// Observed, so it comes when the whole instance stands.
#[derive(Component, Clone)]
struct Armed;

/// What an observer does, to the entity at a place of the instance.
#[derive(Clone, Copy, Debug)]
enum Deed {
    Attach,
    Despawn,
    DespawnTree,
    Insert,
    MoveOut,
    MoveToRoot,
    DetachChildren,
    Rebase,
    Refresh,
    Clone,
    Disable,
}

fn knight(game: &mut Game) -> Entity {
    let prefab = game.prefab((Transform::default(), Health(1)));
    let part = || (Transform::from_xyz(1.0, 0.0, 0.0), Health(1), Speed(1));
    let arm = game.child(prefab, "arm", part());
    game.child(arm, "hand", part());
    game.child(prefab, "leg", part());
    prefab
}

/// An instance on which `act` is given the root and its first child, before that has been filled.
fn spawn_observed(game: &mut Game, act: fn(&mut Commands, Entity, Entity)) -> Entity {
    let prefab = knight(game);
    game.add_observer(
        move |event: On<Add, Note>, children: Query<&Children>, mut commands: Commands| {
            act(
                &mut commands,
                event.entity,
                children.get(event.entity).unwrap()[0],
            );
        },
    );
    let instance = game.spawn_instances(prefab, [Note(0)])[0];
    game.update();
    assert_sound(game);
    assert_propagated(game);
    instance
}

#[test]
fn a_child_attached_to_a_part_that_is_still_empty_goes_with_the_instance() {
    let mut game = Game::eager();
    let instance = spawn_observed(&mut game, |commands, _, arm| {
        _ = commands.spawn((Name::new("sword"), ChildOf(arm)))
    });
    assert_eq!(game.outline(instance), "arm(hand sword) leg");
    let sword = game.at(instance, "arm/sword");
    game.despawn(instance);
    assert!(!game.exists(sword));
}

#[test]
fn a_part_that_is_despawned_before_its_turn_leaves_no_trace() {
    let mut game = Game::eager();
    let instance = spawn_observed(&mut game, |commands, _, arm| commands.entity(arm).despawn());
    assert_eq!(game.outline(instance), "leg");
    assert_eq!(game.query::<&IsA>().iter(&game).count(), 2);
}

#[test]
fn a_value_inserted_before_a_part_has_its_turn_is_its_own() {
    let mut game = Game::eager();
    let instance = spawn_observed(&mut game, |commands, _, arm| {
        _ = commands.entity(arm).insert(Health(7))
    });
    let arm = game.at(instance, "arm");
    assert_eq!(
        (game.own(arm), game.own(arm)),
        (Some(Health(7)), Some(Speed(1)))
    );
}

#[test]
fn a_part_that_is_moved_before_its_turn_is_whole_at_its_new_place() {
    let mut game = Game::eager();
    let instance = spawn_observed(&mut game, |commands, _, arm| {
        commands
            .spawn((Name::new("table"), Transform::from_xyz(0.0, 5.0, 0.0)))
            .add_child(arm);
    });
    let table = game.lookup(None, "table").unwrap();
    assert_eq!(
        [game.outline(instance), game.outline(table)],
        ["leg", "arm(hand)"]
    );
}

#[test]
fn an_observer_of_a_prefabs_component_finds_the_whole_instance() {
    let mut game = Game::eager();
    let prefab = knight(&mut game);
    game.set(prefab, Armed);
    // The plan is made before there is an observer.
    game.add(IsA(prefab));
    game.add_observer(
        |event: On<Add, Armed>,
         tree: Hierarchy,
         healths: Query<&Health>,
         mut commands: Commands| {
            let hand = tree.lookup(event.entity, "arm/hand").unwrap();
            assert!(healths.contains(hand) && healths.contains(event.entity));
            commands
                .entity(hand)
                .remove::<Health>()
                .with_child(Name::new("sword"));
            commands
                .entity(tree.lookup(event.entity, "leg").unwrap())
                .despawn();
        },
    );
    for instance in [
        game.add(IsA(prefab)),
        game.spawn_instances(prefab, [(); 2])[1],
    ] {
        game.refresh_instances(prefab);
        assert_eq!(game.outline(instance), "arm(hand(sword))");
        assert_eq!(game.own::<Health>(game.at(instance, "arm/hand")), None);
    }
}

#[test]
fn an_instance_that_an_observer_re_bases_has_one_set_of_parts() {
    let mut game = Game::eager();
    let prefab = knight(&mut game);
    let horse = game.prefab((Health(9), children![Name::new("leg"), Name::new("tail")]));
    game.add_observer(move |event: On<Add, Note>, mut commands: Commands| {
        commands.entity(event.entity).insert(IsA(horse));
    });
    for instance in [
        game.spawn_instances(prefab, [Note(0)])[0],
        game.add((IsA(prefab), Note(0))),
    ] {
        assert_eq!(
            (game.outline(instance).as_str(), game.own(instance)),
            ("leg tail", Some(Health(9)))
        );
    }
}

#[test]
fn a_part_that_an_observer_takes_away_during_a_refresh_stays() {
    let mut game = Game::eager();
    let prefab = knight(&mut game);
    let (instance, bag) = (game.add(IsA(prefab)), game.add(()));
    let [old, leg] = [prefab, instance].map(|root| game.at(root, "leg"));
    game.despawn(old);
    game.set(prefab, Health(2));
    game.add_observer(move |_: On<Insert, Health>, mut commands: Commands| {
        _ = commands.entity(bag).add_child(leg)
    });
    game.refresh_instances(prefab);
    assert_eq!(
        [game.outline(instance), game.outline(bag)],
        ["arm(hand)", "leg"]
    );
}

#[test]
fn a_batch_under_a_prefab_is_hidden_whole() {
    let mut game = Game::eager();
    let wheel = game.prefab((Health(1), children![(Name::new("hub"), Health(2))]));
    let car = game.prefab(());
    game.spawn_instances(wheel, vec![(Name::new("wheel"), ChildOf(car)); 2]);
    assert_eq!(game.query::<&Health>().iter(&game).count(), 0);
    assert_sound(&mut game);

    game.set(wheel, Health(3));
    let instance = game.add(IsA(car));
    assert_eq!(game.outline(instance), "wheel(hub) wheel(hub)");
    assert_eq!(game.own(game.at(instance, "wheel")), Some(Health(3)));
}

#[derive(EntityEvent)]
#[entity_event(propagate, auto_propagate)]
struct Hit(Entity);

#[derive(Resource, Default)]
struct Hits(Vec<Entity>);

#[test]
fn an_inherited_observer_runs_for_instances_of_variants_and_goes_with_its_prefab() {
    let mut game = Game::new();
    game.init_resource::<Hits>();
    let (prefab, other) = (knight(&mut game), knight(&mut game));
    let early = game.add(IsA(prefab));
    // The first observer of a type of event brings resources along.
    let bystander = game.prefab(());
    (game.entity_mut(bystander)).observe_instances(|_: On<Hit>| panic!("it has no instance"));
    let before = game.entity_count();
    let count = |hit: On<Hit>, mut hits: ResMut<Hits>| hits.0.push(hit.0);
    game.run(move |mut commands: Commands| _ = commands.entity(prefab).observe_instances(count));
    assert_eq!(game.entity_count(), before + 1);

    let variant = game.prefab(IsA(prefab));
    let (late, stranger) = (game.add(IsA(variant)), game.add(IsA(other)));
    for target in [early, game.at(late, "arm/hand"), stranger, prefab] {
        game.trigger(Hit(target));
    }
    assert_eq!(game.resource::<Hits>().0, [early, late]);

    let observers = |game: &mut Game| game.query::<&Observer>().iter(game).count();
    let before = observers(&mut game);
    game.despawn(prefab);
    assert_eq!(observers(&mut game), before - 1);
    logs::assert_quiet();
}

#[test]
fn an_ordinary_observer_on_a_prefab_gets_one_warning() {
    let mut game = Game::new();
    for name in ["Knight", "Squire"] {
        let prefab = game
            .spawn((Prefab, Name::new(name)))
            .observe(|_: On<Hit>| {})
            .id();
        game.add(IsA(prefab));
    }
    game.update();
    logs::assert_one(Level::WARN, &["/Knight", "observe_instances"]);
}

/// What the observers are to do, the last first: a deed, and the place of its target.
#[derive(Resource, Default)]
struct Script {
    deeds: Vec<Option<(Deed, usize)>>,
    prefabs: Vec<Entity>,
    /// The entities that have been given `Health(77)`, and the children that have been attached.
    healed: Vec<Entity>,
    attached: Vec<Entity>,
}

fn perform(world: &mut World, entity: Entity, deed: Deed, place: usize) {
    let above = std::iter::successors(Some(entity), |&entity| {
        world.get(entity).map(ChildOf::parent)
    });
    let root = above.last().unwrap();
    if world.get::<Prefab>(root).is_some() {
        return;
    }
    let mut tree = vec![root];
    for index in 0.. {
        let Some(&next) = tree.get(index) else { break };
        tree.extend(world.get::<Children>(next).into_iter().flatten());
    }
    let (target, prefab) = (
        tree[place % tree.len()],
        world.resource::<Script>().prefabs[place % 2],
    );
    let Ok(mut entity) = world.get_entity_mut(target) else {
        return;
    };
    match deed {
        Deed::Attach => {
            let child = world.spawn(ChildOf(target)).id();
            world.resource_mut::<Script>().attached.push(child);
        }
        Deed::Despawn => entity.despawn(),
        Deed::DespawnTree => _ = world.despawn_tree(target),
        Deed::Insert => {
            entity.insert(Health(77));
            world.resource_mut::<Script>().healed.push(target);
        }
        Deed::MoveOut => {
            _ = world
                .spawn(Transform::from_xyz(0.0, 3.0, 0.0))
                .add_child(target)
        }
        Deed::MoveToRoot if target != root => _ = entity.insert(ChildOf(root)),
        Deed::MoveToRoot => {}
        Deed::DetachChildren => _ = entity.remove::<Children>(),
        Deed::Rebase => _ = entity.insert(IsA(prefab)),
        Deed::Refresh => world.refresh_instances(prefab),
        Deed::Clone if entity.contains::<IsA>() => _ = entity.clone_and_spawn(),
        Deed::Clone => {}
        Deed::Disable => _ = entity.disable_tree(),
    }
}

fn follow_script<T: Component>(
    event: On<Insert, T>,
    mut script: ResMut<Script>,
    mut commands: Commands,
) {
    let entity = event.entity;
    if let Some(Some((deed, place))) = script.deeds.pop() {
        commands.queue(move |world: &mut World| perform(world, entity, deed, place));
    }
}

fn deed() -> impl Strategy<Value = Option<(Deed, usize)>> {
    use Deed::*;
    let all = vec![
        Attach,
        Despawn,
        DespawnTree,
        Insert,
        MoveOut,
        MoveToRoot,
        DetachChildren,
        Rebase,
        Refresh,
        Clone,
        Disable,
    ];
    proptest::option::weighted(0.3, (proptest::sample::select(all), 0..60usize))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn whatever_observers_do_takes_effect_and_leaves_a_sound_hierarchy(
        deeds in proptest::collection::vec(deed(), 0..80),
        steps in proptest::collection::vec((0..5u8, 0..2usize), 1..8),
    ) {
        let mut game = Game::eager();
        let base = knight(&mut game);
        let prefabs = vec![base, game.prefab((IsA(base), Speed(2), children![(Name::new("tail"), Transform::default())]))];
        game.insert_resource(Script { deeds, prefabs: prefabs.clone(), ..default() });
        // One comes with the row of each entity, and one when the tree stands.
        game.add_observer(follow_script::<Transform>);
        game.add_observer(follow_script::<Speed>);

        for (number, (step, prefab)) in (2..).zip(steps) {
            let prefab = prefabs[prefab];
            match step {
                0 => _ = game.add(IsA(prefab)),
                1 => _ = game.spawn_instances(prefab, [(); 2]),
                2 => {
                    let arm = game.at(base, "arm");
                    game.set(arm, (Speed(number), Health(number), Transform::from_xyz(number as f32, 0.0, 0.0)));
                    game.refresh_instances(base);
                }
                3 => {
                    let leg = game.at(prefab, "leg");
                    game.child(leg, "spur", (Transform::default(), Speed(number), children![Transform::default()]));
                    game.refresh_instances(prefab);
                }
                _ => for instance in game.instances_of(base) {
                    _ = game.get_entity_mut(instance).map(|mut instance| _ = instance.insert(IsA(prefab)));
                },
            }
            assert_sound(&mut game);
            game.update();
            assert_propagated(&mut game);
        }

        let script = game.resource::<Script>();
        for &entity in script.healed.iter().filter(|&&entity| game.exists(entity)) {
            prop_assert_eq!(game.own(entity), Some(Health(77)));
        }
        // No part is left empty. Only an attached child that has been detached again is.
        let empty = game.archetypes().empty().entities().iter().map(|entity| entity.id());
        prop_assert_eq!(empty.filter(|entity| !script.attached.contains(entity)).count(), 0);
        prop_assert_eq!(logs::take(Level::ERROR), [""; 0]);
    }
}

#[test]
fn an_event_reaches_only_the_observers_of_its_targets_bases_and_each_once() {
    #[derive(Resource, Default)]
    struct Heard(Vec<&'static str>);

    let mut game = Game::new();
    game.init_resource::<Heard>();
    let [base, mixin, stranger] = [(); 3].map(|()| game.prefab(()));
    let variant = game.prefab((IsA(base), Mixins(vec![mixin, base])));
    for (prefab, name) in [(base, "base"), (mixin, "mixin"), (stranger, "stranger")] {
        (game.entity_mut(prefab))
            .observe_instances(
                move |_: On<Add, (Health, Speed)>, mut heard: ResMut<Heard>| heard.0.push(name),
            )
            .observe_instances(|_: On<Add, Note>, mut heard: ResMut<Heard>| heard.0.push("note"));
    }
    let instance = game.add(IsA(variant));
    game.set(instance, (Health(1), Speed(1)));
    game.add((Health(1), Note(1)));
    game.resource_mut::<Heard>().0.sort_unstable();
    assert_eq!(game.resource::<Heard>().0, ["base", "mixin"]);
}
