//! What a file says, checked against the app's types but not yet against other files.

use alloc::sync::Arc;
use core::{any::TypeId, fmt, hash::BuildHasher};
use std::sync::LazyLock;

use bevy_asset::{AssetPath, ReflectAsset, ReflectHandle, UntypedHandle};
use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::Directive;
use bevy_mesh::Mesh;
use bevy_platform::{collections::HashMap, hash::FixedHasher};
use bevy_reflect::{Reflect, ReflectFromReflect, TypeInfo, TypeRegistration};

use crate::{
    error::{Fault, PrefabFileError},
    patch::Patch,
};

/// The name under which a file's scene is kept among its prefabs.
pub(crate) const SCENE: &str = "";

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
    /// The other files whose prefabs it names. A glTF has a scene's label.
    pub(crate) files: Vec<(AssetPath<'static>, usize)>,
    pub(crate) assets: Vec<AssetUse>,
    pub(crate) inline_assets: Vec<InlineAsset>,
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

    pub(crate) fn locate(&self, fault: Fault) -> PrefabFileError {
        fault.locate(&self.path, self.text.as_deref())
    }
}

/// A prefab, a part, or the changes to an inherited part.
#[derive(Default)]
pub(crate) struct Node {
    pub(crate) at: usize,
    pub(crate) likeness: Likeness,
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

pub(crate) struct PrefabName {
    pub(crate) at: usize,
    /// One of [`Document::files`], or else the same file.
    pub(crate) file: Option<usize>,
    pub(crate) name: Arc<str>,
}

/// The way from a prefab or part down to a part.
pub(crate) struct PartPath {
    pub(crate) at: usize,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone)]
pub(crate) struct Step {
    /// Empty for a part without one.
    pub(crate) name: Arc<str>,
    /// Which of the siblings of that name, from 0.
    pub(crate) nth: Option<usize>,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.nth {
            Some(nth) => write!(f, "({:?}, {nth})", self.name),
            None => write!(f, "{:?}", self.name),
        }
    }
}

#[derive(Clone)]
pub(crate) struct ComponentType {
    pub(crate) at: usize,
    pub(crate) info: &'static TypeInfo,
    pub(crate) reflect: ReflectComponent,
    from_reflect: Option<ReflectFromReflect>,
}

impl ComponentType {
    pub(crate) fn of(registration: &TypeRegistration, at: usize) -> Option<Self> {
        Some(Self {
            at,
            info: registration.type_info(),
            reflect: registration.data::<ReflectComponent>()?.clone(),
            from_reflect: registration.data().cloned(),
        })
    }

    /// Clones a value of this type, even if it has fields that reflection does not see.
    pub(crate) fn clone_value(&self, value: &dyn Reflect) -> Option<Box<dyn Reflect>> {
        let rebuild = || {
            self.from_reflect
                .as_ref()?
                .from_reflect(value.as_partial_reflect())
        };
        value.reflect_clone().ok().or_else(rebuild)
    }

    pub(crate) fn name(&self) -> &'static str {
        self.info.type_path_table().short_path()
    }
}

/// One entry of `components`.
pub(crate) struct Statement {
    pub(crate) component: ComponentType,
    pub(crate) patch: Patch,
    pub(crate) links: Vec<Link>,
    /// What is missing, if the value cannot be made without a base's.
    pub(crate) gap: Option<Fault>,
    pub(crate) amendment: Option<Arc<Amendment>>,
}

/// `Inherited(..)` in place of a component's handle: some fields of the inherited asset, changed.
pub(crate) struct Amendment {
    /// Equal for those that are written alike in one file.
    pub(crate) key: Arc<str>,
    /// Its links are the statement's.
    pub(crate) patch: Patch,
}

impl Statement {
    pub(crate) fn whole(component: ComponentType, patch: Patch) -> Self {
        Self {
            component,
            patch,
            links: Vec::new(),
            gap: None,
            amendment: None,
        }
    }

    /// Whether any of its value comes from the base.
    pub(crate) fn follows_base(&self) -> bool {
        !self.patch.is_whole() || self.amendment.is_some()
    }
}

/// A part of a value that only a world can fill in.
pub(crate) enum Link {
    /// One of [`Document::assets`].
    Asset(usize),
    /// One of [`Document::inline_assets`].
    InlineAsset(usize),
    /// From the root of the prefab.
    Part(PartPath),
    /// In a saved game: from the entry with this `id`.
    Instance(u64, PartPath),
    Prefab(PrefabName),
}

impl Link {
    pub(crate) fn is_entity(&self) -> bool {
        !matches!(self, Self::Asset(_) | Self::InlineAsset(_))
    }
}

pub(crate) struct AssetUse {
    pub(crate) at: usize,
    pub(crate) path: AssetPath<'static>,
    pub(crate) handle_type: ReflectHandle,
    pub(crate) type_name: &'static str,
    /// Whether the type is known to the asset server even if it has no loader.
    pub(crate) is_reflected: bool,
    /// The loader fills this in.
    pub(crate) handle: Option<UntypedHandle>,
}

/// Assets that are written alike are one asset, so that their instances are drawn together.
pub(crate) type InlineKey = (TypeId, Arc<str>);

pub(crate) struct InlineAsset {
    pub(crate) at: usize,
    pub(crate) key: InlineKey,
    pub(crate) handle_type: ReflectHandle,
    pub(crate) value: InlineValue,
}

/// A shape is generated only when the whole file has proved to be within the limits.
pub(crate) type LazyMesh = LazyLock<Mesh, Box<dyn FnOnce() -> Mesh + Send>>;

pub(crate) enum InlineValue {
    Mesh(Box<LazyMesh>),
    Reflected {
        store: ReflectAsset,
        patch: Patch,
        /// To assets only, and to inline ones only if those come earlier.
        links: Vec<Link>,
    },
}
