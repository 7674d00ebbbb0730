//! The GPU slots of the swarms that have 3D meshes.

use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::SwarmId;
use bevy_platform::collections::HashMap;

use crate::{
    group::{GroupId, Groups},
    slots::Slots,
    swarms::SwarmPart,
};

/// One part of all the members of a swarm.
pub(crate) struct Flock {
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
pub(crate) struct Flocks(pub(crate) HashMap<(SwarmId, usize), Flock>);

impl Flock {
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
            group.flocks -= 1;
        }
    }
}

impl Flocks {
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
        let is_new = self.0.get(&key).is_none_or(|flock| flock.group != group);
        if is_new {
            let flock = Flock {
                part,
                group,
                slots: Vec::new(),
                shown: None,
                is_current: true,
            };
            if let Some(mut old) = self.0.insert(key, flock) {
                old.leave(groups, slots);
            }
            groups
                .get_mut(group)
                .into_iter()
                .for_each(|group| group.flocks += 1);
        }
        let mut had_slots = false;
        if let Some(flock) = self.0.get_mut(&key) {
            had_slots = !flock.slots.is_empty();
            flock.shown = flock.shown.filter(|_| flock.part == part);
            (flock.part, flock.is_current) = (part, true);
            flock.resize(count, slots);
        }
        count == 0 && (is_new || had_slots)
    }

    /// Ends the flocks that have not been placed since the last call, and moves the others down
    /// if that lets the buffers shrink.
    pub(crate) fn sweep(&mut self, groups: &mut Groups, slots: &mut Slots) {
        self.0.retain(|_, flock| {
            if !flock.is_current {
                flock.leave(groups, slots);
            }
            core::mem::take(&mut flock.is_current)
        });
        let Some(live) = slots.live_if_sparse() else {
            return;
        };
        for flock in self.0.values_mut() {
            for high in flock.slots.iter_mut().filter(|(slot, _)| *slot >= live) {
                if slots.has_free_below(high.0) {
                    slots.release(high.0, flock.group);
                    (*high, flock.shown) = ((slots.claim(flock.group), None), None);
                }
            }
        }
    }

    /// Notes what the GPU now has.
    pub(crate) fn uploaded(&mut self, world: &World, due: impl Fn(&Flock) -> bool) {
        for flock in self.0.values_mut().filter(|flock| due(flock)) {
            let serials = flock
                .part
                .swarm
                .read(world)
                .map_or(&[][..], |swarm| swarm.serials);
            for (index, (_, serial)) in flock.slots.iter_mut().enumerate() {
                *serial = serials.get(index).copied();
            }
            flock.shown = Some(crate::swarms::is_visible(world, flock.part.swarm));
        }
    }

    /// For a GPU whose buffers are new.
    pub(crate) fn resend_all(&mut self) {
        for flock in self.0.values_mut() {
            flock.shown = None;
            flock
                .slots
                .iter_mut()
                .for_each(|(_, serial)| *serial = None);
        }
    }
}
