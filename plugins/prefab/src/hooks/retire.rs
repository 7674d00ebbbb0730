//! What happens when a prefab is despawned, or stops being one.

use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_lineage_hierarchy::internal::{ancestors, despawning_tree, subtree};

use crate::{
    components::Prefab,
    graph::{Retirement, node, node_mut},
    instance::{Remains, adopt_former_prefabs, leave_blends, release_instances},
};

fn finish(world: &mut World, retirement: &Retirement, remains: Remains) {
    release_instances(world, retirement);
    remains.spawn(world);
    let blended = retirement.release_variants(world);
    leave_blends(world, blended);
}

pub(super) fn on_despawn_prefab(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    if node(&world, entity).is_none() {
        return;
    }
    // `despawn_tree` starts at the leaves, which must not look like edits of the prefab.
    let mut root = entity;
    if let Some(top) = despawning_tree(&world)
        .filter(|&top| ancestors(&world, entity).any(|ancestor| ancestor == top))
    {
        while root != top
            && let Some(parent) = node(&world, root).and_then(|node| node.parent)
        {
            root = parent;
        }
    }
    let mut tree = subtree(&world, root, |_| true);
    tree.retain(|&entity| node(&world, entity).is_some());
    let remains = Remains::of(&world, &tree);
    let retirement = Retirement::begin(&mut world, tree);
    world
        .commands()
        .queue(move |world: &mut World| finish(world, &retirement, remains));
}

pub(super) fn on_remove_prefab(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    if node(&world, entity).is_none() {
        return;
    }
    let goes = |other| other == entity || node(&world, other).is_some_and(|node| node.implicit);
    let (tree, staying): (Vec<Entity>, Vec<Entity>) = subtree(&world, entity, goes)
        .into_iter()
        .partition(|&other| goes(other));
    let remains = Remains::of(&world, &tree);
    let retirement = Retirement::begin(&mut world, tree);
    world.commands().queue(move |world: &mut World| {
        for entity in staying {
            if let Some(node) = node_mut(world, entity) {
                node.parent = None;
            }
        }
        let generated = |part: Entity| {
            part != entity
                && retirement.nodes[&part]
                    .node
                    .standing
                    .generated_from
                    .is_some()
        };
        let former: Vec<(Entity, bool)> = retirement
            .order
            .iter()
            .map(|&entity| (entity, generated(entity)))
            .collect();
        finish(world, &retirement, remains);
        for &(entity, _) in &former {
            if let Ok(mut entity) = world.get_entity_mut(entity) {
                entity.remove::<Prefab>();
            }
        }
        adopt_former_prefabs(world, &former);
    });
}
