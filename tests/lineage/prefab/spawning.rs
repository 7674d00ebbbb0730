//! The batch path, and `InstanceReady`.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{allocations, fixture::*};

/// The root and the number of parts that it had at each `InstanceReady`.
#[derive(Resource, Default)]
pub struct Ready(pub Vec<(Entity, usize)>);

fn record(event: On<InstanceReady>, children: Query<&Children>, mut ready: ResMut<Ready>) {
    ready.0.push((
        event.entity,
        children.iter_descendants(event.entity).count(),
    ));
}

pub fn watch_ready(game: &mut Game) {
    game.init_resource::<Ready>();
    game.add_observer(record);
}

fn car(game: &mut Game) -> Entity {
    let wheel = game.prefab((Attack(1), Transform::default()));
    game.prefab((
        Health(5),
        Speed(5),
        Transform::default(),
        children![(Name::new(String::from("wheel")), IsA(wheel)), IsA(wheel)],
    ))
}

#[test]
fn a_batch_is_complete_when_the_commands_are_applied() {
    let mut game = Game::new();
    let (prefab, army) = (
        car(&mut game),
        game.add((Transform::default(), GroupedChildren)),
    );
    let roots = game.run(move |mut commands: Commands| {
        commands.spawn_instances(prefab, (0..100).map(|index| (Health(index), ChildOf(army))))
    });

    assert_eq!(game.children(army), roots);
    for (index, root) in (0..).zip(roots) {
        let wheel = game.at(root, "wheel");
        assert_eq!(
            (game.own(root), game.own(root), game.get_shared(wheel)),
            (Some(Health(index)), Some(Speed(5)), Some(&Attack(1)))
        );
    }
}

#[test]
fn a_batch_goes_straight_into_its_final_tables() {
    let mut game = Game::new();
    let (prefab, army) = (
        car(&mut game),
        game.add((Transform::default(), GroupedChildren)),
    );
    let roots = game.spawn_instances(prefab, (0..100).map(|_| ChildOf(army)));
    let tables = |game: &Game| -> Vec<_> {
        roots
            .iter()
            .flat_map(|&root| [root, game.at(root, "wheel")])
            .map(|entity| game.table(entity))
            .collect()
    };
    let before = tables(&game);
    (0..10).for_each(|_| game.update());

    assert_eq!(tables(&game), before);
    assert_eq!(
        game.entity(game.at(roots[0], "wheel")).archetype().len(),
        100
    );
}

#[test]
fn instances_spawned_one_by_one_end_up_in_one_table() {
    let mut game = Game::new();
    let (prefab, other) = (game.prefab(Attack(1)), game.prefab(Attack(2)));
    let roots: Vec<Entity> = (0..100).map(|_| game.add(IsA(prefab))).collect();
    let stranger = game.add(IsA(other));
    game.update();
    assert!(
        roots
            .iter()
            .all(|&root| game.table(root) == game.table(roots[0])
                && game.table(root) != game.table(stranger))
    );
}

#[test]
fn a_batch_of_unknown_length_or_none_is_fine() {
    let mut game = Game::new();
    let prefab = car(&mut game);
    assert_eq!(
        game.spawn_instances(prefab, (0..300).filter(|index| index % 3 == 0).map(Health))
            .len(),
        100
    );
    assert_eq!(game.spawn_instances(prefab, [(); 0]), []);
    assert_eq!(game.instances_of(prefab).len(), 100);
}

#[test]
fn the_parts_of_a_common_prefab_do_not_allocate_their_names() {
    let mut game = Game::new();
    let prefab = car(&mut game);
    game.spawn_instances(prefab, [(); 100]);
    let instance = game.add(IsA(prefab));
    let name = game.get::<Name>(game.at(instance, "wheel")).unwrap();
    assert_eq!(allocations::count(|| drop(name.clone())), 0);
}

#[test]
fn instance_ready_fires_once_for_each_complete_root() {
    let mut game = Game::new();
    watch_ready(&mut game);
    let (prefab, other) = (car(&mut game), car(&mut game));
    let variant = game.prefab(IsA(prefab));
    let mut roots = vec![
        game.add(IsA(prefab)),
        game.add((IsA(variant), Mixins(vec![prefab]))),
    ];
    roots.extend(game.spawn_instances(variant, [(), ()]));

    game.set(roots[0], IsA(other));
    game.set(roots[1], IsA(variant));
    game.refresh_instances(prefab);
    game.update();
    assert_eq!(
        game.resource::<Ready>().0,
        roots.into_iter().map(|root| (root, 2)).collect::<Vec<_>>()
    );
}

#[test]
fn an_observer_added_right_after_the_spawn_gets_instance_ready_once() {
    let mut game = Game::new();
    game.init_resource::<Ready>();
    let prefab = car(&mut game);
    let roots = game.run(move |mut commands: Commands| {
        [
            commands.spawn(IsA(prefab)).observe(record).id(),
            commands
                .spawn_empty()
                .observe(record)
                .insert(IsA(prefab))
                .id(),
        ]
    });
    game.update();
    assert_eq!(game.resource::<Ready>().0, roots.map(|root| (root, 2)));
}

#[test]
fn an_observer_can_spawn_instances_while_a_batch_runs() {
    let mut game = Game::new();
    let (prefab, puff) = (car(&mut game), game.prefab(Attack(7)));
    game.add_observer(move |_: On<Add, Health>, mut commands: Commands| {
        _ = commands.spawn(IsA(puff))
    });
    let roots = game.spawn_instances(prefab, [(); 3]);

    game.set(prefab, Speed(6));
    game.refresh_instances(prefab);
    assert_eq!(game.instances_of(puff).len(), 3);
    assert!(
        roots
            .iter()
            .all(|&root| game.own(root) == Some(Speed(6)) && game.children(root).len() == 2)
    );
}

#[test]
fn an_observer_can_despawn_an_instance_that_is_being_spawned() {
    let mut game = Game::new();
    let prefab = game.prefab((
        Health(1),
        Speed(1),
        children![(Attack(1), children![Speed(2)])],
    ));
    game.add_observer(|event: On<Add, Health>, mut commands: Commands| {
        commands.entity(event.entity).despawn()
    });
    let before = game.entity_count();

    game.spawn_instances(prefab, [(); 3]);
    game.commands().spawn(IsA(prefab));
    game.flush();
    assert_eq!(game.entity_count(), before);
}

#[test]
fn a_large_batch_reuses_free_ids_once_each() {
    let mut game = Game::new();
    let prefab = game.prefab(Health(1));
    game.child(prefab, "arm", ());
    let gone: Vec<Entity> = game.spawn_batch([(); 2000]).collect();
    gone.into_iter().for_each(|entity| _ = game.despawn(entity));

    let before = game.entity_count();
    game.spawn_instances(prefab, [(); 600]);
    game.spawn_instances(prefab, [(); 600]);
    assert_eq!(game.entity_count() - before, 2400);
}
