//! Disabling and enabling subtrees.

use bevy_ecs::{
    component::ComponentId, entity_disabling::Disabled, lifecycle::Discard, prelude::*,
    world::DeferredWorld,
};
use bevy_reflect::Reflect;

use crate::tree::{Tree, subtree};

/// Why an entity is [`Disabled`]. One without this was disabled by hand, and alone.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq, Eq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub(crate) enum DisabledTree {
    /// `disable_tree` was called on it.
    Root,
    /// `disable_tree` was called on an ancestor.
    Descendant,
}

pub(crate) fn disable_tree(world: &mut World, root: Entity) {
    for entity in subtree(world, root, |_| true) {
        let Ok(mut entity) = world.get_entity_mut(entity) else {
            continue;
        };
        let reason = if entity.id() == root {
            DisabledTree::Root
        } else if entity.contains::<Disabled>() {
            continue;
        } else {
            DisabledTree::Descendant
        };
        entity.insert_if_new(Disabled);
        if !entity.is_despawned() {
            entity.insert(reason);
        }
    }
}

/// Whether `disable_tree` has disabled an entity, which its new children then inherit.
pub fn is_in_disabled_tree(world: &World, entity: Entity) -> bool {
    world.get::<DisabledTree>(entity).is_some()
}

/// Disables a new child if its parent is in a disabled tree.
pub fn inherit_disabling(world: &mut World, child: Entity) {
    if (world.parent(child)).is_some_and(|parent| is_in_disabled_tree(world, parent))
        && world.get::<Disabled>(child).is_none()
    {
        (world.entity_mut(child)).insert((Disabled, DisabledTree::Descendant));
    }
}

/// Whether an entity has a component only because `disable_tree` was called on an ancestor.
pub fn is_inherited_disabling(world: &World, entity: Entity, id: ComponentId) -> bool {
    let ids = [
        world.component_id::<Disabled>(),
        world.component_id::<DisabledTree>(),
    ];
    ids.contains(&Some(id)) && world.get(entity) == Some(&DisabledTree::Descendant)
}

pub(crate) fn enable_tree(world: &mut World, root: Entity) {
    let reason = |world: &World, entity| world.get::<DisabledTree>(entity).copied();
    if world.get::<Disabled>(root).is_some()
        && (world.ancestors(root))
            .any(|ancestor| reason(world, ancestor) == Some(DisabledTree::Root))
    {
        world.entity_mut(root).insert(DisabledTree::Descendant);
        return;
    }
    let mut waking = subtree(world, root, |entity| {
        entity == root || reason(world, entity) != Some(DisabledTree::Root)
    });
    waking.retain(|&entity| {
        entity == root || reason(world, entity) == Some(DisabledTree::Descendant)
    });
    for entity in waking {
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            entity.remove::<(Disabled, DisabledTree)>();
        }
    }
}

/// Inserting `Disabled` again makes it the entity's own, and removing it leaves no reason behind.
pub(crate) fn on_disabled_by_hand(event: On<Discard, Disabled>, mut world: DeferredWorld) {
    let (Some(after), Some(id)) = (
        event.trigger().new_archetype,
        world.component_id::<DisabledTree>(),
    ) else {
        return;
    };
    // An insert that brings a reason along, as a copy does, is not by hand.
    if after.contains(id) && !event.trigger().components.contains(&id) {
        world
            .commands()
            .entity(event.entity)
            .try_remove::<DisabledTree>();
    }
}
