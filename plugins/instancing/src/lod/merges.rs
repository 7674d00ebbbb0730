//! Levels of detail for whole models, in which their leaves are one mesh.
//!
//! Each model gets a [`Recipe`], which tells the leaves and the nested models that can be merged. Its
//! levels are made in the background once those of its meshes and its nested models are there, so a city
//! is made from its districts and not from its bricks. Until then it is drawn as it is.

mod manners;
mod orders;
mod recipes;

use crate::job::{Job, Shift};
use bevy_asset::{Asset, AssetEvent, Assets, Handle, UntypedAssetId};
use bevy_ecs::{message::MessageCursor, prelude::*};
use bevy_image::Image;
use bevy_lineage_detail::internal::Merged;
use bevy_mesh::Mesh;
use bevy_pbr::StandardMaterial;
use bevy_platform::collections::{HashMap, HashSet};

use super::Levels;
use crate::{
    batch::{
        groups::{DrawGroups, Level},
        key::DrawGroupKey,
    },
    model::{Merging, ModelId, Models},
};
use manners::{Manner, material_for, material_of};
use orders::Clerk;
use recipes::{Cook, Recipe};

/// A recipe must last so many frames before it is begun. A prefab that is edited in each frame would
/// have its assets copied in each.
const PATIENCE: u8 = 2;

/// The merged levels of one manner.
struct MergedMesh {
    key: DrawGroupKey,
    /// The first is the mesh of the key.
    levels: Vec<Level>,
    _material: Handle<StandardMaterial>,
    /// Those that it stands for.
    triangles: u64,
}

enum Progress {
    /// With the frames that it has waited for.
    Waiting(u8),
    Making(Job<Option<Vec<(Merged, u64)>>>, Vec<Manner>),
    /// `None` if merging does not pay.
    Done(Option<Vec<MergedMesh>>),
}

#[derive(Default)]
pub(crate) struct Merges {
    recipes: HashMap<ModelId, Option<Recipe>>,
    /// By the fingerprint of the recipe.
    progress: HashMap<u64, Progress>,
    /// The assets that any recipe depends on, each with the number of its edits.
    watched: HashMap<UntypedAssetId, u32>,
    events: (
        MessageCursor<AssetEvent<Mesh>>,
        MessageCursor<AssetEvent<StandardMaterial>>,
        MessageCursor<AssetEvent<Image>>,
    ),
    /// How many meshes were being simplified when the models were last gone through.
    simplifying: usize,
}

/// Returns whether any of the watched assets has been loaded or edited.
fn note_edits<A: Asset>(
    world: &World,
    events: &mut MessageCursor<AssetEvent<A>>,
    watched: &mut HashMap<UntypedAssetId, u32>,
) -> bool {
    let mut is_any_edited = false;
    for event in world
        .get_resource()
        .map(|it| events.read(it))
        .into_iter()
        .flatten()
    {
        match *event {
            AssetEvent::Added { id } | AssetEvent::Modified { id } | AssetEvent::Removed { id } => {
                if let Some(edits) = watched.get_mut(&id.untyped()) {
                    (*edits, is_any_edited) = (edits.wrapping_add(1), true);
                }
            }
            AssetEvent::Unused { id } => _ = watched.remove(&id.untyped()),
            AssetEvent::LoadedWithDependencies { .. } => {}
        }
    }
    is_any_edited
}

impl Merges {
    /// The merges that are not done yet.
    pub(crate) fn pending(&self) -> usize {
        self.progress
            .values()
            .filter(|it| !matches!(it, Progress::Done(_)))
            .count()
    }

    fn recipe_of(&self, id: ModelId) -> Option<&Recipe> {
        self.recipes.get(&id)?.as_ref()
    }

    fn progress_of(&self, id: ModelId) -> Option<&Progress> {
        self.progress.get(&self.recipe_of(id)?.fingerprint)
    }

    pub(crate) fn follow(
        &mut self,
        world: &mut World,
        levels: &Levels,
        (models, groups): (&mut Models, &mut DrawGroups),
    ) {
        let (watched, (meshes, materials, images)) = (&mut self.watched, &mut self.events);
        let is_any_edited = note_edits(world, meshes, watched)
            | note_edits(world, materials, watched)
            | note_edits(world, images, watched);
        if !levels.are_any() && self.recipes.is_empty() {
            return;
        }
        self.recipes.retain(|_, _| !is_any_edited);
        models
            .changed()
            .iter()
            .for_each(|id| _ = self.recipes.remove(id));
        let has_moved_on = self.take_results(world)
            | (core::mem::replace(&mut self.simplifying, levels.pending()) != levels.pending());
        if !has_moved_on && !is_any_edited && models.changed().is_empty() {
            return;
        }
        let all = models.to_merge();
        self.update_recipes(world, &all, (models, groups));
        self.begin(world, &all, (levels, models, groups));
        for (id, is_wanted) in all {
            let merging = self.merging_of(world, (id, is_wanted), groups);
            models.set_merging(id, merging.unwrap_or_default(), groups);
        }
    }

