//! The methods for instances whose parts need not be entities.

use bevy_ecs::prelude::*;
use bevy_transform::components::GlobalTransform;

use super::prefabs;
use crate::{instance, query, sealed::Sealed};

/// Folds and unfolds one instance, on [`EntityWorldMut`] and [`EntityCommands`].
pub trait FoldExt: Sealed {
    /// Gives an instance of a [`Folded`](crate::Folded) prefab an entity for each of its parts.
    ///
    /// A part that is itself an instance of a `Folded` prefab stays folded, and can be unfolded in
    /// turn. The instance is also brought up to date, as by a refresh.
    fn unfold(&mut self) -> &mut Self;

    /// Despawns the parts that [`unfold`](Self::unfold) has spawned, and draws them from the prefab
    /// again.
    ///
    /// If one of them has been changed or removed, or has a child attached, this logs an error that
    /// says which, and does nothing.
    fn fold(&mut self) -> &mut Self;
}

fn set_folded(entity: &mut EntityWorldMut, is_folded: bool) {
    let id = entity.id();
    entity.world_scope(|world| {
        if prefabs(world).is_some() {
            instance::set_folded(world, id, is_folded);
        }
    });
}

impl FoldExt for EntityWorldMut<'_> {
    fn unfold(&mut self) -> &mut Self {
        set_folded(self, false);
        self
    }

    fn fold(&mut self) -> &mut Self {
        set_folded(self, true);
        self
    }
}

impl FoldExt for EntityCommands<'_> {
    fn unfold(&mut self) -> &mut Self {
        self.queue_silenced(|mut entity: EntityWorldMut| set_folded(&mut entity, false))
    }

    fn fold(&mut self) -> &mut Self {
        self.queue_silenced(|mut entity: EntityWorldMut| set_folded(&mut entity, true))
    }
}

/// Finds where a part is, on [`World`].
pub trait PartTransformExt: Sealed {
    /// Where the part at a path below `instance` is, whether it is folded or an entity.
    /// `"**/hand"` finds the nearest part of that name, at any depth.
    ///
    /// As with any `GlobalTransform`, an entity's place is that of the last propagation. In a
    /// system, use [`PartTransforms`](crate::PartTransforms).
    fn part_transform(&self, instance: Entity, path: &str) -> Option<GlobalTransform>;
}

impl PartTransformExt for World {
    fn part_transform(&self, instance: Entity, path: &str) -> Option<GlobalTransform> {
        query::part_transform(self, instance, path)
    }
}
