//! The values that a prefab has handed out since its instances were last refreshed.
//!
//! A change tick can move while the value stays: Bevy flags every new `Mesh3d`, and systems write
//! what was there already. An instance that still holds one of these values has not changed it.

use bevy_ecs::{change_detection::Tick, component::ComponentId, prelude::*};
use bevy_lineage_groups::internal::changed_tick;
use bevy_reflect::Reflect;

use crate::{
    copy::{clone_reflected, has_value},
    plan::Plan,
    registry::{node, node_mut},
};

/// The most values that are kept of one component. Older ones are told by their ticks alone.
const KEPT: usize = 16;

pub(crate) struct Handed {
    id: ComponentId,
    /// The author and its change tick.
    from: (Entity, Option<Tick>),
    /// `None` for a type that is not reflected.
    value: Option<Box<dyn Reflect>>,
}

/// Remembers the values that a plan is about to hand out.
pub(super) fn record(world: &mut World, plan: &Plan) {
    for recipe in &plan.recipes {
        for source in &recipe.copies {
            let (id, from) = (
                source.id,
                (source.author, changed_tick(world, source.author, source.id)),
            );
            let latest = node(world, recipe.prefab)
                .and_then(|node| node.handed.iter().rfind(|handed| handed.id == id));
            if latest.is_some_and(|latest| latest.from == from) {
                continue;
            }
            let value = clone_reflected(world, id, source.author);
            if let Some(node) = node_mut(world, recipe.prefab) {
                node.handed.push(Handed { id, from, value });
                keep_latest(&mut node.handed, KEPT);
            }
        }
    }
}

/// For when all instances of `prefab` have been refreshed.
pub(super) fn forget_old(world: &mut World, prefab: Entity) {
    if let Some(node) = node_mut(world, prefab) {
        keep_latest(&mut node.handed, 1);
    }
}

fn keep_latest(handed: &mut Vec<Handed>, count: usize) {
    let mut index = 0;
    while let Some(&Handed { id, .. }) = handed.get(index) {
        match handed[index..]
            .iter()
            .filter(|other| other.id == id)
            .count()
            > count
        {
            true => drop(handed.remove(index)),
            false => index += 1,
        }
    }
}

/// Whether an entity's component equals a value that `prefab` has handed out.
pub(super) fn holds_handed_value(
    world: &World,
    entity: Entity,
    prefab: Entity,
    id: ComponentId,
) -> bool {
    let handed = node(world, prefab)
        .into_iter()
        .flat_map(|node| &node.handed)
        .filter(|handed| handed.id == id);
    handed
        .filter_map(|handed| handed.value.as_deref())
        .any(|value| has_value(world, entity, id, value))
}
