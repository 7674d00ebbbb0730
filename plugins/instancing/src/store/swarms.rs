//! Keeps a seat for each member of the 3D swarms that are shown.

use core::time::Duration;

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Styling, SwarmId};
use bevy_lineage_spatial::internal::{Cells, Content};
use bevy_lineage_support::internal::{NONE, Registry};

use super::{
    digests::Digests,
    inputs::{Changes, Inputs},
    seats::{Owner, Pending, Seats},
};
use crate::{
    model::ModelId,
    source::{Sources, rows::Rows, swarms::DrawnSwarm},
};

/// A swarm, as it was last uploaded.
#[derive(Default)]
struct Seated {
    model: Option<ModelId>,
    /// By index: which member has the seat. Removing a member gives its index to another.
    serials: Vec<u32>,
    digests: Digests,
    faded_model: Option<ModelId>,
    /// What its members get from its entity and its prefab.
    styling: Styling,
    /// Whether it has been met in this frame.
    is_current: bool,
}

#[derive(Default)]
pub(super) struct SeatedSwarms(Registry<SwarmId, Seated>);

fn source_of(id: u32) -> u32 {
    Owner::ENTITIES + 1 + id
}

/// What the members of one swarm show.
#[derive(Clone, Copy)]
struct Models {
    plain: ModelId,
    faded: Option<ModelId>,
    /// Whether any member is faded now, or was in the last frame.
    may_fade: bool,
}

impl SeatedSwarms {
    pub(super) fn of_source(&self, source: u32) -> Option<SwarmId> {
        Some(self.0.get(source.checked_sub(source_of(0))?)?.key)
    }
}

impl Seated {
    /// Makes the seats match the members.
    fn seat_members(
        &mut self,
        (source, serials, rows): (u32, &[u32], &Rows),
        models: Models,
        (seats, cells): (&mut Seats, &mut Cells),
        (newcomers, pending): (&mut Vec<Pending>, &mut Vec<Pending>),
    ) {
        seats.truncate(source, serials.len(), cells);
        for (index, serial) in (0..).zip(serials) {
            let owner = Owner { source, index };
            let content = Content::of_model(match models.faded {
                Some(faded) if rows.fades(index as usize) => faded,
                _ => models.plain,
            });
            if self.serials.get(index as usize) != Some(serial) {
                seats.vacate(owner, cells);
            } else if !models.may_fade || seats.get(owner).content() == content {
                continue;
            }
            let seat = seats.get_mut(owner);
            seat.set_content(content);
            seat.set_pending(true);
            let before = seat.slot;
            if before == NONE {
                newcomers.push(Pending { owner, before });
            } else {
                cells.set_content(before, content);
                pending.push(Pending { owner, before });
            }
        }
        self.serials.clear();
        self.serials.extend(serials);
    }
}

impl SeatedSwarms {
    /// Frees the slots of the members that have gone, and adds those that have come to `newcomers`.
    pub(super) fn follow<'w>(
        &mut self,
        (world, now): (&'w World, Duration),
        sources: &'w Sources,
        (seats, cells): (&mut Seats, &mut Cells),
        inputs: &mut Inputs<'w>,
        (newcomers, pending): (&mut Vec<Pending>, &mut Vec<Pending>),
    ) {
        for &DrawnSwarm {
            id: key,
            model,
            faded_model,
            ..
        } in &sources.swarms.all
        {
            let Some((swarm, rows)) = key.read(world).zip(Rows::of_swarm(world, key)) else {
                continue;
            };
            if sources.models[model].amounts.drawn == 0 || !rows.is_visible(0) {
                continue;
            }
            let id = (self.0.find(&key)).unwrap_or_else(|| self.0.acquire(&key, Seated::default));
            let (source, seated) = (source_of(id), &mut self.0[id].value);
            seated.is_current = true;
            let outfits = sources.swarms.outfits.get(&key);
            let has_other_model = (seated.model.replace(model) != Some(model))
                | outfits.is_some_and(|it| it.is_redressed);
            let had_faded = core::mem::replace(&mut seated.faded_model, faded_model);
            let styling = rows.common_styling();
            let is_all_new = has_other_model
                | (had_faded != faded_model)
                | (core::mem::replace(&mut seated.styling, styling) != styling);
            if is_all_new {
                seated.digests = Digests::default();
            } else if !inputs.window.contains(swarm.changed) {
                inputs.add_swarm(source, (rows, outfits), Changes::None);
                continue;
            }
            let changes = (seated.digests).follow(&rows, outfits, (&sources.bakery, now));
            inputs.add_swarm(source, (rows, outfits), changes);

            if has_other_model {
                seated.serials.clear();
                seats.truncate(source, 0, cells);
            }
            let models = Models {
                plain: model,
                faded: faded_model,
                may_fade: had_faded.or(faded_model).is_some(),
            };
            seated.seat_members(
                (source, swarm.serials, &rows),
                models,
                (seats, cells),
                (newcomers, pending),
            );
        }

        for id in (0..self.0.id_limit() as u32).rev() {
            if self.0.get(id).is_some() && !core::mem::take(&mut self.0[id].value.is_current) {
                seats.truncate(source_of(id), 0, cells);
                self.0.release(id);
            }
        }
    }
}
