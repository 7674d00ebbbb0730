//! Keeps what only a hook has written on a prefab from being copied.
//!
//! A physics engine's `RigidBody` requires a `Position`, and its hook fills that in from the
//! entity's `Transform`. Hooks run on prefabs too. A copy of the prefab's `Position` would look to
//! the hook as if the user had set it, and would put every instance where the prefab is.
//!
//! Bevy does not tell who has written a component. But we can tell that the user has *not*: it came
//! only as a requirement, and has not been written since that insert. Such a value is a *default*.
//! If a hook could have written a default, instances do not get a copy. They get the component as
//! the prefab got it, through the requirement, and the hook does its work again.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_support::internal::{has_insert_hook, requirements};

use super::node::{Prefabs, hold, node};
use crate::copy::{is_required, is_typed};

/// Whether an entity that gets copies of `copied` is to go without a copy of the default `id`.
pub(crate) fn is_left_to_hooks(world: &World, id: ComponentId, copied: &[ComponentId]) -> bool {
    let could_write =
        |other| has_insert_hook(world, other) && (other == id || is_required(world, id, [other]));
    let brings_hook = |other| could_write(other) || requirements(world, other).any(could_write);
    let mut requirers = (copied.iter().copied())
        .filter(|&other| is_required(world, id, [other]))
        .peekable();
    // A requirer without such a hook may have chosen the value, as `#[require(Drag(7))]` does. And
    // hooks expect the likes of `Transform` to be there before them.
    requirers.peek().is_some() && requirers.all(brings_hook) && !is_typed(world, id)
}

/// Whether a component is a default, on an entity whose inserts nobody has watched. It is if it has
/// not been written since it came, and no bundle that the entity could have been given lists it.
pub(crate) fn looks_like_default(world: &World, entity: EntityRef, id: ComponentId) -> bool {
    let is_unwritten =
        (entity.get_change_ticks_by_id(id)).is_some_and(|ticks| ticks.added == ticks.changed);
    is_unwritten
        && !world.bundles().iter().any(|bundle| {
            bundle.explicit_components().contains(&id)
                && (bundle.iter_contributed_components()).all(|other| entity.contains_id(other))
        })
}

/// Remembers that some components of a prefab are defaults, until they are written.
pub(crate) fn note_defaults(world: &mut World, prefab: Entity, ids: &[ComponentId]) {
    if node(world, prefab).is_some() {
        world.resource_mut::<Prefabs>().put_off(prefab);
        hold(world, prefab, ids);
    }
}
