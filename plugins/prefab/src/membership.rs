//! Which entities are prefabs: those that say so, and their descendants.

use bevy_ecs::{
    component::ComponentId,
    lifecycle::{Discard, HookContext},
    prelude::*,
    relationship::RelationshipHookMode,
    world::DeferredWorld,
};
use bevy_lineage_groups::internal::changed_tick;
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{Place, is_fresh_part, previous_place, subtree, undo_attachment},
};
use tracing::error;

use crate::{
    Prefab,
    implied::implied_components,
    instance::{self, Loaded},
    link,
    registry::{Held, Node, Prefabs, node, node_mut},
    resolve::{self, note_edit},
};

pub(crate) fn on_insert_prefab(mut world: DeferredWorld, context: HookContext) {
    let entity = context.entity;
    if world
        .get_resource::<Prefabs>()
        .is_none_or(|prefabs| prefabs.contains(entity))
    {
        return;
    }
    if matches!(context.relationship_hook_mode, RelationshipHookMode::Skip) {
        world.resource_mut::<Loaded>().push(entity);
    } else {
        world
            .commands()
            .queue(move |world: &mut World| enroll(world, entity));
    }
}

/// Whether an entity is a prefab, or is about to become one through its parent.
pub(crate) fn is_template(world: &World, entity: Entity) -> bool {
    world.get::<Prefab>(entity).is_some() || prefab_parent(world, entity).is_some()
}

fn prefab_parent(world: &World, entity: Entity) -> Option<Entity> {
    let parent = world.get::<ChildOf>(entity)?.parent();
    (parent != entity && node(world, parent).is_some()).then_some(parent)
}

/// Makes a template and its descendants known as prefabs.
pub(crate) fn enroll(world: &mut World, root: Entity) {
    if node(world, root).is_some() || !is_template(world, root) {
        return;
    }
    let tree = subtree(world, root, |entity| node(world, entity).is_none());
    for &entity in &tree {
        let parent = prefab_parent(world, entity);
        // What an instance was handed stays inherited when it becomes a prefab.
        let was_instance =
            world.get::<Prefab>(entity).is_none() || instance::is_root(world, entity);
        let held = match was_instance && !link::is_pending(world, entity) {
            true => instance::untouched_components(world, entity),
            false => Vec::new(),
        };
        let new = Node {
            implicit: world.get::<Prefab>(entity).is_none(),
            held: held_as_is(world, entity, held),
            ..Node::default()
        };
        world
            .resource_mut::<Prefabs>()
            .nodes
            .entry(entity)
            .or_insert(new)
            .parent = parent;
    }
    for &entity in &tree {
        instance::stop_being_instance(world, entity);
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            entity.insert_if_new(Prefab);
        }
    }
    resolve::resolve(world, tree);
}

/// Describes components that give way to whatever the prefab inherits.
fn held_as_is(
    world: &World,
    entity: Entity,
    ids: impl IntoIterator<Item = ComponentId>,
) -> Vec<Held> {
    let held = |id| {
        Some(Held {
            id,
            written: changed_tick(world, entity, id)?,
            from: None,
        })
    };
    ids.into_iter().filter_map(held).collect()
}

/// Lets components of a prefab give way to whatever it inherits.
pub(crate) fn hold(world: &mut World, entity: Entity, ids: &[ComponentId]) {
    let held = held_as_is(world, entity, ids.iter().copied());
    if let Some(node) = node_mut(world, entity) {
        node.held.retain(|old| !ids.contains(&old.id));
        node.held.extend(held);
    }
    world.increment_change_tick();
}

pub(crate) fn on_attach(event: On<Insert, ChildOf>, mut world: DeferredWorld) {
    let child = event.entity;
    if is_fresh_part(child, event.trigger()) {
        return;
    }
    let Some(parent) = prefab_parent(&world, child) else {
        return;
    };
    if node(&world, child).is_some_and(|node| node.parent == Some(parent)) {
        return note_edit(&mut world, parent);
    }
    let before = previous_place(&world, &event);
    let implied = implied_components(&mut world, event.trigger());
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
    let users = world.resource::<Prefabs>().users([parent]);
    let tree = subtree(world, child, |_| true);
    if tree.contains(&parent) {
        // The hierarchy refuses this one.
        return;
    }
    let inherits_user = |&entity: &Entity| {
        // A link that is on its way is checked when it arrives.
        let linked = !link::is_pending(world, entity);
        (linked && link::declared_bases(world, entity).any(|base| users.contains(&base)))
            || users.contains(&entity)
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
    note_edit(&mut world.into(), parent);
    world.flush();
}

/// A part overrides its namesake in a base. `children!` inserts the name after the parent.
pub(crate) fn on_name(event: On<Insert, Name>, mut world: DeferredWorld) {
    let part = event.entity;
    if !is_fresh_part(part, event.trigger())
        && world.get::<Prefab>(part).is_some()
        && node(&world, part).is_some_and(|node| node.parent.is_some())
    {
        let implied = implied_components(&mut world, event.trigger());
        world
            .commands()
            .queue(move |world: &mut World| yield_defaults(world, part, &implied));
    }
}

/// Keeps the defaults that came with a part's bundle from hiding what it inherits.
fn yield_defaults(world: &mut World, part: Entity, implied: &[ComponentId]) {
    // A link that is on its way does the same.
    let Some(known) = node(world, part).filter(|_| !link::is_pending(world, part)) else {
        return;
    };
    let own = |id: &ComponentId| known.held.iter().all(|held| held.id != *id);
    let implied: Vec<ComponentId> = implied.iter().copied().filter(own).collect();
    hold(world, part, &implied);
    resolve::resolve(world, [part]);
}

pub(crate) fn on_detach(event: On<Discard, ChildOf>, mut world: DeferredWorld) {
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
        let Some(node) = node_mut(world, child).filter(|_| !stays_part) else {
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
        node.stands_for.clear();
        (node.origin, node.generated_from) = (None, None);
    }
    resolve::resolve(world, [part, old_parent]);
}
