//! Reading the hierarchy, from a world or from a system.

use bevy_ecs::{change_detection::Tick, prelude::*};

use crate::known::{CHILD_OF, CHILDREN};

/// Read access to the hierarchy, disabled entities included.
pub(crate) trait Tree {
    fn exists(&self, entity: Entity) -> bool;
    fn child_of(&self, entity: Entity) -> Option<Ref<'_, ChildOf>>;
    fn children(&self, entity: Entity) -> &[Entity];
    fn name(&self, entity: Entity) -> Option<Ref<'_, Name>>;
    fn now(&self) -> Tick;
    /// No chain of parents is longer than this, unless it is a cycle.
    fn entity_limit(&self) -> usize;

    fn parent(&self, entity: Entity) -> Option<Entity> {
        self.child_of(entity).map(|child_of| child_of.parent())
    }

    /// The parent first and the root last. It ends even on a cycle.
    fn ancestors(&self, entity: Entity) -> impl Iterator<Item = Entity> {
        core::iter::successors(self.parent(entity), |&entity| self.parent(entity))
            .take(self.entity_limit())
    }

    fn depth(&self, entity: Entity) -> Option<usize> {
        self.exists(entity).then(|| self.ancestors(entity).count())
    }
}

impl Tree for World {
    fn exists(&self, entity: Entity) -> bool {
        self.entities().contains_spawned(entity)
    }

    fn child_of(&self, entity: Entity) -> Option<Ref<'_, ChildOf>> {
        self.get_entity(entity).ok()?.get_ref()
    }

    fn parent(&self, entity: Entity) -> Option<Entity> {
        CHILD_OF.get(self, entity).map(ChildOf::parent)
    }

    fn children(&self, entity: Entity) -> &[Entity] {
        CHILDREN.get(self, entity).map_or(&[], |children| children)
    }

    fn name(&self, entity: Entity) -> Option<Ref<'_, Name>> {
        self.get_entity(entity).ok()?.get_ref()
    }

    fn now(&self) -> Tick {
        self.read_change_tick()
    }

    fn entity_limit(&self) -> usize {
        self.entities().len() as usize
    }
}

/// An entity's parent, that one's parent, and so on. It ends even on a cycle.
pub fn ancestors(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    world.ancestors(entity)
}

/// An entity's children, if it has any.
pub fn children(world: &World, entity: Entity) -> &[Entity] {
    world.children(entity)
}

/// An entity's name, or nothing.
pub fn name_of(world: &World, entity: Entity) -> &str {
    world.get::<Name>(entity).map_or("", Name::as_str)
}

/// `root` and its descendants, parents first, without those below an entity that `descend` refuses.
pub fn subtree(
    world: &World,
    root: Entity,
    mut descend: impl FnMut(Entity) -> bool,
) -> Vec<Entity> {
    let mut found = vec![root];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        next += 1;
        if descend(parent) {
            // Following only links that both ends agree on, a cycle can only lead back to the root.
            let children = world.children(parent).iter().copied();
            found.extend(
                children.filter(|&child| child != root && world.parent(child) == Some(parent)),
            );
        }
    }
    found
}
