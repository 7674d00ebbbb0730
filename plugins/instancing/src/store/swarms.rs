//! Keeps a seat for each part of each member of the 3D swarms that are shown.

use bevy_ecs::prelude::*;

use super::{
    cells::Cells,
    inputs::Inputs,
    seats::{Owner, Pending, Seats},
};
use crate::{
    registry::{NONE, Registry},
    source::{
        Sources,
        rows::Rows,
        swarms::{PartId, SwarmPart},
    },
};

/// One part of a swarm, as it was last uploaded.
#[derive(Default)]
struct Seated {
    /// With its tag.
    part: Option<(SwarmPart, u32)>,
    /// By index: which member has the seat. Removing a member gives its index to another.
    serials: Vec<u32>,
    /// Whether it has been met in this frame.
    is_current: bool,
}

#[derive(Default)]
pub(super) struct SeatedSwarms(Registry<PartId, Seated>);

fn source_of(id: u32) -> u32 {
    Owner::ENTITIES + 1 + id
}

impl SeatedSwarms {
    /// Frees the slots of the members that have gone, and adds those that have come to `newcomers`.
    pub(super) fn follow<'w>(
        &mut self,
        world: &'w World,
        sources: &'w Sources,
        (seats, cells): (&mut Seats, &mut Cells),
        inputs: &mut Inputs<'w>,
        newcomers: &mut Vec<Pending>,
    ) {
        for part in &sources.swarms.parts {
            let (Some(group), Some(swarm)) = (part.group, part.swarm.read(world)) else {
                continue;
            };
            let rows = (part.subject(world)).and_then(|subject| Rows::of_swarm(&subject, part));
            let Some(rows) = rows.filter(|rows| rows.is_visible(0)) else {
                continue;
            };
            let id = (self.0.find(&part.id()))
                .unwrap_or_else(|| self.0.acquire(&part.id(), Seated::default));
            let (source, seated) = (source_of(id), &mut self.0[id].value);
            seated.is_current = true;
            let before = seated.part.replace((*part, rows.tag(0)));
            let has_changed = before != seated.part || inputs.window.contains(swarm.changed);
            inputs.add_swarm(source, rows, has_changed);
            if !has_changed {
                continue;
            }

            let is_regrouped = before.is_some_and(|(before, _)| before.group != part.group);
            let kept = if is_regrouped { 0 } else { swarm.serials.len() };
            seated.serials.truncate(kept);
            seats.truncate(source, kept, cells);
            for (index, serial) in (0..).zip(swarm.serials) {
                if seated.serials.get(index as usize) != Some(serial) {
                    let owner = Owner { source, index };
                    seats.vacate(owner, cells);
                    let seat = seats.get_mut(owner);
                    seat.set_group(group);
                    seat.set_pending(true);
                    newcomers.push(Pending {
                        owner,
                        before: NONE,
                    });
                }
            }
            seated.serials.clear();
            seated.serials.extend(swarm.serials);
        }

        for id in (0..self.0.id_limit() as u32).rev() {
            if self.0.get(id).is_some() && !core::mem::take(&mut self.0[id].value.is_current) {
                seats.truncate(source_of(id), 0, cells);
                self.0.release(id);
            }
        }
    }
}
