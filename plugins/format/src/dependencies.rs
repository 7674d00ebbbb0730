//! The files and assets that a file names or writes out, and the handles to them.

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_asset::{AssetPath, AssetServer, Assets, ReflectAsset, ReflectHandle, UntypedHandle};
use bevy_ecs::prelude::*;
use bevy_lineage_support::internal::ReflectWrittenAs;
use bevy_mesh::Mesh;
use bevy_platform::collections::HashMap;
use bevy_reflect::Reflect;
use bevy_world_serialization::WorldAsset;

use crate::{
    error::{Fault, Result},
    gltf_names::GltfNames,
    meshes::LazyMesh,
    patch::Patch,
    paths::is_prefab_file,
    statement::Link,
};

/// Each `at` in it is a byte of the file's text.
#[derive(Default)]
pub struct Dependencies {
    /// The other files whose prefabs it names. A glTF has a scene's label.
    pub files: Vec<(AssetPath<'static>, usize)>,
    pub assets: Vec<AssetUse>,
    pub inline_assets: Vec<InlineAsset>,
}

pub struct AssetUse {
    pub at: usize,
    pub path: AssetPath<'static>,
    pub handle_type: ReflectHandle,
    pub(crate) type_name: &'static str,
    /// Whether the type is known to the asset server even if it has no loader.
    pub(crate) is_reflected: bool,
    /// Why there is no such asset: its glTF has nothing of that name.
    pub absence: Option<Fault>,
    /// Whoever loads the file fills this in.
    pub handle: Option<UntypedHandle>,
}

/// Assets that are written alike are one asset, so that their instances are drawn together.
pub type InlineKey = (TypeId, Arc<str>);

pub struct InlineAsset {
    pub at: usize,
    /// Its place among a saved game's `assets`.
    pub listed: Option<usize>,
    pub(crate) key: InlineKey,
    pub(crate) handle_type: ReflectHandle,
    pub value: InlineValue,
}

pub enum InlineValue {
    Mesh(Box<LazyMesh>),
    Reflected {
        store: ReflectAsset,
        patch: Patch,
        /// To assets only, and to inline ones only if those come earlier.
        links: Vec<Link>,
    },
}

/// The handle of each inline asset that has been added so far, unless its value could not be made.
#[derive(Default)]
pub struct Handles(Vec<Option<UntypedHandle>>);

impl Handles {
    /// The typed handle that a link stands for, if it stands for one.
    pub fn get(&self, dependencies: &Dependencies, link: &Link) -> Option<Box<dyn Reflect>> {
        match *link {
            Link::Asset(index) => {
                let asset = &dependencies.assets[index];
                Some(asset.handle_type.typed(asset.handle.clone()?))
            }
            Link::InlineAsset(index) => {
                let handle = self.0.get(index)?.clone()?;
                Some(dependencies.inline_assets[index].handle_type.typed(handle))
            }
            Link::Part(_) | Link::Instance(..) | Link::Elsewhere(..) | Link::Prefab(_) => None,
        }
    }

