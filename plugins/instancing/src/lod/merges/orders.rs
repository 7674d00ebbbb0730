//! Copies out of the world all that one merge needs, so that it can be made in the background.

use alloc::sync::Arc;

use bevy_asset::{AssetId, Assets, UntypedAssetId};
use bevy_ecs::prelude::*;
use bevy_image::Image;
use bevy_lineage_detail::internal::{Merged, Piece, Source, Texture, merge};
use bevy_lineage_model::internal::{Placement, Styling};
use bevy_math::{Affine3A, Vec4};
use bevy_mesh::Mesh;
use bevy_platform::collections::HashMap;

use super::{
    Merges, Progress,
    manners::{material_of, paint_of},
};
use crate::{
    batch::{
        groups::{DrawGroups, Level},
        key::DrawGroupKey,
    },
    lod::Levels,
    model::{ModelId, Models},
};

/// A model with more meshes, after those of its nested models have been merged, gets no merged levels.
const MOST_PIECES: usize = 400_000;

/// What one merged mesh is made from.
#[derive(Default)]
struct Batch {
    sources: Vec<Source>,
    /// By the mesh and the material: the index of the source, and its triangles.
    known: HashMap<(AssetId<Mesh>, UntypedAssetId), (usize, u64)>,
    pieces: Vec<Piece>,
    triangles: u64,
}

/// One batch for each manner of a recipe.
pub(super) struct Order(Vec<Batch>);

impl Order {
    /// Each merged mesh, with the triangles that it stands for.
    pub(super) async fn carry_out(self) -> Option<Vec<(Merged, u64)>> {
        let mut all = Vec::new();
        for Batch {
            sources,
            pieces,
            triangles,
            ..
        } in self.0
        {
            all.push((merge(&sources, &pieces, triangles).await?, triangles));
        }
        Some(all)
    }
}

pub(super) struct Clerk<'a> {
    pub(super) world: &'a World,
    pub(super) levels: &'a Levels,
    pub(super) models: &'a Models,
    pub(super) groups: &'a DrawGroups,
    /// The copies that several orders can share.
    pub(super) meshes: HashMap<AssetId<Mesh>, Arc<Mesh>>,
    pub(super) images: HashMap<AssetId<Image>, Texture>,
}

impl Clerk<'_> {
    /// Whether all the levels are there that a model's are made from.
    pub(super) fn can_begin(&self, merges: &Merges, id: ModelId) -> bool {
        let (model, Some(recipe)) = (&self.models[id], merges.recipe_of(id)) else {
            return true;
        };
        let is_simplified = |group| {
            self.groups
                .get(group)
                .is_none_or(|it| self.levels.are_done(it.key.mesh))
        };
        let mut leaves = model
            .leaves
            .iter()
            .zip(&recipe.leaves)
            .filter(|it| it.1.is_some());
        let mut nested = Vec::from_iter(
            model
                .nested
                .iter()
                .zip(&recipe.nested)
                .filter(|it| *it.1)
                .map(|it| it.0.model),
        );
        nested.sort_unstable();
        nested.dedup();
        leaves.all(|it| it.0.group.is_none_or(is_simplified))
            && nested.into_iter().all(|it| match merges.progress_of(it) {
                Some(progress) => matches!(progress, Progress::Done(_)),
                None => self.can_begin(merges, it),
            })
    }

    /// `None` if it is too large.
    pub(super) fn order(&mut self, merges: &Merges, id: ModelId) -> Option<Order> {
        let top = merges.recipe_of(id)?;
        let mut batches = Vec::from_iter(top.manners.iter().map(|_| Batch::default()));
        let mut unvisited = vec![(id, Placement::default())];
        while let Some((below, above)) = unvisited.pop() {
            let (model, recipe) = (&self.models[below], merges.recipe_of(below)?);
            let batch_of = |manner: usize| top.manner_for(&recipe.manners[manner].0, &above);
            if let Some(Progress::Done(Some(meshes))) =
                merges.progress_of(below).filter(|_| below != id)
            {
                for (manner, merged) in meshes.iter().enumerate() {
                    let styling = if recipe.manners[manner].0.is_tinted {
                        Styling::default()
                    } else {
                        above.styling
                    };
                    let own = (&merged.key, &merged.levels[..], Some(merged.triangles));
                    self.add(
                        &mut batches[batch_of(manner)?],
                        own,
                        (above.offset, styling),
                    )?;
                }
            } else {
                for (leaf, manner) in model
                    .leaves
                    .iter()
                    .zip(&recipe.leaves)
                    .filter_map(|it| Some((it.0, (*it.1)?)))
                {
                    let (key, leaf) = (&self.groups.get(leaf.group?)?.key, leaf.below(&above));
                    self.add(
                        &mut batches[batch_of(manner)?],
                        (key, self.levels.of(key.mesh), None),
                        (leaf.offset, leaf.styling),
                    )?;
                }
                let nested = model.nested.iter().zip(&recipe.nested).filter(|it| *it.1);
                unvisited.extend(nested.map(|(it, _)| (it.model, it.placement.below(&above))));
            }
            (batches.iter().map(|it| it.pieces.len()).sum::<usize>() <= MOST_PIECES)
                .then_some(())?;
        }
        Some(Order(batches))
    }

    /// A merged mesh comes with the triangles that it stands for, and its `levels` include itself.
    fn add(
        &mut self,
        batch: &mut Batch,
        (key, levels, stands_for): (&DrawGroupKey, &[Level], Option<u64>),
        (place, styling): (Affine3A, Styling),
    ) -> Option<()> {
        if !batch.known.contains_key(&(key.mesh, key.material.asset)) {
            let full = stands_for.is_none().then_some((key.mesh, 0.0));
            let all = full
                .into_iter()
                .chain(levels.iter().map(|it| (it.mesh.id(), it.error)));
            let levels: Vec<_> = all
                .map(|(id, error)| Some((self.copy_of(id)?, error)))
                .collect::<Option<_>>()?;
            let corners =
                (levels[0].0.indices()).map_or_else(|| levels[0].0.count_vertices(), |it| it.len());
            let paint = paint_of(self.world, material_of(self.world, key)?, &mut self.images);
            (batch.known).insert(
                (key.mesh, key.material.asset),
                (
                    batch.sources.len(),
                    stands_for.unwrap_or(corners as u64 / 3),
                ),
            );
            batch.sources.push(Source { levels, paint });
        }
        let (source, triangles) = batch.known[&(key.mesh, key.material.asset)];
        batch.triangles = batch.triangles.saturating_add(triangles);
        let tint = Vec4::from((styling.values()[0].truncate(), 1.0));
        batch.pieces.push(Piece {
            source,
            place,
            tint,
        });
        Some(())
    }

    fn copy_of(&mut self, id: AssetId<Mesh>) -> Option<Arc<Mesh>> {
        let mesh = self.world.resource::<Assets<Mesh>>().get(id)?;
        Some(
            self.meshes
                .entry(id)
                .or_insert_with(|| Arc::new(mesh.clone()))
                .clone(),
        )
    }
}
