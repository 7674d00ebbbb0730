//! Recognises UI nodes without `bevy_ui`, which an app need not build, and without the type
//! registry, which may be empty. The tests `transform::ui_nodes_*` fail if this stops matching.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_support::internal::requirements;
use bevy_transform::components::Transform;

/// `Visibility` requires two other components, and `Node` more than a dozen.
const WHOLE_LAYOUT: usize = 8;

/// Whether something other than its `Transform` lays an entity out.
///
/// Whatever stands in the world requires a `Transform`: meshes, lights, cameras, bodies. A
/// component that requires a whole set of others and no `Transform` has a layout of its own. A
/// wrong yes costs only some speed.
pub(crate) fn has_own_layout(world: &World, entity: EntityRef) -> bool {
    let transform = world.component_id::<Transform>();
    let is_layout = |id: ComponentId| {
        requirements(world, id).count() >= WHOLE_LAYOUT
            && requirements(world, id).all(|required| Some(required) != transform)
    };
    entity.archetype().iter_components().any(is_layout)
}
