//! Propagation, against a plain tree walk and against Bevy's.

use bevy::{
    ecs::{
        entity_disabling::Disabled,
        relationship::{RelationshipHookMode, RelationshipTarget},
    },
    prelude::*,
    transform::{
        TransformSystems,
        systems::{
            StaticTransformOptimizations, mark_dirty_trees, propagate_parent_transforms,
            sync_simple_transforms,
        },
    },
};
use bevy_lineage::{groups::Markers, prelude::*};
use scenes::{Build, city::CityPlugin, traffic::TrafficPlugin};

use crate::{
    fixture::*,
    hierarchy::{Storage, under_both_storages},
};

fn x(distance: f32) -> Transform {
    Transform::from_xyz(distance, 0.0, 0.0)
}

fn world_x(world: &World, entity: Entity) -> f32 {
    world
        .get::<GlobalTransform>(entity)
        .unwrap()
        .translation()
        .x
}

/// Spawns chains of three, and moves them until they are stored by depth.
fn marked_chains(game: &mut Game, storage: Storage, count: usize) -> Vec<[Entity; 3]> {
    let chains: Vec<_> = (0..count)
        .map(|_| storage.chain(game, ["a", "b", "c"]))
        .collect();
    for frame in 1..10u8 {
        chains
            .iter()
            .flatten()
            .for_each(|&entity| game.set(entity, x(frame.into())));
        game.update();
    }
    chains
        .iter()
        .flatten()
        .for_each(|&entity| game.set(entity, x(1.0)));
    game.update();
    chains
}

/// The same, where many parents share the tables of their children.
fn marked(game: &mut Game, storage: Storage) -> Vec<[Entity; 3]> {
    let chains = marked_chains(game, Storage::Ordered, 8);
    if storage == Storage::Grouped {
        chains
            .iter()
            .flatten()
            .for_each(|&entity| game.set(entity, GroupedChildren));
        game.update();
    }
    chains
}

fn changed_in_next_frame(game: &mut Game) -> Vec<Entity> {
    let system = game.register_system(|changed: Query<Entity, Changed<GlobalTransform>>| {
        changed.iter().collect::<Vec<_>>()
    });
    game.run_system(system).unwrap();
    game.update();
    game.run_system(system).unwrap()
}

