//! Cloning instances, and saving and loading them.

use bevy::{
    ecs::entity::EntityHashMap,
    log::Level,
    prelude::*,
    world_serialization::{DynamicWorldBuilder, serde::WorldDeserializer},
};
use bevy_lineage::{hierarchy::internal::subtree, prelude::*};
use serde::de::DeserializeSeed;

use super::spawning::{Ready, watch_ready};
use crate::{fixture::*, logs};

const OUTLINE: &str = "arm(hand) _";

fn warrior(game: &mut Game) -> Entity {
    let prefab = game.prefab((Name::new("Warrior"), Health(1), Attack(2)));
    let arm = game.child(prefab, "arm", (Health(3), Attack(4)));
    game.child(arm, "hand", ());
    game.add((Attack(5), ChildOf(prefab)));
    prefab
}

/// Asserts that `instance` has one set of parts, shares, and follows a refresh except in its arm.
#[track_caller]
fn assert_live(game: &mut Game, instance: Entity, prefab: Entity) {
    assert_eq!(game.outline(instance), OUTLINE);
    let (parts, arm) = (game.children(instance), game.at(prefab, "arm"));
    game.set(prefab, (Health(10), Attack(20)));
    game.set(arm, (Health(30), Attack(40)));
    assert_eq!(
        [instance, parts[0], parts[1]].map(|entity| game.seen::<Attack>(entity).unwrap().0),
        [20, 40, 5]
    );

    game.refresh_instances(prefab);
    assert_eq!(
        (
            game.own(instance),
            game.own(parts[0]),
            game.children(instance)
        ),
        (Some(Health(10)), Some(Health(9)), parts)
    );
    assert_eq!(
        game.resource::<Ready>()
            .0
            .iter()
            .filter(|ready| ready.0 == instance)
            .collect::<Vec<_>>(),
        [&(instance, 3)]
    );
}

fn wounded_warrior(game: &mut Game) -> (Entity, Entity) {
    watch_ready(game);
    let prefab = warrior(game);
    let instance = game.add(IsA(prefab));
    let arm = game.at(instance, "arm");
    game.set(arm, Health(9));
    (prefab, instance)
}

pub fn save(game: &Game, roots: &[Entity]) -> String {
    let registry = game.resource::<AppTypeRegistry>().read();
    let entities = roots.iter().flat_map(|&root| subtree(game, root, |_| true));
    DynamicWorldBuilder::from_world(game, &registry)
        .extract_entities(entities)
        .build()
        .serialize(&registry)
        .unwrap()
}

pub fn load(game: &mut Game, text: &str) -> EntityHashMap<Entity> {
    let registry = game.resource::<AppTypeRegistry>().clone();
    let mut app = App::new();
    app.add_plugins((TaskPoolPlugin::default(), AssetPlugin::default()));
    let seed = WorldDeserializer {
        type_registry: &registry.read(),
        load_from_path: &mut app.world().resource::<AssetServer>().clone(),
    };
    let saved = seed
        .deserialize(&mut ron::Deserializer::from_str(text).unwrap())
        .unwrap();
    let mut entities = EntityHashMap::new();
    saved.write_to_world(game, &mut entities).unwrap();
    game.update();
    entities
}

#[test]
fn a_deep_clone_has_one_set_of_parts_and_stays_live() {
    let mut game = Game::eager();
    let (prefab, instance) = wounded_warrior(&mut game);
    let clone = game
        .entity_mut(instance)
        .clone_and_spawn_with_opt_out(|cloner| _ = cloner.linked_cloning(true));
    assert_eq!(game.seen(clone), Some(Attack(2)));
    game.update();
    assert_live(&mut game, clone, prefab);
}

#[test]
fn a_shallow_clone_gets_parts_of_its_own() {
    let mut game = Game::eager();
    let (prefab, instance) = wounded_warrior(&mut game);
    let clone = game.entity_mut(instance).clone_and_spawn();
    let arm = game.at(clone, "arm");
    game.set(arm, Health(9));
    assert_live(&mut game, clone, prefab);
    assert_eq!(game.outline(instance), OUTLINE);
}

#[test]
fn a_clone_of_a_variant_is_a_variant_with_one_set_of_parts() {
    let mut game = Game::new();
    watch_ready(&mut game);
    let base = warrior(&mut game);
    let variant = game.prefab(IsA(base));
    let arm = game.at(variant, "arm");
    game.set(arm, Health(9));
    let clone = game
        .entity_mut(variant)
        .clone_and_spawn_with_opt_out(|cloner| _ = cloner.linked_cloning(true));

    let instance = game.add(IsA(clone));
    assert_eq!(game.outline(clone), OUTLINE);
    assert_live(&mut game, instance, base);
}

#[test]
fn an_instance_saved_with_its_prefab_loads_whole_and_without_markers() {
    let mut game = Game::eager();
    let (prefab, instance) = wounded_warrior(&mut game);
    game.update();
    let text = save(&game, &[instance, prefab]);
    assert!(
        !text.contains("Marker") && !text.contains("Inherits"),
        "{text}"
    );

    let mut other = Game::eager();
    watch_ready(&mut other);
    let entities = load(&mut other, &text);
    assert_live(&mut other, entities[&instance], entities[&prefab]);
    logs::assert_quiet();
}

