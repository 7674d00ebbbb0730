//! Finding the parts of instances, be they folded or entities.

use alloc::collections::VecDeque;

use bevy_ecs::{entity::EntityHashSet, prelude::*, system::SystemParam};
use bevy_lineage_hierarchy::{
    Hierarchy, HierarchyWorldExt,
    internal::{Segment, path_steps},
};
use bevy_lineage_prefab::{
    Prefab,
    internal::{Bases, Carrier, base_of, carried_parts},
};
use bevy_lineage_support::internal::AllowHidden;
use bevy_platform::sync::LazyLock;
use bevy_transform::components::{GlobalTransform, Transform};

use crate::{
    overrides::{Overrides, PartIndex},
    pose::{Playback, Poses},
};

/// A part of an instance, on the way along a path.
#[derive(Clone, Copy)]
enum Spot<'a> {
    Entity(Entity),
    /// A prefab part that is folded into `carrier`, and where it is in the world.
    Folded {
        carrier: Entity,
        part: Entity,
        place: GlobalTransform,
        /// Of the parts below it.
        overrides: Option<&'a Overrides>,
    },
}

/// What following a path needs, from a world or from a system.
trait Reader {
    fn child(&self, parent: Entity, step: &str) -> Option<Entity>;
    fn children(&self, parent: Entity) -> Option<&Children>;
    fn global(&self, entity: Entity) -> Option<GlobalTransform>;
    fn carrier(&self, entity: Entity) -> Option<(Entity, &Carrier)>;
    fn carried_parts<'a>(
        &'a self,
        base: Entity,
        carrier: &'a Carrier,
    ) -> impl Iterator<Item = Entity>;
    fn prefab_part(&self, part: Entity) -> (Option<&Name>, Option<&Transform>);
    fn playback(&self, carrier: Entity) -> Option<(&Poses, &Playback)>;
    fn overrides(&self, carrier: Entity) -> Option<&Overrides>;
    fn index_of(&self, part: Entity) -> PartIndex;

    fn part_transform(&self, instance: Entity, path: &str) -> Option<GlobalTransform> {
        let (mut spot, mut steps) = (Spot::Entity(instance), path_steps(path));
        while let Some(step) = steps.next() {
            spot = match self.step(spot, step) {
                Some(next) => next,
                None if step.is_any_depth() => {
                    self.find_below(spot, steps.find(|step| !step.is_any_depth())?)?
                }
                None => return None,
            };
        }
        self.place_of(spot)
    }

    fn place_of(&self, spot: Spot) -> Option<GlobalTransform> {
        match spot {
            Spot::Entity(entity) => self.global(entity),
            Spot::Folded { place, .. } => Some(place),
        }
    }

    /// The prefab parts directly below a spot that have no entity.
    fn folded_parts(&self, spot: Spot) -> impl Iterator<Item = Entity> {
        static ALL: LazyLock<Carrier> = LazyLock::new(Carrier::default);
        let prefab = match spot {
            Spot::Entity(entity) => self.carrier(entity),
            Spot::Folded { part, .. } => Some((part, &*ALL)),
        };
        (prefab.into_iter()).flat_map(|(prefab, carrier)| self.carried_parts(prefab, carrier))
    }

    /// The spot of one of those parts, in the instance's present pose.
    fn enter<'a>(&'a self, above: Spot<'a>, part: Entity) -> Option<Spot<'a>> {
        let (carrier, overrides) = match above {
            Spot::Entity(carrier) => (carrier, self.overrides(carrier)),
            Spot::Folded {
                carrier, overrides, ..
            } => (carrier, overrides),
        };
        let own = overrides.and_then(|all| all.get(|| self.index_of(part)));
        let rest = (own.and_then(|it| it.transform))
            .unwrap_or_else(|| self.prefab_part(part).1.copied().unwrap_or_default());
        let posed = (self.playback(carrier)).map(|(poses, it)| poses.local(it, part, rest));
        let place = self.place_of(above)?.mul_transform(posed.unwrap_or(rest));
        Some(Spot::Folded {
            carrier,
            part,
            place,
            overrides: own.map(|it| &it.below),
        })
    }

    fn step<'a>(&'a self, from: Spot<'a>, name: Segment) -> Option<Spot<'a>> {
        if let Spot::Entity(parent) = from
            && let Some(child) = self.child(parent, name.text())
        {
            return Some(Spot::Entity(child));
        }
        let is_meant = |&part: &Entity| self.prefab_part(part).0.is_some_and(|it| name.is(it));
        self.enter(from, self.folded_parts(from).find(is_meant)?)
    }

    /// The nearest spot with a name, one level after another.
    fn find_below<'a>(&'a self, root: Spot<'a>, name: Segment) -> Option<Spot<'a>> {
        // A prefab that is nested a million times is searched once.
        let (mut unvisited, mut seen) = (VecDeque::from([root]), EntityHashSet::new());
        while let Some(spot) = unvisited.pop_front() {
            if let Some(found) = self.step(spot, name) {
                return Some(found);
            }
            if let Spot::Entity(parent) = spot {
                let children = self.children(parent).into_iter().flatten().copied();
                unvisited.extend(
                    children
                        .filter(|&child| seen.insert(child))
                        .map(Spot::Entity),
                );
            }
            let parts = self.folded_parts(spot).filter(|&part| seen.insert(part));
            unvisited.extend(parts.filter_map(|part| self.enter(spot, part)));
        }
        None
    }
}

