//! O(1) removal from Bevy's `Children`.
//!
//! Bevy searches the list from the back. A grouped child is swapped there just before it leaves.

use bevy_ecs::{
    entity::EntityHashMap, prelude::*, relationship::RelationshipTarget, world::DeferredWorld,
};

/// Where each grouped child is in its parent's `Children`. Users may sort that list, so a position
/// is checked before it is used.
#[derive(Resource, Default)]
pub(crate) struct Positions {
    /// Indexed by entity index.
    of_child: Vec<u32>,
    /// For each grouped parent, how many of its first children have a position.
    indexed: EntityHashMap<usize>,
}

impl Positions {
    pub(crate) fn track(&mut self, parent: Entity) {
        self.indexed.insert(parent, 0);
    }

    pub(crate) fn forget(&mut self, parent: Entity) {
        self.indexed.remove(&parent);
    }

    fn set(&mut self, child: Entity, position: usize) {
        let index = child.index_u32() as usize;
        if self.of_child.len() <= index {
            self.of_child.resize(index + 1, 0);
        }
        // There are fewer than 2^32 entities.
        self.of_child[index] = position as u32;
    }

    fn get(&self, children: &[Entity], child: Entity) -> Option<usize> {
        let position = *self.of_child.get(child.index_u32() as usize)? as usize;
        (children.get(position) == Some(&child)).then_some(position)
    }

    /// Gives the children that have come since the last call their position.
    pub(crate) fn index_new(&mut self, parent: Entity, children: &[Entity]) {
        if let Some(&indexed) = self.indexed.get(&parent)
            && indexed < children.len()
        {
            self.index_from(indexed, parent, children);
        }
    }

    fn index_from(&mut self, start: usize, parent: Entity, children: &[Entity]) {
        for (position, &child) in children.iter().enumerate().skip(start) {
            self.set(child, position);
        }
        self.indexed.insert(parent, children.len());
    }

    fn find(&mut self, parent: Entity, children: &[Entity], child: Entity) -> Option<usize> {
        let indexed = self.indexed.get(&parent).copied().unwrap_or(0);
        // New children are at the end. Only a list that the user reordered is indexed anew.
        for start in [indexed, 0] {
            if let Some(position) = self.get(children, child) {
                return Some(position);
            }
            self.index_from(start, parent, children);
        }
        self.get(children, child)
    }
}

/// Swaps a grouped child with its last sibling.
pub(crate) fn swap_to_end(world: &mut DeferredWorld, parent: Entity, child: Entity) {
    // Taken out, because the world lends only one thing at a time.
    let mut positions = core::mem::take(&mut *world.resource_mut::<Positions>());
    if let Some(mut children) = world.get_mut::<Children>(parent)
        && let Some(last) = children.len().checked_sub(1)
    {
        if children[last] != child
            && let Some(position) = positions.find(parent, &children, child)
        {
            positions.set(children[last], position);
            children.swap(position, last);
        }
        if let Some(indexed) = positions.indexed.get_mut(&parent) {
            *indexed = last.min(*indexed);
        }
    }
    *world.resource_mut::<Positions>() = positions;
}

/// Moves a child behind its siblings, which keep their order, and returns where it was.
///
/// This is the work that Bevy is about to do, so knowing the position costs nothing more.
pub(crate) fn shift_to_end(world: &mut DeferredWorld, parent: Entity, child: Entity) -> usize {
    let Some(mut children) = world.get_mut::<Children>(parent) else {
        return 0;
    };
    let children = children.collection_mut_risky();
    let Some(position) = children
        .as_slice()
        .iter()
        .rposition(|&other| other == child)
    else {
        return children.len();
    };
    children[position..].rotate_left(1);
    position
}
