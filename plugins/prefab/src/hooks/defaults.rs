//! Watches the inserts into prefabs for defaults, which `graph/defaults.rs` explains.

use bevy_ecs::{
    component::ComponentId, event::EntityComponentsTrigger, prelude::*, world::DeferredWorld,
};

use super::implied::{find_bundle, implied_components};
use crate::{
    components::Prefab,
    graph::{is_left_to_hooks, looks_like_default, note_defaults},
};

/// The components among `ids` that instances of an entity would get no copy of, if they were defaults.
fn at_stake(world: &World, entity: Entity, ids: &[ComponentId]) -> Vec<ComponentId> {
    let entity = world.entity(entity);
    let all = entity.archetype().components();
    (ids.iter().copied())
        .filter(|&id| is_left_to_hooks(world, id, all))
        .collect()
}

fn queue_note(world: &mut DeferredWorld, prefab: Entity, defaults: Vec<ComponentId>) {
    if !defaults.is_empty() {
        (world.commands()).queue(move |world: &mut World| note_defaults(world, prefab, &defaults));
    }
}

/// For an insert of the user's into a prefab, or one that makes an entity a prefab.
pub(super) fn on_insert(
    world: &mut DeferredWorld,
    prefab: Entity,
    insert: &EntityComponentsTrigger,
) {
    let mut defaults = at_stake(world, prefab, insert.components);
    if !defaults.is_empty() {
        let bundle = find_bundle(world, insert);
        let implied = implied_components(world, prefab, &bundle);
        defaults.retain(|id| implied.contains(id));
        queue_note(world, prefab, defaults);
    }
}

/// For the components that an entity had before it became a prefab.
pub(super) fn on_become_prefab(event: On<Insert, Prefab>, mut world: DeferredWorld) {
    let (prefab, insert) = (event.entity, event.trigger());
    let Some(before) = insert.old_archetype else {
        return;
    };
    if (world.component_id::<Prefab>()).is_some_and(|id| before.contains(id)) {
        return;
    }
    let mut defaults = at_stake(&world, prefab, before.components());
    defaults.retain(|&id| looks_like_default(&world, world.entity(prefab), id));
    queue_note(&mut world, prefab, defaults);
}