impl Reader for World {
    fn child(&self, parent: Entity, step: &str) -> Option<Entity> {
        self.lookup(parent, step)
    }

    fn children(&self, parent: Entity) -> Option<&Children> {
        self.get(parent)
    }

    fn global(&self, entity: Entity) -> Option<GlobalTransform> {
        self.get(entity).copied()
    }

    fn carrier(&self, entity: Entity) -> Option<(Entity, &Carrier)> {
        base_of(self, entity).zip(self.get(entity))
    }

    fn carried_parts<'a>(
        &'a self,
        base: Entity,
        carrier: &'a Carrier,
    ) -> impl Iterator<Item = Entity> {
        carried_parts(self, base, carrier)
    }

    fn prefab_part(&self, part: Entity) -> (Option<&Name>, Option<&Transform>) {
        (self.get(part), self.get(part))
    }

    fn playback(&self, carrier: Entity) -> Option<(&Poses, &Playback)> {
        self.get_resource().zip(self.get(carrier))
    }

    fn overrides(&self, carrier: Entity) -> Option<&Overrides> {
        self.get(carrier)
    }

    fn index_of(&self, part: Entity) -> PartIndex {
        PartIndex::of(self, part)
    }
}

/// Finds where a part is, on [`World`].
pub trait PartTransformExt {
    /// Where the part at a path below `instance` is, whether it is folded or an entity.
    /// `"**/hand"` finds the nearest part of that name, at any depth.
    ///
    /// As with any `GlobalTransform`, an entity's place is that of the last propagation. In a
    /// system, use [`PartTransforms`](crate::PartTransforms).
    fn part_transform(&self, instance: Entity, path: &str) -> Option<GlobalTransform>;
}

impl PartTransformExt for World {
    fn part_transform(&self, instance: Entity, path: &str) -> Option<GlobalTransform> {
        Reader::part_transform(self, instance, path)
    }
}

/// [`part_transform`](crate::PartTransformExt::part_transform) in a system.
///
/// It reads the `Transform` of prefabs only, so the system may write that of anything else.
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
    parts: Query<'w, 's, (Option<&'static Name>, Option<&'static Transform>), With<Prefab>>,
    poses: Option<Res<'w, Poses>>,
    playbacks: Query<'w, 's, &'static Playback, AllowHidden>,
    overrides: Query<'w, 's, &'static Overrides, AllowHidden>,
}

impl PartTransforms<'_, '_> {
    /// See [`PartTransformExt::part_transform`](crate::PartTransformExt::part_transform).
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

    fn prefab_part(&self, part: Entity) -> (Option<&Name>, Option<&Transform>) {
        self.parts.get(part).unwrap_or_default()
    }

    fn playback(&self, carrier: Entity) -> Option<(&Poses, &Playback)> {
        self.poses.as_deref().zip(self.playbacks.get(carrier).ok())
    }

    fn overrides(&self, carrier: Entity) -> Option<&Overrides> {
        self.overrides.get(carrier).ok()
    }

    fn index_of(&self, part: Entity) -> PartIndex {
        PartIndex(self.bases.origin_of(part))
    }
}
