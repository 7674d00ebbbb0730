//! Points a variant's references at its own parts, when the base whose parts they name has gone.
//!
//! A variant's copy of a value names the base's entities, and each instance maps those to its own.
//! The mapping works only while the base is there.

use bevy_ecs::{component::ComponentId, entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::internal::subtree;

use super::Retirement;
use crate::{
    copy::{may_refer, retarget},
    graph::node::{Prefabs, node},
    policy::Policy,
};

/// What has to change in one variant, and in all that inherit from it.
pub(super) struct Retargeting {
    variant: Entity,
    base: Entity,
    /// For each part of the base, the variant's part that stands for it.
    parts: EntityHashMap<Entity>,
    /// The values that the variant and its parts have from the base.
    inherited: Vec<(Entity, ComponentId)>,
}

/// The values of a prefab part that can name an entity, each with its author.
fn candidates(world: &World, part: Entity) -> impl Iterator<Item = (ComponentId, Entity)> {
    let name = world.component_id::<Name>();
    let values = node(world, part).into_iter().flat_map(|it| &it.values);
    values
        .filter(move |it| {
            it.policy == Policy::Copied && Some(it.id) != name && may_refer(world, it.id)
        })
        .map(|it| (it.id, it.author))
}

impl Retargeting {
    /// Call it before any variant is released.
    pub(super) fn all(world: &World, retirement: &Retirement) -> Vec<Self> {
        let base = retirement.order[0];
        let variants = retirement.nodes[&base].node.dependents.iter().copied();
        let of = |variant| {
            let (mut parts, mut inherited) = (EntityHashMap::new(), Vec::new());
            for part in subtree(world, variant, |_| true) {
                let sources = node(world, part)
                    .into_iter()
                    .flat_map(|it| &it.standing.stands_for);
                parts.extend(
                    sources
                        .filter(|&&it| retirement.is_gone(it))
                        .map(|&it| (it, part)),
                );
                let lost = candidates(world, part).filter(|it| retirement.is_gone(it.1));
                inherited.extend(lost.map(|(id, _)| (part, id)));
            }
            Self {
                variant,
                base,
                parts,
                inherited,
            }
        };
        variants.map(of).collect()
    }

    pub(super) fn apply(mut self, world: &mut World) {
        let mut changed = Vec::new();
        // In a value that was not set on the base, the base itself is just some other prefab.
        if !self.parts.is_empty() {
            for (part, id) in self.stated(world) {
                changed.extend(retarget(world, part, id, &mut self.parts).then_some(part));
            }
        }
        self.parts.insert(self.base, self.variant);
        for (part, id) in self.inherited {
            changed.extend(retarget(world, part, id, &mut self.parts).then_some(part));
        }
        let mut prefabs = world.resource_mut::<Prefabs>();
        for heir in prefabs.closure(changed, |it| it.dependents.iter().copied()) {
            prefabs.enqueue(heir);
        }
    }

    /// The values that are set on the variant, on its heirs, and on the parts of these.
    fn stated(&self, world: &World) -> Vec<(Entity, ComponentId)> {
        let prefabs = world.resource::<Prefabs>();
        let (mut stated, mut unvisited) = (Vec::new(), Vec::from_iter(prefabs.heirs(self.variant)));
        while let Some(part) = unvisited.pop() {
            let own = candidates(world, part).filter(|it| it.1 == part);
            stated.extend(own.map(|(id, _)| (part, id)));
            let children = node(world, part)
                .into_iter()
                .flat_map(|it| &it.seen.children);
            unvisited.extend(children);
        }
        stated
    }
}
