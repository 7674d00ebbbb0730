//! Where each instance is in the GPU's buffers.
//!
//! An instance keeps its slot however it moves among tables. So a despawn uploads one
//! row, and a slot's previous transform is always the same instance's.

use alloc::collections::BinaryHeap;
use core::cmp::Reverse;

use bevy_ecs::prelude::*;
use bevy_lineage_groups::internal::reset;

use crate::group::GroupId;

pub(crate) const NONE: u32 = u32::MAX;
/// Fewer slots than this are not worth compacting.
const COMPACTED_SLOTS: u32 = 1024;

/// What is known of one entity index.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub(crate) group: GroupId,
    /// [`NONE`] for an entity that is drawn as a stock one.
    pub(crate) slot: u32,
}

impl Member {
    const ABSENT: Self = Self {
        group: NONE,
        slot: NONE,
    };
}

/// Slots are dealt out in pages, each as large as one buffer binding allows.
pub(crate) struct Slots {
    pub(crate) page_size: u32,
    /// Indexed by entity index.
    members: Vec<Member>,
    /// Indexed by slot. Its last is `true`.
    taken: Vec<bool>,
    /// The lowest first, which lets the last pages empty.
    free: BinaryHeap<Reverse<u32>>,
    /// For each page, the number of each group's slots.
    pub(crate) counts: Vec<Vec<u32>>,
    /// Slots that the GPU has yet to clear. They are not reused before it has.
    pub(crate) vacated: Vec<u32>,
    /// Entities to upload whatever their change ticks say, each with whether its slot is new.
    pub(crate) pending: Vec<(Entity, bool)>,
    /// Indexed by slot: whether its entity is in `pending`.
    is_pending: Vec<bool>,
}

impl Slots {
    pub(crate) fn new(page_size: u32) -> Self {
        Self {
            page_size,
            members: Vec::new(),
            taken: Vec::new(),
            free: BinaryHeap::new(),
            counts: Vec::new(),
            vacated: Vec::new(),
            pending: Vec::new(),
            is_pending: Vec::new(),
        }
    }

    /// One more than the highest slot in use.
    pub(crate) fn limit(&self) -> u32 {
        self.taken.len() as u32
    }

    #[inline]
    pub(crate) fn get(&self, entity: Entity) -> Member {
        self.members
            .get(entity.index_u32() as usize)
            .copied()
            .unwrap_or(Member::ABSENT)
    }

    /// The member, unless it has no slot or is uploaded as pending.
    #[inline]
    pub(crate) fn get_settled(&self, entity: Entity) -> Option<Member> {
        let member = self.get(entity);
        (member.slot != NONE && (self.pending.is_empty() || !self.is_pending[member.slot as usize]))
            .then_some(member)
    }

