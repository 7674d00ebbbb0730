//! The parts that the members of each swarm consist of, and their 3D groups.

use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::internal::SwarmId;
use bevy_platform::collections::HashSet;
use tracing::error;

use super::stand_ins::StandIns;
use crate::{
    batch::{
        fallback::Reason,
        groups::{GroupId, Groups},
        key::GroupKey,
    },
    look::{Resolver, Space, Subject},
    model::{Model, Part},
};

/// A swarm, and the index of a part in its model.
pub(crate) type PartId = (SwarmId, usize);

/// One part of all the members of a swarm.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct SwarmPart {
    pub(crate) swarm: SwarmId,
    index: usize,
    pub(crate) part: Part,
    /// The 3D group in which we draw it.
    pub(crate) group: Option<GroupId>,
}

impl SwarmPart {
    pub(crate) fn id(&self) -> PartId {
        (self.swarm, self.index)
    }

    pub(crate) fn subject<'w>(&self, world: &'w World) -> Option<Subject<'w>> {
        Subject::part(world, self.part.node, self.swarm.entity)
    }
}

#[derive(Default)]
pub(crate) struct Swarms {
    /// Those that are not hidden, swarm by swarm.
    pub(crate) parts: Vec<SwarmPart>,
    /// The 3D meshes that we draw, of all members.
    pub(crate) drawn: usize,
    stand_ins: StandIns,
    /// The swarms whose prefab has been reported.
    broken: HashSet<(SwarmId, Entity)>,
    /// The parts that have been reported as not drawn.
    refused: HashSet<PartId>,
    found: Vec<SwarmId>,
    model: Model,
}

impl Swarms {
    /// The 3D meshes that Bevy draws, of all members.
    pub(crate) fn fallen_back(&self) -> usize {
        self.stand_ins.len()
    }

    pub(super) fn find_parts(&mut self, world: &mut World) {
        self.parts.clear();
        self.broken.retain(|(swarm, _)| swarm.read(world).is_some());
        self.refused
            .retain(|(swarm, _)| swarm.read(world).is_some());
        self.found.extend(SwarmId::all(world));
        for swarm in self.found.drain(..) {
            let members = (swarm.read(world)).filter(|members| !members.transforms.is_empty());
            let Some(prefab) = members.map(|members| members.prefab) else {
                continue;
            };
            if !self.model.flatten(world, prefab) && self.broken.insert((swarm, prefab)) {
                error!(
                    "The swarm on {} is not drawn, because {prefab} is no prefab. Give `Swarm::new` an \
                     entity with `Prefab`, and keep it alive.",
                    world.path(swarm.entity),
                );
            }
            let shown = (self.model.0.iter().enumerate()).filter(|(_, part)| !part.is_hidden);
            self.parts.extend(shown.map(|(index, &part)| SwarmPart {
                swarm,
                index,
                part,
                group: None,
            }));
        }
    }

    /// Finds the group of each part that has a 3D mesh.
    pub(super) fn assign(&mut self, world: &mut World, resolver: &Resolver, groups: &mut Groups) {
        self.drawn = 0;
        for part in &mut self.parts {
            let key = (part.subject(world))
                .and_then(|subject| GroupKey::of(resolver, &subject, Space::Solid));
            let Some((key, surface)) = key else {
                continue;
            };
            let group = groups.hold(world, &key, surface);
            match groups.fallback(group) {
                None => {
                    part.group = Some(group);
                    let members = part.swarm.read(world);
                    self.drawn += members.map_or(0, |members| members.transforms.len());
                    self.refused.remove(&part.id());
                }
                Some(Reason::Device) => {
                    let (id, part) = (part.id(), &part.part);
                    (self.stand_ins).follow(world, resolver, id, part, (&key, surface));
                }
                Some(reason) if self.refused.insert(part.id()) => error!(
                    "{} is not drawn in the swarm on {}, because {}. Spawn instances in the swarm's place.",
                    world.path(surface.mesh_holder),
                    world.path(part.swarm.entity),
                    reason.explain(),
                ),
                Some(_) => {}
            }
        }
        self.stand_ins.despawn_unfollowed(world);
    }
}
