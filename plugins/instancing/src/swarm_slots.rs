//! The GPU slots of the swarms that have 3D meshes.

use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::SwarmId;
use bevy_platform::collections::HashMap;

use crate::{
    group::{GroupId, Groups},
    slots::Slots,
    swarms::SwarmPart,
};

/// The slots of one part of all the members of a swarm.
pub(crate) struct PartSlots {
    pub(crate) part: SwarmPart,
    pub(crate) group: GroupId,
    /// By member index: its slot, and the serial of the member that was last uploaded there.
    pub(crate) slots: Vec<(u32, Option<u32>)>,
    /// Whether it was last uploaded as visible. `None` if it must be uploaded in any case.
    pub(crate) shown: Option<bool>,
    /// Whether it has been met in this frame.
    is_current: bool,
}

#[derive(Default)]
pub(crate) struct SwarmSlots(pub(crate) HashMap<(SwarmId, usize), PartSlots>);

impl PartSlots {
    fn resize(&mut self, count: usize, slots: &mut Slots) {
        if count != self.slots.len() {
            self.shown = None;
        }
        for (slot, _) in self.slots.drain(count.min(self.slots.len())..) {
            slots.release(slot, self.group);
        }
        self.slots
            .resize_with(count, || (slots.claim(self.group), None));
    }

    fn leave(&mut self, groups: &mut Groups, slots: &mut Slots) {
        self.resize(0, slots);
        if let Some(group) = groups.get_mut(self.group) {
            group.swarm_parts -= 1;
        }
    }
}

impl SwarmSlots {
    /// Gives a part `count` slots in a group. Returns whether that leaves it newly without any.
    pub(crate) fn place(
        &mut self,
        part: SwarmPart,
        group: GroupId,
        count: usize,
        groups: &mut Groups,
        slots: &mut Slots,
    ) -> bool {
        let key = (part.swarm, part.step);
        let is_new = self.0.get(&key).is_none_or(|placed| placed.group != group);
        if is_new {
            let placed = PartSlots {
                part,
                group,
                slots: Vec::new(),
                shown: None,
                is_current: true,
            };
            if let Some(mut old) = self.0.insert(key, placed) {
                old.leave(groups, slots);
            }
            groups
                .get_mut(group)
                .into_iter()
                .for_each(|group| group.swarm_parts += 1);
        }
        let mut had_slots = false;
        if let Some(placed) = self.0.get_mut(&key) {
            had_slots = !placed.slots.is_empty();
            placed.shown = placed.shown.filter(|_| placed.part == part);
            (placed.part, placed.is_current) = (part, true);
            placed.resize(count, slots);
        }
        count == 0 && (is_new || had_slots)
    }

    /// Ends the parts that have not been placed since the last call, and moves the others down
    /// if that lets the buffers shrink.
    pub(crate) fn sweep(&mut self, groups: &mut Groups, slots: &mut Slots) {
        self.0.retain(|_, placed| {
            if !placed.is_current {
                placed.leave(groups, slots);
            }
            core::mem::take(&mut placed.is_current)
        });
        let Some(live) = slots.live_if_sparse() else {
            return;
        };
        for placed in self.0.values_mut() {
            for high in placed.slots.iter_mut().filter(|(slot, _)| *slot >= live) {
                if slots.has_free_below(high.0) {
                    slots.release(high.0, placed.group);
                    (*high, placed.shown) = ((slots.claim(placed.group), None), None);
                }
            }
        }
    }

    /// Notes what the GPU now has.
    pub(crate) fn uploaded(&mut self, world: &World, due: impl Fn(&PartSlots) -> bool) {
        for placed in self.0.values_mut().filter(|placed| due(placed)) {
            let serials = placed
                .part
                .swarm
                .read(world)
                .map_or(&[][..], |swarm| swarm.serials);
            for (index, (_, serial)) in placed.slots.iter_mut().enumerate() {
                *serial = serials.get(index).copied();
            }
            placed.shown = Some(crate::swarms::is_visible(world, placed.part.swarm));
        }
    }

    /// For a GPU whose buffers are new.
    pub(crate) fn resend_all(&mut self) {
        for placed in self.0.values_mut() {
            placed.shown = None;
            placed
                .slots
                .iter_mut()
                .for_each(|(_, serial)| *serial = None);
        }
    }
}