    /// The inline asset that is to be added next.
    pub fn next_of<'d>(&self, dependencies: &'d Dependencies) -> Option<&'d InlineAsset> {
        dependencies.inline_assets.get(self.0.len())
    }

    /// Adds that to the world, unless a `known` asset of its type takes its place.
    pub fn add_next(
        &mut self,
        world: &mut World,
        dependencies: &Dependencies,
        known: Option<UntypedHandle>,
    ) -> Option<&UntypedHandle> {
        let asset = self.next_of(dependencies)?;
        let known = known.filter(|it| it.type_id() == asset.key.0);
        self.0
            .push(known.or_else(|| self.add(world, dependencies, asset)));
        self.0.last()?.as_ref()
    }

    /// Adds all the inline assets. One whose text is among the `known` ones keeps its handle.
    pub fn add_all(
        world: &mut World,
        dependencies: &Dependencies,
        known: &mut HashMap<InlineKey, UntypedHandle>,
    ) -> Self {
        let (mut old, mut handles) = (core::mem::take(known), Self::default());
        for asset in &dependencies.inline_assets {
            let handle =
                (old.remove(&asset.key)).or_else(|| handles.add(world, dependencies, asset));
            known.extend(handle.clone().map(|handle| (asset.key.clone(), handle)));
            handles.0.push(handle);
        }
        handles
    }

    fn add(
        &self,
        world: &mut World,
        dependencies: &Dependencies,
        asset: &InlineAsset,
    ) -> Option<UntypedHandle> {
        match &asset.value {
            InlineValue::Mesh(mesh) => {
                let mut meshes = world.get_resource_mut::<Assets<Mesh>>()?;
                Some(meshes.add(Mesh::clone(mesh)).untyped())
            }
            InlineValue::Reflected {
                store,
                patch,
                links,
            } => {
                let links: Option<Vec<_>> = links
                    .iter()
                    .map(|link| self.get(dependencies, link))
                    .collect();
                let registry = world.get_resource::<AppTypeRegistry>()?.read();
                let written = registry
                    .get_type_data::<ReflectWrittenAs>(asset.key.0)
                    .cloned();
                drop(registry);
                let value = match written {
                    Some(it) => {
                        (it.read)(patch.evaluate(None, &links?, it.type_info.type_id())?)?
                    }
                    None => patch.evaluate(None, &links?, asset.key.0)?,
                };
                // `add` rebuilds the value, and so loses the fields that reflection does not see.
                let handle = store.add(world, value.as_partial_reflect());
                store.get_mut(world, handle.id())?.set(value).ok()?;
                Some(handle)
            }
        }
    }
}

impl Dependencies {
    /// Why a link to an asset leads nowhere, be it by way of an inline one.
    pub fn absence_behind(&self, link: &Link) -> Option<&Fault> {
        match *link {
            Link::Asset(index) => self.assets[index].absence.as_ref(),
            Link::InlineAsset(index) => match &self.inline_assets[index].value {
                InlineValue::Reflected { links, .. } => {
                    links.iter().find_map(|link| self.absence_behind(link))
                }
                InlineValue::Mesh(_) => None,
            },
            _ => None,
        }
    }

    /// Finds the inline assets for which the world has no place.
    pub fn check_stores(&self, world: &World) -> Result<()> {
        for asset in &self.inline_assets {
            let store = match &asset.value {
                InlineValue::Mesh(_) => TypeId::of::<Assets<Mesh>>(),
                InlineValue::Reflected { store, .. } => store.assets_resource_type_id(),
            };
            if !(world.components().get_id(store))
                .is_some_and(|id| world.contains_resource_by_id(id))
            {
                let message =
                    "This app has no assets of this type. Add their plugin, or call `init_asset`.";
                return Err(Fault::new(asset.at, message));
            }
        }
        Ok(())
    }

    /// Makes the path of each asset one that the server can be asked for. Returns the glTFs in
    /// which names were looked up.
    pub async fn prepare_paths(&mut self, server: &AssetServer) -> Result<Vec<AssetPath<'static>>> {
        let mut names = GltfNames::default();
        for asset in &mut self.assets {
            match names.numbered(server, &asset.path, asset.type_name).await {
                Ok(numbered) => asset.path = numbered,
                Err(message) => asset.absence = Some(Fault::new(asset.at, message)),
            }
            // Bevy panics when it is asked for an asset type that it does not know.
            let type_id = asset.handle_type.asset_type_id();
            if !asset.is_reflected
                && asset.absence.is_none()
                && !is_known_type(server, type_id, &asset.path).await
            {
                let message = format!(
                    "Nothing in this app loads a `{}` from `{}`. Correct the path, add the asset's \
                     plugin, or call `init_asset` and `register_asset_reflect` for it.",
                    asset.type_name, asset.path
                );
                return Err(Fault::new(asset.at, message));
            }
        }
        Ok(names.into_files())
    }
}

async fn is_known_type(server: &AssetServer, type_id: TypeId, path: &AssetPath<'static>) -> bool {
    if type_id == TypeId::of::<WorldAsset>()
        || server
            .get_path_ids(path)
            .iter()
            .any(|id| id.type_id() == type_id)
        || server
            .get_asset_loader_with_asset_type_id(type_id)
            .await
            .is_ok()
    {
        return true;
    }
    // A labelled asset comes from the loader of another type, and only loading it tells its own.
    path.label().is_some()
        && !is_prefab_file(path)
        && (server.load_builder().load_untyped_async(path).await)
            .is_ok_and(|asset| asset.type_id() == type_id)
}
