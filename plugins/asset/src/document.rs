//! What a file says, checked against the app's types but not yet against other files.

use alloc::sync::Arc;
use core::hash::BuildHasher;

use bevy_asset::AssetPath;
use bevy_ecs::prelude::*;
use bevy_lineage_format::{
    LoadError,
    internal::{ComponentType, Dependencies, Fault, PartPath, PrefabName, SCENE, Statement},
};
use bevy_lineage_prefab::internal::Directive;
use bevy_platform::{collections::HashMap, hash::FixedHasher};

/// Each `at` in a document is a byte of its text.
#[derive(Default)]
pub(crate) struct Document {
    pub(crate) path: AssetPath<'static>,
    /// `None` for a glTF.
    pub(crate) text: Option<String>,
    /// Whether the text has only blanks and comments.
    pub(crate) is_blank: bool,
    pub(crate) prefabs: Vec<(Arc<str>, Node)>,
    pub(crate) by_name: HashMap<Arc<str>, usize>,
    pub(crate) dependencies: Dependencies,
}

impl Document {
    pub(crate) fn add_prefab(&mut self, name: Arc<str>, node: Node) {
        self.by_name.insert(name.clone(), self.prefabs.len());
        self.prefabs.push((name, node));
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let names = self.prefabs.iter().map(|(name, _)| &**name);
        names.filter(|&name| name != SCENE)
    }

    pub(crate) fn locate(&self, fault: Fault) -> LoadError {
        fault.locate(&self.path, self.text.as_deref())
    }
}

/// A prefab, a part, or the changes to an inherited part.
#[derive(Default)]
pub(crate) struct Node {
    pub(crate) at: usize,
    pub(crate) likeness: Likeness,
    /// Only an override with `**` in its path keeps its text.
    pub(crate) text: Option<Arc<str>>,
    /// The entity of a glTF scene that it was made from.
    pub(crate) imported: Option<Entity>,
    /// Whether it has one of the primitives of a glTF node's mesh.
    pub(crate) is_primitive: bool,
    pub(crate) name: Option<Arc<str>>,
    /// The inherited sibling that it comes before.
    pub(crate) before: Option<Box<PartPath>>,
    pub(crate) base: Option<PrefabName>,
    pub(crate) mixins: Vec<PrefabName>,
    pub(crate) components: Vec<Arc<Statement>>,
    pub(crate) directives: Vec<(Directive, ComponentType)>,
    pub(crate) without: Vec<ComponentType>,
    pub(crate) parts: Vec<Node>,
    pub(crate) overrides: Vec<(PartPath, Node)>,
    pub(crate) without_parts: Vec<PartPath>,
}

/// Hashes of what a node says besides its name, by which it is known again after an edit.
#[derive(Clone, Default)]
pub(crate) struct Likeness {
    pub(crate) whole: u64,
    /// One for each component, base and part.
    pub(crate) details: Box<[u64]>,
}

impl Likeness {
    pub(crate) fn of(details: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let details: Box<[u64]> = details
            .into_iter()
            .map(|text| FixedHasher.hash_one(text.as_ref()))
            .collect();
        Self {
            whole: FixedHasher.hash_one(&details),
            details,
        }
    }
}

impl Node {
    pub(crate) fn bases(&self) -> impl Iterator<Item = &PrefabName> {
        self.base.iter().chain(&self.mixins)
    }

    /// The components of this node, and those of `other` that it leaves open and that `pass`.
    pub(crate) fn filled_from(&self, other: &Self, pass: impl Fn(&ComponentType) -> bool) -> Self {
        let passes = |component: &ComponentType| {
            let mut named =
                (self.components.iter().map(|stated| &stated.component)).chain(&self.without);
            pass(component) && !named.any(|other| other.info.ty() == component.info.ty())
        };
        let stated = other.components.iter().filter(|it| passes(&it.component));
        let directives = other.directives.iter().filter(|it| passes(&it.1));
        let without = other.without.iter().filter(|it| passes(it));
        Self {
            components: self.components.iter().chain(stated).cloned().collect(),
            directives: self.directives.iter().chain(directives).cloned().collect(),
            without: self.without.iter().chain(without).cloned().collect(),
            ..Self::default()
        }
    }

    /// The node and all below it.
    pub(crate) fn tree(&self) -> Vec<&Self> {
        let (mut nodes, mut next) = (vec![self], 0);
        while let Some(&node) = nodes.get(next) {
            nodes.extend((node.parts.iter()).chain(node.overrides.iter().map(|(_, node)| node)));
            next += 1;
        }
        nodes
    }
}
