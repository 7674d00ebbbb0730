//! What a saved game says, checked against the app's types but not yet against its prefabs.
//!
//! A save may have millions of entries, and most have only a base and a component or two. So what
//! few have is kept in a box of its own.

use alloc::{borrow::Cow, collections::VecDeque};
use core::any::TypeId;

use bevy_asset::{AssetPath, AssetServer};
use bevy_lineage_asset::LoadError;
use bevy_lineage_format::internal::{
    ComponentType, Dependencies, Fault, Link, PartPath, Patch, PrefabName, Statement,
};
use bevy_lineage_model::{ReflectMemberComponent, internal::ReflectSwarm};
use bevy_lineage_prefab::internal::Directive;
use bevy_platform::collections::HashMap;

use crate::{namesakes::Signature, omissions::Omissions};

#[derive(Default)]
pub(crate) struct SavedGame<'t> {
    pub(crate) path: AssetPath<'static>,
    pub(crate) text: Cow<'t, str>,
    pub(crate) version: u32,
    pub(crate) dependencies: Dependencies,
    /// The bases and mixins of its entries, each once.
    pub(crate) prefabs: Vec<PrefabName>,
    /// The lines that `Step::line` counts.
    pub(crate) namesakes: Vec<Vec<Signature>>,
    /// In a page or a snapshot: one for each of its `assets`.
    pub(crate) asset_identities: Vec<u64>,
    pub(crate) entries: VecDeque<Entry>,
    /// The index of each entry that has an `id`.
    pub(crate) by_id: HashMap<u64, usize>,
    pub(crate) omissions: Omissions,
}

impl SavedGame<'_> {
    pub(crate) fn locate(&self, fault: Fault) -> LoadError {
        fault.locate(&self.path, Some(&self.text))
    }

    /// Checks that the app can load the assets that values name, and looks up the names in glTFs.
    pub(crate) async fn prepare_paths(
        &mut self,
        server: Option<&AssetServer>,
    ) -> Result<(), LoadError> {
        let prepared = match (server, self.dependencies.assets.first()) {
            (_, None) => Ok(()),
            (Some(server), _) => self.dependencies.prepare_paths(server).await.map(drop),
            (None, Some(first)) => Err(Fault::new(
                first.at,
                "This app loads no assets. Add `AssetPlugin`.",
            )),
        };
        prepared.map_err(|fault| self.locate(fault))
    }
}

#[derive(Default)]
pub(crate) struct Entry {
    pub(crate) at: usize,
    /// An index into [`SavedGame::prefabs`].
    pub(crate) base: Option<u32>,
    /// Whether it has a `PrefabSource` of that prefab.
    pub(crate) has_source: bool,
    /// Whether it is not spawned, because its prefab or that of its parent has gone.
    pub(crate) is_omitted: bool,
    pub(crate) changes: Changes,
    pub(crate) structure: Option<Box<Structure>>,
}

impl Entry {
    pub(crate) fn parent(&self) -> Option<&(usize, PartPath)> {
        self.structure.as_ref()?.parent.as_ref()
    }
}

/// Where an entry stands, and how its parts differ. Its prefabs are indices into
/// [`SavedGame::prefabs`].
#[derive(Default)]
pub(crate) struct Structure {
    /// The part of a prefab that is its base, if it is a part that has left its instance.
    pub(crate) part: Option<PartPath>,
    /// The bases that this instance had, if it had mixins.
    pub(crate) part_of: Vec<usize>,
    pub(crate) mixins: Vec<usize>,
    /// An earlier entry, and the way to one of its parts.
    pub(crate) parent: Option<(usize, PartPath)>,
    /// The part of its parent that it comes before.
    pub(crate) before: Option<PartPath>,
    /// Its place among the roots, if it is one though it has a parent.
    pub(crate) root: Option<usize>,
    /// Shorter paths come first.
    pub(crate) overrides: Vec<(PartPath, Changes)>,
    pub(crate) without_parts: Vec<PartPath>,
}

/// How one entity differs from its prefab.
#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) components: Vec<(List, Statement)>,
    pub(crate) other: Option<Box<OtherChanges>>,
}

/// The list in which a component stands. It tells where the fields come from that are not stated,
/// and whether the component may still follow the prefab.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum List {
    /// The prefab's value, changed in place.
    Components,
    /// The prefab has one too, but the entity was given its own.
    Inserted,
    /// The prefab had none, so the fields are stated over the type's default.
    Added,
    /// The prefab's value, untouched, yet unlike a new copy: it names a part that has been moved, or
    /// it has been playing.
    Inherited,
}

impl List {
    pub(crate) const ALL: [(Self, &str); 4] = [
        (Self::Components, "components"),
        (Self::Inserted, "inserted"),
        (Self::Added, "added"),
        (Self::Inherited, "inherited"),
    ];
}

#[derive(Default)]
pub(crate) struct OtherChanges {
    /// `Some(None)` if it has lost its name.
    pub(crate) name: Option<Option<String>>,
    pub(crate) identity: Option<u64>,
    pub(crate) directives: Vec<(Directive, ComponentType)>,
    /// Components, or the directives about them.
    pub(crate) without: Vec<Removal>,
    pub(crate) swarms: Vec<SavedSwarm>,
    /// Its parts, if they are not in the order of the prefab.
    pub(crate) order: Vec<PartPath>,
    /// For each of its relationships: its place among the members of the target.
    pub(crate) ranks: Vec<(TypeId, u32)>,
    /// What it has given to all its parts.
    pub(crate) every_part: Vec<Statement>,
    /// What it goes without, though an entity above has given that to all its parts.
    pub(crate) reverted: Vec<ComponentType>,
}

pub(crate) type Removal = (Option<Directive>, ComponentType);

pub(crate) struct SavedSwarm {
    pub(crate) kind: ReflectSwarm,
    /// An index into [`SavedGame::prefabs`].
    pub(crate) prefab: usize,
    pub(crate) members: VecDeque<Member>,
}

pub(crate) struct Member {
    pub(crate) transform: Option<Patch>,
    pub(crate) data: Patch,
    /// The links of `data`.
    pub(crate) links: Box<[Link]>,
    pub(crate) components: Vec<(ReflectMemberComponent, Statement)>,
}
