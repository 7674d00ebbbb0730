//! The marker pool, and the plugins as a whole.

use bevy::{ecs::change_detection::Tick, prelude::*};
use bevy_lineage::{
    groups::{GroupsPlugin, Markers},
    hierarchy::HierarchyPlugin,
    instancing::InstancingPlugin,
    prefab::PrefabPlugin,
    prelude::*,
    transform::PropagationPlugin,
};
use bevy_lineage_support::internal::ChangeWindow;
use proptest::prelude::*;

use crate::{allocations, fixture::*};

fn family(game: &mut Game, size: usize) -> (Entity, Vec<Entity>) {
    let parent = game.add(GroupedChildren);
    (
        parent,
        (0..size).map(|_| game.add(ChildOf(parent))).collect(),
    )
}

fn small_pool(max_markers: usize) -> Game {
    Game::with(
        GroupSettings::default()
            .with_max_markers(max_markers)
            .with_min_group_size(2),
    )
}

#[test]
fn a_small_group_earns_no_table() {
    let mut game = Game::new();
    let (_, few) = family(&mut game, 31);
    let (_, others) = family(&mut game, 31);
    let (_, many) = family(&mut game, 32);
    game.update();

    assert_eq!(game.table(few[0]), game.table(others[0]));
    assert!(
        many.iter()
            .all(|&child| game.table(child) == game.table(many[0]))
    );
    assert_ne!(game.table(many[0]), game.table(few[0]));
    assert_eq!(game.resource::<Markers>().in_use(), 1);
}

#[test]
fn the_pool_goes_to_the_largest_groups() {
    let mut game = small_pool(2);
    let families = [3, 4, 50, 5, 60].map(|size| family(&mut game, size).1);
    game.update();

    let tables = families.map(|children| game.table(children[0]));
    assert_eq!([tables[1], tables[3]], [tables[0]; 2]);
    assert!(tables[2] != tables[0] && tables[4] != tables[0] && tables[2] != tables[4]);
}

#[test]
fn a_waiting_group_gets_the_marker_of_one_that_ends() {
    let mut game = small_pool(1);
    let (first, _) = family(&mut game, 10);
    let (_, waiting) = family(&mut game, 10);
    game.update();
    let unmarked = game.table(waiting[0]);

    game.despawn_tree(first);
    game.update();
    assert!(waiting.iter().all(|&child| game.table(child) != unmarked));
}

#[test]
fn ten_thousand_grouped_parents_come_and_go_without_growth() {
    let mut game = small_pool(64);
    let churn = |game: &mut Game, rounds| {
        for _ in 0..rounds {
            let parents: Vec<Entity> = (0..100).map(|_| family(game, 3).0).collect();
            game.update();
            parents
                .into_iter()
                .for_each(|parent| _ = game.despawn_tree(parent));
            game.update();
        }
        (
            game.archetypes().len(),
            game.components().len(),
            allocations::held(),
        )
    };
    let early = churn(&mut game, 10);
    let late = churn(&mut game, 90);

    assert_eq!((late.0, late.1), (early.0, early.1));
    assert!(
        late.2 - early.2 < 100_000,
        "it grew by {} bytes",
        late.2 - early.2
    );
}

#[test]
fn ten_thousand_grouped_parents_at_once_stay_within_the_pool() {
    let mut game = small_pool(64);
    (0..1000).for_each(|_| _ = family(&mut game, 3));
    game.update();
    let archetypes = game.archetypes().len();

    (0..9000).for_each(|_| _ = family(&mut game, 3));
    let (_, largest) = family(&mut game, 500);
    game.update();
    assert_eq!(game.archetypes().len(), archetypes);
    assert_eq!(game.resource::<Markers>().in_use(), 64);
    assert_eq!(game.entity(largest[0]).archetype().len(), 500);
}

