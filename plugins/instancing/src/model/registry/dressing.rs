//! The models that are made from a wardrobe, and who wears what of them.

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Bend, Differences, Outfit, Override, Resolver, Wardrobe};
use bevy_lineage_support::internal::NONE;

use super::Models;
use crate::{
    batch::groups::DrawGroups,
    model::{
        ModelId, ModelKey,
        outfits::{HEAD, OutfitId},
    },
};

pub(super) struct Dressed {
    /// `None` if the prefab has grown too large for one.
    pub(super) wardrobe: Option<Wardrobe>,
    /// It moves on with each new wardrobe, for which the outfits of the old one mean nothing.
    generation: u16,
    /// By garment: how many more entities wear it than if all wore the defaults.
    surplus: Vec<i64>,
}

impl Dressed {
    pub(super) fn new(tools: (&World, &Resolver), key: &ModelKey, generation: u16) -> Self {
        Self {
            wardrobe: Wardrobe::new(tools, &key.parts, &key.context, false),
            generation,
            surplus: Vec::new(),
        }
    }

    /// Returns whether its members have to be dressed again.
    pub(super) fn follow_edit(&mut self, tools: (&World, &Resolver), key: &ModelKey) -> bool {
        let is_outdated = !self
            .wardrobe
            .as_mut()
            .is_some_and(|it| it.follow_edit(tools));
        if is_outdated {
            *self = Self::new(tools, key, self.generation.wrapping_add(1));
        }
        is_outdated
    }

    fn count(&mut self, outfit: Outfit, wearers: i64) {
        let extras = outfit.extras().map(|it| (it.garment, wearers));
        for (garment, change) in extras.chain(outfit.left_off().map(|it| (it, -wearers))) {
            self.surplus
                .resize(self.surplus.len().max(garment as usize + 1), 0);
            self.surplus[garment as usize] += change;
        }
    }
}

impl Models {
    fn dressed(&mut self, outfit: OutfitId) -> Option<&mut Dressed> {
        let dressed = self.all[self.outfits.model_of(outfit)]
            .value
            .dressed
            .as_deref_mut();
        dressed.filter(|it| it.generation == self.outfits.generation_of(outfit))
    }

    /// A new outfit from a model's wardrobe, if it has one. It lasts until it is taken off.
    pub(crate) fn dress(
        &mut self,
        tools: (&World, &Resolver),
        id: ModelId,
        overrides: &[Override],
    ) -> Option<OutfitId> {
        let dressed = self.all[id].value.dressed.as_deref_mut()?;
        let (wardrobe, words) = (dressed.wardrobe.as_mut()?, &mut self.scratch.0);
        words.resize(HEAD, 0);
        wardrobe.dress(tools, overrides, words);
        self.has_changed_wardrobe |= wardrobe.is_changed();
        Some(self.outfits.add(id, dressed.generation, words))
    }

    pub(crate) fn take_off(&mut self, outfit: OutfitId) {
        let (id, generation) = (
            self.outfits.model_of(outfit),
            self.outfits.generation_of(outfit),
        );
        let dressed = self.all[id]
            .value
            .dressed
            .as_deref_mut()
            .filter(|it| it.generation == generation);
        if let Some(wardrobe) = dressed.and_then(|it| it.wardrobe.as_mut()) {
            wardrobe.release(self.outfits.get(outfit));
            self.has_changed_wardrobe |= wardrobe.is_changed();
        }
        self.outfits.remove(outfit);
    }

    /// Whether an outfit is from the present wardrobe of a model.
    pub(crate) fn is_from(&self, outfit: OutfitId, id: ModelId) -> bool {
        let dressed = self.all[id].value.dressed.as_ref();
        self.outfits.model_of(outfit) == id
            && dressed.is_some_and(|it| it.generation == self.outfits.generation_of(outfit))
    }

    fn count_wearer(&mut self, outfit: OutfitId, change: i64) {
        let dressed = self.all[self.outfits.model_of(outfit)]
            .value
            .dressed
            .as_deref_mut();
        if let Some(dressed) =
            dressed.filter(|it| it.generation == self.outfits.generation_of(outfit))
        {
            dressed.count(self.outfits.get(outfit), change);
        }
    }

    /// For an entity that has none.
    pub(crate) fn put_on(&mut self, entity: Entity, outfit: OutfitId) {
        let (index, all) = (entity.index_u32() as usize, &mut self.outfits.by_entity);
        all.resize(all.len().max(index + 1), NONE);
        all[index] = outfit;
        self.count_wearer(outfit, 1);
        self.unbent.push(entity);
    }

    #[inline]
    pub(super) fn undress(&mut self, entity: Entity) {
        if let Some(outfit) = self.outfits.of_entity(entity.index_u32()) {
            self.outfits.by_entity[entity.index_u32() as usize] = NONE;
            self.count_wearer(outfit, -1);
            self.take_off(outfit);
        }
    }

    /// Has an outfit's parts moved as some differences say. If it `is_anew`, it was another's before.
    #[inline]
    pub(crate) fn bend(
        &mut self,
        world: &World,
        outfit: OutfitId,
        differences: Differences,
        is_anew: bool,
    ) {
        let mut bends = core::mem::take(&mut self.scratch.1);
        if let Some(wardrobe) = self.dressed(outfit).and_then(|it| it.wardrobe.as_mut()) {
            wardrobe.admit(world, differences, &mut bends);
            self.has_changed_wardrobe |= wardrobe.is_changed();
            self.outfits.bend(outfit, &bends, is_anew);
        }
        self.scratch.1 = bends;
    }

    /// Makes `bends` those of something that shows a model, for a pose on the CPU.
    pub(crate) fn bends_of(&self, id: ModelId, differences: Differences, bends: &mut Vec<Bend>) {
        match self.all[id]
            .value
            .dressed
            .as_ref()
            .and_then(|it| it.wardrobe.as_ref())
        {
            Some(wardrobe) => wardrobe.bends(differences, bends),
            None => bends.clear(),
        }
    }

    pub(crate) fn has_changed_wardrobe(&self) -> bool {
        self.has_changed_wardrobe
    }

    /// Whether we draw the 3D mesh of one of a model's garments.
    pub(crate) fn is_drawn(&self, id: ModelId, garment: u32, groups: &DrawGroups) -> bool {
        let group = self[id]
            .leaves
            .get(garment as usize)
            .and_then(|it| it.group);
        group.is_some_and(|it| groups.fallback(it).is_none())
    }

    /// The 3D meshes that we draw for all entities that wear something of a model.
    pub(super) fn drawn_garments(
        &self,
        id: ModelId,
        dressed: &Dressed,
        groups: &DrawGroups,
    ) -> u64 {
        let defaults = dressed.wardrobe.as_ref().map_or(0, Wardrobe::default_count);
        let drawn = (0..self[id].leaves.len() as u32).filter(|&it| self.is_drawn(id, it, groups));
        let wearers = drawn.map(|garment| {
            let by_default = if garment < defaults {
                self.members(id) as i64
            } else {
                0
            };
            by_default + dressed.surplus.get(garment as usize).copied().unwrap_or(0)
        });
        wearers.sum::<i64>().max(0) as u64
    }
}
