//! Drawing, rays, bounds and `part_transform` read one model of an instance, so all of them see what
//! is laid over its parts.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{
    fixture::*,
    instancing::{next_frame, with_crates},
    search::hits_from,
};

/// A folded cart that nests one crate twice, as `left` at x = -2 and `right` at x = 2.
fn carts() -> (Game, Entity) {
    let (mut game, crates) = with_crates(|_| {});
    let cart = game.prefab((Folded, Transform::default(), Visibility::default()));
    for (name, x) in [("left", -2.0), ("right", 2.0)] {
        game.child(cart, name, (IsA(crates), Transform::from_xyz(x, 0.0, 0.0)));
    }
    game.run(|_: InstanceSearch| {});
    (game, cart)
}

/// Hides the left crate's body, and raises the right one's by 3.
fn change(game: &mut Game, instance: Entity) {
    game.entity_mut(instance)
        .insert_at("left/body", Visibility::Hidden)
        .insert_at("right/body", Transform::from_xyz(0.0, 3.0, 0.0));
    assert_eq!(game.outline(instance), "");
}

/// What each reader makes of the one instance that is near the origin.
#[derive(Debug, PartialEq)]
struct Readings {
    drawn: usize,
    /// On the left, on the right, and above the right.
    hits: [usize; 3],
    top: f32,
    right_body: Vec3,
}

fn read(game: &mut Game, instance: Entity) -> Readings {
    game.update();
    let points = [vec2(-2.1, 0.2), vec2(2.1, 0.2), vec2(2.1, 3.2)];
    let place = game.part_transform(instance, "right/body");
    let in_system = game.run(move |it: PartTransforms| it.part_transform(instance, "right/body"));
    assert_eq!(place, in_system);
    Readings {
        drawn: next_frame(game).instances,
        hits: points.map(|point| hits_from(game, point.extend(10.0)).len()),
        top: game.run(move |search: InstanceSearch| search.bounds(instance).unwrap().max.y),
        right_body: place.unwrap().translation(),
    }
}

fn plain(others: usize) -> Readings {
    Readings {
        drawn: 2 + others,
        hits: [1, 1, 0],
        top: 0.5,
        right_body: vec3(2.0, 0.0, 0.0),
    }
}

fn overridden(others: usize) -> Readings {
    Readings {
        drawn: 1 + others,
        hits: [0, 0, 1],
        top: 3.5,
        right_body: vec3(2.0, 3.0, 0.0),
    }
}

#[test]
fn every_reader_sees_the_overrides_of_one_instance_and_no_other_has_them() {
    let (mut game, cart) = carts();
    let instance = game.add(IsA(cart));
    game.add((IsA(cart), Transform::from_xyz(50.0, 0.0, 0.0)));
    assert_eq!(read(&mut game, instance), plain(2));
    change(&mut game, instance);
    assert_eq!(read(&mut game, instance), overridden(2));
    game.entity_mut(instance)
        .revert_at::<Visibility>("left/body")
        .revert_at::<Transform>("right/body");
    assert_eq!(read(&mut game, instance), plain(2));
}

#[test]
fn an_override_holds_in_a_variant_and_through_edits_of_the_prefab() {
    let (mut game, cart) = carts();
    let variant = game.prefab(IsA(cart));
    let instance = game.add(IsA(variant));
    change(&mut game, instance);
    assert_eq!(read(&mut game, instance), overridden(0));
    let (left, flag) = (game.at(cart, "left"), game.add(Name::new("flag")));
    game.entity_mut(cart).insert_children(0, &[flag]);
    game.set(left, Name::new("port"));
    assert_eq!(read(&mut game, instance), overridden(0));
}