#[test]
fn hundreds_of_grouped_chunks_make_few_tables_and_a_large_parent_still_gets_its_own() {
    let mut game = Game::new();
    let prefabs: Vec<Entity> = (0..5).map(|health| game.prefab(Health(health))).collect();
    let mut fill = |count| {
        let chunk = game.add(GroupedChildren);
        let spawn = |&prefab: &Entity| game.spawn_instances(prefab, vec![ChildOf(chunk); count]);
        prefabs.iter().map(spawn).collect::<Vec<_>>()[0][0]
    };
    (0..200).for_each(|_| _ = fill(20));
    let among_many = fill(1000);
    game.update();
    let tables = game.storages().tables.iter().filter(|it| !it.is_empty());
    assert!(tables.filter(|it| it.entity_count() >= 20).count() < 100);
    assert_eq!(game.entity(among_many).archetype().len(), 1000);
}

#[test]
fn parents_times_prefabs_do_not_multiply_tables_without_end() {
    let mut game = small_pool(40);
    let prefabs: Vec<Entity> = (0..20).map(|health| game.prefab(Health(health))).collect();
    for _ in 0..20 {
        let parent = game.add(GroupedChildren);
        for &prefab in &prefabs {
            game.spawn_instances(prefab, [ChildOf(parent), ChildOf(parent)]);
        }
    }
    game.update();

    let tables = game.storages().tables.iter().filter(|table| {
        table.entity_count() > 0 && table.has_column(game.component_id::<IsA>().unwrap())
    });
    assert!(tables.count() <= 4 * 40 + 20);
}

#[test]
fn each_plugin_works_alone_and_when_added_twice() {
    let plugins: [fn(&mut App) -> &mut App; 5] = [
        |app| app.add_plugins(GroupsPlugin),
        |app| app.add_plugins(HierarchyPlugin),
        |app| app.add_plugins(PrefabPlugin),
        |app| app.add_plugins(PropagationPlugin),
        |app| app.add_plugins(InstancingPlugin),
    ];
    for add in plugins {
        let mut app = App::new();
        add(add(&mut app));
        app.update();

        let mut app = App::new();
        add(&mut app)
            .add_plugins((LineagePlugins, TransformPlugin))
            .finish();
        let prefab = app
            .world_mut()
            .spawn((
                Prefab,
                children![Transform::default()],
                Transform::default(),
            ))
            .id();
        app.world_mut().spawn(IsA(prefab));
        app.update();
        assert_eq!(assert_propagated(app.world_mut()), 2);
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn the_block_scan_agrees_with_bevy_when_ticks_wrap(
        now in prop_oneof![0..100u32, any::<u32>(), u32::MAX - 100..],
        since in prop_oneof![0..200u32, any::<u32>()],
        ages in proptest::collection::vec(prop_oneof![0..200u32, any::<u32>()], 0..=64),
    ) {
        let ago = |age: u32| Tick::new(now.wrapping_sub(age));
        let ticks: Vec<Tick> = ages.into_iter().map(ago).collect();
        let mask = ChangeWindow::new(ago(since), ago(0)).mask(&ticks);
        for (row, tick) in ticks.into_iter().enumerate() {
            prop_assert_eq!(mask >> row & 1 == 1, tick.is_newer_than(ago(since), ago(0)));
        }
    }
}

#[test]
fn a_disabled_plugin_that_another_needs_is_added_with_a_warning() {
    crate::logs::install();
    let mut app = App::new();
    app.add_plugins(LineagePlugins.build().disable::<HierarchyPlugin>());
    assert!(app.is_plugin_added::<HierarchyPlugin>());
    crate::logs::assert_one(bevy::log::Level::WARN, &["HierarchyPlugin", "PrefabPlugin"]);
}

#[test]
fn plugins_that_are_added_one_by_one_bring_what_they_need_in_silence() {
    crate::logs::install();
    App::new().add_plugins((InstancingPlugin, LineagePlugins, LineagePlugins));
    crate::logs::assert_quiet();
}