#[test]
fn an_instance_saved_alone_finds_its_prefab_by_name() {
    let mut game = Game::eager();
    let (_, instance) = wounded_warrior(&mut game);
    let text = save(&game, &[instance]);

    let mut other = Game::eager();
    other.prefab(Name::new("Archer"));
    let (prefab, _) = wounded_warrior(&mut other);
    let loaded = load(&mut other, &text)[&instance];
    assert_live(&mut other, loaded, prefab);
    logs::assert_quiet();
}

#[test]
fn an_instance_loaded_before_its_prefab_waits_for_it() {
    let mut game = Game::new();
    let (_, instance) = wounded_warrior(&mut game);
    let text = save(&game, &[instance]);

    let mut other = Game::new();
    watch_ready(&mut other);
    let loaded = load(&mut other, &text)[&instance];
    logs::assert_one(Level::WARN, &["`Warrior`", "Spawn a prefab"]);
    let prefab = warrior(&mut other);
    other.update();
    assert_live(&mut other, loaded, prefab);
}

#[test]
fn a_saved_variant_still_follows_its_base() {
    let mut game = Game::new();
    let base = warrior(&mut game);
    let variant = game.prefab(IsA(base));
    let arm = game.at(variant, "arm");
    game.set(arm, Health(9));
    let text = save(&game, &[variant, base]);

    let mut other = Game::new();
    watch_ready(&mut other);
    let entities = load(&mut other, &text);
    let instance = other.add(IsA(entities[&variant]));
    assert_live(&mut other, instance, entities[&base]);
}

#[test]
fn an_instance_of_a_nameless_prefab_that_was_not_saved_keeps_its_own_components() {
    let mut game = Game::new();
    let prefab = game.prefab((Health(1), Attack(2)));
    let instance = game.add(IsA(prefab));
    let text = save(&game, &[instance]);

    let mut other = Game::new();
    let loaded = load(&mut other, &text)[&instance];
    logs::assert_error(&["Give the prefab a `Name`"]);
    assert_eq!(
        (other.own(loaded), other.seen::<Attack>(loaded)),
        (Some(Health(1)), None)
    );
}

/// Written by version 0.1. Every later version has to load it.
#[test]
fn the_first_save_format_loads() {
    let mut game = Game::new();
    let (prefab, _) = wounded_warrior(&mut game);
    let entities = load(&mut game, include_str!("saved_instance_0_1.ron"));
    let root = *entities
        .values()
        .find(|&&entity| game.exists(entity) && game.parent(entity).is_none())
        .unwrap();
    assert_live(&mut game, root, prefab);
}

#[test]
fn a_clone_of_a_variants_inherited_part_is_a_second_part() {
    for linked in [false, true] {
        let mut game = Game::new();
        let base = warrior(&mut game);
        let variant = game.prefab(IsA(base));
        let arm = game.at(variant, "arm");
        let clone = (game.entity_mut(arm))
            .clone_and_spawn_with_opt_out(move |cloner| _ = cloner.linked_cloning(linked));
        game.set(clone, Health(8));
        game.update();
        assert!(game.exists(arm));
        assert_sound(&mut game);

        let instance = game.add(IsA(variant));
        assert_eq!(game.outline(instance), "arm(hand) _ arm(hand)");
        let healths: Vec<_> = game
            .children(instance)
            .into_iter()
            .map(|part| game.own(part))
            .collect();
        assert_eq!(healths, [Some(Health(3)), None, Some(Health(8))]);
    }
}

#[test]
fn a_clone_of_an_instances_part_outlasts_a_refresh() {
    let mut game = Game::new();
    let (prefab, instance) = wounded_warrior(&mut game);
    let arm = game.at(instance, "arm");
    game.entity_mut(arm).clone_and_spawn();
    game.child(prefab, "leg", ());
    game.refresh_instances(prefab);
    assert_eq!(game.outline(instance), "arm(hand) _ leg arm(hand)");
}

#[test]
fn a_deep_clone_of_an_instance_with_only_mixins_has_one_set_of_parts() {
    let mut game = Game::new();
    let prefab = warrior(&mut game);
    let instance = game.add(Mixins(vec![prefab]));
    let clone = (game.entity_mut(instance))
        .clone_and_spawn_with_opt_out(|cloner| _ = cloner.linked_cloning(true));
    game.update();
    assert_eq!(
        (game.outline(clone).as_str(), game.seen(clone)),
        (OUTLINE, Some(Attack(2)))
    );
}

#[test]
fn a_linked_clone_names_its_own_parts() {
    use crate::files::project::Aim;
    let mut game = Game::new();
    let prefab = warrior(&mut game);
    let hand = game.at(prefab, "arm/hand");
    game.set(prefab, Aim(hand));
    let mut original = game.spawn(IsA(prefab));
    let clone = original.clone_and_spawn_with_opt_out(|it| _ = it.linked_cloning(true));
    game.update();
    assert_eq!(game.own(clone), Some(Aim(game.at(clone, "arm/hand"))));
}
