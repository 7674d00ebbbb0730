//! Despawns trees from their leaves, and instances whole.

use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{IsA, Mixins, Prefab};

use crate::{StreamProgress, queue::Work};

pub(crate) struct Despawning {
    roots: Vec<Entity>,
    done: usize,
    /// From the present root down to the entity whose children go next.
    path: Vec<Entity>,
}

impl Despawning {
    pub(crate) fn new(roots: Vec<Entity>) -> Self {
        Self {
            roots,
            done: 0,
            path: Vec::new(),
        }
    }
}

/// The child to despawn before an entity, unless that goes in one piece.
fn last_child(world: &World, parent: Entity) -> Option<Entity> {
    let entity = world.get_entity(parent).ok()?;
    if entity.contains::<IsA>() || entity.contains::<Mixins>() || entity.contains::<Prefab>() {
        return None;
    }
    let child = *entity.get::<Children>()?.last()?;
    (world.get::<ChildOf>(child) == Some(&ChildOf(parent))).then_some(child)
}

impl Work for Despawning {
    fn advance(&mut self, world: &mut World, steps: usize) -> Result<bool, String> {
        // What has been moved out of the tree since the last slice stays.
        let is_broken = |pair: &[Entity]| world.get::<ChildOf>(pair[1]) != Some(&ChildOf(pair[0]));
        if let Some(last) = self.path.windows(2).position(is_broken) {
            self.path.truncate(last + 1);
        }
        for _ in 0..steps {
            let Some(mut entity) = self
                .path
                .pop()
                .or_else(|| self.roots.get(self.done).copied())
            else {
                break;
            };
            while let Some(child) =
                last_child(world, entity).filter(|&child| child != self.roots[self.done])
            {
                self.path.push(core::mem::replace(&mut entity, child));
            }
            world.despawn_tree(entity);
            self.done += usize::from(self.path.is_empty());
        }
        Ok(self.done == self.roots.len())
    }

    fn progress(&self) -> StreamProgress {
        StreamProgress {
            done: self.done,
            total: Some(self.roots.len()),
        }
    }
}
