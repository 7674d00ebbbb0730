//! What a saved game says, checked against the app's types but not yet against its prefabs.

use alloc::{collections::VecDeque, sync::Arc};

use bevy_lineage_prefab::{
    ReflectMemberComponent,
    internal::{Directive, ReflectSwarm},
};
use bevy_platform::{collections::HashMap, hash::FixedHasher};
use indexmap::IndexMap;

use super::OnMissing;
use crate::{
    PrefabFileError,
    document::{ComponentType, Document, Link, PartPath, PrefabName, Statement},
    error::Fault,
    patch::Patch,
};

#[derive(Default)]
pub(crate) struct SavedGame {
    /// Its text, its files and its assets.
    pub(crate) document: Document,
    /// The bases and mixins of its entries, each once.
    pub(crate) prefabs: Vec<PrefabName>,
    pub(crate) entries: VecDeque<Entry>,
    /// The index of each entry that has an `id`.
    pub(crate) by_id: HashMap<u64, usize>,
    pub(crate) omissions: Omissions,
}

#[derive(Default)]
pub(crate) struct Entry {
    pub(crate) at: usize,
    /// One of [`SavedGame::prefabs`], as are the mixins.
    pub(crate) base: Option<usize>,
    /// The part of that prefab which is its base, if it is a part that has left its instance.
    pub(crate) part: Option<PartPath>,
    pub(crate) mixins: Vec<usize>,
    /// An earlier entry, and the way to one of its parts.
    pub(crate) parent: Option<(usize, PartPath)>,
    /// The part of its parent that it comes before.
    pub(crate) before: Option<Box<PartPath>>,
    /// Its place among the roots, if it is one though it has a parent.
    pub(crate) root: Option<usize>,
    pub(crate) changes: Changes,
    /// Shorter paths come first.
    pub(crate) overrides: Vec<(PartPath, Changes)>,
    pub(crate) without_parts: Vec<PartPath>,
    /// Whether it is not spawned, because its prefab or that of its parent has gone.
    pub(crate) is_omitted: bool,
}

/// How one entity differs from its prefab.
#[derive(Default)]
pub(crate) struct Changes {
    /// Empty if it has lost its name.
    pub(crate) name: Option<String>,
    pub(crate) components: Vec<Arc<Statement>>,
    pub(crate) directives: Vec<(Directive, ComponentType)>,
    /// Components, or the directives about them.
    pub(crate) without: Vec<(Option<Directive>, ComponentType)>,
    pub(crate) swarms: Vec<SavedSwarm>,
    /// Its parts, if they are not in the order of the prefab.
    pub(crate) order: Vec<PartPath>,
}

pub(crate) struct SavedSwarm {
    pub(crate) kind: ReflectSwarm,
    /// One of [`SavedGame::prefabs`].
    pub(crate) prefab: usize,
    pub(crate) members: VecDeque<Member>,
}

pub(crate) struct Member {
    pub(crate) transform: Option<Patch>,
    pub(crate) data: Patch,
    /// Those of `data`.
    pub(crate) links: Vec<Link>,
    pub(crate) components: Vec<(ReflectMemberComponent, Arc<Statement>)>,
}

/// What a save has and the app no longer has.
#[derive(Default)]
pub(crate) struct Omissions {
    pub(crate) on_missing: OnMissing,
    /// Each message, with its first place and how often it holds.
    all: IndexMap<String, (usize, usize), FixedHasher>,
}

impl Omissions {
    /// So many are enough for a refusal, and more than the next mean that the file is not this
    /// game's.
    const LISTED: usize = 8;
    const MOST: usize = 1000;

    pub(crate) fn note(&mut self, fault: Fault) {
        self.all.entry(fault.message).or_insert((fault.at, 0)).1 += 1;
    }

    /// The value, unless its fault has been noted.
    pub(crate) fn unless_gone<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.note(fault)).ok()
    }

    /// Why the load stops, if there is no need to look further or `is_done`.
    pub(crate) fn refusal(&self, is_done: bool) -> Result<(), Fault> {
        let refuses = self.on_missing == OnMissing::Refuse;
        let enough = if !refuses {
            Self::MOST
        } else if is_done {
            1
        } else {
            Self::LISTED
        };
        if self.all.len() < enough {
            return Ok(());
        }
        let mut message = self
            .all
            .keys()
            .take(Self::LISTED)
            .cloned()
            .collect::<Vec<_>>()
            .join("\n");
        if refuses {
            message += "\nNothing is loaded. `SaveSettings::on_missing` can have the rest loaded.";
        }
        Err(Fault::new(self.all[0].0, message))
    }

    pub(crate) fn locate(&self, document: &Document) -> Vec<PrefabFileError> {
        let describe = |(message, &(at, count)): (&String, &(usize, usize))| {
            let places = if count > 1 {
                format!(" in {count} places")
            } else {
                String::new()
            };
            document.locate(Fault::new(at, format!("{message} It is left out{places}.")))
        };
        self.all.iter().map(describe).collect()
    }
}