under_both_storages! {
    fn entities_spawned_at_startup_are_right_before_the_first_update(game, storage) {
        let [a, _, c] = storage.chain(game, ["a", "b", "c"]);
        game.app.add_systems(Startup, move |mut commands: Commands| _ = commands.entity(a).insert(x(5.0)));
        game.app.add_systems(First, move |world: &mut World| assert_eq!(world_x(world, c), 5.0));
        game.update();
    }

    fn spawning_moving_detaching_and_reparenting_in_one_frame(game, storage) {
        let chains = marked(game, storage);
        game.set(chains[0][0], x(10.0));
        game.unset::<ChildOf>(chains[1][1]);
        game.set(chains[2][1], ChildOf(chains[0][2]));
        game.set(chains[3][2], ChildOf(chains[3][0]));
        let new = storage.node(game, "new", chains[2][2]);
        game.set(chains[4][0], ChildOf(new));
        game.update();

        assert_eq!(assert_propagated(game), 25);
        assert_eq!(world_x(game, chains[4][2]), 17.0);
    }

    fn recycled_entity_ids_start_afresh(game, storage) {
        let old = marked_chains(game, storage, 100);
        old.iter().for_each(|chain| _ = game.despawn(chain[0]));
        let new: Vec<_> = (0..60).map(|_| storage.chain(game, ["a", "b", "c", "d", "e"])).collect();
        assert!(new.iter().flatten().any(|entity| entity.generation() != old[0][0].generation()));
        new.iter().flatten().for_each(|&entity| game.set(entity, x(2.0)));
        game.update();
        assert_eq!(assert_propagated(game), 300);
    }

    fn a_node_without_a_transform_stops_propagation_until_it_has_one(game, storage) {
        let [a, b, c] = marked(game, storage)[0];
        game.unset::<Transform>(a);
        game.set(c, x(50.0));
        game.update();
        assert_eq!((world_x(game, b), world_x(game, c)), (2.0, 3.0));

        game.set(a, x(1.0));
        game.update();
        assert_eq!(world_x(game, c), 52.0);
    }

    fn a_disabled_ancestor_stops_propagation_until_it_is_enabled(game, storage) {
        let [a, _, c] = marked(game, storage)[0];
        game.set(a, Disabled);
        game.set(c, x(50.0));
        game.update();
        assert_eq!(world_x(game, c), 3.0);

        game.unset::<Disabled>(a);
        game.update();
        assert_eq!(world_x(game, c), 52.0);
    }

    fn a_sparse_disabling_component_stops_propagation_too(game, storage) {
        #[derive(Component)]
        #[component(storage = "SparseSet")]
        struct Asleep;

        game.register_disabling_component::<Asleep>();
        let chains = marked(game, storage);
        game.set(chains[0][1], Asleep);
        chains.iter().flatten().for_each(|&entity| game.set(entity, x(2.0)));
        game.update();
        assert_eq!(chains[0].map(|entity| world_x(game, entity)), [2.0, 2.0, 3.0]);
        assert_eq!(assert_propagated(game), 22);
    }

    fn non_uniform_and_negative_scales_give_bevys_bits(game, storage) {
        let mut stock = App::new();
        stock.add_plugins((MinimalPlugins, TransformPlugin));
        let chain = marked(game, storage)[0];
        let mut twins = Vec::new();
        for (entity, scale) in chain.into_iter().zip([Vec3::new(1.0, 2.0, 3.0), Vec3::new(-1.0, 0.5, 1.0), Vec3::new(2.0, -3.0, 0.0)]) {
            let local = x(0.3).with_rotation(Quat::from_euler(EulerRot::XYZ, 0.4, 0.5, 0.6)).with_scale(scale);
            game.set(entity, local);
            let mut twin = stock.world_mut().spawn(local);
            twins.last().into_iter().for_each(|&parent| _ = twin.insert(ChildOf(parent)));
            twins.push(twin.id());
        }
        game.update();
        stock.update();
        for (ours, twin) in chain.into_iter().zip(twins) {
            assert_eq!(game.get::<GlobalTransform>(ours), stock.world().get(twin));
        }
    }

    fn an_idle_frame_marks_nothing_as_changed(game, storage) {
        marked(game, storage);
        assert_eq!(changed_in_next_frame(game), []);
    }

    fn only_what_has_moved_is_marked_as_changed(game, storage) {
        let chains = marked(game, storage);
        game.set(chains[0][1], x(7.0));
        game.set(chains[1][1], x(1.0));
        let mut changed = changed_in_next_frame(game);
        changed.sort_by_key(|entity| entity.index_u32());
        assert_eq!(changed, chains[0][1..]);
    }

    fn a_global_transform_written_on_a_root_lasts_as_long_as_in_bevy(game, storage) {
        fn history(app: &mut App, [root, _, leaf]: [Entity; 3]) -> Vec<[f32; 3]> {
            let lone = app.world_mut().spawn(x(1.0)).id();
            let steps: [&dyn Fn(&mut World); 5] = [
                &|_| {},
                &|world| [root, lone].into_iter().for_each(|entity| *world.get_mut(entity).unwrap() = GlobalTransform::from(x(40.0))),
                &|_| {},
                &|world| *world.get_mut(leaf).unwrap() = x(5.0),
                &|world| *world.get_mut(lone).unwrap() = x(2.0),
            ];
            let run = |step: &dyn Fn(&mut World)| {
                step(app.world_mut());
                app.update();
                [root, leaf, lone].map(|entity| world_x(app.world(), entity))
            };
            steps.map(run).into()
        }

        let mut stock = App::new();
        stock.add_plugins((MinimalPlugins, TransformPlugin));
        let root = stock.world_mut().spawn(x(1.0)).id();
        let middle = stock.world_mut().spawn((x(1.0), ChildOf(root))).id();
        let leaf = stock.world_mut().spawn((x(1.0), ChildOf(middle))).id();
        let expected = history(&mut stock, [root, middle, leaf]);
        // Without `multi_threaded`, Bevy keeps it until the root itself moves.
        let serial = std::any::type_name_of_val(&bevy::transform::systems::propagate_parent_transforms).contains("serial");
        assert_eq!(expected[2..4], [[40.0, 3.0, 40.0], [if serial { 40.0 } else { 1.0 }, 7.0, 40.0]]);

        let chain = marked(game, storage)[0];
        assert_eq!(history(&mut game.app, chain), expected);
    }

    fn without_static_optimizations_unflagged_edits_are_seen(game, storage) {
        let [_, b, c] = marked(game, storage)[0];
        game.insert_resource(StaticTransformOptimizations::Disabled);
        *game.get_mut::<Transform>(b).unwrap().bypass_change_detection() = x(8.0);
        game.update();
        assert_eq!(world_x(game, c), 10.0);
    }

    fn a_hierarchy_broken_behind_the_hooks_back_harms_no_other(game, storage) {
        let chains = marked_chains(game, Storage::Ordered, 5000);
        let wide = storage.node(game, "wide", None);
        game.spawn_batch((0..5000).map(move |_| (x(1.0), ChildOf(wide)))).for_each(drop);
        let first = game.children(wide)[0];
        let dead = game.add(());
        game.despawn(dead);

        let mut list = game.get_mut::<Children>(wide).unwrap();
        list.collection_mut_risky().extend([first; 3000].into_iter().chain([wide, dead, chains[0][1]]));
        game.get_mut::<Children>(chains[1][1]).unwrap().collection_mut_risky().clear();
        game.entity_mut(chains[2][1]).insert_with_relationship_hook_mode(ChildOf(chains[3][2]), RelationshipHookMode::Skip);
        game.entity_mut(chains[4][0]).insert_with_relationship_hook_mode(ChildOf(chains[4][2]), RelationshipHookMode::Skip);

        for frame in 1..4u8 {
            chains.iter().map(|chain| chain[0]).chain([wide]).for_each(|root| game.set(root, x(frame.into())));
            game.update();
        }
        assert!(chains[5..].iter().all(|chain| world_x(game, chain[2]) == 5.0));
        assert_eq!((world_x(game, first), world_x(game, chains[0][2])), (4.0, 5.0));
    }
}

