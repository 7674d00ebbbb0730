//! Why a 3D draw group *falls back*, which is to say that Bevy draws its members one by one.

use bevy_asset::{AssetId, Assets};
use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_mesh::Mesh;
use tracing::info;

/// Why Bevy draws an instance that is in no draw group at all.
pub(crate) const OWN_LOOK: &str = "it overrides its whole look";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Device,
    Deformed,
    Individual,
    Asked,
    Wireframes,
}

impl Reason {
    pub(crate) const ALL: [Self; 5] = [
        Self::Device,
        Self::Deformed,
        Self::Individual,
        Self::Asked,
        Self::Wireframes,
    ];

    pub(crate) fn explain(self) -> &'static str {
        match self {
            Self::Device => {
                "the device has no compute shaders or indirect draws that work, or a camera has `NoIndirectDrawing`"
            }
            Self::Deformed => "its mesh has joints or morph targets",
            Self::Individual => "it has a skin, morph weights or a lightmap",
            Self::Asked => "a system asks for its mesh",
            Self::Wireframes => "`WireframeConfig::global` is on",
        }
    }
}

/// Says once for each reason that meshes fall back.
#[derive(Default)]
pub(crate) struct FallbackLog {
    /// By reason: an example of this frame's meshes, and their number.
    news: [Option<(Entity, usize)>; Reason::ALL.len()],
    has_said: [bool; Reason::ALL.len()],
}

impl FallbackLog {
    pub(crate) fn note(&mut self, reason: Reason, example: Entity, count: usize) {
        if !self.has_said[reason as usize] {
            self.news[reason as usize].get_or_insert((example, 0)).1 += count;
        }
    }

    pub(crate) fn flush(&mut self, world: &World) {
        for reason in Reason::ALL {
            if let Some((example, count)) = self.news[reason as usize].take() {
                self.has_said[reason as usize] = true;
                info!(
                    "Bevy draws {count} of the instanced meshes one by one, which is slower. One is \
                     {}, because {}. `InstancingStats::fallbacks` counts them from now on.",
                    world.path(example),
                    reason.explain(),
                );
            }
        }
    }
}

pub(super) fn has_joints(world: &World, mesh: AssetId<Mesh>) -> bool {
    let meshes = world.get_resource::<Assets<Mesh>>();
    let mesh = meshes.and_then(|meshes| meshes.get(mesh));
    mesh.is_some_and(|mesh| {
        matches!(
            mesh.try_contains_attribute(Mesh::ATTRIBUTE_JOINT_INDEX),
            Ok(true)
        )
    })
}
