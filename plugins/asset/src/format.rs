//! Reading `.prefab.ron` and saved games, from bytes to a [`Document`](crate::document::Document).

mod assets;
mod component_names;
mod extent;
mod game;
mod meshes;
mod nodes;
mod paths;
mod shorthand;
mod splice;
mod syntax;
mod text;
mod tokens;
mod values;

pub(crate) use component_names::ComponentNames;
pub(crate) use game::{GAME_VERSION, read_game};
pub(crate) use meshes::write_mesh;
pub(crate) use nodes::{placeable, read_document};
pub(crate) use paths::{FIRST_SCENE, check_prefab_name, is_prefab_file, names_file};
pub(crate) use text::decode_text;
pub(crate) use {extent::check_extent, splice::splice_prefabs};

use alloc::sync::Arc;
use core::any::TypeId;
use std::sync::LazyLock;

use bevy_asset::AssetPath;
use bevy_platform::collections::HashMap;
use bevy_reflect::TypeRegistry;

use crate::{
    document::{Amendment, Document, InlineKey, InlineValue, Link},
    error::{Fault, PrefabFileError},
};

/// The newest version of the format, which is the one that is written.
pub(crate) const VERSION: u32 = 1;

/// Fills a document. The modules below each add the methods for one kind of thing.
struct Reader<'a> {
    registry: &'a TypeRegistry,
    components: ComponentNames<'a>,
    document: Document,
    /// The links of the statement that is being read.
    links: Vec<Link>,
    /// Its `Inherited(..)`, with the type of that handle.
    amendment: Option<(Amendment, TypeId)>,
    meshes: meshes::MeshBudget,
    /// In a saved game: the fields that a value states and its type no longer has.
    gone_fields: Option<Vec<Fault>>,
    /// The positions in the document's lists.
    files: HashMap<AssetPath<'static>, usize>,
    assets: HashMap<(TypeId, AssetPath<'static>), usize>,
    inline_assets: HashMap<InlineKey, usize>,
}

impl<'a> Reader<'a> {
    fn new(path: &AssetPath<'static>, registry: &'a TypeRegistry) -> Self {
        Self {
            registry,
            components: ComponentNames::new(registry),
            document: Document {
                path: path.clone(),
                ..Document::default()
            },
            links: Vec::new(),
            amendment: None,
            meshes: meshes::MeshBudget::default(),
            gone_fields: None,
            files: HashMap::new(),
            assets: HashMap::new(),
            inline_assets: HashMap::new(),
        }
    }

    fn finish(
        mut self,
        text: String,
        outcome: Result<()>,
    ) -> core::result::Result<Document, PrefabFileError> {
        self.document.text = Some(text);
        outcome.map_err(|fault| self.document.locate(fault))?;
        // Here, so that the main thread does not have to.
        for asset in &self.document.inline_assets {
            if let InlineValue::Mesh(mesh) = &asset.value {
                LazyLock::force(mesh);
            }
        }
        Ok(self.document)
    }
}

type Result<T> = core::result::Result<T, Fault>;

fn shared(text: impl AsRef<str>) -> Arc<str> {
    text.as_ref().into()
}
