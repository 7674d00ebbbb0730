//! Parts that are entities only near an `UnfoldRadius`.

use std::time::Duration;

use bevy::{ecs::entity_disabling::Disabled, log::Level, prelude::*, time::TimeUpdateStrategy};
use bevy_lineage::prelude::*;

use crate::{
    files::project::Aim,
    fixture::*,
    instancing::{next_frame, rendering},
    logs,
};

/// As a physics engine's, it is not reflected.
#[derive(Component, Clone)]
#[require(Bounds)]
struct Collider(f32);

#[derive(Component, Reflect, Clone, Default)]
#[reflect(Component)]
struct Bounds(f32);

/// The engine's key for a collider, which means nothing for a later one.
#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component)]
struct Key(u32);

#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component)]
struct Locked;

fn register(
    mut new: Query<(Entity, &mut Collider, &mut Bounds), Without<Key>>,
    mut next: Local<u32>,
    mut commands: Commands,
) {
    for (entity, mut collider, mut bounds) in &mut new {
        (collider.0, bounds.0, *next) = (2.0, 2.0, *next + 1);
        commands.entity(entity).insert(Key(*next));
    }
}

struct Wood {
    game: Game,
    /// Its part `trunk` comes and goes, with `knot` below it.
    tree: Entity,
    player: Entity,
}

impl Wood {
    fn new() -> Self {
        Self::of(Game::new())
    }

    fn of(mut game: Game) -> Self {
        let unhurried = StreamingSettings::default().with_time_per_frame(Duration::MAX);
        (game
            .app
            .insert_resource(unhurried)
            .add_systems(FixedUpdate, register))
        .insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(7)));
        let place = (at(0.0), Visibility::default());
        let tree = game.prefab((Name::new("Tree"), Folded, place));
        let trunk = game.child(
            tree,
            "trunk",
            (UnfoldedNearby, Collider(1.0), Health(9), place),
        );
        game.child(trunk, "knot", (Health(1), place));
        game.child(tree, "crown", place);
        let player = game.add((UnfoldRadius(10.0), at(0.0)));
        Self { game, tree, player }
    }

    fn plant(&mut self, x: f32) -> Entity {
        self.game.add((IsA(self.tree), at(x)))
    }

    fn walk_to(&mut self, x: f32) {
        self.game.set(self.player, at(x));
        (0..6).for_each(|_| self.game.update());
    }

    /// The x of each trunk that is an entity.
    fn trunks(&mut self) -> Vec<f32> {
        let mut trunks = self
            .game
            .query_filtered::<&GlobalTransform, With<Collider>>();
        let mut places = Vec::from_iter(trunks.iter(&self.game).map(|it| it.translation().x));
        places.sort_by(f32::total_cmp);
        places
    }
}

fn at(x: f32) -> Transform {
    Transform::from_xyz(x, 0.0, 0.0)
}

#[test]
fn a_part_is_an_entity_only_near_a_radius_and_leaves_nothing_behind() {
    let mut wood = Wood::new();
    let trees = [0.0, 9.0, 11.0, 500.0].map(|x| wood.plant(x));
    wood.walk_to(0.0);
    assert_eq!(wood.trunks(), [0.0, 9.0]);
    assert_eq!(
        trees.map(|it| wood.game.outline(it)),
        ["trunk(knot)", "trunk(knot)", "", ""]
    );
    let unvisited = wood.game.instances_to_ron(&[trees[3]]).unwrap();
    let near = wood.game.instances_to_ron(&trees[..2]).unwrap();

    wood.walk_to(505.0);
    assert_eq!(wood.trunks(), [500.0]);
    assert_eq!(wood.game.instances_to_ron(&trees[..2]).unwrap(), near);
    assert_eq!(wood.game.instances_to_ron(&[trees[3]]).unwrap(), unvisited);
    wood.game.despawn(wood.player);
    wood.game.update();
    assert_eq!(wood.trunks(), [0.0; 0]);
    logs::assert_quiet();
}

#[test]
fn a_part_does_not_flicker_at_the_edge() {
    let mut wood = Wood::new();
    let tree = wood.plant(10.0);
    wood.walk_to(0.5);
    let trunk = wood.game.at(tree, "trunk");
    for x in [-1.0, 0.5, -2.0, 0.5] {
        wood.walk_to(x);
        assert_eq!(wood.game.lookup(tree, "trunk"), Some(trunk));
    }
}

