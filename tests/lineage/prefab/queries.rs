//! `Shared`, `SharedRef` and `InstanceGroups`.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::fixture::*;

#[test]
fn a_shared_query_matches_owners_and_inheritors_and_names_the_source() {
    let mut game = Game::eager();
    let base = game.prefab(Attack(1));
    let (variant, unarmed) = (game.prefab(IsA(base)), game.prefab(Health(1)));
    let [heir, owner, plain] = [
        game.add(IsA(variant)),
        game.add((IsA(base), Attack(2))),
        game.add(Attack(3)),
    ];
    game.add(IsA(unarmed));

    let mut query = game.query::<(Entity, SharedRef<Attack>)>();
    let mut found: Vec<_> = query
        .iter(&game)
        .map(|(entity, attack)| (attack.0, entity, attack.source(), attack.is_owned()))
        .collect();
    found.sort();
    assert_eq!(
        found,
        [
            (1, heir, base, false),
            (2, owner, owner, true),
            (3, plain, plain, true)
        ]
    );
    assert_eq!(game.query::<&Attack>().iter(&game).count(), 2);
    assert_eq!(
        game.query_filtered::<Option<Shared<Attack>>, With<IsA>>()
            .iter(&game)
            .filter(Option::is_none)
            .count(),
        1
    );
}

#[test]
fn shared_values_are_right_in_tables_that_mix_prefabs_and_in_parallel() {
    let mut game = Game::with(GroupSettings::default().with_max_markers(2));
    let prefabs: Vec<Entity> = (0..5)
        .map(|attack| game.prefab((Health(attack), Attack(attack))))
        .collect();
    (0..1000).for_each(|index| _ = game.add(IsA(prefabs[index % 5])));
    game.update();

    game.run(|mut units: Query<(&mut Health, Shared<Attack>)>| {
        units
            .par_iter_mut()
            .for_each(|(mut health, attack)| health.0 -= attack.0)
    });
    assert_eq!(
        game.query::<&Health>()
            .iter(&game)
            .filter(|health| health.0 == 0)
            .count(),
        1000
    );
}

#[test]
#[should_panic(expected = "B0001")]
fn a_shared_query_conflicts_with_writing_to_prefabs() {
    Game::new().run(|_: Query<&mut Attack, With<Prefab>>, _: Query<Shared<Attack>>| {});
}

#[test]
fn a_shared_query_does_not_conflict_with_writing_to_other_entities() {
    let mut game = Game::new();
    let prefab = game.prefab(Attack(4));
    game.add((IsA(prefab), Speed(0)));
    let student = game.add(Attack(0));
    game.run(
        |teacher: Single<Shared<Attack>, With<Speed>>,
         mut student: Single<&mut Attack, Without<Speed>>| student.0 = teacher.0,
    );
    assert_eq!(game.own(student), Some(Attack(4)));
}

#[test]
fn change_detection_tells_each_entity_whether_its_value_has_changed() {
    for mut game in [Game::new(), Game::eager()] {
        let (base, other) = (game.prefab(Attack(1)), game.prefab(Attack(2)));
        let variant = game.prefab(IsA(base));
        let [a, b, c] = [base, base, variant].map(|prefab| game.add(IsA(prefab)));
        let system = game.register_system(move |attacks: Query<SharedRef<Attack>>| {
            [a, b, c]
                .map(|entity| u8::from(attacks.get(entity).is_ok_and(|attack| attack.is_changed())))
        });
        let steps: [(&dyn Fn(&mut Game), [u8; 3]); 13] = [
            (&|_| {}, [1, 1, 1]),
            (&Game::update, [0, 0, 0]),
            (
                &|game| game.get_mut::<Attack>(base).unwrap().0 = 5,
                [1, 1, 1],
            ),
            (&|game| game.set(a, Attack(9)), [1, 0, 0]),
            (&|game| game.set(base, Attack(6)), [0, 1, 1]),
            (&|game| game.unset::<Attack>(a), [1, 0, 0]),
            (&|game| game.set(b, IsA(other)), [0, 1, 0]),
            (&|game| game.set(variant, Attack(7)), [0, 0, 1]),
            (&|game| game.unset::<Attack>(variant), [0, 0, 1]),
            (&|game| game.refresh_instances(base), [0, 0, 0]),
            (&|game| game.set(a, IsA(variant)), [0, 0, 0]),
            (&|game| game.set(c, OptOut::<Attack>::default()), [0, 0, 0]),
            (&|game| game.unset::<OptOut<Attack>>(c), [0, 0, 1]),
        ];
        for (index, (step, expected)) in steps.into_iter().enumerate() {
            step(&mut game);
            assert_eq!(game.run_system(system).unwrap(), expected, "step {index}");
        }
    }
}

#[test]
fn prefabs_and_instances_can_be_listed() {
    let mut game = Game::new();
    let base = game.prefab(children![Health(1)]);
    let (variant, other) = (game.prefab(IsA(base)), game.prefab(()));
    let [a, b, _] = [base, variant, other].map(|prefab| game.add(IsA(prefab)));
    game.entity_mut(b).disable_tree();

    assert_eq!(game.prefabs().len(), 3);
    assert!(
        [base, variant, other]
            .iter()
            .all(|prefab| game.prefabs().contains(prefab))
    );
    assert_eq!(
        (game.instances_of(base), game.instances_of(variant)),
        (vec![a, b], vec![b])
    );
}

