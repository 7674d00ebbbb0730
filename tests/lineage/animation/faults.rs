use bevy::{animation::animated_field, log::Level, prelude::*};
use bevy_lineage::prelude::*;
use scenes::knight::target;

use super::Yard;
use crate::logs;

/// Three instances play a clip for a while. They must keep their rest pose, with one error.
#[track_caller]
fn assert_refused(words: &[&str], player: impl FnOnce(&mut Yard) -> ClipPlayer) {
    let mut yard = Yard::new();
    let (stock, player) = (yard.stock(), player(&mut yard));
    let first = yard.spawn_with(player.clone());
    let server = yard.resource::<AssetServer>().clone();
    while server.load_state(player.clip()).is_loading() {
        yard.update();
    }
    for _ in 0..2 {
        yard.spawn_with(player.clone());
        yard.frames(3);
    }
    yard.assert_same_pose(first, stock.root);
    let mut errors = logs::take(Level::ERROR);
    errors.retain(|error| error.contains("rest pose"));
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert!(
        words.iter().all(|word| errors[0].contains(word)),
        "{errors:?}"
    );
}

fn lifting(yard: &mut Yard, joint: &str, duration: f32) -> ClipPlayer {
    let mut clip = AnimationClip::default();
    let keys = AnimatableKeyframeCurve::new([(0.0, Vec3::X), (1.0, Vec3::Y)]).unwrap();
    clip.add_curve_to_target(
        target(joint),
        AnimatableCurve::new(animated_field!(Transform::translation), keys),
    );
    clip.set_duration(duration);
    ClipPlayer::new(yard.add_asset(clip))
}

#[test]
fn a_clip_that_fails_to_load() {
    assert_refused(&["nowhere.glb#Animation0", "failed to load"], |yard| {
        ClipPlayer::new(
            yard.resource::<AssetServer>()
                .load("nowhere.glb#Animation0"),
        )
    });
}

#[test]
fn a_clip_that_does_not_exist() {
    assert_refused(&["does not exist"], |_| ClipPlayer::default());
}

#[test]
fn a_clip_that_targets_nothing() {
    assert_refused(&["knight", "targets none"], |yard| {
        lifting(yard, "tail", 1.0)
    });
}

#[test]
fn a_clip_without_a_length() {
    for duration in [-1.0, f32::NAN] {
        assert_refused(&["no length"], |yard| lifting(yard, "hips", duration));
    }
}

#[test]
fn a_clip_that_is_too_large_to_bake() {
    for duration in [1e6, f32::INFINITY] {
        assert_refused(&["too large", "Split it"], |yard| {
            lifting(yard, "hips", duration)
        });
    }
}

#[test]
fn a_speed_or_an_offset_that_is_no_number() {
    assert_refused(&["finite"], |yard| yard.walking().with_speed(f32::NAN));
    assert_refused(&["finite"], |yard| {
        yard.walking().with_offset(f32::INFINITY)
    });
}

#[test]
fn a_clip_that_is_mended_plays() {
    let mut yard = Yard::new();
    let player = lifting(&mut yard, "hips", -1.0);
    let instance = yard.spawn_with(player.clone());
    yard.frames(2);
    let rest = yard.pose(instance);
    (yard
        .resource_mut::<Assets<AnimationClip>>()
        .get_mut(player.clip())
        .unwrap())
    .set_duration(1.0);
    yard.frames(2);
    assert!(yard.pose(instance)[0].x > rest[0].x + 0.5);
}
