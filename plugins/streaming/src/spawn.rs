//! Spawns whole instances, a few at a time.

use core::iter::Peekable;

use bevy_ecs::{bundle::NoBundleEffect, prelude::*};
use bevy_lineage_prefab::{PrefabWorldExt, internal::is_prefab_loading};

use crate::{StreamProgress, queue::Work};

pub(crate) struct Spawning<I: Iterator> {
    /// `None` for plain entities.
    prefab: Option<Entity>,
    bundles: Peekable<I>,
    done: usize,
}

impl<I: Iterator> Spawning<I> {
    pub(crate) fn new(prefab: Option<Entity>, bundles: I) -> Self {
        Self {
            prefab,
            bundles: bundles.peekable(),
            done: 0,
        }
    }
}

impl<I> Work for Spawning<I>
where
    I: Iterator<Item: Bundle<Effect: NoBundleEffect>> + Send + 'static,
{
    /// Its instances would get their parts all in one frame, when its file has come.
    fn must_wait(&mut self, world: &mut World) -> bool {
        self.prefab
            .is_some_and(|prefab| is_prefab_loading(world, prefab))
    }

    fn advance(&mut self, world: &mut World, steps: usize) -> Result<bool, String> {
        if self.bundles.peek().is_none() {
            return Ok(true);
        }
        let slice = self.bundles.by_ref().take(steps);
        self.done += match self.prefab {
            // `spawn_batch` corrupts the free ids if an iterator has fewer items than it might have
            // had.
            None => world.spawn_batch(Vec::from_iter(slice)).count(),
            Some(prefab) => {
                let exists = world.entities().contains_spawned(prefab);
                let count = if exists {
                    world.spawn_instances(prefab, slice).len()
                } else {
                    0
                };
                if count == 0 {
                    return Err(format!(
                        "A stream of instances stops after {}, because the prefab {prefab} {}",
                        self.done,
                        if exists {
                            "is too large. Raise `PrefabSettings::max_instance_size`."
                        } else {
                            "does not exist. Keep it alive until the stream has finished."
                        },
                    ));
                }
                count
            }
        };
        Ok(self.bundles.peek().is_none())
    }

    fn progress(&self) -> StreamProgress {
        let (least, most) = self.bundles.size_hint();
        let left = most.filter(|&most| most == least);
        StreamProgress {
            done: self.done,
            total: left.and_then(|left| left.checked_add(self.done)),
        }
    }
}