#[test]
fn instances_that_move_come_or_are_disabled_are_followed() {
    let mut wood = Wood::new();
    let [moving, sleeping, doomed] = [300.0, 1.0, 2.0].map(|x| wood.plant(x));
    wood.game.set(sleeping, Disabled);
    wood.game.add((IsA(wood.tree), Preview));
    wood.game.add((UnfoldRadius(2000.0), at(5000.0)));
    wood.plant(3001.0);
    wood.walk_to(0.0);
    assert_eq!(wood.trunks(), [2.0, 3001.0]);

    wood.game.set(moving, at(3.0));
    wood.game.despawn(doomed);
    wood.game.unset::<Disabled>(sleeping);
    wood.plant(4.0);
    wood.walk_to(0.0);
    assert_eq!(wood.trunks(), [1.0, 3.0, 4.0, 3001.0]);
    wood.game.set(moving, at(-300.0));
    wood.walk_to(0.0);
    assert_eq!(wood.trunks(), [1.0, 4.0, 3001.0]);
}

#[test]
fn parts_come_nearest_first_within_the_budget() {
    let mut wood = Wood::new();
    let budget = |it| StreamingSettings::default().with_time_per_frame(it);
    _ = [5.0, -1.0, 8.0, 3.0].map(|x| wood.plant(x));
    wood.game.insert_resource(budget(Duration::ZERO));
    wood.walk_to(0.0);
    assert_eq!(wood.trunks(), [0.0; 0]);
    wood.game.insert_resource(budget(Duration::from_nanos(1)));
    (0..3).for_each(|_| wood.game.update());
    assert_eq!(wood.trunks(), [-1.0, 3.0, 5.0]);
}

#[test]
fn what_the_game_has_changed_is_kept_and_saved_while_the_part_is_away() {
    let mut wood = Wood::new();
    let tree = wood.plant(0.0);
    while wood.trunks().is_empty() {
        wood.game.update();
    }
    let (trunk, knot) = (
        wood.game.at(tree, "trunk"),
        wood.game.at(tree, "trunk/knot"),
    );
    wood.game.get_mut::<Health>(trunk).unwrap().0 = 4;
    wood.game.set(knot, (Locked, at(0.5)));
    wood.walk_to(0.0);
    let first_key = wood.game.own::<Key>(trunk).unwrap();

    wood.walk_to(100.0);
    assert_eq!(wood.game.outline(tree), "");
    assert_eq!(wood.game.get_at(tree, "trunk"), Some(&Health(4)));
    let text = wood.game.instances_to_ron(&[tree]).unwrap();
    assert!(!text.contains("Key") && !text.contains("Bounds"), "{text}");
    let loaded = wood.game.instances_from_ron(&text).unwrap()[0];
    assert_eq!(wood.game.outline(loaded), "");

    for _ in 0..2 {
        wood.walk_to(0.0);
        for tree in [tree, loaded] {
            let (trunk, knot) = (
                wood.game.at(tree, "trunk"),
                wood.game.at(tree, "trunk/knot"),
            );
            assert_eq!(wood.game.own(trunk), Some(Health(4)));
            assert_eq!(
                (wood.game.own(knot), wood.game.own(knot)),
                (Some(Locked), Some(at(0.5)))
            );
            assert_ne!(wood.game.own::<Key>(trunk).unwrap(), first_key);
        }
        wood.walk_to(100.0);
        assert_eq!(wood.trunks(), [0.0; 0]);
    }
    logs::assert_quiet();
}

#[test]
fn a_change_of_a_far_part_becomes_an_override() {
    let mut wood = Wood::new();
    let tree = wood.plant(100.0);
    wood.game.entity_mut(tree).insert_at("trunk/knot", Locked);
    wood.walk_to(0.0);
    assert_eq!(
        (
            wood.game.outline(tree),
            wood.game.get_at(tree, "trunk/knot")
        ),
        ("".into(), Some(&Locked))
    );
    wood.game.entity_mut(tree).revert_at::<Locked>("trunk/knot");
    assert_eq!(wood.game.get_at::<Locked>(tree, "trunk/knot"), None);
}

