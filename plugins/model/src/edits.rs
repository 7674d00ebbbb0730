//! The feed of changed prefabs, for everything that keeps a copy of what it has read from them.

use bevy_ecs::{change_detection::Tick, entity::EntityHashSet, prelude::*};
use bevy_lineage_prefab::{
    Prefab,
    internal::edits::{edit_count, edited_users, epoch},
};
use bevy_lineage_support::internal::{ChangeWindow, TableRef};

/// One reader's place in the feed. It hears of an edit in `PrefabSystems::Maintain` at the latest.
#[derive(Default)]
pub struct PrefabEdits(Option<([u64; 2], Tick)>);

pub(crate) fn counts(world: &World) -> [u64; 2] {
    [epoch(world), edit_count(world)]
}

impl PrefabEdits {
    /// Whether any prefab may have come, gone or changed since the last read.
    pub fn has_news(&self, world: &World) -> bool {
        self.0.is_none_or(|(seen, _)| seen != counts(world))
    }

    /// Passes over the news, and returns whether there were any.
    pub fn skip(&mut self, world: &mut World) -> bool {
        let has_news = self.has_news(world);
        if has_news {
            self.0 = Some((counts(world), world.increment_change_tick()));
        }
        has_news
    }

    /// The prefabs and parts whose instances contain something that has been edited since the last
    /// read. At first, that is all of them.
    pub fn read(&mut self, world: &mut World) -> EntityHashSet {
        match (self.0, self.skip(world).then_some(self.0).flatten()) {
            (Some((_, since)), Some((_, now))) => {
                edited_users(world, ChangeWindow::new(since, now))
            }
            (None, _) => (TableRef::having::<Prefab>(world).flat_map(TableRef::entities))
                .copied()
                .collect(),
            (_, None) => EntityHashSet::new(),
        }
    }
}

/// A run condition: whether any prefab may have come, gone or changed since it last ran.
pub fn prefabs_were_edited(world: &World, mut seen: Local<[u64; 2]>) -> bool {
    core::mem::replace(&mut *seen, counts(world)) != *seen
}
