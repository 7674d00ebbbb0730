//! The poses of the slots that have a blended mesh on a bone, which the CPU sorts by where it is.
//!
//! Only what decides a pose is copied from the main world. A bone is worked out if a camera sees
//! its mesh.

use core::ops::Range;

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Bend, Differences, Playback};
use bevy_lineage_spatial::internal::CELL;
use bevy_lineage_support::internal::{reset, set_bits};
use bevy_math::Affine3A;

use super::{Store, inputs::Inputs};
use crate::source::Sources;

#[derive(Default)]
pub(crate) struct Stances {
    /// In the order of the slots. The range is in `bends`.
    all: Vec<(u32, Playback, Range<usize>)>,
    bends: Vec<Bend>,
}

impl Store {
    pub(super) fn note_stances(&mut self, world: &World, sources: &Sources, inputs: &Inputs) {
        reset(&mut self.stances.all);
        reset(&mut self.stances.bends);
        if !self.shapes.sort_by_pose {
            return;
        }
        let mut bends = Vec::new();
        for cell in self.cells.blocks().flat_map(|it| it.cells()) {
            for bit in set_bits(cell.placed & cell.models) {
                let slot = cell.index * CELL as u32 + bit as u32;
                let is_sorted = |&model: &_| {
                    let shape = self.shapes.get(model);
                    shape.sorts_by_pose
                        && (!shape.is_dressed || self.wearers.sorted_on(slot).next().is_some())
                };
                let Some(model) = cell.contents[bit].model().filter(is_sorted) else {
                    continue;
                };
                let Some((input, row)) = inputs.find(world, self.cells.owner_of(slot)) else {
                    continue;
                };
                let first = self.stances.bends.len();
                if self.shapes.get(model).is_dressed {
                    let differences = match self.swarms.of_source(input.source) {
                        Some(swarm) => Differences::of_swarm(world, swarm, Some(row)),
                        None => Differences::of(world.entity(input.entities[row])),
                    };
                    sources.models.bends_of(model, differences, &mut bends);
                    self.stances.bends.extend(&bends);
                }
                let playback = input.rows.playback(row).cloned().unwrap_or_default();
                (self.stances.all).push((slot, playback, first..self.stances.bends.len()));
            }
        }
    }

    /// Where a leaf that is on a bone is now, from the root of a slot.
    pub(crate) fn posed_offset(&self, slot: u32, leaf: u32) -> Option<Affine3A> {
        let Stances { all, bends } = &self.stances;
        let (_, playback, own) = &all[all.binary_search_by_key(&slot, |it| it.0).ok()?];
        let shape = self.shapes.get(self.cells.content_of(slot).model()?);
        let (rig, params) = (shape.rig.as_ref()?, &self.shapes.leaves[leaf as usize]);
        let mut place = match params.grip {
            0 => Affine3A::IDENTITY,
            further => self.shapes.leaves[(leaf + further) as usize].offset(),
        };
        let sample = |track| playback.sample(track, self.moments[0]);
        for bone in rig.line_from(params.first_matrix) {
            place = bone.local(sample, &bends[own.clone()]) * place;
        }
        Some(place)
    }
}
