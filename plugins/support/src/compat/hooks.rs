//! Whether inserting a component runs any code. The tests in `prefab::observers`,
//! `prefab::hook_state` and `saves::patches` depend on it.

use bevy_ecs::{
    component::{ComponentId, ComponentInfo},
    lifecycle::Insert,
    prelude::*,
};

/// Whether a component has an `on_add` or an `on_insert` hook.
pub fn has_insert_hook(world: &World, id: ComponentId) -> bool {
    world.components().get_info(id).is_some_and(|info| {
        // Bevy shows a hook only by refusing a second one.
        let mut hooks = info.hooks().clone();
        hooks.try_on_add(|_, _| {}).is_none() || hooks.try_on_insert(|_, _| {}).is_none()
    })
}

/// Whether a hook, or an observer that names this component, runs when it is inserted.
pub fn is_insert_watched(world: &World, id: ComponentId) -> bool {
    let keys = [world.event_key::<Add>(), world.event_key::<Insert>()];
    let mut observers =
        (keys.into_iter().flatten()).filter_map(|key| world.observers().try_get_observers(key));
    has_insert_hook(world, id)
        || observers.any(|observers| observers.component_observers().contains_key(&id))
}

/// Whether a component is either end of a relationship. Until both ends are registered, Bevy shows
/// that only through `Debug`, which is slow.
pub fn is_relationship(info: &ComponentInfo) -> bool {
    info.relationship_accessor().is_some()
        || format!("{info:?}").contains("relationship_accessor: Initializer")
}
