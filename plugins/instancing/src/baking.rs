//! Bakes each motion that is played, once and in the background.

mod keys;

use alloc::sync::{Arc, Weak};

use bevy_lineage_model::internal::Motion;
use bevy_lineage_support::internal::Registry;
use bevy_tasks::{AsyncComputeTaskPool, Task, TaskPool, futures::check_ready};

pub(crate) use keys::{Baked, STILL};

struct Known {
    /// It is kept for as long as anything else keeps the motion.
    motion: Weak<Motion>,
    task: Option<Task<Baked>>,
    baked: Option<Baked>,
}

/// By the id of the motion. Each also has an *index*, which is small.
#[derive(Default)]
pub(crate) struct Bakery(Registry<u64, Known>);

impl Bakery {
    pub(crate) fn order(&mut self, motion: &Arc<Motion>) {
        if self.0.find(&motion.id).is_none() {
            let (own, pool) = (
                motion.clone(),
                AsyncComputeTaskPool::get_or_init(TaskPool::new),
            );
            self.0.acquire(&motion.id, || Known {
                motion: Arc::downgrade(motion),
                task: Some(pool.spawn(async move { Baked::of(&own) })),
                baked: None,
            });
        }
    }

    /// Whether any motion is being baked, or has gone.
    pub(crate) fn has_work(&self) -> bool {
        let mut all = self.0.iter().map(|(_, entry)| &entry.value);
        all.any(|it| it.task.is_some() || it.motion.strong_count() == 0)
    }

    /// Forgets the motions that have gone. Returns those that have just been baked.
    pub(crate) fn follow(&mut self) -> Vec<u64> {
        let (mut finished, mut gone) = (Vec::new(), Vec::new());
        for entry in self.0.iter_mut() {
            if let Some(baked) = entry.value.task.as_mut().and_then(check_ready) {
                (entry.value.task, entry.value.baked) = (None, Some(baked));
                finished.push(entry.key);
            }
            gone.extend((entry.value.motion.strong_count() == 0).then_some(entry.key));
        }
        for motion in gone {
            if let Some(index) = self.index_of(motion) {
                self.0.release(index);
            }
        }
        finished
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

    pub(crate) fn pending(&self) -> usize {
        self.0.len() - self.baked().count()
    }
}
