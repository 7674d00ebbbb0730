//! Reading `.prefab.ron`, from bytes to a [`Document`](crate::document::Document).

mod assets;
mod component_names;
mod extent;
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
pub(crate) use meshes::write_mesh;
pub(crate) use nodes::{placeable, read_document};
pub(crate) use paths::{check_prefab_name, is_prefab_file};
pub(crate) use text::decode_text;
pub(crate) use {extent::check_extent, splice::splice_prefabs};

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_asset::AssetPath;
use bevy_platform::collections::HashMap;
use bevy_reflect::TypeRegistry;

use crate::{
    document::{Amendment, Document, InlineKey, Link},
    error::Fault,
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
    /// The positions in the document's lists.
    files: HashMap<AssetPath<'static>, usize>,
    assets: HashMap<(TypeId, AssetPath<'static>), usize>,
    inline_assets: HashMap<InlineKey, usize>,
}

type Result<T> = core::result::Result<T, Fault>;

fn shared(text: impl AsRef<str>) -> Arc<str> {
    text.as_ref().into()
}
