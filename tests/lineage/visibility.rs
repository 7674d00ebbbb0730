//! The visibility systems that take the place of Bevy's, against a plain walk.

use bevy::{
    camera::visibility::{NoCpuCulling, VisibilityPlugin, VisibilitySystems},
    mesh::MeshPlugin,
    prelude::*,
};
use bevy_lineage::prelude::*;
use proptest::prelude::*;

use crate::{allocations, fixture::*};

const ENTITIES: usize = 70;

/// It makes Bevy's queries go row by row.
#[derive(Component)]
#[component(storage = "SparseSet")]
struct Asleep;

fn game(with_sparse_disabling: bool) -> Game {
    let mut app = App::new();
    if with_sparse_disabling {
        app.world_mut().register_disabling_component::<Asleep>();
    }
    app.add_plugins((
        MinimalPlugins,
        AssetPlugin::default(),
        MeshPlugin,
        VisibilityPlugin,
        LineagePlugins,
    ));
    Game { app }
}

fn is_shown(game: &Game, entity: Entity) -> bool {
    match game.own(entity).unwrap() {
        Visibility::Inherited => game
            .parent(entity)
            .is_none_or(|parent| is_shown(game, parent)),
        own => own == Visibility::Visible,
    }
}

#[test]
fn both_of_bevys_scans_are_replaced() {
    let mut game = game(false);
    game.update();
    let schedule = game.resource::<Schedules>().get(PostUpdate).unwrap();
    let names: Vec<String> = schedule
        .systems()
        .unwrap()
        .map(|(_, system)| system.name().to_string())
        .collect();
    let count = |part| names.iter().filter(|name| name.contains(part)).count();
    assert_eq!(
        [
            "visibility_propagate_system",
            "gpu_culling",
            "reset_view_visibility",
            "::compat::visibility"
        ]
        .map(count),
        [0, 0, 1, 2]
    );
}

#[test]
fn moves_while_propagation_is_held_back_count_afterwards_and_take_no_more_memory() {
    #[derive(Resource)]
    struct Running;

    let mut game = game(false);
    let set = VisibilitySystems::VisibilityPropagate;
    game.app
        .configure_sets(PostUpdate, set.run_if(resource_exists::<Running>));
    let [shown, hidden] = [Visibility::Visible, Visibility::Hidden].map(|own| game.add(own));
    let [early, restless] = [(); 2].map(|()| game.add((Visibility::Inherited, ChildOf(shown))));
    game.insert_resource(Running);
    game.update();

    game.remove_resource::<Running>();
    game.set(early, ChildOf(hidden));
    let mut held = Vec::new();
    for _ in 0..40 {
        [shown, hidden]
            .repeat(500)
            .into_iter()
            .for_each(|parent| game.set(restless, ChildOf(parent)));
        game.update();
        held.push(allocations::held());
    }
    assert!(held[39] - held[9] < 50_000, "{held:?}");
    game.insert_resource(Running);
    game.update();
    assert_eq!(
        [early, restless].map(|entity| game.own(entity)),
        [Some(InheritedVisibility::HIDDEN); 2]
    );
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn visibility_is_that_of_a_plain_walk(
        sparse: bool,
        frames in prop::collection::vec(prop::collection::vec((0..8, 0..ENTITIES, 0..ENTITIES), 0..30), 1..10),
    ) {
        let mut game = game(sparse);
        let all: Vec<Entity> = (0..ENTITIES).map(|_| game.add(Visibility::Inherited)).collect();
        for edits in frames {
            for (kind, a, b) in edits {
                let (entity, above) = (all[a.max(b)], all[a.min(b)]);
                match kind {
                    0 => game.set(above, Visibility::Hidden),
                    1 => game.set(entity, Visibility::Visible),
                    2 => *game.get_mut(above).unwrap() = Visibility::Inherited,
                    3 => game.unset::<ChildOf>(entity),
                    4 => game.set(entity, NoCpuCulling),
                    _ if a != b => game.set(entity, ChildOf(above)),
                    _ => {}
                }
            }
            game.update();
            for &entity in &all {
                let (shown, unculled) = (is_shown(&game, entity), game.entity(entity).contains::<NoCpuCulling>());
                prop_assert_eq!(game.own::<InheritedVisibility>(entity).unwrap().get(), shown);
                prop_assert_eq!(game.own::<ViewVisibility>(entity).unwrap().get(), shown && unculled);
            }
        }
    }
}

#[test]
fn what_was_made_or_shown_in_a_disabled_tree_is_visible_when_that_is_enabled() {
    let mut game = game(false);
    let prefab = game.prefab(Visibility::default());
    game.child(prefab, "old", Visibility::Hidden);
    let root = game.add(IsA(prefab));
    game.update();
    game.entity_mut(root).disable_tree();
    game.child(prefab, "new", Visibility::default());
    game.refresh_instances(prefab);
    let parts = game.children(root);
    game.set(parts[0], Visibility::Inherited);
    parts.iter().for_each(|&it| game.set(it, NoCpuCulling));
    game.update();
    game.entity_mut(root).enable_tree();
    game.update();
    for part in parts {
        assert_eq!(game.own(part), Some(InheritedVisibility::VISIBLE));
        assert!(game.get::<ViewVisibility>(part).unwrap().get());
    }
}