    /// The entities that `wanted` picks by their group.
    pub(crate) fn members<'a>(
        &'a self,
        world: &'a World,
        wanted: impl Fn(GroupId) -> bool + 'a,
    ) -> impl Iterator<Item = Entity> + 'a {
        let present = (0..)
            .zip(&self.members)
            .filter(move |(_, member)| member.group != NONE && wanted(member.group));
        present.filter_map(|(index, _)| {
            Some(
                world
                    .entities()
                    .resolve_from_index(Entity::from_raw_u32(index)?.index()),
            )
        })
    }

    /// Puts an entity into a group or none, with a slot or without. Returns its old group.
    pub(crate) fn set(
        &mut self,
        entity: Entity,
        group: Option<GroupId>,
        with_slot: bool,
    ) -> Option<GroupId> {
        let old = self.get(entity);
        if old.slot != NONE {
            *self.count(old) -= 1;
        }
        let mut new = Member {
            group: group.unwrap_or(NONE),
            slot: old.slot,
        };
        if group.is_some() && with_slot {
            if old.slot == NONE {
                new.slot = self.take();
            }
            *self.count(new) += 1;
            if !core::mem::replace(&mut self.is_pending[new.slot as usize], true) {
                self.pending.push((entity, old.slot == NONE));
            }
        } else if old.slot != NONE {
            self.vacated.push(old.slot);
            new.slot = NONE;
        }

        let index = entity.index_u32() as usize;
        if self.members.len() <= index && group.is_some() {
            self.members.resize(index + 1, Member::ABSENT);
        }
        if let Some(member) = self.members.get_mut(index) {
            *member = new;
        }
        (old.group != NONE).then_some(old.group)
    }

    /// A slot for what is no entity. The caller uploads it.
    pub(crate) fn claim(&mut self, group: GroupId) -> u32 {
        let slot = self.take();
        *self.count(Member { group, slot }) += 1;
        slot
    }

    pub(crate) fn release(&mut self, slot: u32, group: GroupId) {
        *self.count(Member { group, slot }) -= 1;
        self.vacated.push(slot);
    }

    pub(crate) fn has_free_below(&self, slot: u32) -> bool {
        self.free.peek().is_some_and(|&Reverse(free)| free < slot)
    }

    /// The number of slots in use, if most are not.
    pub(crate) fn live_if_sparse(&self) -> Option<u32> {
        let live: u32 = self.counts.iter().flatten().sum();
        (self.limit() >= COMPACTED_SLOTS && live <= self.limit() / 4).then_some(live)
    }

    fn count(&mut self, member: Member) -> &mut u32 {
        let (page, group) = (
            (member.slot / self.page_size) as usize,
            member.group as usize,
        );
        if self.counts.len() <= page {
            self.counts.resize(page + 1, Vec::new());
        }
        let counts = &mut self.counts[page];
        if counts.len() <= group {
            counts.resize(group + 1, 0);
        }
        &mut counts[group]
    }

    fn take(&mut self) -> u32 {
        match self.free.pop() {
            Some(Reverse(slot)) if slot < self.limit() => {
                self.taken[slot as usize] = true;
                slot
            }
            // Any others are beyond the limit too.
            _ => {
                self.free.clear();
                self.taken.push(true);
                self.is_pending.push(false);
                self.limit() - 1
            }
        }
    }

    /// Once most slots are free, moves the instances in the high ones down, so that the buffers
    /// can shrink. Returns those instances. Nothing may be pending.
    pub(crate) fn compact(&mut self, world: &World) -> Vec<Entity> {
        let Some(live) = self.live_if_sparse() else {
            return Vec::new();
        };
        let is_high = |entity: &Entity| (live..NONE).contains(&self.get(*entity).slot);
        let high: Vec<Entity> = self.members(world, |_| true).filter(is_high).collect();
        for &entity in &high {
            let group = self.set(entity, None, false);
            self.set(entity, group, true);
        }
        // The caller carries their transforms over, so their motion is not lost.
        self.pending
            .iter_mut()
            .for_each(|(_, is_new)| *is_new = false);
        high
    }

    /// For a GPU whose buffers are new.
    pub(crate) fn resend_all(&mut self, world: &World) {
        let with_slot = self
            .members(world, |_| true)
            .filter(|&entity| self.get(entity).slot != NONE);
        self.pending = with_slot.map(|entity| (entity, true)).collect();
        self.is_pending.clone_from(&self.taken);
        self.vacated.extend(
            (0..)
                .zip(&self.taken)
                .filter_map(|(slot, &taken)| (!taken).then_some(slot)),
        );
        self.free.clear();
    }

    /// The GPU has all that was pending, and has cleared what was vacated.
    pub(crate) fn uploaded(&mut self) {
        for &(entity, _) in &self.pending {
            let slot = self.get(entity).slot;
            if let Some(is_pending) = self.is_pending.get_mut(slot as usize) {
                *is_pending = false;
            }
        }
        for &slot in &self.vacated {
            (self.taken[slot as usize], self.is_pending[slot as usize]) = (false, false);
            self.free.push(Reverse(slot));
        }
        reset(&mut self.pending);
        reset(&mut self.vacated);
        while self.taken.pop_if(|taken| !*taken).is_some() {}
        self.is_pending.truncate(self.taken.len());
        self.counts
            .truncate(self.limit().div_ceil(self.page_size.max(1)) as usize);
    }
}
