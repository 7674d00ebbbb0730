//! Where the parts of instances are, for a system.

use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_lineage_hierarchy::Hierarchy;
use bevy_lineage_prefab::{
    Prefab,
    internal::{Bases, Carrier},
};
use bevy_lineage_support::internal::AllowHidden;
use bevy_transform::components::{GlobalTransform, Transform};

use crate::{
    facts::Memory,
    finding::{Differences, Reader},
    overrides::{Attached, Overrides},
    placing::{Agenda, LastOffsets},
    pose::{HandedBends, Playback, Poses},
};

/// As a `Local`, it has each `PartOffsets` copied for those who may not read it.
struct WantsOffsets;

impl FromWorld for WantsOffsets {
    fn from_world(world: &mut World) -> Self {
        world.get_resource_or_init::<Agenda>().copies_offsets = true;
        Self
    }
}

type OfPart = (
    Option<&'static Name>,
    Option<&'static Transform>,
    Has<Attached>,
);
type OfCarrier = (
    Option<&'static Overrides>,
    Option<&'static LastOffsets>,
    Option<&'static HandedBends>,
);

/// [`part_transform`](crate::PartWorldExt::part_transform) in a system.
///
/// It reads the `Transform` of prefabs only, and knows [`PartOffsets`](crate::PartOffsets) as they
/// were at the last propagation. So the system may write both.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use bevy_lineage_model::PartTransforms;
/// # #[derive(Component)] struct House;
/// fn smoke(houses: Query<Entity, With<House>>, parts: PartTransforms) {
///     for house in &houses {
///         let chimney = parts.part_transform(house, "roof/chimney");
///     }
/// }
/// ```
#[derive(SystemParam)]
pub struct PartTransforms<'w, 's> {
    hierarchy: Hierarchy<'w, 's>,
    children: Query<'w, 's, &'static Children, AllowHidden>,
    bases: Bases<'w, 's>,
    carriers: Query<'w, 's, &'static Carrier, AllowHidden>,
    globals: Query<'w, 's, &'static GlobalTransform, AllowHidden>,
    parts: Query<'w, 's, OfPart, With<Prefab>>,
    poses: Option<Res<'w, Poses>>,
    playbacks: Query<'w, 's, &'static Playback, AllowHidden>,
    differences: Query<'w, 's, OfCarrier, AllowHidden>,
    memory: Option<Res<'w, Memory>>,
    _wants_offsets: Local<'s, WantsOffsets>,
}

impl PartTransforms<'_, '_> {
    /// See [`PartWorldExt::part_transform`](crate::PartWorldExt::part_transform).
    pub fn part_transform(&self, instance: Entity, path: &str) -> Option<GlobalTransform> {
        Reader::part_transform(self, instance, path)
    }
}

impl Reader for PartTransforms<'_, '_> {
    fn child(&self, parent: Entity, step: &str) -> Option<Entity> {
        self.hierarchy.lookup(parent, step)
    }

    fn children(&self, parent: Entity) -> Option<&Children> {
        self.children.get(parent).ok()
    }

    fn global(&self, entity: Entity) -> Option<GlobalTransform> {
        self.globals.get(entity).ok().copied()
    }

    fn carrier(&self, entity: Entity) -> Option<(Entity, &Carrier)> {
        self.bases.of(entity).zip(self.carriers.get(entity).ok())
    }

    fn carried_parts<'a>(
        &'a self,
        base: Entity,
        carrier: &'a Carrier,
    ) -> impl Iterator<Item = Entity> {
        self.bases.carried_parts(base, carrier)
    }

    fn prefab_part(&self, part: Entity) -> (Option<&Name>, Option<&Transform>, bool) {
        self.parts.get(part).unwrap_or_default()
    }

    fn origin(&self, part: Entity) -> Entity {
        self.bases.origin_of(part)
    }

    fn playback(&self, carrier: Entity) -> Option<(&Poses, &Playback)> {
        self.poses.as_deref().zip(self.playbacks.get(carrier).ok())
    }

    fn differences(&self, carrier: Entity) -> Differences<'_> {
        let (overrides, offsets, handed) = self.differences.get(carrier).unwrap_or_default();
        Differences::new((overrides, offsets.map(|it| &it.0), handed))
    }

    fn memory(&self) -> Option<(&Memory, [u64; 2])> {
        Some((self.memory.as_deref()?, self.bases.edit_counts()))
    }
}
