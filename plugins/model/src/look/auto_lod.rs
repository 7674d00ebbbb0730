//! The request for levels of detail. The renderer makes them.

use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::author_of;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

/// On an `Instanced` prefab or one of its parts: the 3D meshes at and below it get simplified
/// levels of detail.
///
/// They are made in the background, and the full meshes are drawn until then. Each view picks a
/// level for each instance by `InstancingSettings::lod_error`.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[non_exhaustive]
pub struct AutoLod {}

impl AutoLod {
    /// Whether a prefab or a part has it, or is below one that has.
    #[doc(hidden)]
    pub fn holds_for(world: &World, node: Entity) -> bool {
        let parent = |&node: &Entity| Some(world.get::<ChildOf>(node)?.parent());
        let mut line = core::iter::successors(Some(node), parent);
        (world.component_id::<Self>())
            .is_some_and(|id| line.any(|node| author_of(world, node, id).is_some()))
    }
}