#[test]
fn a_part_stays_while_no_override_could_hold_its_change() {
    let changes: [fn(&mut Game, Entity); 4] = [
        |game, trunk| game.set(trunk, Speed(1)),
        |game, trunk| game.set(trunk, Aim(trunk)),
        |game, trunk| game.unset::<Health>(trunk),
        |game, trunk| _ = game.add(ChildOf(trunk)),
    ];
    let mut wood = Wood::new();
    let trees = [0.0, 1.0, 2.0, 3.0].map(|x| wood.plant(x));
    wood.walk_to(0.0);
    let trunks = trees.map(|it| wood.game.at(it, "trunk"));
    (changes.iter().zip(trunks)).for_each(|(change, it)| change(&mut wood.game, it));
    wood.walk_to(100.0);
    assert_eq!(wood.trunks(), [0.0, 1.0, 2.0, 3.0]);
    assert!(
        wood.game
            .audit()
            .contains("cannot fold when it is far:\n  4 of")
    );

    wood.game.unset::<Speed>(trunks[0]);
    (0..6).for_each(|_| wood.walk_to(100.0));
    assert_eq!(wood.trunks(), [1.0, 2.0, 3.0]);
}

#[test]
fn a_child_that_an_observer_gives_each_new_part_goes_with_it() {
    let mut wood = Wood::new();
    wood.game
        .add_observer(|new: On<Add, Collider>, mut commands: Commands| {
            commands.spawn((Note(1), ChildOf(new.entity)));
        });
    let tree = wood.plant(0.0);
    wood.walk_to(0.0);
    assert_eq!(wood.game.query::<&Note>().iter(&wood.game).count(), 1);
    wood.walk_to(100.0);
    assert_eq!(
        (
            wood.game.children(tree),
            wood.game.query::<&Note>().iter(&wood.game).count()
        ),
        (vec![], 0)
    );
}

#[test]
fn in_a_folded_forest_each_tree_is_near_by_itself_and_a_felled_one_stays_away() {
    let mut wood = Wood::new();
    let [grove, forest] =
        ["Grove", "Forest"].map(|it| wood.game.prefab((Name::new(it), Folded, at(0.0))));
    for (name, x) in [("west", 0.0), ("east", 20.0)] {
        wood.game.child(grove, name, (IsA(wood.tree), at(x)));
    }
    for (name, x) in [("first", 0.0), ("second", 100.0), ("third", 200.0)] {
        wood.game.child(forest, name, (IsA(grove), at(x)));
    }
    let instance = wood
        .game
        .add((IsA(forest), at(1000.0).with_scale(Vec3::splat(2.0))));
    wood.walk_to(1240.0);
    assert_eq!(wood.game.outline(instance), "second(east(trunk(knot)))");
    let felled = wood.game.at(instance, "second/east/trunk");
    wood.game.despawn(felled);

    wood.game.entity_mut(instance).insert_at("third", at(900.0));
    for (x, trunks) in [
        (1200.0, vec![1200.0]),
        (1240.0, vec![]),
        (1400.0, vec![]),
        (2840.0, vec![2840.0]),
    ] {
        wood.walk_to(x);
        assert_eq!(wood.trunks(), trunks);
    }
    assert_eq!(
        wood.game.outline(instance),
        "second(east) third(east(trunk(knot)))"
    );
    logs::assert_quiet();
}

#[test]
fn a_reference_into_a_part_keeps_it_at_any_distance() {
    let mut wood = Wood::new();
    wood.game
        .set(wood.tree, Aim(wood.game.at(wood.tree, "trunk/knot")));
    let tree = wood.plant(100.0);
    wood.walk_to(0.0);
    assert_eq!(
        wood.game.own::<Aim>(tree).unwrap().0,
        wood.game.at(tree, "trunk/knot")
    );
}

#[test]
fn a_prefab_that_gains_or_loses_the_marker_is_followed_at_a_refresh() {
    let mut wood = Wood::new();
    let trunk = wood.game.at(wood.tree, "trunk");
    _ = [0.0, 100.0].map(|x| wood.plant(x));
    wood.walk_to(0.0);
    wood.game.unset::<UnfoldedNearby>(trunk);
    wood.game.refresh_instances(wood.tree);
    wood.walk_to(-100.0);
    assert_eq!(wood.trunks(), [0.0, 100.0]);

    let crown = wood.game.at(wood.tree, "crown");
    wood.game.set(crown, (UnfoldedNearby, Speed(1)));
    wood.game.refresh_instances(wood.tree);
    wood.walk_to(100.0);
    assert_eq!(wood.game.query::<&Speed>().iter(&wood.game).count(), 1);
}

