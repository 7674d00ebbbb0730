//! Which entities are prefabs: those that say so, and their descendants.

use bevy_ecs::{
    component::ComponentId,
    lifecycle::{Discard, HookContext},
    prelude::*,
    relationship::RelationshipHookMode,
    world::DeferredWorld,
};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{Place, is_fresh_part, previous_place, subtree, undo_attachment},
};
use tracing::error;

use super::implied::{find_bundle, implied_components};
use crate::{
    components::{PREFAB, Prefab},
    graph::{
        Prefabs, declared_bases, hold, is_pending, node, node_mut, prefab_parent, resolve,
        resolve_soon,
    },
    instance::{Unready, enroll},
};

pub(super) fn on_insert_prefab(mut world: DeferredWorld, context: HookContext) {
    let entity = context.entity;
    if world
        .get_resource::<Prefabs>()
        .is_none_or(|prefabs| prefabs.contains(entity))
    {
        return;
    }
    if matches!(context.relationship_hook_mode, RelationshipHookMode::Skip) {
        world.resource_mut::<Unready>().loaded.insert(entity);
    } else {
        world
            .commands()
            .queue(move |world: &mut World| enroll(world, entity));
    }
}

/// Resolves a parent that has gained a part, if anything could tell the difference. A prefab that
/// is being put together would otherwise be resolved again for each.
fn note_new_part(world: &mut World, parent: Entity) {
    if node(world, parent)
        .is_some_and(|node| node.used || !node.bases.is_empty() || !node.dependents.is_empty())
    {
        resolve_soon(world, parent);
    }
}

pub(super) fn on_attach(event: On<Insert, ChildOf>, mut world: DeferredWorld) {
    let child = event.entity;
    if is_fresh_part(child, event.trigger()) {
        return;
    }
    let Some(parent) = prefab_parent(&world, child) else {
        return;
    };
    if node(&world, child).is_some_and(|node| node.parent == Some(parent)) {
        return (world.commands()).queue(move |world: &mut World| note_new_part(world, parent));
    }
    let before = previous_place(&world, &event);
    let bundle = find_bundle(&mut world, event.trigger());
    let implied = implied_components(&world, child, &bundle);
    world.commands().queue(move |world: &mut World| {
        if prefab_parent(world, child) == Some(parent) {
            attach(world, child, parent, before, &implied);
        }
    });
}

fn attach(
    world: &mut World,
    child: Entity,
    parent: Entity,
    before: Option<Place>,
    implied: &[ComponentId],
) {
    let users = core::cell::LazyCell::new(|| world.resource::<Prefabs>().users([parent]));
    let tree = subtree(world, child, |_| true);
    if tree.contains(&parent) {
        // The hierarchy refuses this one.
        return;
    }
    let inherits_user = |&entity: &Entity| {
        // A link that is on its way is checked when it arrives.
        let linked = !is_pending(world, entity);
        (linked && declared_bases(world, entity).any(|base| users.contains(&base)))
            || (node(world, entity).is_some() && users.contains(&entity))
    };
    if tree.iter().any(inherits_user) {
        undo_attachment(world, child, parent, before);
        error!(
            "{} cannot become a part of {}, because each instance would then contain another. It \
             keeps its place. Give it a base that does not contain that prefab.",
            world.path(child),
            world.path(parent),
        );
        return;
    }

    enroll(world, child);
    let old_parent = node_mut(world, child).and_then(|node| node.parent.replace(parent));
    if let Some(old_parent) = old_parent.filter(|&old| old != parent) {
        leave(world, child, old_parent);
    }
    yield_defaults(world, child, implied);
    note_new_part(world, parent);
}

/// A part overrides its namesake in a base. `children!` inserts the name after the parent.
pub(super) fn on_name(event: On<Insert, Name>, mut world: DeferredWorld) {
    let part = event.entity;
    if !is_fresh_part(part, event.trigger())
        && PREFAB.is_on(&world, part)
        && node(&world, part).is_some_and(|node| node.parent.is_some())
    {
        let bundle = find_bundle(&mut world, event.trigger());
        let implied = implied_components(&world, part, &bundle);
        world
            .commands()
            .queue(move |world: &mut World| yield_defaults(world, part, &implied));
    }
}

/// Keeps the defaults that came with a part's bundle from hiding what it inherits.
fn yield_defaults(world: &mut World, part: Entity, implied: &[ComponentId]) {
    // A link that is on its way does the same.
    if is_pending(world, part) {
        return;
    }
    let Some(known) = node(world, part) else {
        return;
    };
    let own = |id: &ComponentId| known.copies.held.iter().all(|held| held.receipt.id != *id);
    let implied: Vec<ComponentId> = implied.iter().copied().filter(own).collect();
    hold(world, part, &implied);
    resolve(world, [part]);
}

pub(super) fn on_detach(event: On<Discard, ChildOf>, mut world: DeferredWorld) {
    let child = event.entity;
    if event.trigger().new_archetype.is_none() {
        return;
    }
    let Some(old_parent) = node(&world, child).and_then(|node| node.parent) else {
        return;
    };
    // An entity that is its own parent is about to be put back.
    if world.get::<ChildOf>(child) == Some(&ChildOf(child)) {
        return;
    }
    world.commands().queue(move |world: &mut World| {
        let stays_part = prefab_parent(world, child).is_some()
            || world.get::<ChildOf>(child) == Some(&ChildOf(child));
        if stays_part {
            return;
        }
        let Some(node) = node_mut(world, child) else {
            return;
        };
        if node.implicit {
            world.entity_mut(child).remove::<Prefab>();
        } else {
            node.parent = None;
            leave(world, child, old_parent);
        }
    });
}

/// A part that moves no longer stands for what it did under its old parent.
fn leave(world: &mut World, part: Entity, old_parent: Entity) {
    if let Some(node) = node_mut(world, part) {
        node.standing.stands_for.clear();
        (node.standing.origin, node.standing.generated_from) = (None, None);
    }
    resolve(world, [part]);
    resolve_soon(world, old_parent);
}
