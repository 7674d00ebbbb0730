//! The asset that a prefab's handle names.

use alloc::sync::Arc;
use std::sync::Mutex;

use bevy_asset::{
    Asset, AssetPath, AssetServer, Handle, UntypedAssetId, UntypedHandle, VisitAssetDependencies,
};
use bevy_lineage_format::internal::is_prefab_file;
use bevy_reflect::TypePath;
use bevy_world_serialization::WorldAsset;

use crate::document::Document;

/// A prefab in a file: one of a `.prefab.ron`, the scene of one, or a scene of a glTF.
///
/// [`PrefabSource`](crate::PrefabSource) makes instances of it, and
/// [`LoadedPrefabs`](crate::LoadedPrefabs) has its entity.
#[derive(TypePath)]
#[type_path = "bevy_lineage"]
pub struct PrefabAsset(pub(crate) Content);

pub(crate) enum Content {
    /// A whole `.prefab.ron`, which stands for its scene.
    File {
        document: Arc<Document>,
        /// Kept, so that loading another of its prefabs does not read the file again.
        prefabs: Vec<Handle<PrefabAsset>>,
        /// The files that it names, until the library takes over. Two may name each other.
        files: Mutex<Vec<UntypedHandle>>,
    },
    Named {
        file: AssetPath<'static>,
        file_id: Option<UntypedAssetId>,
        name: Arc<str>,
    },
    World {
        scene: Handle<WorldAsset>,
        /// Bevy reloads a path for the handles that it has, so the glTF needs one beside ours.
        whole: Option<UntypedHandle>,
    },
}

impl Asset for PrefabAsset {}

impl VisitAssetDependencies for PrefabAsset {
    /// The loader reports those of a whole file.
    fn visit_dependencies(&self, visit: &mut impl FnMut(UntypedAssetId)) {
        match &self.0 {
            Content::File { .. } => {}
            Content::Named { file_id, .. } => file_id.iter().copied().for_each(visit),
            Content::World { scene, whole } => {
                visit(scene.id().untyped());
                whole.iter().map(UntypedHandle::id).for_each(visit);
            }
        }
    }
}

/// For a glTF scene that was loaded with settings of its own, or any other `WorldAsset`.
impl From<Handle<WorldAsset>> for PrefabAsset {
    fn from(scene: Handle<WorldAsset>) -> Self {
        Self(Content::World { scene, whole: None })
    }
}

/// Loads prefabs.
pub trait PrefabAssetServerExt {
    /// Like `load`, but it also takes a scene of a glTF, such as `"fox.glb#Scene1"`.
    fn load_prefab<'a>(&self, path: impl Into<AssetPath<'a>>) -> Handle<PrefabAsset>;
}

impl PrefabAssetServerExt for AssetServer {
    fn load_prefab<'a>(&self, path: impl Into<AssetPath<'a>>) -> Handle<PrefabAsset> {
        let path = path.into();
        if path.label().is_none() || is_prefab_file(&path) {
            self.load(path)
        } else {
            self.add(self.load::<WorldAsset>(path).into())
        }
    }
}
