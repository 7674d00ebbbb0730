//! The methods by which a game changes one part of one instance.

use bevy_ecs::prelude::*;

use super::{attaching, editing, reverting};
use crate::finding::{Reader, locate};

/// Changes one part of an instance, whether that part is folded or an entity. It is on
/// [`EntityWorldMut`] and [`EntityCommands`].
///
/// A path is that of `lookup`, so `"**/helmet"` is the nearest part of that name. One that names
/// nothing logs an error. A change waits for a prefab that is still loading.
///
/// On a prefab, these edit its parts. On an entity with a [`Swarm`](crate::Swarm), they change the
/// look of all its members.
pub trait PartEntityExt {
    /// Gives a part some components in place of its prefab's. `"**"` means every part, and
    /// `"roof/**"` every part below the roof.
    ///
    /// A folded part stays folded if they are only its place and its look. For any other component,
    /// it becomes an entity in this instance, with the parts above it.
    fn insert_at(&mut self, path: impl AsRef<str>, bundle: impl Bundle) -> &mut Self;

    /// Gives a part its prefab's `T` again, or takes its `T` away if the prefab has none.
    fn revert_at<T: Component>(&mut self, path: impl AsRef<str>) -> &mut Self;

    /// Puts a prefab on a part, in place of what was attached there. `""` is the instance itself.
    ///
    /// If the prefab has a skin, it follows the instance's bones of the same names. On a folded
    /// part it needs no entity, unless it has more than a look.
    fn attach_at(&mut self, path: impl AsRef<str>, prefab: Entity) -> &mut Self;

    /// Takes off what is attached to a part.
    fn detach_at(&mut self, path: impl AsRef<str>) -> &mut Self;
}

impl PartEntityExt for EntityWorldMut<'_> {
    fn insert_at(&mut self, path: impl AsRef<str>, bundle: impl Bundle) -> &mut Self {
        let entity = self.id();
        self.world_scope(|world| editing::insert_at(world, entity, path.as_ref(), bundle));
        self
    }

    fn revert_at<T: Component>(&mut self, path: impl AsRef<str>) -> &mut Self {
        let entity = self.id();
        self.world_scope(|world| {
            let id = world.register_component::<T>();
            reverting::revert_at(world, entity, path.as_ref(), id);
        });
        self
    }

    fn attach_at(&mut self, path: impl AsRef<str>, prefab: Entity) -> &mut Self {
        let entity = self.id();
        self.world_scope(|world| attaching::attach_at(world, entity, path.as_ref(), Some(prefab)));
        self
    }

    fn detach_at(&mut self, path: impl AsRef<str>) -> &mut Self {
        let entity = self.id();
        self.world_scope(|world| attaching::attach_at(world, entity, path.as_ref(), None));
        self
    }
}

impl PartEntityExt for EntityCommands<'_> {
    fn insert_at(&mut self, path: impl AsRef<str>, bundle: impl Bundle) -> &mut Self {
        let path = path.as_ref().to_owned();
        self.queue_silenced(move |mut it: EntityWorldMut| _ = it.insert_at(path, bundle))
    }

    fn revert_at<T: Component>(&mut self, path: impl AsRef<str>) -> &mut Self {
        let path = path.as_ref().to_owned();
        self.queue_silenced(move |mut it: EntityWorldMut| _ = it.revert_at::<T>(path))
    }

    fn attach_at(&mut self, path: impl AsRef<str>, prefab: Entity) -> &mut Self {
        let path = path.as_ref().to_owned();
        self.queue_silenced(move |mut it: EntityWorldMut| _ = it.attach_at(path, prefab))
    }

    fn detach_at(&mut self, path: impl AsRef<str>) -> &mut Self {
        let path = path.as_ref().to_owned();
        self.queue_silenced(move |mut it: EntityWorldMut| _ = it.detach_at(path))
    }
}

/// Reads one part of an instance, whether that part is folded or an entity. It is on [`World`].
pub trait PartWorldExt {
    /// What the part at a path has of a component: its override, or else its prefab's value.
    fn get_at<T: Component>(&self, instance: Entity, path: &str) -> Option<&T>;

    /// The prefab that is attached to the part at a path.
    fn attached_at(&self, instance: Entity, path: &str) -> Option<Entity>;

    /// Where the part at a path is, with its clip and its [`PartOffsets`](crate::PartOffsets).
    ///
    /// As with any `GlobalTransform`, an entity's place is that of the last propagation. In a
    /// system, use [`PartTransforms`](crate::PartTransforms).
    fn part_transform(
        &self,
        instance: Entity,
        path: &str,
    ) -> Option<bevy_transform::components::GlobalTransform>;
}

impl PartWorldExt for World {
    fn get_at<T: Component>(&self, instance: Entity, path: &str) -> Option<&T> {
        editing::get_at(self, &locate(self, instance, path)?)
    }

    fn attached_at(&self, instance: Entity, path: &str) -> Option<Entity> {
        attaching::attached_at(self, &locate(self, instance, path)?)
    }

    fn part_transform(
        &self,
        instance: Entity,
        path: &str,
    ) -> Option<bevy_transform::components::GlobalTransform> {
        Reader::part_transform(self, instance, path)
    }
}
