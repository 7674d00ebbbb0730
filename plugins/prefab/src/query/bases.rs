//! What instances inherit from, and which parts they carry.

use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_lineage_support::internal::AllowHidden;

use crate::{
    components::{Blend, Carrier, IsA},
    graph::Prefabs,
};

fn carried<'a>(
    prefabs: Option<&'a Prefabs>,
    prefab: Entity,
    carrier: &'a Carrier,
) -> impl Iterator<Item = Entity> + use<'a> {
    let node = prefabs.and_then(|prefabs| prefabs.nodes.get(&prefab));
    (node.into_iter().flat_map(|node| &node.parts))
        .filter(move |part| carrier.carries(part.origin))
        .map(|part| part.entity)
}

/// The folded parts that an instance of `base` carries.
pub fn carried_parts<'a>(
    world: &'a World,
    base: Entity,
    carrier: &'a Carrier,
) -> impl Iterator<Item = Entity> + use<'a> {
    carried(world.get_resource(), base, carrier)
}

/// Reads what an instance inherits from, in a system.
#[derive(SystemParam)]
pub struct Bases<'w, 's> {
    prefabs: Option<Res<'w, Prefabs>>,
    links: Query<'w, 's, (Option<&'static Blend>, Option<&'static IsA>), AllowHidden>,
}

impl Bases<'_, '_> {
    /// The prefab that an instance takes its shared values from.
    pub fn of(&self, entity: Entity) -> Option<Entity> {
        let (blend, is_a) = self.links.get(entity).ok()?;
        blend.map(|it| it.0).or(is_a.map(|it| it.0))
    }

    /// As [`carried_parts`].
    pub fn carried_parts<'a>(
        &'a self,
        base: Entity,
        carrier: &'a Carrier,
    ) -> impl Iterator<Item = Entity> + use<'a> {
        carried(self.prefabs.as_deref(), base, carrier)
    }

    /// The part in the furthest base that a part is a copy of, or else the part itself.
    pub fn origin_of(&self, part: Entity) -> Entity {
        (self.prefabs.as_deref()).map_or(part, |prefabs| prefabs.origin(part))
    }

    /// The two numbers that move on when a prefab may have been edited.
    pub fn edit_counts(&self) -> [u64; 2] {
        (self.prefabs.as_deref()).map_or([0; 2], |it| [it.epoch, it.edits])
    }

    /// Whether an entity inherits from `prefab`, directly or through variants and mixins.
    pub fn includes(&self, entity: Entity, prefab: Entity) -> bool {
        (self.of(entity).zip(self.prefabs.as_deref()))
            .is_some_and(|(base, prefabs)| prefabs.descends_from(base, prefab))
    }
}