    /// Returns whether any merge has ended, or has waited for long enough.
    fn take_results(&mut self, world: &mut World) -> bool {
        let (mut has_moved_on, shift) = (false, Shift::begin());
        for progress in self.progress.values_mut() {
            match progress {
                Progress::Waiting(frames) => {
                    *frames = frames.saturating_add(1);
                    has_moved_on |= *frames == PATIENCE;
                }
                Progress::Making(task, manners) => {
                    if let Some(result) = task.check(&shift) {
                        let add = |(manner, merged)| MergedMesh::add_to(world, manner, merged);
                        *progress = Progress::Done(
                            result.and_then(|all| manners.iter().zip(all).map(add).collect()),
                        );
                        has_moved_on = true;
                    }
                }
                Progress::Done(_) => {}
            }
        }
        has_moved_on
    }

    fn update_recipes(
        &mut self,
        world: &World,
        all: &[(ModelId, bool)],
        (models, groups): (&Models, &DrawGroups),
    ) {
        let mut cook = Cook {
            world,
            groups,
            watched: &mut self.watched,
            known: HashMap::new(),
        };
        // A model is built again whenever one that is nested in it is, so its recipe has gone too.
        for &(id, _) in all {
            if !self.recipes.contains_key(&id) {
                let recipe = cook.recipe(&models[id], &self.recipes);
                self.recipes.insert(id, recipe);
            }
        }
        let wanted = all
            .iter()
            .filter(|it| it.1)
            .filter_map(|it| Some(self.recipe_of(it.0)?.fingerprint));
        let wanted = HashSet::<u64>::from_iter(wanted);
        self.progress.retain(|it, _| wanted.contains(it));
        wanted
            .into_iter()
            .for_each(|it| _ = self.progress.entry(it).or_insert(Progress::Waiting(0)));
    }

    fn begin(
        &mut self,
        world: &World,
        all: &[(ModelId, bool)],
        (levels, models, groups): (&Levels, &Models, &DrawGroups),
    ) {
        let mut clerk = Clerk {
            world,
            levels,
            models,
            groups,
            meshes: HashMap::new(),
            images: HashMap::new(),
        };
        for &(id, _) in all {
            if let Some((recipe, &Progress::Waiting(PATIENCE..))) =
                self.recipe_of(id).zip(self.progress_of(id))
                && clerk.can_begin(self, id)
            {
                let progress = clerk.order(self, id).map_or(Progress::Done(None), |order| {
                    let manners = recipe.manners.iter().map(|it| it.0.clone());
                    Progress::Making(Job::start(order.carry_out()), manners.collect())
                });
                self.progress.insert(recipe.fingerprint, progress);
            }
        }
    }

    fn merging_of(
        &self,
        world: &mut World,
        (id, is_wanted): (ModelId, bool),
        groups: &mut DrawGroups,
    ) -> Option<Merging> {
        let recipe = self.recipe_of(id)?;
        let mut merging = Merging {
            leaves: recipe.leaves.iter().map(Option::is_some).collect(),
            nested: recipe.nested.clone(),
            ..Merging::default()
        };
        if let Some(Progress::Done(Some(meshes))) = self.progress_of(id).filter(|_| is_wanted) {
            for (mesh, (manner, _)) in meshes.iter().zip(&recipe.manners) {
                (merging.groups).push((
                    groups.of_merged(world, &mesh.key, &mesh.levels[1..]),
                    manner.is_tinted,
                ));
                merging.error = merging.error.max(mesh.levels[0].error);
            }
        }
        Some(merging)
    }
}

impl MergedMesh {
    fn add_to(
        world: &mut World,
        manner: &Manner,
        (merged, triangles): (Merged, u64),
    ) -> Option<Self> {
        let like = material_of(world, &manner.key)?.clone();
        let material = material_for(world, merged.atlas, &like);
        let material = world
            .resource_mut::<Assets<StandardMaterial>>()
            .add(material);
        let mut meshes = world.resource_mut::<Assets<Mesh>>();
        let levels = Vec::from_iter(merged.levels.into_iter().map(|(mesh, error)| Level {
            mesh: meshes.add(mesh),
            error,
        }));
        let mut key = manner.key.of_level(levels.first()?.mesh.id());
        (key.material.asset, key.settings.bounds) = (material.id().untyped(), None);
        Some(Self {
            key,
            levels,
            _material: material,
            triangles,
        })
    }
}
