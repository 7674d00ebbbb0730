//! The files that have been loaded, each with the prefabs that were built from it.

use alloc::sync::Arc;

use bevy_asset::{AssetId, UntypedAssetId, UntypedHandle};
use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::InlineKey;
use bevy_platform::collections::HashMap;

use super::Built;
use crate::{LoadError, PrefabAsset, document::Document};

/// The asset of a whole `.prefab.ron`, or of a glTF's scene.
pub(crate) type FileId = UntypedAssetId;

pub(crate) struct File {
    /// The library's only handle to it.
    pub(crate) handle: UntypedHandle,
    /// The last version that could be read.
    pub(crate) latest: Option<Arc<Document>>,
    /// A later version that was blank.
    pub(crate) blank: Option<Arc<Document>>,
    /// The `files` of the latest version.
    pub(crate) needs: Vec<FileId>,
    /// The same for the last version that was built.
    pub(crate) uses: Vec<FileId>,
    /// The prefabs that a glTF names without a path, and that the game does not have.
    pub(crate) awaited: Vec<Arc<str>>,
    /// Whether it is to be built when all that it needs is there.
    pub(crate) is_due: bool,
    pub(crate) error: Option<Arc<LoadError>>,
    /// The assets that the latest version names, and that may yet turn out to be missing.
    pub(crate) loading: Vec<usize>,

    pub(crate) prefabs: HashMap<Arc<str>, Built>,
    /// The prefabs of the last version that was built.
    pub(crate) roots: Option<Arc<HashMap<Arc<str>, Entity>>>,
    pub(crate) inline_assets: HashMap<InlineKey, UntypedHandle>,
}

#[derive(Resource, Default)]
pub(crate) struct Library {
    pub(crate) files: HashMap<FileId, File>,
    /// The file and the prefab that each asset names.
    pub(crate) assets: HashMap<AssetId<PrefabAsset>, (FileId, Arc<str>)>,
    pub(crate) builds: u64,
}

impl Library {
    pub(crate) fn file_mut(&mut self, id: FileId) -> &mut File {
        self.files
            .get_mut(&id)
            .expect("a file stays while another needs it")
    }
}
