//! The model of each swarm's members.

use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{Prefab, internal::SwarmId};
use bevy_platform::collections::HashSet;
use tracing::error;

use crate::{
    batch::groups::Groups,
    look::{Layers, Overlay, Resolver},
    model::{Context, ModelId, ModelKey, ModelOf, Models},
};

#[derive(Default)]
pub(crate) struct Swarms {
    /// Those that have members and a prefab.
    pub(crate) all: Vec<(SwarmId, ModelId)>,
    /// The swarms whose prefab has been reported.
    broken: HashSet<(SwarmId, Entity)>,
    found: Vec<SwarmId>,
}

impl Swarms {
    /// The 3D meshes that we draw, of all members.
    pub(crate) fn drawn(&self, world: &World, models: &Models) -> u64 {
        let each = self.all.iter().filter_map(|&(swarm, model)| {
            let members = swarm.read(world)?.transforms.len() as u64;
            Some(models[model].amounts.drawn.saturating_mul(members))
        });
        each.fold(0, u64::saturating_add)
    }

    pub(super) fn follow(
        &mut self,
        world: &mut World,
        resolver: &Resolver,
        groups: &mut Groups,
        models: &mut Models,
    ) {
        for (_, model) in self.all.drain(..) {
            models.remove_user(model);
        }
        self.broken.retain(|(swarm, _)| swarm.read(world).is_some());
        self.found.extend(SwarmId::all(world));
        for swarm in self.found.drain(..) {
            let members = (swarm.read(world)).filter(|members| !members.transforms.is_empty());
            let Some(prefab) = members.map(|members| members.prefab) else {
                continue;
            };
            if world.get::<Prefab>(prefab).is_none() {
                if self.broken.insert((swarm, prefab)) {
                    error!(
                        "The swarm on {} is not drawn, because {prefab} is no prefab. Give \
                         `Swarm::new` an entity with `Prefab`, and keep it alive.",
                        world.path(swarm.entity),
                    );
                }
                continue;
            }
            let key = ModelKey {
                subject: ModelOf::Member(prefab),
                context: Context::of_root(Overlay {
                    layers: world.get(swarm.entity).cloned().map(Layers),
                    ..Overlay::default()
                }),
            };
            let model = models.find(world, resolver, groups, &key);
            models.add_user(model);
            self.all.push((swarm, model));
        }
    }
}
