//! Has Bevy's player on the root move those parts of an instance that are entities.
//!
//! The bones of a glTF name a player further down. A game that drives a folded instance has only the
//! root, and must not lose its hold when the instance is unfolded.

use bevy_animation::{AnimatedBy, graph::AnimationGraphHandle};
use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_prefab::{
    PrefabEntityExt,
    internal::{is_part, origin_of, parts_of},
};
use bevy_mesh::skinning::SkinnedMesh;

use crate::staying::{governed, inherits_player, track_of};

pub(crate) fn wire(world: &mut World, root: Entity) {
    for part in governed(world, root) {
        let is_idle = |player: Entity| {
            world.get::<AnimationGraphHandle>(player).is_none()
                && ancestors(world, player).any(|it| it == root)
        };
        if track_of(world, part).is_some()
            && (part == root || is_part(world, part))
            && world.get::<AnimatedBy>(part).is_none_or(|it| is_idle(it.0))
        {
            world.entity_mut(part).insert(AnimatedBy(root));
        }
    }
}

pub(super) fn unwire(world: &mut World, root: Entity) {
    for part in governed(world, root) {
        if world.get::<AnimatedBy>(part).is_some_and(|it| it.0 == root)
            && inherits_player(world, part)
        {
            world.entity_mut(part).revert_component::<AnimatedBy>();
        }
    }
}

/// Whether some part of a prefab has a graph that moves more than what is below that part. Such a
/// part could not carry all that it poses, so Bevy needs the joints.
pub(crate) fn reaches_beyond_its_part(world: &World, nodes: &[Entity]) -> bool {
    let mut holders = nodes
        .iter()
        .filter(|&&it| world.get::<AnimationGraphHandle>(it).is_some());
    holders.any(|&holder| {
        let (mut inside, mut unvisited) = (EntityHashSet::new(), vec![holder]);
        while let Some(node) = unvisited.pop() {
            if inside.insert(node) {
                unvisited.extend(parts_of(world, node));
            }
        }
        let origins = EntityHashSet::from_iter(inside.iter().map(|&it| origin_of(world, it)));
        let is_inside = |&it: &Entity| origins.contains(&origin_of(world, it));
        nodes
            .iter()
            .filter(|it| !inside.contains(*it))
            .any(|&node| {
                let player = world
                    .get::<AnimatedBy>(node)
                    .map(|it| origin_of(world, it.0));
                player == Some(origin_of(world, holder))
                    || world
                        .get::<SkinnedMesh>(node)
                        .is_some_and(|it| it.joints.iter().any(is_inside))
            })
    })
}