/// Three prefabs with 40, 50 and 3 instances, the second a variant of the first, and a loner.
fn armies() -> (Game, [Entity; 3]) {
    let mut game = Game::new();
    let base = game.prefab(Health(1));
    let prefabs = [
        base,
        game.prefab((IsA(base), Health(2))),
        game.prefab(Health(3)),
    ];
    for (prefab, count) in prefabs.into_iter().zip([40, 50, 3]).rev() {
        game.spawn_instances(prefab, (0..count).map(|_| ()));
    }
    game.add(Health(100));
    game.update();
    (game, prefabs)
}

type Visit<'a> = &'a mut dyn FnMut(Entity, &[Entity], &[Health]);

/// The prefab, the length and the sum of each slice that `method` visits.
fn visited(
    game: &mut Game,
    method: impl Fn(&mut InstanceGroups<&Health>, Visit) + Send + Sync + 'static,
) -> Vec<(Entity, usize, u32)> {
    game.run(move |mut groups: InstanceGroups<&Health>| {
        let mut visited = Vec::new();
        method(&mut groups, &mut |prefab, entities, healths| {
            visited.push((
                prefab,
                entities.len(),
                healths.iter().map(|health| health.0).sum(),
            ))
        });
        visited
    })
}

#[test]
fn there_is_one_group_for_each_direct_base_in_either_order() {
    let (mut game, [a, b, c]) = armies();
    assert_eq!(
        visited(&mut game, |groups, visit| groups.for_each(visit)),
        [(a, 40, 40), (b, 50, 100), (c, 3, 9)]
    );
    assert_eq!(
        visited(&mut game, |groups, visit| groups.for_each_rev(visit)),
        [(c, 3, 9), (b, 50, 100), (a, 40, 40)]
    );
}

#[test]
fn one_group_can_be_visited_alone_or_with_its_variants() {
    let (mut game, [a, b, c]) = armies();
    game.add((IsA(c), Mixins(vec![a])));
    assert_eq!(
        visited(&mut game, move |groups, visit| groups.for_each_of(a, visit)),
        [(a, 40, 40)]
    );
    assert_eq!(
        visited(&mut game, move |groups, visit| groups
            .for_each_with_variants(a, visit)),
        [(a, 40, 40), (b, 50, 100), (c, 1, 3)]
    );
    assert_eq!(
        visited(&mut game, |groups, visit| groups
            .for_each_of(Entity::PLACEHOLDER, visit)),
        []
    );
}

#[test]
fn entities_without_a_base_are_a_group_too() {
    let (mut game, _) = armies();
    let found = visited(&mut game, |groups, visit| {
        groups.for_each_without_base(|entities, healths| {
            visit(Entity::PLACEHOLDER, entities, healths)
        })
    });
    assert_eq!(found, [(Entity::PLACEHOLDER, 1, 100)]);
}

#[test]
fn groups_can_be_written_and_filtered_by_sparse_components() {
    #[derive(Component)]
    #[component(storage = "SparseSet")]
    struct Wounded;

    let (mut game, [a, ..]) = armies();
    let wounded = game.instances_of(a)[0];
    game.set(wounded, Wounded);
    game.run(|mut groups: InstanceGroups<&mut Health, With<Wounded>>| {
        groups.for_each(|_, _, healths| healths.fill(Health(0)))
    });
    assert_eq!(
        game.query::<&Health>()
            .iter(&game)
            .filter(|health| health.0 == 0)
            .count(),
        1
    );
    assert_eq!(game.own(wounded), Some(Health(0)));
}

#[test]
fn callbacks_run_as_groups_appear_and_disappear() {
    let (mut game, [_, _, c]) = armies();
    let system = game.register_system(|mut groups: InstanceGroups<&Health>| {
        let (mut appeared, mut disappeared) = (Vec::new(), Vec::new());
        groups.for_each_change(
            |prefab| appeared.push(prefab),
            |prefab| disappeared.push(prefab),
        );
        (appeared, disappeared)
    });
    assert_eq!(game.run_system(system).unwrap().0.len(), 3);

    let new = game.prefab(Health(4));
    game.add(IsA(new));
    game.instances_of(c)
        .into_iter()
        .for_each(|instance| _ = game.despawn(instance));
    assert_eq!(game.run_system(system).unwrap(), (vec![new], vec![c]));
    assert_eq!(game.run_system(system).unwrap(), (vec![], vec![]));
}

#[test]
fn searching_again_and_again_in_one_frame_finds_the_latest_instances() {
    let mut game = Game::new();
    let prefabs: Vec<Entity> = (0..20).map(|_| game.prefab(())).collect();
    let mut instances: Vec<Entity> = prefabs
        .iter()
        .map(|&prefab| game.add(IsA(prefab)))
        .collect();
    for (&prefab, &instance) in prefabs.iter().zip(&instances) {
        assert_eq!(game.instances_of(prefab), [instance]);
    }
    let (moved, gone) = (instances[1], instances[0]);
    game.despawn(gone);
    game.set(moved, IsA(prefabs[0]));
    instances = game.spawn_instances(prefabs[0], [(); 5]);
    instances.extend(
        game.spawn_instances(prefabs[0], [(); 50])
            .into_iter()
            .chain([moved]),
    );
    let mut found = game.instances_of(prefabs[0]);
    found.sort_unstable();
    instances.sort_unstable();
    assert_eq!(
        (found, game.instances_of(prefabs[1])),
        (instances, Vec::new())
    );
}
