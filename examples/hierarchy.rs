//! A sword that is picked up and dropped, a tank's turret found by path, and an opacity that is
//! handed down the hierarchy.
//!
//! It prints:
//!
//! ```text
//! /sword is at [3, 0, 0]
//! /knight/hand/sword is at [3, 0, 0]
//! /sword is at [13, 0, 0]
//! /tank/turret/barrel has turned to point along [-1, 0, 0], at 25% opacity
//! ```

use bevy::prelude::*;
use bevy_lineage::prelude::*;

#[derive(Component)]
#[require(WorldOpacity)]
struct Opacity(f32);

#[derive(Component, Default)]
struct WorldOpacity(f32);

/// A propagation of one's own.
fn fade(mut cascade: Cascade<(&Opacity, &mut WorldOpacity)>) {
    cascade.for_each(|parent, (own, mut world)| {
        world.0 = own.0 * parent.map_or(1.0, |(_, above)| above.0);
    });
}

fn main() -> Result {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, LineagePlugins))
        .add_systems(Update, fade);
    carry_sword(&mut app)?;
    turn_turret(&mut app)
}

fn part(name: &'static str, x: f32) -> impl Bundle {
    (Name::new(name), Transform::from_xyz(x, 0.0, 0.0))
}

fn carry_sword(app: &mut App) -> Result {
    let world = app.world_mut();
    let knight = world
        .spawn((part("knight", 1.0), children![part("hand", 0.5)]))
        .id();
    let sword = world.spawn(part("sword", 3.0)).id();
    let hand = world
        .lookup(knight, "hand")
        .ok_or("the knight has no hand")?;

    // He looks at it, picks it up, walks ten metres and drops it.
    for (walk, holder) in [(0.0, None), (0.0, Some(hand)), (10.0, None)] {
        let world = app.world_mut();
        world
            .get_mut::<Transform>(knight)
            .ok_or("the knight is gone")?
            .translation
            .x += walk;
        world.entity_mut(sword).reparent_in_place(holder);
        app.update();

        let place = app
            .world()
            .get::<GlobalTransform>(sword)
            .ok_or("the sword is gone")?;
        println!("{} is at {}", app.world().path(sword), place.translation());
    }
    Ok(())
}

fn turn_turret(app: &mut App) -> Result {
    let world = app.world_mut();
    let barrel = (part("barrel", 0.0), Opacity(0.5));
    let tank = world
        .spawn((
            part("tank", 0.0),
            Opacity(0.5),
            children![(part("turret", 0.0), children![barrel])],
        ))
        .id();

    let turret = world
        .lookup(tank, "turret")
        .ok_or("the tank has no turret")?;
    world
        .get_mut::<Transform>(turret)
        .ok_or("the turret is gone")?
        .look_to(Vec3::NEG_X, Vec3::Y);
    app.update();

    let world = app.world();
    let barrel = world
        .lookup(tank, "turret/barrel")
        .ok_or("the tank has no barrel")?;
    let (place, opacity) = world
        .entity(barrel)
        .components::<(&GlobalTransform, &WorldOpacity)>();
    let aim = place.forward().round().as_ivec3();
    println!(
        "{} has turned to point along {aim}, at {}% opacity",
        world.path(barrel),
        opacity.0 * 100.0
    );
    Ok(())
}
