//! Which parts fold, and what `unfold` and `fold` do.

use bevy::{ecs::entity_disabling::Disabled, log::Level, prelude::*};
use bevy_lineage::prelude::*;

use super::copying::{load, save};
use crate::{fixture::*, logs};

const WHOLE: &str = "door(knob) roof(chimney)";

fn at(x: f32, y: f32) -> (Transform, Visibility) {
    (Transform::from_xyz(x, y, 0.0), Visibility::default())
}

fn house(game: &mut Game) -> Entity {
    let house = game.prefab((Name::new("House"), Folded, Health(9), at(0.0, 0.0)));
    let door = game.child(house, "door", at(1.0, 0.0));
    game.child(door, "knob", at(0.25, 1.0));
    let roof = game.child(house, "roof", at(0.0, 3.0));
    game.child(roof, "chimney", (at(1.0, 1.0), Mesh3d::default()));
    house
}

fn with_house() -> (Game, Entity) {
    let mut game = Game::new();
    let house = house(&mut game);
    (game, house)
}

fn place_of(game: &Game, instance: Entity, path: &str) -> Option<Vec2> {
    Some(game.part_transform(instance, path)?.translation().xy())
}

#[derive(Component, Reflect, Clone)]
#[reflect(Component)]
struct Latch(#[entities] Entity);

#[derive(Component, Clone)]
struct UnreflectedLatch(#[entities] Entity);

#[test]
fn an_instance_is_its_root_alone() {
    let (mut game, house) = with_house();
    let before = game.entity_count();
    let mut all = game.spawn_instances(house, [(); 3]);
    all.push(game.add(IsA(house)));
    assert_eq!(game.entity_count(), before + 4);
    for instance in all {
        assert_eq!(game.own(instance), Some(Health(9)));
        assert_eq!(game.lookup(instance, "door"), None);
    }
    logs::assert_quiet();
}

#[test]
fn variants_and_mixins_fold_too() {
    let (mut game, house) = with_house();
    let manor = game.prefab(IsA(house));
    game.child(manor, "tower", at(5.0, 0.0));
    let garden = game.prefab(());
    game.child(garden, "tree", at(-4.0, 0.0));
    let instance = game.add((IsA(manor), Mixins(vec![garden])));
    game.update();
    assert_eq!(game.outline(instance), "");
    assert_eq!(
        place_of(&game, instance, "tree"),
        Some(Vec2::new(-4.0, 0.0))
    );
    game.entity_mut(instance).unfold();
    assert_eq!(game.children(instance).len(), 4);
}

#[test]
fn a_part_with_behaviour_stays_with_its_ancestors_and_explain_says_why() {
    let (mut game, house) = with_house();
    let knob = game.at(house, "door/knob");
    game.set(knob, Health(1));
    let instance = game.add(IsA(house));
    assert_eq!(game.outline(instance), "door(knob)");
    let explanation = game.explain(instance);
    for line in [
        "/House/door/knob stays, because it has `Health`",
        "/House/door stays, because /House/door/knob is below it",
    ] {
        assert!(explanation.contains(line), "{explanation}");
    }
}

#[test]
fn unfolded_shared_components_and_lights_keep_a_part() {
    let keepers: [fn(&mut EntityWorldMut); 4] = [
        |part| _ = part.insert(Unfolded),
        |part| _ = part.insert(Attack(1)),
        |part| _ = part.insert(PointLight::default()),
        |part| _ = part.insert(AutoOverride::<Mesh3d>::default()),
    ];
    for keep in keepers {
        let (mut game, house) = with_house();
        let chimney = game.at(house, "roof/chimney");
        keep(&mut game.entity_mut(chimney));
        let instance = game.add(IsA(house));
        assert_eq!(game.outline(instance), "roof(chimney)");
    }
}

#[test]
fn the_parts_below_one_that_stays_still_fold() {
    let (mut game, house) = with_house();
    let door = game.at(house, "door");
    game.set(door, Unfolded);
    let instance = game.add(IsA(house));
    assert_eq!(game.outline(instance), "door");
    let door = game.at(instance, "door");
    game.get_mut::<Transform>(door).unwrap().translation.x = 2.0;
    game.update();
    assert_eq!(
        place_of(&game, instance, "door/knob"),
        Some(Vec2::new(2.25, 1.0))
    );
    game.entity_mut(instance).unfold();
    assert_eq!(
        (game.outline(instance).as_str(), game.at(instance, "door")),
        (WHOLE, door)
    );
    game.entity_mut(instance).fold();
    assert_eq!(game.outline(instance), "door");
    assert_eq!(game.get::<Transform>(door).unwrap().translation.x, 2.0);
    logs::assert_quiet();
}

#[test]
fn a_part_that_a_component_refers_to_stays() {
    let (mut game, house) = with_house();
    let (knob, roof) = (game.at(house, "door/knob"), game.at(house, "roof"));
    game.set(house, (Latch(knob), UnreflectedLatch(roof)));
    let instance = game.add(IsA(house));
    assert_eq!(game.outline(instance), "door(knob) roof");
    assert_eq!(
        game.get::<Latch>(instance).unwrap().0,
        game.at(instance, "door/knob")
    );
    assert_eq!(
        game.get::<UnreflectedLatch>(instance).unwrap().0,
        game.at(instance, "roof")
    );
    assert!(
        game.explain(instance)
            .contains("`Latch` of /House refers to it")
    );
}

#[test]
fn part_transform_is_the_same_folded_and_unfolded_and_in_a_system() {
    let (mut game, house) = with_house();
    let place = Transform::from_xyz(10.0, 0.0, 0.0).with_scale(Vec3::splat(2.0));
    let [folded, unfolded] = [(); 2].map(|()| game.add((IsA(house), place)));
    game.entity_mut(unfolded).unfold();
    game.update();
    for instance in [folded, unfolded] {
        assert_eq!(
            place_of(&game, instance, "roof/chimney"),
            Some(Vec2::new(12.0, 8.0))
        );
        assert_eq!(place_of(&game, instance, "roof/attic"), None);
        let in_system = game.run(move |parts: PartTransforms, _: Query<&mut Transform>| {
            parts.part_transform(instance, "roof/chimney")
        });
        assert_eq!(in_system, game.part_transform(instance, "roof/chimney"));
    }
}

#[test]
fn unfolding_gives_the_parts_in_their_places_at_once() {
    let (mut game, house) = with_house();
    let instance = game.add((IsA(house), Transform::from_xyz(10.0, 0.0, 0.0)));
    game.update();
    game.run(move |mut commands: Commands| _ = commands.entity(instance).unfold());
    assert_eq!(game.outline(instance), WHOLE);
    let knob = game.own::<GlobalTransform>(game.at(instance, "door/knob"));
    assert_eq!(knob.unwrap().translation(), Vec3::new(11.25, 1.0, 0.0));
    game.update();
    assert_propagated(&mut game);
    assert_sound(&mut game);
}

#[test]
fn folding_takes_the_parts_back_and_twice_does_nothing() {
    let (mut game, house) = with_house();
    let instance = game.add(IsA(house));
    game.update();
    let before = game.entity_count();
    game.entity_mut(instance).unfold().unfold();
    game.update();
    game.entity_mut(instance).fold().fold();
    assert_eq!(
        (game.outline(instance).as_str(), game.entity_count()),
        ("", before)
    );
    logs::assert_quiet();
}

#[test]
fn an_instance_can_be_spawned_unfolded() {
    let (mut game, house) = with_house();
    let mut all = game.spawn_instances(house, [Unfolded; 2]);
    all.push(game.add((IsA(house), Unfolded)));
    for instance in all {
        assert_eq!(game.outline(instance), WHOLE);
        game.entity_mut(instance).fold();
        assert_eq!(game.outline(instance), "");
    }
}

#[test]
fn folding_says_what_it_would_lose_and_does_nothing() {
    let changes: [(fn(&mut Game, Entity), &str); 6] = [
        (
            |game, knob| {
                let door = game.parent(knob).unwrap();
                let house = game.parent(door).unwrap();
                game.set(door, ChildOf(house));
            },
            "lost its part /House/door",
        ),
        (|game, knob| game.set(knob, Health(1)), "its own `Health`"),
        (
            |game, knob| game.unset::<Visibility>(knob),
            "lost its `Visibility`",
        ),
        (
            |game, knob| _ = game.child(knob, "key", ()),
            "key has been attached",
        ),
        (
            |game, knob| _ = game.despawn(knob),
            "lost its part /House/door/knob",
        ),
        (
            |game, knob| game.unset::<ChildOf>(knob),
            "lost its part /House/door/knob",
        ),
    ];
    for (change, words) in changes {
        let (mut game, house) = with_house();
        let instance = game.add((IsA(house), Unfolded));
        game.update();
        let knob = game.at(instance, "door/knob");
        change(&mut game, knob);
        let before = game.outline(instance);
        game.entity_mut(instance).fold();
        logs::assert_error(&["is not folded", words]);
        assert_eq!(game.outline(instance), before);
    }
}

#[test]
fn a_child_of_the_root_survives_folding() {
    let (mut game, house) = with_house();
    let instance = game.add(IsA(house));
    game.child(instance, "flag", ());
    game.entity_mut(instance).unfold().fold();
    assert_eq!(game.outline(instance), "flag");
    logs::assert_quiet();
}

#[test]
fn folding_what_is_no_instance_of_a_folded_prefab_is_an_error() {
    let (mut game, house) = with_house();
    let plain = game.add(());
    game.entity_mut(plain).fold();
    logs::assert_error(&["no instance of a `Folded` prefab"]);
    game.entity_mut(house).unfold();
    logs::assert_error(&["it is a prefab"]);
}

#[test]
fn a_nested_folded_prefab_unfolds_a_level_at_a_time() {
    let (mut game, house) = with_house();
    let street = game.prefab((Folded, at(0.0, 0.0)));
    game.child(street, "first", (IsA(house), at(10.0, 0.0)));
    game.child(street, "second", (IsA(house), at(20.0, 0.0)));
    let instance = game.add(IsA(street));
    game.update();
    assert_eq!(
        place_of(&game, instance, "second/roof"),
        Some(Vec2::new(20.0, 3.0))
    );

    // The houses have `Health`, so they are entities from the start.
    assert_eq!(game.outline(instance), "first second");
    game.entity_mut(instance).unfold();
    let second = game.at(instance, "second");
    game.entity_mut(second).unfold();
    assert_eq!(game.outline(instance), format!("first second({WHOLE})"));
    game.refresh_instances(street);
    assert_eq!(game.outline(instance), format!("first second({WHOLE})"));
    game.entity_mut(second).fold();
    assert_eq!(game.outline(instance), "first second");
    logs::assert_quiet();
}

#[test]
fn a_prefab_of_more_parts_than_memory_holds_is_one_entity() {
    let mut game = Game::new();
    let mut prefab = game.prefab((Folded, at(0.0, 0.0)));
    for _ in 0..40 {
        let inner = std::mem::replace(&mut prefab, game.prefab((Folded, at(0.0, 0.0))));
        game.child(prefab, "left", (IsA(inner), at(-1.0, 0.0)));
        game.child(prefab, "right", (IsA(inner), at(1.0, 0.0)));
    }
    let instance = game.add(IsA(prefab));
    game.update();
    let path = ["right"; 40].join("/");
    assert_eq!(place_of(&game, instance, &path), Some(Vec2::new(40.0, 0.0)));
    game.entity_mut(instance).unfold();
    assert_eq!(game.outline(instance), "left right");
    logs::assert_quiet();
}

#[test]
fn a_refresh_gives_an_entity_to_a_part_that_has_come_to_need_one() {
    let (mut game, house) = with_house();
    let instance = game.add(IsA(house));
    let roof = game.at(house, "roof");
    game.set(roof, Health(3));
    game.refresh_instances(house);
    assert_eq!(game.own(game.at(instance, "roof")), Some(Health(3)));
    game.unset::<Health>(roof);
    game.refresh_instances(house);
    assert_eq!(game.outline(instance), "");
}

#[test]
fn a_prefab_that_turns_folded_spares_the_instances_that_differ() {
    let (mut game, house) = with_house();
    game.unset::<Folded>(house);
    let [plain, changed] = [(); 2].map(|()| game.add(IsA(house)));
    game.update();
    let door = game.at(changed, "door");
    game.set(door, Health(1));
    game.set(house, Folded);
    game.refresh_instances(house);
    assert_eq!([plain, changed].map(|it| game.outline(it)), ["", WHOLE]);
    game.unset::<Folded>(house);
    game.refresh_instances(house);
    assert_eq!([plain, changed].map(|it| game.outline(it)), [WHOLE; 2]);
    assert_eq!(game.own(door), Some(Health(1)));
}

#[test]
fn rebasing_goes_between_folded_and_plain_prefabs() {
    let (mut game, house) = with_house();
    let shed = game.prefab(at(0.0, 0.0));
    game.child(shed, "door", at(2.0, 0.0));
    let instance = game.add(IsA(house));
    game.set(instance, IsA(shed));
    assert_eq!(game.outline(instance), "door");
    game.set(instance, IsA(house));
    game.update();
    assert_eq!(game.outline(instance), "");
    assert_eq!(place_of(&game, instance, "door"), Some(Vec2::X));
    logs::assert_quiet();
}

#[test]
fn a_clone_is_folded_or_unfolded_as_its_original() {
    let (mut game, house) = with_house();
    let (folded, unfolded) = (game.add(IsA(house)), game.add((IsA(house), Unfolded)));
    for (original, outline) in [(folded, ""), (unfolded, WHOLE)] {
        let clone = (game.entity_mut(original)).clone_and_spawn_with_opt_out(|cloner| {
            cloner.linked_cloning(true);
        });
        game.update();
        assert_eq!(game.outline(clone), outline);
        assert_eq!(place_of(&game, clone, "door"), Some(Vec2::X));
    }
    logs::assert_quiet();
}

#[test]
fn a_saved_instance_loads_folded_or_unfolded_as_it_was() {
    let (mut game, house) = with_house();
    let chimney = game.at(house, "roof/chimney");
    game.unset::<Mesh3d>(chimney);
    let calm = game.add((IsA(house), Name::new("calm")));
    let hit = game.add((IsA(house), Name::new("hit"), Unfolded));
    let door = game.at(hit, "door");
    game.set(door, Health(1));
    let saved = save(&game, &[calm, hit]);

    let (mut game, house) = with_house();
    load(&mut game, &saved);
    let mut instances = game.instances_of(house);
    instances.sort_by_key(|&it| game.own::<Name>(it));
    let [calm, hit] = instances[..] else {
        panic!("{instances:?}");
    };
    assert_eq!([calm, hit].map(|it| game.outline(it)), ["", WHOLE]);
    assert_eq!(place_of(&game, calm, "door"), Some(Vec2::X));
    assert_eq!(game.own(game.at(hit, "door")), Some(Health(1)));
    assert_eq!(logs::take(Level::ERROR), [""; 0]);
}

#[test]
fn a_disabled_tree_gets_disabled_parts_from_its_first_prefab() {
    let (mut game, house) = with_house();
    let instance = game.spawn(Unfolded).disable_tree().insert(IsA(house)).id();
    let knob = game.at(instance, "door/knob");
    assert!(game.get::<Disabled>(knob).is_some());
    game.entity_mut(instance).enable_tree();
    assert!(game.get::<Disabled>(knob).is_none());
}

#[test]
fn the_parts_of_a_disabled_instance_are_disabled_when_it_unfolds() {
    let (mut game, house) = with_house();
    let instance = game.add(IsA(house));
    game.entity_mut(instance).disable_tree().unfold();
    let knob = game.at(instance, "door/knob");
    assert!(game.get::<Disabled>(knob).is_some());
    game.entity_mut(instance).enable_tree();
    assert!(game.get::<Disabled>(knob).is_none());
    game.entity_mut(instance).disable_tree().fold();
    assert_eq!(game.outline(instance), "");
}

#[test]
fn an_instance_whose_prefab_goes_keeps_its_parts_as_entities() {
    let (mut game, house) = with_house();
    let instance = game.add(IsA(house));
    game.despawn(house);
    game.update();
    assert_eq!(game.outline(instance), WHOLE);
    assert!(
        game.get::<Mesh3d>(game.at(instance, "roof/chimney"))
            .is_some()
    );
    assert_propagated(&mut game);
}

#[test]
fn streamed_instances_come_folded() {
    let (mut game, house) = with_house();
    game.commands().stream_instances(house, vec![Health(1); 20]);
    game.flush();
    while game.instances_of(house).len() < 20 {
        game.update();
    }
    assert_eq!(game.query::<&IsA>().iter(&game).len(), 20);
}

#[test]
fn a_part_is_found_by_its_name_at_any_depth_folded_or_not() {
    let mut game = Game::new();
    let prefab = game.prefab((Folded, at(0.0, 0.0)));
    let arm = game.child(prefab, "arm", (at(1.0, 0.0), Unfolded));
    let joint = game.add((ChildOf(arm), at(0.0, 2.0)));
    let hand = game.child(joint, "hand", at(4.0, 0.0));
    game.child(hand, "ring", at(0.0, 8.0));
    for instance in [
        game.add((IsA(prefab), at(16.0, 0.0))),
        game.add((IsA(prefab), at(16.0, 0.0), Unfolded)),
    ] {
        game.update();
        for (path, expected) in [
            ("**/arm", Some(Vec3::new(17.0, 0.0, 0.0))),
            ("**/hand", Some(Vec3::new(21.0, 2.0, 0.0))),
            ("arm/**/hand/ring", Some(Vec3::new(21.0, 10.0, 0.0))),
            ("**/foot", None),
        ] {
            let place = game.part_transform(instance, path);
            assert_eq!(place.map(|it| it.translation()), expected, "{path}");
            let read = move |parts: PartTransforms| parts.part_transform(instance, path);
            assert_eq!(game.run(read), place);
        }
    }
}

#[test]
fn unfolding_takes_no_part_from_another_instance() {
    let mut game = Game::new();
    let plain = game.prefab(Transform::default());
    let arm = game.child(plain, "arm", Health(1));
    game.child(arm, "ring", Transform::default());
    game.child(plain, "hat", Transform::default());
    let folded = game.prefab((IsA(plain), Folded));
    let [giver, taker] = [plain, folded].map(|it| game.add(IsA(it)));
    let (hand, loot) = (game.at(taker, "arm"), game.children(giver));
    game.entity_mut(hand).add_children(&loot);
    game.entity_mut(taker).unfold();
    assert_eq!(game.outline(taker), "arm(ring arm(ring) hat) hat");
}
