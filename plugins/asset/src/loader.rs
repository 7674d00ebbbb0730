//! The asset loader, which parses off the main thread.

use alloc::sync::{Arc, Weak};
use std::sync::Mutex;

use bevy_asset::{AssetLoader, AssetPath, AssetServer, Handle, LoadContext, io::Reader};
use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::{FIRST_SCENE, Fault, decode_text, is_prefab_file};
use bevy_reflect::{TypePath, TypeRegistryArc};
use bevy_tasks::futures_lite::AsyncReadExt;
use bevy_world_serialization::WorldAsset;

use crate::{
    LoadError, PrefabAsset, asset::Content, document::Document, limits, outline::read_document,
};

#[derive(TypePath)]
#[type_path = "bevy_lineage"]
pub(crate) struct PrefabLoader {
    registry: TypeRegistryArc,
    /// Weak, because the server owns the loader.
    link: Weak<Link>,
}

struct Link {
    server: AssetServer,
    /// A file that is loaded for one of its prefabs has no handle, and Bevy would drop it.
    arriving: Mutex<Vec<Handle<PrefabAsset>>>,
}

/// What the loader and the world share.
#[derive(Resource)]
pub(crate) struct LoaderLink(Arc<Link>);

impl LoaderLink {
    pub(crate) fn has_arriving(&self) -> bool {
        self.0.arriving.lock().is_ok_and(|files| !files.is_empty())
    }

    /// The files that have been read since the last call.
    pub(crate) fn take_arriving(&self) -> Vec<Handle<PrefabAsset>> {
        (self.0.arriving.lock())
            .map_or_else(|_| Vec::new(), |mut files| core::mem::take(&mut files))
    }
}

impl FromWorld for PrefabLoader {
    fn from_world(world: &mut World) -> Self {
        let link = Arc::new(Link {
            server: world.resource::<AssetServer>().clone(),
            arriving: Mutex::default(),
        });
        let loader = Self {
            registry: world.resource::<AppTypeRegistry>().0.clone(),
            link: Arc::downgrade(&link),
        };
        world.insert_resource(LoaderLink(link));
        loader
    }
}

impl AssetLoader for PrefabLoader {
    type Asset = PrefabAsset;
    type Settings = ();
    type Error = LoadError;

    async fn load(
        &self,
        reader: &mut dyn Reader,
        _: &(),
        context: &mut LoadContext<'_>,
    ) -> Result<PrefabAsset, LoadError> {
        let path = context.path().clone();
        let refuse = |message: String| Fault::new(0, message).locate(&path, None);
        // Bevy picks a loader by the type of the handle, if the path has no label.
        if !is_prefab_file(&path) {
            if !self.has_loader(&path).await {
                return Err(refuse(no_loader(&path)));
            }
            return Ok(PrefabAsset(Content::World {
                scene: context.load(path.clone().with_label(FIRST_SCENE)),
                whole: Some(context.load_builder().load_untyped(path).untyped()),
            }));
        }

        let mut bytes = Vec::new();
        let read = reader
            .take(limits::FILE.bytes as u64 + 1)
            .read_to_end(&mut bytes)
            .await;
        read.map_err(|error| refuse(format!("The file cannot be read: {error}.")))?;
        let text = decode_text(&bytes, &path, limits::FILE)?;
        let mut document = read_document(&text, &path, &self.registry.read())?;
        if let Err(fault) = self.prepare_paths(&mut document, context).await {
            return Err(document.locate(fault));
        }

        for asset in &mut document.dependencies.assets {
            let type_id = asset.handle_type.asset_type_id();
            asset.handle = Some(
                context
                    .load_builder()
                    .load_erased(type_id, asset.path.clone()),
            );
        }
        let files = document.dependencies.files.iter().map(|(file, _)| {
            if is_prefab_file(file) {
                context.load::<PrefabAsset>(file.clone()).untyped()
            } else {
                context.load::<WorldAsset>(file.clone()).untyped()
            }
        });
        let files = Mutex::new(files.collect());

        let file_id = self.link.upgrade().and_then(|link| {
            let file = link.server.get_handle(&path)?;
            link.arriving.lock().ok()?.push(file.clone());
            Some(file.id().untyped())
        });
        let prefabs = document.names().map(|name| {
            let prefab = Content::Named {
                file: path.clone(),
                file_id,
                name: name.into(),
            };
            context.add_labeled_asset(name.to_owned(), PrefabAsset(prefab))
        });
        Ok(PrefabAsset(Content::File {
            prefabs: prefabs.collect(),
            document: Arc::new(document),
            files,
        }))
    }

    fn extensions(&self) -> &[&str] {
        &["prefab.ron"]
    }
}

fn no_loader(path: &AssetPath) -> String {
    format!(
        "Nothing in this app reads scenes from `{}`. A prefab file ends in `.prefab.ron`, and a \
         glTF needs `GltfPlugin`.",
        path.without_label(),
    )
}

impl PrefabLoader {
    async fn has_loader(&self, path: &AssetPath<'static>) -> bool {
        let Some(link) = self.link.upgrade() else {
            return false;
        };
        link.server.get_path_asset_loader(path).await.is_ok()
    }

    /// Checks that the app can load all that a document names, and looks up the names in glTFs.
    async fn prepare_paths(
        &self,
        document: &mut Document,
        context: &mut LoadContext<'_>,
    ) -> Result<(), Fault> {
        let dependencies = &mut document.dependencies;
        for (file, at) in dependencies
            .files
            .iter()
            .filter(|(file, _)| !is_prefab_file(file))
        {
            if !self.has_loader(file).await {
                return Err(Fault::new(*at, no_loader(file)));
            }
        }
        let Some(link) = self.link.upgrade() else {
            return Ok(());
        };
        // A new export moves the names, so Bevy must load this file again then. It does that for
        // the files that a loader has read.
        for gltf in dependencies.prepare_paths(&link.server).await? {
            if link.server.watching_for_changes() {
                _ = context.read_asset_bytes(gltf).await;
            }
        }
        (dependencies
            .assets
            .iter_mut()
            .find_map(|asset| asset.absence.take()))
        .map_or(Ok(()), Err)
    }
}