#[test]
fn plain_entities_that_keep_moving_are_stored_by_depth_and_still_ones_are_not() {
    let mut game = Game::new();
    let still: Vec<_> = (0..200)
        .map(|_| Storage::Ordered.chain(&mut game, ["a", "b", "c", "d"]))
        .collect();
    (0..10).for_each(|_| game.update());
    assert_eq!(game.resource::<Markers>().in_use(), 0);

    let moving = marked_chains(&mut game, Storage::Ordered, 200);
    assert_eq!(game.resource::<Markers>().in_use(), 2);
    assert_eq!(game.table(still[0][1]), game.table(still[0][2]));
    assert_ne!(game.table(moving[0][1]), game.table(still[0][1]));
    assert_propagated(&mut game);
}

#[test]
fn ui_nodes_are_never_moved_to_a_depth_table() {
    assert_ui_nodes_stay(Game::eager());
}

#[test]
fn ui_nodes_stay_in_an_app_that_registers_no_types() {
    let mut game = Game::eager();
    game.insert_resource(AppTypeRegistry::default());
    assert_ui_nodes_stay(game);
}

fn assert_ui_nodes_stay(mut game: Game) {
    let root = game.add(x(0.0));
    let nodes: Vec<Entity> = (0..20)
        .map(|_| game.add((x(1.0), Node::default(), ChildOf(root))))
        .collect();
    let table = game.table(nodes[0]);
    for frame in 0..10u8 {
        game.set(root, x(frame.into()));
        game.update();
    }
    assert!(nodes.iter().all(|&node| game.table(node) == table));
    assert_eq!(assert_propagated(&mut game), 21);
}

#[test]
fn it_propagates_without_bevys_plugin() {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, LineagePlugins));
    app.world_mut().spawn((x(1.0), children![x(2.0)]));
    app.update();
    assert_eq!(assert_propagated(app.world_mut()), 2);
}

#[test]
fn it_takes_over_a_schedule_that_has_been_built() {
    let mut game = Game::new();
    let root = game.add((x(1.0), children![x(2.0)]));
    game.run_schedule(PostUpdate);
    game.update();

    game.set(root, x(3.0));
    let before = game
        .entity(root)
        .get_change_ticks::<TransformTreeChanged>()
        .unwrap()
        .changed;
    game.update();
    assert_eq!(assert_propagated(&mut game), 2);
    assert_eq!(
        game.entity(root)
            .get_change_ticks::<TransformTreeChanged>()
            .unwrap()
            .changed,
        before,
        "Bevy's systems still run"
    );
}

#[test]
fn systems_ordered_against_the_set_or_bevys_functions_keep_their_order() {
    let mut game = Game::new();
    let [root, child] = Storage::Ordered.chain(&mut game, ["a", "b"]);
    let step = move || {
        move |mut all: Query<&mut Transform>| all.get_mut(root).unwrap().translation.x += 1.0
    };
    let check = move || {
        move |all: Query<(&Transform, &GlobalTransform)>| {
            assert_eq!(
                all.get(child).unwrap().1.translation(),
                all.get(root).unwrap().0.translation
            );
        }
    };
    game.app.add_systems(
        PostUpdate,
        (
            check().after(TransformSystems::Propagate),
            check().after(propagate_parent_transforms),
            check().after(sync_simple_transforms),
            step().before(TransformSystems::Propagate),
            step().before(mark_dirty_trees),
            step()
                .before(propagate_parent_transforms)
                .after(mark_dirty_trees),
        ),
    );
    (0..5).for_each(|_| game.update());
    assert_eq!(world_x(&game, child), 15.0);
}

#[test]
fn traffic_matches_a_tree_walk_from_prefabs_and_from_plain_entities() {
    for build in [Build::Prefabs, Build::Stock] {
        let mut game = Game::new();
        game.app.add_plugins(TrafficPlugin { build, scale: 0.04 });
        for _ in 0..7 {
            game.update();
            assert_eq!(assert_propagated(&mut game), 100 * (300 + 16 * 6) + 2);
        }
    }
}