#[test]
fn a_lamp_is_drawn_at_any_distance_and_shines_only_nearby() {
    let mut wood = Wood::of(rendering(|_| {}));
    let game = &mut wood.game;
    game.add((Camera3d::default(), Transform::from_xyz(0.0, 0.0, 500.0)));
    let (mesh, paint) = (
        game.add_asset(Mesh::from(Cuboid::default())),
        game.add_asset::<StandardMaterial>(Color::WHITE),
    );
    let light = PointLight {
        shadow_maps_enabled: true,
        ..default()
    };
    game.child(
        wood.tree,
        "lamp",
        (UnfoldedNearby, light, Mesh3d(mesh), MeshMaterial3d(paint)),
    );
    let trees = [0.0, 100.0].map(|x| wood.plant(x));
    let text = wood.game.instances_to_ron(&trees).unwrap();
    for (x, lights) in [(0.0, 1), (50.0, 0), (100.0, 1), (50.0, 0)] {
        wood.game.set(wood.player, at(x));
        (0..6).for_each(|_| assert_eq!(next_frame(&mut wood.game).instances, 2));
        assert_eq!(
            wood.game.query::<&PointLight>().iter(&wood.game).count(),
            lights
        );
    }
    assert_eq!(wood.game.instances_to_ron(&trees).unwrap(), text);
}

#[test]
fn a_marker_that_can_do_nothing_gets_a_warning() {
    let mut wood = Wood::new();
    wood.game.unset::<Folded>(wood.tree);
    wood.plant(100.0);
    logs::assert_one(Level::WARN, &["trunk", "`UnfoldedNearby`", "`Folded`"]);
}

#[test]
fn parts_leave_an_instance_that_is_an_entity_within_another() {
    for is_folded in [false, true] {
        let mut wood = Wood::new();
        let level = wood.game.prefab((at(0.0), Visibility::default()));
        wood.game.child(level, "oak", (IsA(wood.tree), at(3.0)));
        if is_folded {
            wood.game.set(level, Folded);
        }
        let level = wood.game.add(IsA(level));
        wood.game.entity_mut(level).unfold();
        for (x, outline) in [
            (0.0, "oak(trunk(knot))"),
            (99.0, "oak"),
            (0.0, "oak(trunk(knot))"),
        ] {
            wood.walk_to(x);
            assert_eq!(wood.game.outline(level), outline);
        }
    }
}

#[test]
fn what_the_game_hangs_below_an_observers_child_keeps_the_part() {
    let mut wood = Wood::new();
    wood.game
        .add_observer(|it: On<Add, Collider>, mut commands: Commands| {
            commands.entity(it.entity).with_child(Name::new("sparks"));
        });
    let tree = wood.plant(0.0);
    wood.walk_to(0.0);
    let sparks = wood.game.at(tree, "trunk/sparks");
    let loot = wood.game.child(sparks, "loot", ());
    wood.walk_to(99.0);
    assert!(wood.game.exists(loot));
    wood.game.despawn(loot);
    (0..40).for_each(|_| wood.game.update());
    assert_eq!(wood.game.outline(tree), "");
}

#[test]
fn what_a_crate_works_out_is_neither_inherited_nor_kept_nor_saved() {
    let mut wood = Wood::new();
    wood.game
        .app
        .worked_out_by("lineage", &["Bounds", "Locked"]);
    let crown = wood.game.at(wood.tree, "crown");
    wood.game.set(crown, Locked);
    let tree = wood.plant(0.0);
    wood.walk_to(0.0);
    (0..20).for_each(|_| wood.game.update());
    let trunk = wood.game.at(tree, "trunk");
    wood.game.set(trunk, Bounds(77.0));
    wood.game.set(tree, Locked);
    let text = wood.game.instances_to_ron(&[tree]).unwrap();
    assert!(
        !text.contains("Bounds") && !text.contains("Locked"),
        "{text}"
    );
    wood.walk_to(99.0);
    assert_eq!(wood.game.outline(tree), "");
    assert!(
        wood.game
            .get_at::<Bounds>(tree, "trunk")
            .is_none_or(|it| it.0 != 77.0)
    );
}
