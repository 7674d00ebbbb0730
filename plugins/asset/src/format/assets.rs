//! Reading a handle: the path of an asset, or the asset itself.

use core::any::TypeId;

use bevy_asset::{ReflectAsset, ReflectHandle, UntypedHandle, uuid::Uuid};
use bevy_mesh::Mesh;
use bevy_reflect::TypeRegistration;

use super::{Reader, Result, shared, syntax::Raw};
use crate::{
    document::{Amendment, AssetUse, InlineAsset, InlineValue, Link},
    limits,
    patch::Patch,
};

impl Reader<'_> {
    pub(super) fn read_handle(
        &mut self,
        raw: Raw,
        handle: &TypeRegistration,
        handle_type: &ReflectHandle,
    ) -> Result<Patch> {
        let type_id = handle_type.asset_type_id();
        let type_name = handle.type_info().type_path_table().short_path();
        let asset = self.registry.get(type_id);
        let store = asset.and_then(TypeRegistration::data::<ReflectAsset>);
        if raw.is_string() {
            let asset = AssetUse {
                at: raw.at,
                path: self.read_asset_path(raw)?,
                handle_type: handle_type.clone(),
                type_name,
                is_reflected: store.is_some(),
                handle: None,
            };
            return Ok(self.link_to_file(asset));
        }
        if raw.name() == Some("Uuid") {
            let text: Option<String> = raw.only_argument()?.map(Raw::parse).transpose()?;
            let uuid = (text.and_then(|text| Uuid::parse_str(&text).ok()))
                .ok_or_else(|| raw.fault("Expected a UUID in quotes."))?;
            return Ok(Patch::Value(
                handle_type.typed(UntypedHandle::Uuid { type_id, uuid }),
            ));
        }

        if raw.name() == Some("Inherited")
            && let Some((asset, _)) = asset.zip(store)
        {
            let amendment = Amendment {
                key: shared(format!("{}: {}", self.document.path, raw.text())),
                patch: self.read_whole(raw.unnamed(), *asset.type_info().ty())?,
            };
            self.amendment = Some((amendment, handle.type_id()));
            // The real handle is known only for each prefab that gets this statement.
            let uuid = Uuid::nil();
            return Ok(Patch::Value(
                handle_type.typed(UntypedHandle::Uuid { type_id, uuid }),
            ));
        }

        self.read_inline_asset(raw, handle_type, type_name, asset.zip(store))
    }

    fn link_to_file(&mut self, asset: AssetUse) -> Patch {
        let key = (asset.handle_type.asset_type_id(), asset.path.clone());
        let index = *self.assets.entry(key).or_insert_with(|| {
            self.document.assets.push(asset);
            self.document.assets.len() - 1
        });
        self.link(Link::Asset(index))
    }

    /// An asset that the file writes out. `reflected` is its type, if reflection can make one.
    fn read_inline_asset(
        &mut self,
        raw: Raw,
        handle_type: &ReflectHandle,
        type_name: &str,
        reflected: Option<(&TypeRegistration, &ReflectAsset)>,
    ) -> Result<Patch> {
        let type_id = handle_type.asset_type_id();
        let key = (type_id, shared(raw.text()));
        if let Some(&index) = self.inline_assets.get(&key) {
            return Ok(self.link(Link::InlineAsset(index)));
        }
        let value = match reflected {
            _ if type_id == TypeId::of::<Mesh>() => {
                InlineValue::Mesh(Box::new(self.meshes.read_mesh(raw)?))
            }
            Some((asset, store)) if raw.is_call() => {
                let outer = core::mem::take(&mut self.links);
                let patch = self.read_whole(raw, *asset.type_info().ty())?;
                let links = core::mem::replace(&mut self.links, outer);
                if links.iter().any(Link::is_entity) {
                    return Err(
                        raw.fault("An asset cannot refer to an entity. Leave that field out.")
                    );
                }
                let store = store.clone();
                InlineValue::Reflected {
                    store,
                    patch,
                    links,
                }
            }
            _ => {
                return Err(raw.fault(format!(
                    "Expected a path in quotes for this `{type_name}`. An asset can be written out \
                     only if its plugin has called `register_asset_reflect`."
                )));
            }
        };
        let index = self.document.inline_assets.len();
        if index == limits::INLINE_ASSETS {
            return Err(raw.fault(format!(
                "The file has more than {index} different meshes and materials. Split it, or \
                 scale one shape with `Transform`."
            )));
        }
        self.inline_assets.insert(key.clone(), index);
        self.document.inline_assets.push(InlineAsset {
            at: raw.at,
            key,
            handle_type: handle_type.clone(),
            value,
        });
        Ok(self.link(Link::InlineAsset(index)))
    }
}
