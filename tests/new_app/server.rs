//! A server without a renderer asks who is near, what a ray hits and where a hand is.
//! `.ci/release` builds it outside the checkout.

use core::time::Duration;

use bevy::{
    animation::{AnimatedBy, AnimationTargetId, animated_field},
    camera::visibility::VisibilityPlugin,
    mesh::MeshPlugin,
    prelude::*,
    time::TimeUpdateStrategy,
};
use bevy_lineage::prelude::*;

/// A folded guard, and a clip that raises its hand by one unit a second.
fn guard(world: &mut World) -> (Entity, Handle<AnimationClip>) {
    let name = Name::new("hand");
    let target = AnimationTargetId::from_name(&name);
    let keys = AnimatableKeyframeCurve::new([(0.0, Vec3::ZERO), (10.0, Vec3::Y * 10.0)]).unwrap();
    let mut clip = AnimationClip::default();
    let curve = AnimatableCurve::new(animated_field!(Transform::translation), keys);
    clip.add_curve_to_target(target, curve);

    let body = Mesh3d(world.add_asset(Cuboid::default()));
    let root = (Prefab, Folded, Transform::default(), Visibility::default());
    let guard = world.spawn((root, children![body])).id();
    let bone = (name, Transform::default(), target, AnimatedBy(guard));
    world.spawn((bone, ChildOf(guard)));
    (guard, world.add_asset(clip))
}

fn main() {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, AssetPlugin::default(), TransformPlugin))
        .add_plugins((MeshPlugin, VisibilityPlugin, AnimationPlugin))
        .add_plugins(LineagePlugins)
        .insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(
            100,
        )));
    app.finish();
    let (prefab, clip) = guard(app.world_mut());
    let posts = (0..100).map(move |x| {
        let place = Transform::from_xyz(x as f32 * 30.0, 0.0, 0.0);
        (place, ClipPlayer::new(clip.clone()))
    });
    let third = app.world_mut().spawn_instances(prefab, posts)[2];

    let near = |search: InstanceSearch| Vec::from_iter(search.within(Vec3::X * 60.0, 2.0));
    let hit = |rays: InstanceRayCast| {
        let ray = Ray3d::new(Vec3::new(60.1, 0.2, 9.0), Dir3::NEG_Z);
        rays.hits(ray, &default()).first().map(|hit| hit.root)
    };
    let (near, hit) = (app.register_system(near), app.register_system(hit));
    let hand = |app: &mut App| {
        (0..10).for_each(|_| app.update());
        let place = app.world().part_transform(third, "hand");
        place.unwrap().translation()
    };
    // The index is kept from the first question on.
    _ = app.world_mut().run_system(near);
    let (before, after) = (hand(&mut app), hand(&mut app));
    assert!((after - before).abs_diff_eq(Vec3::Y, 0.01));
    assert_eq!(app.world_mut().run_system(near).unwrap(), [third]);
    assert_eq!(app.world_mut().run_system(hit).unwrap(), Some(third));
    println!("The third guard's hand is at {after}.");
}
