//! The 3D group of each instance, and what extraction has yet to hear of that.

use bevy_ecs::prelude::*;
use bevy_lineage_groups::internal::reset;

use crate::batch::groups::{GroupId, Groups};

#[derive(Clone, Copy)]
struct Member {
    entity: Entity,
    group: GroupId,
    /// `false` if its group falls back.
    is_drawn: bool,
}

#[derive(Default)]
pub(crate) struct Members {
    /// Indexed by entity index.
    all: Vec<Option<Member>>,
    /// The indices of the entities that are no longer drawn. Others may have them by now.
    pub(crate) left: Vec<u32>,
    /// The indices of the entities that are newly drawn, or in another way.
    pub(crate) touched: Vec<u32>,
}

impl Members {
    fn at(&self, index: u32) -> Option<Member> {
        *self.all.get(index as usize)?
    }

    pub(crate) fn group_of(&self, entity: Entity) -> Option<GroupId> {
        let member = self.at(entity.index_u32())?;
        (member.entity == entity).then_some(member.group)
    }

    /// The entity with an index and its group, if we draw it.
    pub(crate) fn drawn(&self, index: u32) -> Option<(Entity, GroupId)> {
        let member = self.at(index)?;
        member.is_drawn.then_some((member.entity, member.group))
    }

    /// The entities of the groups that `is_wanted` picks.
    pub(super) fn of(&self, is_wanted: impl Fn(GroupId) -> bool) -> impl Iterator<Item = Entity> {
        let members = self.all.iter().flatten();
        members.filter_map(move |member| is_wanted(member.group).then_some(member.entity))
    }

    /// Puts a living entity into a group.
    pub(super) fn insert(&mut self, entity: Entity, group: GroupId, groups: &mut Groups) {
        let (index, is_drawn) = (entity.index_u32(), groups.fallback(group).is_none());
        groups.add_member(group);
        if self.all.len() <= index as usize {
            self.all.resize(index as usize + 1, None);
        }
        let member = Member {
            entity,
            group,
            is_drawn,
        };
        if let Some(old) = self.all[index as usize].replace(member) {
            groups.remove_member(old.group);
            if old.is_drawn && (old.entity != entity || !is_drawn) {
                self.left.push(index);
            }
        }
        if is_drawn {
            self.touched.push(index);
        }
    }

    /// Takes an entity out of its group. A newer entity with the same index stays in its own.
    pub(super) fn remove(&mut self, entity: Entity, groups: &mut Groups) {
        let place = self.all.get_mut(entity.index_u32() as usize);
        if let Some(old) = place.and_then(|place| place.take_if(|old| old.entity == entity)) {
            groups.remove_member(old.group);
            self.left.extend(old.is_drawn.then_some(entity.index_u32()));
        }
    }

    /// Takes out the despawned members whose index is now that of one of `newcomers`.
    pub(crate) fn remove_replaced(
        &mut self,
        world: &World,
        newcomers: &[Entity],
        groups: &mut Groups,
    ) {
        for &entity in newcomers {
            if let Some(old) = self.at(entity.index_u32())
                && old.entity != entity
                && !world.entities().contains_spawned(old.entity)
            {
                self.remove(old.entity, groups);
            }
        }
    }

    /// For a render world that has lost all that it knew.
    pub(crate) fn touch_all(&mut self) {
        self.touched = (0..self.all.len() as u32).collect();
    }

    pub(crate) fn clear_changes(&mut self) {
        reset(&mut self.left);
        reset(&mut self.touched);
    }
}
