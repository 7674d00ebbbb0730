//! Entities inside copied values.

use bevy::{animation::AnimatedBy, mesh::skinning::SkinnedMesh, prelude::*};
use bevy_lineage::prelude::*;

use crate::{fixture::*, logs};

#[derive(Component, Clone, Debug, PartialEq)]
struct Target(#[entities] Entity);

#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component)]
struct Targets(#[entities] Vec<Entity>);

#[derive(Component, Clone, Debug, PartialEq)]
#[relationship(relationship_target = Equipment)]
struct EquippedBy(Entity);

#[derive(Component)]
#[relationship_target(relationship = EquippedBy, linked_spawn)]
struct Equipment(Vec<Entity>);

#[test]
fn references_to_siblings_and_the_root_point_into_the_instance_and_others_stay() {
    let mut game = Game::new();
    let (outside, base) = (game.add(()), game.prefab(()));
    let [a, b] = ["a", "b"].map(|name| game.child(base, name, ()));
    game.set(base, Target(b));
    game.set(a, (Target(b), Targets(vec![base, a, b, outside])));
    let variant = game.prefab(IsA(base));

    for instance in [
        game.add(IsA(base)),
        game.add(IsA(variant)),
        game.spawn_instances(variant, [()])[0],
    ] {
        let [a, b] = ["a", "b"].map(|name| game.at(instance, name));
        assert_eq!(
            [game.own(instance), game.own(a)],
            [Some(Target(b)), Some(Target(b))]
        );
        assert_eq!(game.own(a), Some(Targets(vec![instance, a, b, outside])));
    }
}

#[test]
fn a_reference_stays_within_its_use_of_a_nested_prefab() {
    let mut game = Game::new();
    let wheel = game.prefab(());
    let hub = game.child(wheel, "hub", Target(wheel));
    game.set(wheel, Target(hub));
    let car = game.prefab(());
    ["left", "right"]
        .into_iter()
        .for_each(|name| _ = game.child(car, name, IsA(wheel)));

    let instance = game.add(IsA(car));
    for name in ["left", "right"] {
        let wheel = game.at(instance, name);
        let hub = game.at(wheel, "hub");
        assert_eq!(
            (game.own(wheel), game.own(hub)),
            (Some(Target(hub)), Some(Target(wheel)))
        );
    }
}

#[test]
fn a_reference_to_a_base_or_a_nested_prefab_stays_a_reference_to_that_prefab() {
    let mut game = Game::new();
    let slime = game.prefab(());
    let big = game.prefab((IsA(slime), Target(slime), children![IsA(slime)]));
    let instance = game.add(IsA(big));
    assert_eq!(game.own(instance), Some(Target(slime)));
}

#[test]
fn a_custom_relationship_is_rebuilt_in_the_instance() {
    let mut game = Game::new();
    let base = game.prefab(());
    let sword = game.child(base, "sword", ());
    let hand = game.child(base, "hand", ());
    game.set(sword, EquippedBy(hand));
    let variant = game.prefab(IsA(base));

    let instance = game.add(IsA(variant));
    let [its_sword, its_hand] = ["sword", "hand"].map(|name| game.at(instance, name));
    assert_eq!(game.own(its_sword), Some(EquippedBy(its_hand)));
    assert_eq!(
        [its_hand, hand].map(|hand| game.get::<Equipment>(hand).unwrap().0.clone()),
        [[its_sword], [sword]]
    );
    logs::assert_quiet();
}

#[test]
fn skin_joints_and_animation_targets_point_into_the_instance() {
    let mut game = Game::new();
    let prefab = game.prefab(AnimationPlayer::default());
    let joint = game.child(prefab, "joint", AnimatedBy(prefab));
    game.child(
        prefab,
        "skin",
        SkinnedMesh {
            joints: vec![joint],
            ..default()
        },
    );

    let instance = game.add(IsA(prefab));
    let joint = game.at(instance, "joint");
    assert_eq!(
        game.get::<SkinnedMesh>(game.at(instance, "skin"))
            .unwrap()
            .joints,
        [joint]
    );
    assert_eq!(game.get::<AnimatedBy>(joint).unwrap().0, instance);
    assert!(game.get::<AnimationPlayer>(instance).is_some());
}

#[test]
fn a_refresh_and_a_revert_point_into_the_instance_too() {
    let mut game = Game::new();
    let prefab = game.prefab(());
    let old_part = game.child(prefab, "old", ());
    let instance = game.add(IsA(prefab));
    let new_part = game.child(prefab, "new", Target(old_part));
    game.set(prefab, Target(new_part));
    game.refresh_instances(prefab);

    let [old, new] = ["old", "new"].map(|name| game.at(instance, name));
    assert_eq!(
        (game.own(instance), game.own(new)),
        (Some(Target(new)), Some(Target(old)))
    );
    game.entity_mut(new)
        .insert(Target(instance))
        .revert_component::<Target>();
    assert_eq!(game.own(new), Some(Target(old)));
}

#[test]
fn a_reference_to_a_part_that_was_given_away_outlasts_unfolding() {
    use crate::files::project::Aim;
    let mut game = Game::new();
    let prefab = game.prefab((Folded, Transform::default()));
    let sword = game.child(prefab, "sword", ());
    game.child(prefab, "hat", Transform::default());
    game.set(prefab, Aim(sword));
    let (giver, taker) = (game.add(IsA(prefab)), game.add(()));
    let sword = game.at(giver, "sword");
    game.set(sword, ChildOf(taker));
    game.entity_mut(giver).unfold();
    assert_eq!(
        (game.outline(giver), game.own(giver)),
        ("hat".to_owned(), Some(Aim(sword)))
    );
}

#[test]
fn the_references_of_variants_still_point_into_the_instance_when_their_base_has_gone() {
    let mut game = Game::new();
    let base = game.prefab(());
    let [a, b] = ["a", "b"].map(|name| game.child(base, name, ()));
    game.set(base, Target(b));
    game.set(a, (Target(base), Targets(vec![base, a, b])));
    let variant = game.prefab(IsA(base));
    let last = game.prefab(IsA(variant));
    game.child(last, "c", Targets(vec![b]));
    let live = game.add(IsA(last));

    for gone in [base, variant] {
        game.despawn(gone);
        game.refresh_instances(last);
        for instance in [live, game.add(IsA(last))] {
            let [a, b, c] = ["a", "b", "c"].map(|name| game.at(instance, name));
            assert_eq!(
                [game.own(instance), game.own(a)],
                [Some(Target(b)), Some(Target(instance))]
            );
            assert_eq!(
                [game.own(a), game.own(c)],
                [Some(Targets(vec![instance, a, b])), Some(Targets(vec![b]))]
            );
        }
    }
}

#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component)]
#[relationship(relationship_target = Followers)]
struct Follows(Entity);

#[derive(Component)]
#[relationship_target(relationship = Follows)]
struct Followers(Vec<Entity>);

#[test]
fn a_variant_keeps_the_relationships_of_a_base_that_has_gone() {
    let mut game = Game::new();
    game.app.register_type::<Follows>();
    let (king, base) = (game.add(()), game.prefab(()));
    let dog = game.child(base, "dog", Follows(base));
    game.child(base, "flea", Follows(dog));
    game.set(base, Follows(king));
    let variant = game.prefab(IsA(base));
    let live = game.add(IsA(variant));
    game.despawn(base);
    game.refresh_instances(variant);
    for instance in [live, game.add(IsA(variant))] {
        let [dog, flea] = ["dog", "flea"].map(|name| game.at(instance, name));
        assert_eq!(
            [instance, dog, flea].map(|it| game.own(it)),
            [king, instance, dog].map(|it| Some(Follows(it)))
        );
    }
}

#[test]
fn a_relationship_that_cannot_outlast_its_base_is_reported() {
    let mut game = Game::new();
    let (owner, base) = (game.add(()), game.prefab(Name::new("Sword")));
    game.set(base, EquippedBy(owner));
    game.prefab(IsA(base));
    game.despawn(base);
    let errors = crate::logs::take(bevy::log::Level::ERROR);
    assert!(matches!(&errors[..], [it] if it.contains("EquippedBy") && it.contains("Reflect")));
}

#[test]
fn entities_that_only_reflection_maps_point_into_the_instance() {
    use bevy::ecs::{entity::MapEntities, reflect::ReflectMapEntities};

    #[derive(Component, Reflect, MapEntities, Clone, Debug, PartialEq)]
    #[reflect(Component, MapEntities)]
    struct Tiles(#[entities] Vec<Entity>);

    #[derive(Reflect, Clone, Debug, PartialEq)]
    #[reflect(Component, MapEntities)]
    struct Map(Entity);

    impl Component for Map {
        const STORAGE_TYPE: bevy::ecs::component::StorageType =
            bevy::ecs::component::StorageType::Table;
        type Mutability = bevy::ecs::component::Mutable;
    }

    impl MapEntities for Map {
        fn map_entities<M: EntityMapper>(&mut self, mapper: &mut M) {
            self.0 = mapper.get_mapped(self.0);
        }
    }

    let mut game = Game::new();
    game.app.register_type::<Map>().register_type::<Tiles>();
    let base = game.prefab(Folded);
    let [a, b] = ["a", "b"].map(|name| game.child(base, name, ()));
    game.set(base, (Map(a), Tiles(vec![b])));
    let variant = game.prefab(IsA(base));
    for instance in [game.add(IsA(base)), game.spawn_instances(variant, [()])[0]] {
        let [a, b] = ["a", "b"].map(|name| game.at(instance, name));
        assert_eq!(game.own(instance), Some(Map(a)));
        assert_eq!(game.own(instance), Some(Tiles(vec![b])));
    }
}

#[test]
fn the_observer_of_a_joint_finds_the_body_that_it_names() {
    [false, true].into_iter().for_each(join_a_body);
}

fn join_a_body(is_only_on_instances: bool) {
    use bevy::ecs::{entity::MapEntities, reflect::ReflectMapEntities};

    #[derive(Component, Clone)]
    struct Body;

    #[derive(Reflect, Clone)]
    #[reflect(Component, MapEntities)]
    struct Joint(Entity);

    impl Component for Joint {
        const STORAGE_TYPE: bevy::ecs::component::StorageType =
            bevy::ecs::component::StorageType::Table;
        type Mutability = bevy::ecs::component::Mutable;
    }

    impl MapEntities for Joint {
        fn map_entities<M: EntityMapper>(&mut self, mapper: &mut M) {
            self.0 = mapper.get_mapped(self.0);
        }
    }

    let mut game = Game::new();
    game.app.register_type::<Joint>();
    if is_only_on_instances {
        game.app.only_on_instances::<Joint>();
    }
    let prefab = game.prefab(());
    let body = game.child(prefab, "body", Body);
    game.child(prefab, "joint", Joint(body));
    game.add_observer(|_: On<Add, Body>| {});
    game.add_observer(
        |it: On<Add, Joint>,
         joints: Query<&Joint>,
         bodies: Query<&Body>,
         mut commands: Commands| {
            let body = joints.get(it.entity).unwrap().0;
            assert!(bodies.contains(body));
            commands.entity(body).insert(Note(1));
        },
    );
    for instance in [
        game.add(IsA(prefab)),
        game.spawn_instances(prefab, [(); 3])[2],
    ] {
        assert_eq!(game.own(game.at(instance, "body")), Some(Note(1)));
    }
}
