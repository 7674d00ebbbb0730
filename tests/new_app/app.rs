//! A user's first program. `.ci/release` builds it outside the checkout.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

fn main() {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, TransformPlugin, LineagePlugins));
    let world = app.world_mut();
    let wheel = (Name::new("wheel"), Transform::from_xyz(0.0, 0.0, 1.0));
    let car = world.spawn((Prefab, Transform::default(), children![wheel]));
    let car = car.id();
    let places = (0..100).map(|x| Transform::from_xyz(x as f32, 0.0, 0.0));
    let last = world.spawn_instances(car, places)[99];
    app.update();

    let wheel = app.world().lookup(last, "wheel").unwrap();
    let place = app.world().get::<GlobalTransform>(wheel).unwrap();
    assert_eq!(place.translation(), Vec3::new(99.0, 0.0, 1.0));
    println!("The last wheel is at {}.", place.translation());
}
