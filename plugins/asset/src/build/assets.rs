//! Adding the meshes and materials that a file writes out.

use bevy_asset::{Assets, UntypedHandle};
use bevy_ecs::prelude::*;
use bevy_mesh::Mesh;
use bevy_platform::collections::HashMap;
use bevy_reflect::Reflect;

use crate::document::{Document, InlineAsset, InlineKey, InlineValue, Link};

/// The handle of each of a document's inline assets, unless its value could not be made.
pub(crate) struct Handles(Vec<Option<UntypedHandle>>);

impl Handles {
    /// The typed handle that a link stands for, if it stands for one.
    pub(crate) fn get(&self, document: &Document, link: &Link) -> Option<Box<dyn Reflect>> {
        match *link {
            Link::Asset(index) => {
                let asset = &document.assets[index];
                Some(asset.handle_type.typed(asset.handle.clone()?))
            }
            Link::InlineAsset(index) => {
                let handle = self.0.get(index)?.clone()?;
                Some(document.inline_assets[index].handle_type.typed(handle))
            }
            Link::Part(_) | Link::Instance(..) | Link::Prefab(_) => None,
        }
    }
}

/// An asset whose text is among the `known` ones keeps its handle.
pub(crate) fn add_assets(
    world: &mut World,
    document: &Document,
    known: &mut HashMap<InlineKey, UntypedHandle>,
) -> Handles {
    let mut old = core::mem::take(known);
    let mut handles = Handles(Vec::new());
    for asset in &document.inline_assets {
        let handle = (old.remove(&asset.key)).or_else(|| add(world, document, asset, &handles));
        known.extend(handle.clone().map(|handle| (asset.key.clone(), handle)));
        handles.0.push(handle);
    }
    handles
}

fn add(
    world: &mut World,
    document: &Document,
    asset: &InlineAsset,
    earlier: &Handles,
) -> Option<UntypedHandle> {
    match &asset.value {
        InlineValue::Mesh(mesh) => Some(
            world
                .get_resource_mut::<Assets<Mesh>>()?
                .add(Mesh::clone(mesh))
                .untyped(),
        ),
        InlineValue::Reflected {
            store,
            patch,
            links,
        } => {
            let links = links.iter().map(|link| earlier.get(document, link));
            let value = patch.evaluate(None, &links.collect::<Option<Vec<_>>>()?, asset.key.0)?;
            Some(store.add(world, value.as_partial_reflect()))
        }
    }
}
