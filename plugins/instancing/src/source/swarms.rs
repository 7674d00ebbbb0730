//! The model of each swarm's members.

use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_model::internal::{
    Context, Differences, Folding, Layers, Overlay, SwarmId, is_dressed,
};
use bevy_lineage_prefab::Prefab;
use bevy_lineage_spatial::internal::Content;
use bevy_lineage_support::internal::ChangeWindow;
use bevy_platform::collections::{HashMap, HashSet};
use tracing::error;

use super::{Sources, rows::Rows, swarm_outfits::SwarmOutfits};
use crate::{
    batch::groups::DrawGroups,
    model::{ModelId, ModelKey, Models},
};

/// A swarm that has members and a prefab.
#[derive(Clone, Copy)]
pub(crate) struct DrawnSwarm {
    pub(crate) id: SwarmId,
    pub(crate) model: ModelId,
    /// The model of the members whose tint fades them, if there are any.
    pub(crate) faded_model: Option<ModelId>,
    /// Whether it has been written or has got other models since the last frame.
    pub(super) has_changed: bool,
}

#[derive(Default)]
pub(crate) struct Swarms {
    pub(crate) all: Vec<DrawnSwarm>,
    /// The swarms whose prefab has been reported.
    broken: HashSet<(SwarmId, Entity)>,
    found: Vec<SwarmId>,
    /// Of those whose models are dressed.
    pub(crate) outfits: HashMap<SwarmId, SwarmOutfits>,
    /// Each swarm of the last frame, with its models.
    before: HashMap<SwarmId, (ModelId, Option<ModelId>)>,
}

impl Swarms {
    /// The 3D meshes that we draw, of all members.
    pub(crate) fn drawn(&self, world: &World, models: &Models, groups: &DrawGroups) -> u64 {
        let each = self.all.iter().filter_map(|&DrawnSwarm { id, model, .. }| {
            let members = id.read(world)?.transforms.len() as u64;
            let each = self
                .outfits
                .get(&id)
                .and_then(|it| it.of(usize::MAX))
                .map(|outfit| {
                    let worn = models.outfits.get(outfit).worn();
                    worn.filter(|it| models.is_drawn(model, it.garment, groups))
                        .count() as u64
                });
            Some(
                each.unwrap_or(models[model].amounts.drawn)
                    .saturating_mul(members),
            )
        });
        each.fold(0, u64::saturating_add)
    }
}

impl Sources {
    pub(super) fn follow_swarms(&mut self, world: &mut World) {
        let window = ChangeWindow::new(world.last_change_tick(), world.read_change_tick());
        let mut before = core::mem::take(&mut self.swarms.before);
        before.clear();
        for old in self.swarms.all.drain(..) {
            before.insert(old.id, (old.model, old.faded_model));
            let models = core::iter::once(old.model).chain(old.faded_model);
            models.for_each(|model| self.models.remove_user(model));
        }
        (self.swarms.broken).retain(|(swarm, _)| swarm.read(world).is_some());
        let mut undressed = core::mem::take(&mut self.swarms.outfits);
        let mut found = core::mem::take(&mut self.swarms.found);
        found.extend(SwarmId::all(world));
        for swarm in found.drain(..) {
            let members = (swarm.read(world)).filter(|members| !members.transforms.is_empty());
            let Some(prefab) = members.map(|members| members.prefab) else {
                continue;
            };
            if world.get::<Prefab>(prefab).is_none() {
                if self.swarms.broken.insert((swarm, prefab)) {
                    error!(
                        "The swarm on {} is not drawn, because {prefab} is no prefab. Give \
                         `Swarm::new` an entity with `Prefab`, and keep it alive.",
                        world.path(swarm.entity),
                    );
                }
                continue;
            }
            let rows = Rows::of_swarm(world, swarm);
            let (is_tinted, any_fades) =
                rows.map_or((false, false), |it| (it.is_tinted(), it.any_fades()));
            let is_played = rows.is_some_and(|it| it.is_played());
            let layers = world.get(swarm.entity).cloned().map(Layers);
            let differences = Differences::of_swarm(world, swarm, None);
            let is_dressed = is_dressed(world, prefab, differences);
            let overrides = if is_dressed {
                Vec::new()
            } else {
                differences.overrides.to_vec()
            };
            let mut model_for = |is_faded| {
                let overlay = Overlay {
                    layers: layers.clone(),
                    ..Overlay::default()
                };
                let key = ModelKey {
                    parts: Folding::Member { prefab, is_played },
                    own: None,
                    is_dressed,
                    context: Context {
                        is_faded,
                        ..Context::of_root(overlay).with_overrides(&overrides)
                    },
                };
                let model = (self.models).find(world, &self.resolver, &mut self.groups, &key);
                self.models.add_user(model);
                model
            };
            let (model, faded_model) = (model_for(false), any_fades.then(|| model_for(true)));
            self.note_tints(Content::of_model(model), is_tinted);
            let had = before.get(&swarm).copied();
            if let Some((old, old_faded)) = had.filter(|&had| had != (model, faded_model)) {
                let faded = faded_model.map(|new| [old_faded.unwrap_or(old), new]);
                for pair in core::iter::once([old, model]).chain(faded) {
                    (self.models).note_succession(pair.map(Content::of_model), &mut self.groups);
                }
            }
            let drawn = DrawnSwarm {
                id: swarm,
                model,
                faded_model,
                has_changed: had != Some((model, faded_model))
                    || swarm
                        .read(world)
                        .is_some_and(|it| window.contains(it.changed)),
            };
            if is_dressed {
                let mut outfits = undressed.remove(&swarm).unwrap_or_default();
                outfits.follow((world, &self.resolver), &mut self.models, &drawn, window);
                self.swarms.outfits.insert(swarm, outfits);
            }
            self.swarms.all.push(drawn);
        }
        undressed
            .values_mut()
            .for_each(|it| it.take_off(&mut self.models));
        (self.swarms.found, self.swarms.before) = (found, before);
    }
}
