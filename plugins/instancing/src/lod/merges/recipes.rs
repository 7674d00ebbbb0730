//! What goes into the merged levels of a model.

use core::hash::{BuildHasher, Hash, Hasher};

use bevy_asset::{Assets, RenderAssetUsages, UntypedAssetId};
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Bond, Placement, Styling};
use bevy_mesh::{Mesh, PrimitiveTopology};
use bevy_platform::{collections::HashMap, hash::FixedHasher};
use wgpu::Face;

use super::manners::{Manner, images_of, material_of};
use crate::{
    batch::groups::{DrawGroupId, DrawGroups},
    model::{Leaf, Model, ModelId},
};

/// A model has a merged mesh for each of its commonest manners, up to so many.
const MOST_MANNERS: usize = 4;
/// A range is measured to each leaf's origin, and to the root for a merged mesh. It holds for that if
/// they are no further apart than this share of its end.
const RANGE_LEEWAY: f32 = 0.02;

pub(super) struct Recipe {
    /// Models that agree in this share their merged levels. An edit changes it.
    pub(super) fingerprint: u64,
    /// Each with the number of its meshes. There is at least one.
    pub(super) manners: Vec<(Manner, u64)>,
    /// For each leaf, the index of its manner if it is merged.
    pub(super) leaves: Vec<Option<usize>>,
    /// For each nested model, whether all that it merges is merged here too.
    pub(super) nested: Vec<bool>,
}

impl Recipe {
    /// The index of the manner that a nested model's one has here.
    pub(super) fn manner_for(&self, nested: &Manner, placement: &Placement) -> Option<usize> {
        let id = (
            nested.fingerprint,
            nested.is_tinted || placement.styling.tint.is_some(),
        );
        self.manners.iter().position(|it| it.0.id() == id)
    }
}

pub(super) struct Cook<'a> {
    pub(super) world: &'a World,
    pub(super) groups: &'a DrawGroups,
    /// The assets that any recipe depends on, each with the number of its edits.
    pub(super) watched: &'a mut HashMap<UntypedAssetId, u32>,
    /// By draw group: its manner, and a fingerprint of its assets.
    pub(super) known: HashMap<DrawGroupId, Option<(Manner, u64)>>,
}

