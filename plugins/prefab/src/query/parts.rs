//! Finding the parts of instances, be they folded or entities.

use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_lineage_groups::internal::AllowHidden;
use bevy_lineage_hierarchy::{Hierarchy, HierarchyWorldExt, internal::path_steps};
use bevy_transform::components::{GlobalTransform, Transform};

use crate::{
    components::{Blend, Carrier, IsA, Prefab},
    graph::{Prefabs, base_of},
    pose::{Playback, Poses},
};

/// The parts of a prefab. With a carrier, only those that it carries.
fn parts_of<'a>(
    prefabs: Option<&'a Prefabs>,
    prefab: Entity,
    carrier: Option<&'a Carrier>,
) -> impl Iterator<Item = Entity> + use<'a> {
    let node = prefabs.and_then(|prefabs| prefabs.nodes.get(&prefab));
    (node.into_iter().flat_map(|node| &node.parts))
        .filter(move |part| carrier.is_none_or(|carrier| carrier.carries(part.origin)))
        .map(|part| part.entity)
}

/// The folded parts that an instance of `base` carries.
pub fn carried_parts<'a>(
    world: &'a World,
    base: Entity,
    carrier: &'a Carrier,
) -> impl Iterator<Item = Entity> + use<'a> {
    parts_of(world.get_resource(), base, Some(carrier))
}

/// Reads what an instance inherits from, in a system.
#[derive(SystemParam)]
pub struct Bases<'w, 's> {
    prefabs: Option<Res<'w, Prefabs>>,
    links: Query<'w, 's, (Option<&'static Blend>, Option<&'static IsA>), AllowHidden>,
}

impl Bases<'_, '_> {
    fn of(&self, entity: Entity) -> Option<Entity> {
        let (blend, is_a) = self.links.get(entity).ok()?;
        blend.map(|it| it.0).or(is_a.map(|it| it.0))
    }

    /// Whether an entity inherits from `prefab`, directly or through variants and mixins.
    pub fn includes(&self, entity: Entity, prefab: Entity) -> bool {
        (self.of(entity).zip(self.prefabs.as_deref()))
            .is_some_and(|(base, prefabs)| prefabs.descends_from(base, prefab))
    }
}

/// What following a path needs, from a world or from a system.
trait Reader {
    fn child(&self, parent: Entity, step: &str) -> Option<Entity>;
    fn global(&self, entity: Entity) -> Option<GlobalTransform>;
    fn carrier(&self, entity: Entity) -> Option<(Entity, &Carrier)>;
    fn prefabs(&self) -> Option<&Prefabs>;
    fn prefab_part(&self, part: Entity) -> Option<(&Name, Option<&Transform>)>;
    fn playback(&self, carrier: Entity) -> Option<(&Poses, &Playback)>;

    fn part_transform(&self, instance: Entity, path: &str) -> Option<GlobalTransform> {
        let (mut entity, mut steps) = (instance, path_steps(path).peekable());
        while let Some(child) = steps
            .peek()
            .and_then(|step| self.child(entity, step.text()))
        {
            entity = child;
            steps.next();
        }
        let mut place = self.global(entity)?;
        if steps.peek().is_none() {
            return Some(place);
        }
        let (mut prefab, carrier) = self.carrier(entity)?;
        let (mut carrier, playback) = (Some(carrier), self.playback(entity));
        for step in steps {
            let local;
            (prefab, local) =
                parts_of(self.prefabs(), prefab, carrier.take()).find_map(|part| {
                    let (name, local) = self.prefab_part(part)?;
                    step.is(name).then_some((part, local))
                })?;
            let rest = local.copied().unwrap_or_default();
            let posed = playback.map(|(poses, playback)| poses.local(playback, prefab, rest));
            place = place.mul_transform(posed.unwrap_or(rest));
        }
        Some(place)
    }
}

impl Reader for World {
    fn child(&self, parent: Entity, step: &str) -> Option<Entity> {
        self.lookup(parent, step)
    }

    fn global(&self, entity: Entity) -> Option<GlobalTransform> {
        self.get(entity).copied()
    }

    fn carrier(&self, entity: Entity) -> Option<(Entity, &Carrier)> {
        base_of(self, entity).zip(self.get(entity))
    }

    fn prefabs(&self) -> Option<&Prefabs> {
        self.get_resource()
    }

    fn prefab_part(&self, part: Entity) -> Option<(&Name, Option<&Transform>)> {
        Some((self.get(part)?, self.get(part)))
    }

    fn playback(&self, carrier: Entity) -> Option<(&Poses, &Playback)> {
        self.get_resource().zip(self.get(carrier))
    }
}

pub(crate) fn part_transform(
    world: &World,
    instance: Entity,
    path: &str,
) -> Option<GlobalTransform> {
    Reader::part_transform(world, instance, path)
}

/// [`part_transform`](crate::PrefabWorldExt::part_transform) in a system.
///
/// It reads the `Transform` of prefabs only, so the system may write that of anything else.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use bevy_lineage_prefab::PartTransforms;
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
    bases: Bases<'w, 's>,
    carriers: Query<'w, 's, &'static Carrier, AllowHidden>,
    globals: Query<'w, 's, &'static GlobalTransform, AllowHidden>,
    parts: Query<'w, 's, (&'static Name, Option<&'static Transform>), With<Prefab>>,
    poses: Option<Res<'w, Poses>>,
    playbacks: Query<'w, 's, &'static Playback, AllowHidden>,
}

impl PartTransforms<'_, '_> {
    /// See [`PrefabWorldExt::part_transform`](crate::PrefabWorldExt::part_transform).
    pub fn part_transform(&self, instance: Entity, path: &str) -> Option<GlobalTransform> {
        Reader::part_transform(self, instance, path)
    }
}

impl Reader for PartTransforms<'_, '_> {
    fn child(&self, parent: Entity, step: &str) -> Option<Entity> {
        self.hierarchy.lookup(parent, step)
    }

    fn global(&self, entity: Entity) -> Option<GlobalTransform> {
        self.globals.get(entity).ok().copied()
    }

    fn carrier(&self, entity: Entity) -> Option<(Entity, &Carrier)> {
        self.bases.of(entity).zip(self.carriers.get(entity).ok())
    }

    fn prefabs(&self) -> Option<&Prefabs> {
        self.bases.prefabs.as_deref()
    }

    fn prefab_part(&self, part: Entity) -> Option<(&Name, Option<&Transform>)> {
        self.parts.get(part).ok()
    }

    fn playback(&self, carrier: Entity) -> Option<(&Poses, &Playback)> {
        self.poses.as_deref().zip(self.playbacks.get(carrier).ok())
    }
}