#[test]
fn the_city_is_ten_levels_deep_and_matches_a_tree_walk() {
    let mut game = Game::new();
    game.app.add_plugins(CityPlugin {
        build: Build::Prefabs,
        scale: 0.04,
    });
    game.insert_resource(ButtonInput::<KeyCode>::default());
    game.insert_resource(ButtonInput::<MouseButton>::default());
    game.update();
    assert_propagated(&mut game);

    let shapes: Vec<Entity> = game
        .query_filtered::<Entity, (With<Transform>, Without<Children>)>()
        .iter(&game)
        .collect();
    assert_eq!(shapes.len(), 230_000 / 25);
    assert_eq!(
        shapes.iter().filter_map(|&shape| game.depth(shape)).max(),
        Some(9)
    );
}

#[test]
#[ignore = "steps through four billion ticks, which takes a release build"]
fn change_ticks_that_wrap() {
    let mut game = Game::eager();
    let chains = marked(&mut game, Storage::Ordered);
    let base = game.prefab(Health(1));
    let variant = game.prefab(IsA(base));
    let edited = game.add(IsA(base));
    game.set(edited, Health(7));
    // Only ticks tell whether a value without reflection has been written.
    let runner = game.prefab(Speed(1));
    let [untouched, written] = [(); 2].map(|()| game.add(IsA(runner)));
    game.get_mut::<Speed>(written).unwrap().0 = 7;
    for round in 0..20u8 {
        (0..u32::MAX / 16).for_each(|_| _ = game.increment_change_tick());
        game.set(chains[0][0], x(round.into()));
        assert_eq!(changed_in_next_frame(&mut game).len(), 3);
        assert_propagated(&mut game);
    }

    game.set(runner, Speed(2));
    game.refresh_instances(runner);
    let speeds = [untouched, written].map(|it| game.own(it));
    assert_eq!(speeds, [Some(Speed(2)), Some(Speed(7))]);

    game.set(base, Health(2));
    game.refresh_instances(base);
    let fresh = game.add(IsA(variant));
    assert_eq!(
        (game.own(edited), game.own(fresh)),
        (Some(Health(7)), Some(Health(2)))
    );
}

#[test]
fn a_child_follows_a_still_new_parent_while_all_its_neighbours_move() {
    let mut game = Game::with(GroupSettings::default().with_min_group_size(0));
    let still = game.add(x(100.0));
    let chains = marked_chains(&mut game, Storage::Ordered, 8);
    let [_, child, grandchild] = chains[0];
    game.set(child, ChildOf(still));
    chains.iter().for_each(|chain| game.set(chain[0], x(5.0)));
    game.update();

    assert_eq!(
        [child, grandchild].map(|entity| world_x(&game, entity)),
        [101.0, 102.0]
    );
}

#[test]
fn bevys_systems_may_be_added_a_second_time() {
    use bevy::transform::systems::*;
    let mut game = Game::new();
    let again = (
        mark_dirty_trees,
        propagate_parent_transforms,
        sync_simple_transforms,
    );
    game.app.add_systems(
        PostUpdate,
        again.chain().before(TransformSystems::Propagate),
    );
    game.app.add_systems(PostUpdate, again);
    let root = game.add(x(1.0));
    (0..100).for_each(|_| _ = game.add((x(2.0), ChildOf(root))));
    for frame in 0..10_u8 {
        game.set(root, x(frame.into()));
        game.update();
        assert_eq!(assert_propagated(&mut game), 101);
    }
}

#[test]
fn bevys_systems_are_replaced_in_the_schedule_of_a_physics_engine_too() {
    use bevy::{ecs::schedule::ScheduleLabel, transform::systems::*};

    #[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
    struct Step;

    let mut game = Game::new();
    let again = (
        mark_dirty_trees,
        propagate_parent_transforms,
        sync_simple_transforms,
    );
    game.app.add_systems(Step, again.chain());
    let root = game.add(x(1.0));
    (0..100).for_each(|_| _ = game.add((x(2.0), ChildOf(root))));
    game.update();
    for frame in 0..10_u8 {
        for step in 0..frame % 3 {
            game.set(root, x(f32::from(frame + step) + 0.5));
            game.add((x(3.0), ChildOf(root)));
            game.run_schedule(Step);
            assert!(assert_propagated(&mut game) > 101);
        }
        game.set(root, x(frame.into()));
        game.update();
        assert_propagated(&mut game);
    }
    let bevys = IntoSystem::into_system(propagate_parent_transforms).system_type();
    let mut systems = game
        .resource::<Schedules>()
        .get(Step)
        .unwrap()
        .systems()
        .unwrap();
    assert!(systems.all(|it| it.1.system_type() != bevys));
}
