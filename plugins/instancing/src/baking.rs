//! Bakes each motion once: ahead of time in the background, or else when it is first played.
//!
//! Keys are local transforms, by target. Matrices in model space would be quicker to read, but
//! would shorten limbs in a cross-fade, and tie each baked clip to one skeleton. A masked clip is a
//! second table of tracks over the same keys.

mod keys;

use alloc::sync::{Arc, Weak};

use crate::job::{Job, Shift};
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Motion, Poses};
use bevy_lineage_support::internal::Registry;

pub(crate) use keys::{Baked, SHARP, STILL};

struct Known {
    /// It is kept for as long as anything else keeps the motion.
    motion: Weak<Motion>,
    task: Option<Job<Baked>>,
    baked: Option<Baked>,
}

/// By the id of the motion. Each also has an *index*, which is small.
#[derive(Default)]
pub(crate) struct Bakery(Registry<u64, Known>);

impl Bakery {
    /// For a motion that this frame shows.
    pub(crate) fn bake_now(&mut self, motion: &Arc<Motion>) {
        if self.get(motion.id).is_some() || !motion.is_bakeable() {
            return;
        }
        motion.whole.iter().for_each(|whole| self.bake_now(whole));
        let baked = match motion.whole.as_ref().and_then(|it| self.get(it.id)) {
            Some(whole) => whole.masked(motion),
            None => Baked::of(motion),
        };
        let known = self.entry(motion);
        (known.task, known.baked) = (None, Some(baked));
    }

    fn entry(&mut self, motion: &Arc<Motion>) -> &mut Known {
        let index = self.index_of(motion.id).unwrap_or_else(|| {
            self.0.acquire(&motion.id, || Known {
                motion: Arc::downgrade(motion),
                task: None,
                baked: None,
            })
        });
        &mut self.0[index].value
    }

    /// The motions that are to be baked ahead, and have not been begun.
    pub(crate) fn unordered<'w>(&self, world: &'w World) -> impl Iterator<Item = &'w Arc<Motion>> {
        let ahead = world
            .get_resource::<Poses>()
            .map_or(&[][..], |it| &it.ahead);
        ahead.iter().filter(|it| self.index_of(it.id).is_none())
    }

    /// Whether any motion is being baked, or has gone.
    pub(crate) fn has_work(&self) -> bool {
        let mut all = self.0.iter().map(|(_, entry)| &entry.value);
        all.any(|it| it.task.is_some() || it.motion.strong_count() == 0)
    }

    /// Begins those that are to be baked ahead, takes in those that are done, and forgets those that
    /// have gone.
    pub(crate) fn follow(&mut self, world: &World) {
        for motion in Vec::from_iter(self.unordered(world)) {
            self.entry(motion).task = Some(Job::start(Baked::with_pauses(motion.clone())));
        }
        let (mut gone, shift) = (Vec::new(), Shift::begin());
        for entry in self.0.iter_mut() {
            if let Some(baked) = entry.value.task.as_mut().and_then(|it| it.check(&shift)) {
                (entry.value.task, entry.value.baked) = (None, Some(baked));
            }
            gone.extend((entry.value.motion.strong_count() == 0).then_some(entry.key));
        }
        for motion in gone {
            if let Some(index) = self.index_of(motion) {
                self.0.release(index);
            }
        }
    }

    pub(crate) fn index_of(&self, motion: u64) -> Option<u32> {
        self.0.find(&motion)
    }

    pub(crate) fn get(&self, motion: u64) -> Option<&Baked> {
        self.0[self.index_of(motion)?].value.baked.as_ref()
    }

    /// Each with its index and the id of its motion.
    pub(crate) fn baked(&self) -> impl Iterator<Item = (u32, u64, &Baked)> {
        (self.0.iter()).filter_map(|(index, it)| Some((index, it.key, it.value.baked.as_ref()?)))
    }

    pub(crate) fn pending(&self, world: &World) -> usize {
        let awaited = world.get_resource::<Poses>().map_or(0, |it| it.awaited);
        self.0.len() - self.baked().count() + awaited
    }
}
