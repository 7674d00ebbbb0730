//! Components that another crate's hook works out for each entity, as a physics engine's pose.

use bevy::{
    ecs::{lifecycle::HookContext, world::DeferredWorld},
    prelude::*,
};
use bevy_lineage::prelude::*;

use crate::fixture::*;

#[derive(Component, Clone, Default)]
#[require(Transform, Pose, Drag)]
#[component(on_add = take_pose_from_transform)]
struct Body;

/// `None` until the hook of `Body` has run, unless the user has set it.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
struct Pose(Option<f32>);

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
struct Drag(u32);

#[derive(Component, Clone)]
#[require(Body, Drag(7))]
struct Arrow;

fn take_pose_from_transform(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let x = world.get::<Transform>(entity).unwrap().translation.x;
    world.get_mut::<Pose>(entity).unwrap().0.get_or_insert(x);
}

fn at(x: f32) -> Transform {
    Transform::from_xyz(x, 0.0, 0.0)
}

/// The poses of an instance at 1 that is spawned alone, and of one at 2 from a batch.
fn poses(game: &mut Game, prefab: Entity) -> [Option<f32>; 2] {
    let alone = game.add((IsA(prefab), at(1.0)));
    let in_batch = game.spawn_instances(prefab, [at(2.0)])[0];
    [alone, in_batch].map(|instance| game.own::<Pose>(instance).unwrap().0)
}

#[test]
fn what_only_a_hook_has_written_is_worked_out_for_each_instance() {
    let mut game = Game::new();
    let prefab = game.prefab((Body, at(9.0)));
    game.update();
    assert_eq!(poses(&mut game, prefab), [Some(1.0), Some(2.0)]);
}

#[test]
fn that_holds_however_the_prefab_was_put_together() {
    let mut game = Game::new();
    let body_last = game.prefab(at(9.0));
    game.set(body_last, Body);
    let prefab_last = game.add((Body, at(9.0)));
    game.set(prefab_last, Prefab);
    let variant = game.prefab((IsA(body_last), at(8.0)));
    let through_another = game.prefab((Arrow, at(9.0)));
    for prefab in [body_last, prefab_last, variant, through_another] {
        assert_eq!(poses(&mut game, prefab), [Some(1.0), Some(2.0)]);
    }
}

#[test]
fn that_holds_for_parts() {
    let mut game = Game::new();
    let prefab = game.prefab((at(0.0), children![(Name::new("a"), Body, at(9.0))]));
    game.child(prefab, "b", (Body, at(9.0)));
    for name in ["a", "b"] {
        game.set(game.at(prefab, name), at(3.0));
    }
    let instance = game.add(IsA(prefab));
    for name in ["a", "b"] {
        assert_eq!(game.own(game.at(instance, name)), Some(Pose(Some(3.0))));
    }
}

#[test]
fn a_value_that_the_user_has_given_is_copied() {
    let mut game = Game::new();
    let in_bundle = game.prefab((Body, Pose(Some(5.0))));
    let before_it_was_a_prefab = game.add((Body, Pose(Some(5.0))));
    game.set(before_it_was_a_prefab, Prefab);
    let written = game.prefab(Body);
    game.get_mut::<Pose>(written).unwrap().0 = Some(5.0);
    for prefab in [in_bundle, before_it_was_a_prefab, written] {
        assert_eq!(poses(&mut game, prefab), [Some(5.0); 2]);
    }
}

#[test]
fn a_value_that_the_user_gives_later_reaches_instances_and_variants_at_a_refresh() {
    let mut game = Game::new();
    game.add_observer(|_: On<Add, Body>| {});
    let prefab = game.prefab(Body);
    let variant = game.prefab(IsA(prefab));
    let instances = [prefab, variant].map(|base| game.add(IsA(base)));
    game.get_mut::<Drag>(prefab).unwrap().0 = 4;
    game.refresh_instances(prefab);
    assert_eq!(instances.map(|it| game.own(it)), [Some(Drag(4)); 2]);
}

#[test]
fn a_default_that_another_component_chooses_stays() {
    let mut game = Game::new();
    game.add(Body);
    let prefab = game.prefab(Arrow);
    let instance = game.add(IsA(prefab));
    assert_eq!(game.own(instance), Some(Drag(7)));
}
