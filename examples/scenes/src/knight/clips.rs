//! The knight's clips. Each is a function of time that is sampled into keyframes, as an exporter would.

use std::f32::consts::{FRAC_PI_2, TAU};

use bevy::{animation::animated_field, prelude::*};

use super::{JOINTS, place_of, target};

const KEYS_PER_SECOND: f32 = 30.0;

/// `hips` gives their offset at a share of the clip, and `turn` a joint's angles about x and y.
fn clip(
    duration: f32,
    hips: impl Fn(f32) -> Vec3,
    turn: impl Fn(&str, f32) -> [f32; 2],
) -> AnimationClip {
    fn keys<T: Animatable + Clone>(
        duration: f32,
        value: impl Fn(f32) -> T,
    ) -> AnimatableKeyframeCurve<T> {
        let steps = (duration * KEYS_PER_SECOND).round();
        let shares = (0..=steps as u32).map(|key| key as f32 / steps);
        AnimatableKeyframeCurve::new(shares.map(|share| (share * duration, value(share))))
            .expect("there are several keys")
    }
    let mut clip = AnimationClip::default();
    let places = keys(duration, |share| place_of("hips") + hips(share));
    clip.add_curve_to_target(
        target("hips"),
        AnimatableCurve::new(animated_field!(Transform::translation), places),
    );
    for (joint, ..) in JOINTS {
        let turns = keys(duration, |share| {
            let [x, y] = turn(joint, share);
            Quat::from_euler(EulerRot::YXZ, y, x, 0.0)
        });
        clip.add_curve_to_target(
            target(joint),
            AnimatableCurve::new(animated_field!(Transform::rotation), turns),
        );
    }
    clip
}

pub(super) fn walk() -> AnimationClip {
    let hips = |share: f32| Vec3::Y * ((share * 2.0 * TAU).cos() * 0.025 - 0.03);
    clip(1.0, hips, |joint, share| {
        let (side, part) = joint.split_once(' ').unwrap_or(("", joint));
        let angle = share * TAU + if side == "right" { TAU / 2.0 } else { 0.0 };
        match part {
            "thigh" => [angle.sin() * 0.55 - 0.1, 0.0],
            "shin" => [(0.45 - (angle + 0.9).cos() * 0.55).max(0.05), 0.0],
            "foot" | "toe" => [angle.sin() * 0.15, 0.0],
            "arm" => [-angle.sin() * 0.35, 0.0],
            "forearm" => [-0.9 - angle.sin() * 0.15, 0.0],
            "hips" | "neck" => [0.0, angle.sin() * 0.08],
            "spine" | "chest" => [0.04, -angle.sin() * 0.08],
            "cape" | "hem" | "plume" => [0.2 + (angle * 2.0).sin() * 0.08, 0.0],
            _ => [0.0; 2],
        }
    })
}

pub(super) fn strike() -> AnimationClip {
    // The sword rises slowly and comes down fast.
    let raised = |share: f32| 0.5 - (share.powf(1.8) * TAU).cos() * 0.5;
    let hips = |share| Vec3::new(0.0, -0.08, 0.1 - raised(share) * 0.15);
    clip(0.9, hips, |joint, share| match joint {
        "right arm" => [-0.7 - raised(share) * 1.9, 0.0],
        "right forearm" => [-0.2 - raised(share) * 0.7, 0.0],
        "right hand" => [0.9 - raised(share) * 0.6, 0.0],
        "left arm" => [-0.6, -0.7],
        "left forearm" => [-1.0, 0.0],
        "spine" | "chest" => [0.15 - raised(share) * 0.2, 0.2 - raised(share) * 0.45],
        "left thigh" => [-0.6, 0.0],
        "right thigh" => [0.2, 0.0],
        "left shin" | "right shin" => [0.45, 0.0],
        "cape" | "hem" => [0.25 - raised(share) * 0.15, 0.0],
        _ => [0.0; 2],
    })
}

pub(super) fn fall() -> AnimationClip {
    let hips = |share: f32| Vec3::new(0.0, -0.74, -0.55) * share * share;
    clip(0.8, hips, |joint, share| {
        let buckled = (share * TAU / 2.0).sin();
        match joint.rsplit(' ').next() {
            Some("hips") => [-FRAC_PI_2 * share * share, 0.0],
            Some("thigh") => [-buckled * 0.7, 0.0],
            Some("shin") => [buckled * 1.2, 0.0],
            Some("arm") => [-share * 2.6, 0.0],
            Some("hand") => [share * 1.3, 0.0],
            _ => [0.0; 2],
        }
    })
}
