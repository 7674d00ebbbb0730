//! The hierarchy's methods on Bevy's types.

use bevy_ecs::prelude::*;

use crate::{PathStyle, despawn, disable, lookup, reparent, tree::Tree};

/// Hierarchy methods on [`World`]. They see prefabs and disabled entities too.
pub trait HierarchyWorldExt {
    /// Finds an entity by its path of [`Name`]s below `root`, such as `"turret/barrel"`.
    ///
    /// With `None` for `root`, or a leading `/`, the first name is that of an entity without a
    /// parent. Among siblings of one name it finds the one that was named or attached last.
    /// `"**/barrel"` finds the nearest `barrel` at any depth. Any other path allocates nothing.
    /// [`PathStyle`] has the syntax.
    fn lookup(&self, root: impl Into<Option<Entity>>, path: &str) -> Option<Entity> {
        self.lookup_with(root, path, PathStyle::default())
    }

    /// [`lookup`](Self::lookup), with another separator or root prefix.
    fn lookup_with(
        &self,
        root: impl Into<Option<Entity>>,
        path: &str,
        style: PathStyle,
    ) -> Option<Entity>;

    /// An entity's path from the top of the world, such as `/tank/turret`.
    fn path(&self, entity: Entity) -> String {
        self.path_from(None, entity)
    }

    /// The inverse of [`lookup`](Self::lookup): the path of `entity` below `root`.
    ///
    /// It is empty for `root` itself, and the full path if `root` is not an ancestor.
    fn path_from(&self, root: impl Into<Option<Entity>>, entity: Entity) -> String {
        self.path_with(root, entity, PathStyle::default())
    }

    /// [`path_from`](Self::path_from), with another separator or root prefix.
    fn path_with(
        &self,
        root: impl Into<Option<Entity>>,
        entity: Entity,
        style: PathStyle,
    ) -> String;

    /// The number of an entity's ancestors, or `None` if it does not exist.
    fn depth(&self, entity: Entity) -> Option<usize>;

    /// Despawns an entity and its descendants, children before parents, at any depth.
    ///
    /// Returns whether the entity existed.
    fn despawn_tree(&mut self, entity: Entity) -> bool;
}

impl HierarchyWorldExt for World {
    fn lookup_with(
        &self,
        root: impl Into<Option<Entity>>,
        path: &str,
        style: PathStyle,
    ) -> Option<Entity> {
        lookup::lookup(self, root.into(), path, style)
    }

    fn path_with(
        &self,
        root: impl Into<Option<Entity>>,
        entity: Entity,
        style: PathStyle,
    ) -> String {
        style.write(self, root.into(), entity)
    }

    fn depth(&self, entity: Entity) -> Option<usize> {
        Tree::depth(self, entity)
    }

    fn despawn_tree(&mut self, entity: Entity) -> bool {
        despawn::despawn_tree(self, entity)
    }
}

/// Hierarchy methods on [`EntityWorldMut`] and [`EntityCommands`].
pub trait HierarchyEntityExt {
    /// Inserts `Disabled` on this entity and its present descendants.
    fn disable_tree(&mut self) -> &mut Self;

    /// Undoes [`disable_tree`](Self::disable_tree).
    ///
    /// A descendant that was disabled on its own stays disabled. An entity inside another disabled
    /// tree wakes when that one does.
    fn enable_tree(&mut self) -> &mut Self;

    /// Gives this entity another parent, or none, and the `Transform` that keeps it where it is.
    ///
    /// Unlike Bevy's `set_parent_in_place`, it counts moves made earlier in the same frame.
    fn reparent_in_place(&mut self, parent: impl Into<Option<Entity>>) -> &mut Self;
}

fn with_world<'a, 'w>(
    entity: &'a mut EntityWorldMut<'w>,
    act: impl FnOnce(&mut World, Entity),
) -> &'a mut EntityWorldMut<'w> {
    let id = entity.id();
    entity.world_scope(|world| act(world, id));
    entity
}

impl HierarchyEntityExt for EntityWorldMut<'_> {
    fn disable_tree(&mut self) -> &mut Self {
        with_world(self, disable::disable_tree)
    }

    fn enable_tree(&mut self) -> &mut Self {
        with_world(self, disable::enable_tree)
    }

    fn reparent_in_place(&mut self, parent: impl Into<Option<Entity>>) -> &mut Self {
        with_world(self, |world, entity| {
            reparent::reparent_in_place(world, entity, parent.into());
        })
    }
}

impl HierarchyEntityExt for EntityCommands<'_> {
    fn disable_tree(&mut self) -> &mut Self {
        self.queue_silenced(|mut entity: EntityWorldMut| {
            entity.disable_tree();
        })
    }

    fn enable_tree(&mut self) -> &mut Self {
        self.queue_silenced(|mut entity: EntityWorldMut| {
            entity.enable_tree();
        })
    }

    fn reparent_in_place(&mut self, parent: impl Into<Option<Entity>>) -> &mut Self {
        let parent = parent.into();
        self.queue_silenced(move |mut entity: EntityWorldMut| {
            entity.reparent_in_place(parent);
        })
    }
}

/// [`despawn_tree`](HierarchyWorldExt::despawn_tree) on [`EntityCommands`].
pub trait HierarchyCommandsExt {
    /// Despawns this entity and its descendants, children before parents, at any depth.
    ///
    /// It does nothing if the entity is gone by then.
    fn despawn_tree(&mut self);
}

impl HierarchyCommandsExt for EntityCommands<'_> {
    fn despawn_tree(&mut self) {
        let entity = self.id();
        self.commands().queue(move |world: &mut World| {
            world.despawn_tree(entity);
        });
    }
}
