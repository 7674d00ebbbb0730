//! Despawning without recursion.

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    relationship::RelationshipTarget,
};

use crate::tree::Tree;

/// The root of the tree that [`despawn_tree`] is working on.
#[derive(Resource, Default)]
pub(crate) struct DespawningTree(Option<Entity>);

/// The root of the tree that is being despawned from the leaves up, if any. It tells a hook whether
/// its entity goes alone or with its ancestors.
pub fn despawning_tree(world: &World) -> Option<Entity> {
    world.get_resource::<DespawningTree>()?.0
}

fn announce(world: &mut World, root: Option<Entity>) -> Option<Entity> {
    core::mem::replace(&mut world.get_resource_mut::<DespawningTree>()?.0, root)
}

/// Despawns many trees, in a time that does not grow with the square of their siblings.
pub fn despawn_trees(world: &mut World, roots: &[Entity]) {
    // Bevy finds a parent's last child at once, and has to search for any other.
    let ranks: EntityHashMap<usize> = roots.iter().copied().zip(1..).collect();
    let parents: EntityHashSet = roots
        .iter()
        .filter_map(|&root| world.parent(root))
        .collect();
    for parent in parents {
        if let Some(mut children) = world.get_mut::<Children>(parent) {
            (children.collection_mut_risky()).sort_by_key(|child| ranks.get(child));
        }
    }
    for &root in roots.iter().rev() {
        despawn_tree(world, root);
    }
}

/// Despawns children before their parents, and the last sibling first, which Bevy finds at once.
pub(crate) fn despawn_tree(world: &mut World, root: Entity) -> bool {
    if !world.exists(root) {
        return false;
    }
    let outer = announce(world, Some(root));
    // `Children` is read anew at every step, so observers may rescue or add descendants.
    let mut path = smallvec::SmallVec::<[Entity; 8]>::from_slice(&[root]);
    while let Some(&entity) = path.last() {
        match world.children(entity).last().copied() {
            Some(child) if child != root && world.parent(child) == Some(entity) => path.push(child),
            // Listed, but no child: someone has bypassed Bevy's hooks.
            Some(_) => {
                if let Some(mut children) = world.get_mut::<Children>(entity) {
                    children.collection_mut_risky().pop();
                }
            }
            None => {
                path.pop();
                if let Ok(entity) = world.get_entity_mut(entity) {
                    entity.despawn();
                }
            }
        }
    }
    announce(world, outer);
    true
}
