//! Hooks and observers run again in a load, and what they did before is in the save already.

use bevy::{
    ecs::{lifecycle::HookContext, world::DeferredWorld},
    prelude::*,
};
use bevy_lineage::prelude::*;

use super::*;

#[derive(Component, Reflect, Clone, Default)]
#[reflect(Component, Default)]
#[component(on_add = equip)]
struct Armed(#[entities] Option<Entity>);

fn equip(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    if world.get::<Prefab>(entity).is_none() {
        world
            .commands()
            .entity(entity)
            .insert(Health(100))
            .with_child(Attack(6));
    }
}

#[test]
fn a_hook_neither_refills_a_value_nor_spawns_a_second_child() {
    let archer = |game: &mut Game| game.prefab((Name::new("Archer"), Armed(None)));
    let mut game = Game::new();
    let prefab = archer(&mut game);
    let roots = [game.add(Armed(None)), game.add(IsA(prefab))];
    for root in roots {
        let gun = game.children(root)[0];
        game.set(root, Health(7));
        game.set(gun, Attack(2));
    }
    let (next, loaded) = reload(&game, &roots, |game| _ = archer(game));
    for root in loaded {
        let guns = Vec::from_iter(next.children(root).into_iter().map(|it| next.own(it)));
        assert_eq!(
            (next.own(root), guns),
            (Some(Health(7)), vec![Some(Attack(2))])
        );
    }
}

#[test]
fn the_same_holds_for_a_component_that_names_that_child() {
    let mut game = Game::new();
    let root = game.add(Armed(None));
    let gun = game.children(root)[0];
    game.get_mut::<Armed>(root).unwrap().0 = Some(gun);
    game.set(root, Health(7));
    let (next, loaded) = reload(&game, &[root], |_| {});
    assert_eq!(
        next.children(loaded[0]),
        [next.get::<Armed>(loaded[0]).unwrap().0.unwrap()]
    );
    assert_eq!(next.own(loaded[0]), Some(Health(7)));
}