impl Cook<'_> {
    fn of_group(&mut self, id: DrawGroupId) -> Option<&(Manner, u64)> {
        let find = || {
            let key = &self
                .groups
                .get(id)
                .filter(|it| it.value.fallback.is_none())?
                .key;
            (key.settings.has_levels && !key.settings.is_faded).then_some(())?;
            let images = material_of(self.world, key)
                .into_iter()
                .flat_map(images_of)
                .map(Into::into);
            let mut hasher = FixedHasher.build_hasher();
            for asset in [key.mesh.untyped(), key.material.asset]
                .into_iter()
                .chain(images)
            {
                (asset, *self.watched.entry(asset).or_default()).hash(&mut hasher);
            }
            let mesh = self.world.resource::<Assets<Mesh>>().get(key.mesh)?;
            (mesh.asset_usage.contains(RenderAssetUsages::MAIN_WORLD)
                && mesh.contains_attribute(Mesh::ATTRIBUTE_NORMAL)
                && mesh.primitive_topology() == PrimitiveTopology::TriangleList)
                .then_some(())?;
            Some((Manner::of(self.world, key)?, hasher.finish()))
        };
        self.known.entry(id).or_insert_with(find).as_ref()
    }

    fn of_leaf(&mut self, leaf: &Leaf) -> Option<((u64, bool), u64)> {
        let is_plain =
            leaf.bond == Bond::Fixed && !leaf.is_always_shown && leaf.styling.glow.is_none();
        let world = self.world;
        let (manner, assets) =
            self.of_group(leaf.group.filter(|_| is_plain && leaf.offset.is_finite())?)?;
        let is_in_range = (manner.key.settings.range.as_ref()).is_none_or(|range| {
            range.start_margin.end == 0.0
                && leaf.offset.translation.length() <= range.end_margin.end * RANGE_LEEWAY
        });
        // A merged mesh shows only outsides. Bevy shows the inside of a mesh that is mirrored, unless its
        // material culls front faces, as that of a glTF's does.
        let is_mirrored = leaf.offset.matrix3.determinant() < 0.0;
        let shows_outside = (material_of(world, &manner.key)?.cull_mode)
            .is_none_or(|it| (it == Face::Front) == is_mirrored);
        (is_in_range && shows_outside)
            .then_some(((manner.fingerprint, leaf.styling.tint.is_some()), *assets))
    }

    /// `None` if nothing can be merged. `recipes` has those of the nested models.
    pub(super) fn recipe(
        &mut self,
        model: &Model,
        recipes: &HashMap<ModelId, Option<Recipe>>,
    ) -> Option<Recipe> {
        let mut manners = Vec::<(Manner, u64)>::new();
        let mut count = |manner: &Manner, is_tinted: bool, meshes: u64| match manners
            .iter_mut()
            .find(|it| it.0.id() == (manner.fingerprint, is_tinted))
        {
            Some(known) => known.1 = known.1.saturating_add(meshes),
            None => manners.push((
                Manner {
                    is_tinted,
                    ..manner.clone()
                },
                meshes,
            )),
        };
        let of_leaves = Vec::from_iter(model.leaves.iter().map(|it| self.of_leaf(it)));
        for (leaf, ((_, is_tinted), _)) in model
            .leaves
            .iter()
            .zip(&of_leaves)
            .filter_map(|it| Some((it.0, (*it.1)?)))
        {
            count(&self.of_group(leaf.group?)?.0, is_tinted, 1);
        }
        let of_nested = Vec::from_iter(model.nested.iter().map(|it| {
            let is_plain = it.placement.styling.glow.is_none()
                && it.placement.offset.is_finite()
                && it.placement.offset.matrix3.determinant() > 0.0;
            let recipe = recipes.get(&it.model)?.as_ref().filter(|_| is_plain)?;
            recipe
                .manners
                .iter()
                .all(|it| it.0.key.settings.range.is_none())
                .then_some(recipe)
        }));
        for (nested, recipe) in model.nested.iter().zip(&of_nested) {
            for (manner, meshes) in recipe.iter().flat_map(|it| &it.manners) {
                count(
                    manner,
                    manner.is_tinted || nested.placement.styling.tint.is_some(),
                    *meshes,
                );
            }
        }
        manners.sort_by_key(|it| core::cmp::Reverse(it.1));
        manners.truncate(MOST_MANNERS);
        manners.first()?;

        let mut recipe = Recipe {
            fingerprint: 0,
            manners,
            leaves: Vec::new(),
            nested: Vec::new(),
        };
        let mut hasher = FixedHasher.build_hasher();
        for (leaf, own) in model.leaves.iter().zip(of_leaves) {
            let manner =
                own.and_then(|(id, _)| recipe.manners.iter().position(|it| it.0.id() == id));
            if manner.is_some() {
                (own, bits_of(leaf.offset, leaf.styling)).hash(&mut hasher);
            }
            recipe.leaves.push(manner);
        }
        for (nested, own) in model.nested.iter().zip(of_nested) {
            let own = own.filter(|own| {
                own.manners
                    .iter()
                    .all(|it| recipe.manner_for(&it.0, &nested.placement).is_some())
            });
            if let Some(own) = own {
                (
                    own.fingerprint,
                    bits_of(nested.placement.offset, nested.placement.styling),
                )
                    .hash(&mut hasher);
            }
            recipe.nested.push(own.is_some());
        }
        recipe.fingerprint = hasher.finish();
        Some(recipe)
    }
}

fn bits_of(offset: bevy_math::Affine3A, styling: Styling) -> impl Hash {
    (
        offset.to_cols_array().map(f32::to_bits),
        styling.tint.is_some(),
        styling.values()[0].to_array().map(f32::to_bits),
    )
}
