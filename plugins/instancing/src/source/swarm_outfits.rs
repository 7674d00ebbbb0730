//! The outfits of the members of a swarm that has overrides, or members with offsets.

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Differences, Overrides, Resolver};
use bevy_lineage_support::internal::ChangeWindow;

use super::{rows::Rows, swarms::DrawnSwarm};
use crate::model::{Models, outfits::OutfitId};

#[derive(Default)]
pub(crate) struct SwarmOutfits {
    /// That of the members without offsets, and that of those among them which are faded.
    common: Vec<OutfitId>,
    /// By member.
    pub(crate) worn: Vec<OutfitId>,
    /// By member: its serial, if its outfit is its own.
    owners: Vec<Option<u32>>,
    had_overrides: bool,
    /// Whether the members wear other garments than in the last frame.
    pub(crate) is_redressed: bool,
}

impl SwarmOutfits {
    pub(super) fn take_off(&mut self, models: &mut Models) {
        self.truncate(0, models);
        self.common.drain(..).for_each(|it| models.take_off(it));
    }

    fn truncate(&mut self, count: usize, models: &mut Models) {
        let count = count.min(self.worn.len());
        let gone = self.worn.drain(count..).zip(self.owners.drain(count..));
        gone.filter(|it| it.1.is_some())
            .for_each(|it| models.take_off(it.0));
    }

    /// That of a member which has been added since the swarm was looked at is the common one.
    pub(crate) fn of(&self, member: usize) -> Option<OutfitId> {
        self.worn.get(member).or(self.common.first()).copied()
    }

    pub(super) fn follow(
        &mut self,
        tools: (&World, &Resolver),
        models: &mut Models,
        swarm: &DrawnSwarm,
        window: ChangeWindow,
    ) -> Option<()> {
        let (world, common) = (
            tools.0,
            Differences::of_swarm(tools.0, swarm.id, Some(usize::MAX)),
        );
        let wanted = Vec::from_iter([swarm.model].into_iter().chain(swarm.faded_model));
        let overrides = world.entity(swarm.id.entity).get_ref::<Overrides>();
        let had_overrides = core::mem::replace(&mut self.had_overrides, overrides.is_some());
        self.is_redressed = overrides
            .map_or(had_overrides, |it| window.contains(it.last_changed()))
            || self.common.len() != wanted.len()
            || !self
                .common
                .iter()
                .zip(&wanted)
                .all(|(&outfit, &model)| models.is_from(outfit, model));
        if self.is_redressed {
            let new = wanted
                .iter()
                .filter_map(|&model| models.dress(tools, model, common.overrides));
            let new = new.collect();
            self.take_off(models);
            self.common = new;
        } else if !swarm.has_changed && !models.has_lost_bends {
            return Some(());
        }
        if self.is_redressed || models.has_lost_bends {
            self.common
                .iter()
                .for_each(|&it| models.bend(world, it, common, true));
        }
        let (members, rows) = (swarm.id.read(world)?, Rows::of_swarm(world, swarm.id)?);
        let (offsets, count) = (members.column().unwrap_or_default(), members.serials.len());
        self.truncate(count, models);
        self.worn.resize(count, *self.common.first()?);
        self.owners.resize(count, None);
        for (index, (outfit, owner)) in self.worn.iter_mut().zip(&mut self.owners).enumerate() {
            let kind = usize::from(self.common.len() > 1 && rows.fades(index));
            let (offsets, serial) = (
                offsets.get(index).and_then(Option::as_ref),
                members.serials[index],
            );
            let is_kept =
                offsets.is_some() && owner.is_some() && models.is_from(*outfit, wanted[kind]);
            if !is_kept {
                let new = offsets.and_then(|_| models.dress(tools, wanted[kind], common.overrides));
                if owner.take().is_some() {
                    models.take_off(*outfit);
                }
                *outfit = new.unwrap_or(self.common[kind]);
            }
            if *outfit != self.common[kind] {
                let is_anew = owner.replace(serial) != Some(serial) || models.has_lost_bends;
                models.bend(world, *outfit, common.with_offsets(offsets), is_anew);
            }
        }
        Some(())
    }
}
