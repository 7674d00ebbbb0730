//! Where a folded part is throughout a motion, for all the sockets that follow it.
//!
//! Posing the bones above a hand takes far longer than the rest of a socket's work, and a crowd
//! goes through the same few motions. So a motion is cut into short stretches, and the part is taken
//! to move evenly through each. A stretch is checked when it is first met, and where that would not
//! be true of it, its sockets are posed one by one.

use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{OnceLock, PoisonError, RwLock};

use bevy_ecs::prelude::*;
use bevy_math::{Affine3A, Mat3A};
use bevy_platform::collections::HashMap;
use bevy_transform::components::Transform;

use crate::{
    edits::counts,
    facts::Trail,
    pose::{Motion, Poses},
};

const STRETCHES_A_SECOND: f32 = 240.0;
/// A longer motion would take more memory than it is worth.
const LONGEST: f32 = 30.0;
/// The error that is allowed, as a share of the part's size and of its distance from the root.
const TOLERANCE: f32 = 2e-4;
const FRAMES_BETWEEN_SWEEPS: u8 = 120;

pub(super) struct Track {
    pub(super) motion: Arc<Motion>,
    /// The place at both ends of each, if the part moves evenly between them.
    stretches: Box<[OnceLock<Option<[Affine3A; 2]>>]>,
    is_used: AtomicBool,
}

fn between([from, to]: &[Affine3A; 2], share: f32) -> Affine3A {
    Affine3A {
        matrix3: from.matrix3 + (to.matrix3 - from.matrix3) * share,
        translation: from.translation.lerp(to.translation, share),
    }
}

fn is_near(a: Affine3A, b: Affine3A) -> bool {
    let size = |it: Mat3A| it.abs().to_cols_array().into_iter().fold(0.0, f32::max);
    size(a.matrix3 - b.matrix3) <= size(a.matrix3) * TOLERANCE
        && a.translation.distance(b.translation) <= a.translation.length() * TOLERANCE
}

impl Track {
    /// `None` if the part has to be posed for this moment.
    pub(super) fn place_at(&self, world: &World, trail: &Trail, time: f32) -> Option<Affine3A> {
        let position = time * STRETCHES_A_SECOND;
        let (index, share) = (position as usize, position.fract());
        let ends = self.stretches.get(index)?.get_or_init(|| {
            let at = |share| self.pose(world, trail, (index as f32 + share) / STRETCHES_A_SECOND);
            let ends = [at(0.0), at(1.0)];
            let is_even = [0.25, 0.5, 0.75]
                .into_iter()
                .all(|it| is_near(at(it), between(&ends, it)));
            is_even.then_some(ends)
        });
        ends.as_ref().map(|ends| between(ends, share))
    }

    fn pose(&self, world: &World, trail: &Trail, time: f32) -> Affine3A {
        let tracks = &world.resource::<Poses>().tracks;
        trail.nodes.iter().fold(Affine3A::IDENTITY, |above, node| {
            let rest = world.get::<Transform>(*node).copied().unwrap_or_default();
            let channels = tracks.get(node).map(|&it| self.motion.sample(it, time));
            above * channels.unwrap_or_default().over(rest).compute_affine()
        })
    }
}

#[derive(Default)]
pub(super) struct Tracks {
    /// By the prefab parts on the way, and the motion.
    all: RwLock<HashMap<(Vec<Entity>, u64), Arc<Track>>>,
    /// The counts of edits, and the number of animated prefab parts, for which those hold.
    state: ([u64; 2], usize),
    frames: u8,
}

impl Tracks {
    pub(super) fn begin_frame(&mut self, world: &World) {
        let all = self.all.get_mut().unwrap_or_else(PoisonError::into_inner);
        let state = (
            counts(world),
            world
                .get_resource::<Poses>()
                .map_or(0, |it| it.tracks.len()),
        );
        self.frames = (self.frames + 1) % FRAMES_BETWEEN_SWEEPS;
        if core::mem::replace(&mut self.state, state) != state {
            all.clear();
        } else if self.frames == 0 {
            all.retain(|_, it| it.is_used.swap(false, Relaxed));
        }
    }

    pub(super) fn of(&self, trail: &Trail, motion: &Arc<Motion>) -> Arc<Track> {
        let key = (trail.nodes.clone(), motion.id);
        let known = (self
            .all
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&key))
        .cloned();
        let track = known.unwrap_or_else(|| {
            let seconds = if motion.duration <= LONGEST {
                motion.duration
            } else {
                0.0
            };
            let new = Track {
                motion: motion.clone(),
                stretches: (0..(seconds * STRETCHES_A_SECOND).ceil() as usize)
                    .map(|_| OnceLock::new())
                    .collect(),
                is_used: AtomicBool::new(true),
            };
            let mut all = self.all.write().unwrap_or_else(PoisonError::into_inner);
            all.entry(key).or_insert(Arc::new(new)).clone()
        });
        track.is_used.store(true, Relaxed);
        track
    }
}
