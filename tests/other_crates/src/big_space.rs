//! big_space, which takes the place of Bevy's `TransformPlugin`.

use bevy::{math::DVec3, prelude::*};
use bevy_lineage::prelude::*;
use big_space::{plugin::BigSpaceMinimalPlugins, prelude::*};

use crate::stage::at;

const FAR: f64 = 1e12;

#[derive(Component, Clone)]
struct Trunk;

#[test]
fn instances_far_out_are_placed_from_the_floating_origin() {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, BigSpaceMinimalPlugins, LineagePlugins))
        .finish();
    let (world, grid) = (app.world_mut(), Grid::default());
    let space = world.spawn(BigSpaceRootBundle::default()).id();
    let place = |x| {
        let (cell, offset) = grid.translation_to_grid(DVec3::X * (FAR + x));
        (cell, Transform::from_translation(offset), ChildOf(space))
    };
    let player = world
        .spawn((FloatingOrigin, UnfoldRadius(10.0), place(0.0)))
        .id();
    let parts = children![
        (Name::new("crown"), at(2.0)),
        (Name::new("trunk"), at(1.0), Trunk, UnfoldedNearby)
    ];
    let tree = world.spawn((Prefab, Folded, at(0.0), parts)).id();
    let near = world.spawn_instances(tree, (0..40).map(|_| place(5.0)))[39];
    let far = world.spawn((IsA(tree), place(50_000.0))).id();
    let plain = world.spawn((at(1.0), children![at(2.0)])).id();

    for (x, tree) in [(0.0, near), (49_995.0, far), (0.0, near)] {
        app.world_mut().entity_mut(player).insert(place(x));
        (0..100).for_each(|_| app.update());
        let world = app.world();
        let x_of = |entity| {
            world
                .get::<GlobalTransform>(entity)
                .unwrap()
                .translation()
                .x
        };
        let crown = world.part_transform(tree, "crown").unwrap().translation().x;
        let trunk = world.lookup(tree, "trunk").map(x_of);
        assert_eq!(
            (crown - x_of(player), trunk.map(|it| it - x_of(player))),
            (7.0, Some(6.0))
        );
        assert_eq!(
            [near, far].map(|it| world.lookup(it, "trunk").is_some()),
            [tree == near, tree == far]
        );
        assert!((x_of(far) - x_of(near) - 49_995.0).abs() < 0.1);
        assert_eq!(x_of(world.get::<Children>(plain).unwrap()[0]), 3.0);
    }
}
