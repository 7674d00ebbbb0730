//! The hierarchy. Each scenario runs once with ordered children and once with grouped ones.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::fixture::Game;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Ordered,
    Grouped,
}

impl Storage {
    /// Spawns an entity whose children will have this storage.
    pub fn node(
        self,
        game: &mut Game,
        name: &'static str,
        parent: impl Into<Option<Entity>>,
    ) -> Entity {
        let mut entity = game.spawn((Name::new(name), Transform::default()));
        if self == Self::Grouped {
            entity.insert(GroupedChildren);
        }
        if let Some(parent) = parent.into() {
            entity.insert(ChildOf(parent));
        }
        entity.id()
    }

    /// Spawns each entity as a child of the one before.
    pub fn chain<const N: usize>(self, game: &mut Game, names: [&'static str; N]) -> [Entity; N] {
        let mut parent = None;
        names.map(|name| *parent.insert(self.node(game, name, parent)))
    }

    /// Spawns a root and its children.
    pub fn family<const N: usize>(
        self,
        game: &mut Game,
        names: [&'static str; N],
    ) -> (Entity, [Entity; N]) {
        let parent = self.node(game, "parent", None);
        (parent, names.map(|name| self.node(game, name, parent)))
    }

    pub fn other(self) -> Self {
        if self == Self::Ordered {
            Self::Grouped
        } else {
            Self::Ordered
        }
    }

    /// Grouped children have no order to compare.
    #[track_caller]
    pub fn assert_children(self, game: &Game, parent: Entity, expected: &[Entity]) {
        let (mut found, mut expected) = (game.children(parent), expected.to_vec());
        if self == Self::Grouped {
            found.sort();
            expected.sort();
        }
        assert_eq!(found, expected);
        assert!(
            found
                .iter()
                .all(|&child| game.parent(child) == Some(parent))
        );
    }
}

macro_rules! under_both_storages {
    ($(fn $name:ident($game:ident, $storage:ident) $body:block)+) => {$(
        mod $name {
            use super::*;

            fn scenario($game: &mut Game, $storage: Storage) $body

            #[test]
            fn ordered() {
                scenario(&mut Game::eager(), Storage::Ordered);
            }

            #[test]
            fn grouped() {
                scenario(&mut Game::eager(), Storage::Grouped);
            }
        }
    )+};
}
pub(crate) use under_both_storages;

mod cycles;
mod deleting;
mod model;
mod names;
mod queries;
mod structure;
