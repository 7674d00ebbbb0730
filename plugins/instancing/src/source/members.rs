//! What each instance shows, and what extraction has yet to hear of that.

use bevy_ecs::{entity::EntityIndexSet, prelude::*};
use bevy_lineage_spatial::internal::Content;
use bevy_lineage_support::internal::reset;
use bevy_platform::collections::HashSet;

use crate::{batch::groups::DrawGroups, model::Models};

#[derive(Clone, Copy)]
struct Member {
    entity: Entity,
    content: Content,
    /// Whether it has a 3D mesh that is drawn by instancing.
    is_drawn: bool,
    /// Whether it is in [`Members::with_stand_ins`].
    has_stand_ins: bool,
    is_faded: bool,
}

/// The registries that count their members.
pub(crate) type Registries<'a> = (&'a mut DrawGroups, &'a mut Models);

#[derive(Default)]
pub(crate) struct Members {
    /// Indexed by entity index.
    all: Vec<Option<Member>>,
    /// The indices of the entities that are no longer drawn. Others may have them by now.
    pub(crate) left: Vec<u32>,
    /// The indices of the entities that are newly drawn, or in another way.
    pub(crate) touched: Vec<u32>,
    /// The entities that carry a part whose draw group falls back.
    pub(super) with_stand_ins: EntityIndexSet,
    /// The changes of content in this frame, each from the old to the new.
    changes: HashSet<[u32; 2]>,
}

impl Members {
    fn at(&self, index: u32) -> Option<Member> {
        *self.all.get(index as usize)?
    }

    pub(crate) fn content_of(&self, entity: Entity) -> Option<Content> {
        let member = self.at(entity.index_u32())?;
        (member.entity == entity).then_some(member.content)
    }

    /// What the entity with an index shows, if we draw it in 3D.
    pub(crate) fn drawn(&self, index: u32) -> Option<Content> {
        let member = self.at(index)?;
        member.is_drawn.then_some(member.content)
    }

    /// Whether the entity was faded when it got its content.
    pub(super) fn was_faded(&self, entity: Entity) -> Option<bool> {
        Some(self.at(entity.index_u32())?.is_faded)
    }

    /// The entities whose content `is_wanted` picks.
    pub(super) fn of(&self, is_wanted: impl Fn(Content) -> bool) -> impl Iterator<Item = Entity> {
        let members = self.all.iter().flatten();
        members.filter_map(move |member| is_wanted(member.content).then_some(member.entity))
    }

    /// The entities in [`Self::touched`] that are still there.
    pub(super) fn touched_entities(&self) -> impl Iterator<Item = Entity> {
        (self.touched.iter()).filter_map(|&index| Some(self.at(index)?.entity))
    }

    /// Gives a living entity its content.
    pub(super) fn insert(
        &mut self,
        entity: Entity,
        content: Content,
        (groups, models): Registries,
    ) {
        let (is_drawn, has_stand_ins, is_faded) = if let Some(model) = content.model() {
            models.add_member(model);
            let amounts = models[model].amounts;
            (
                amounts.drawn > 0,
                amounts.fallen_back > 0,
                models.is_faded(model),
            )
        } else {
            groups.add_member(content.0);
            let is_faded = (groups.get(content.0)).is_some_and(|it| it.key.settings.is_faded);
            (groups.fallback(content.0).is_none(), false, is_faded)
        };
        let index = entity.index_u32();
        if self.all.len() <= index as usize {
            self.all.resize(index as usize + 1, None);
        }
        let member = Member {
            entity,
            content,
            is_drawn,
            has_stand_ins,
            is_faded,
        };
        if let Some(old) = self.all[index as usize].replace(member) {
            let has_changed = old.entity == entity && old.content != content;
            if has_changed && self.changes.insert([old.content.0, content.0]) {
                models.note_succession([old.content, content], groups);
            }
            self.release(old, (groups, models));
            if old.is_drawn && (old.entity != entity || !is_drawn) {
                self.left.push(index);
            }
        }
        if is_drawn {
            self.touched.push(index);
        }
        if has_stand_ins {
            self.with_stand_ins.insert(entity);
        }
    }

    /// Takes an entity's content away. A newer entity with the same index keeps its own.
    pub(super) fn remove(&mut self, entity: Entity, registries: Registries) {
        let place = self.all.get_mut(entity.index_u32() as usize);
        if let Some(old) = place.and_then(|place| place.take_if(|old| old.entity == entity)) {
            self.release(old, registries);
            self.left.extend(old.is_drawn.then_some(entity.index_u32()));
        }
    }

    fn release(&mut self, old: Member, (groups, models): Registries) {
        match old.content.model() {
            Some(model) => models.remove_member(model, old.entity),
            None => groups.remove_member(old.content.0),
        }
        if old.has_stand_ins {
            self.with_stand_ins.swap_remove(&old.entity);
        }
    }

    /// Takes out the despawned members whose index is now that of one of `newcomers`.
    pub(crate) fn remove_replaced(
        &mut self,
        world: &World,
        newcomers: &[Entity],
        (groups, models): Registries,
    ) {
        for &entity in newcomers {
            if let Some(old) = self.at(entity.index_u32())
                && old.entity != entity
                && !world.entities().contains_spawned(old.entity)
            {
                self.remove(old.entity, (groups, models));
            }
        }
    }

    /// For a render world that has lost all that it knew.
    pub(crate) fn touch_all(&mut self) {
        self.touched = (0..self.all.len() as u32).collect();
    }

    pub(crate) fn clear_changes(&mut self) {
        self.changes.clear();
        reset(&mut self.left);
        reset(&mut self.touched);
    }
}
