//! Reading a handle: the path of an asset, or the asset itself.

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_asset::{ReflectAsset, ReflectHandle, UntypedHandle, uuid::Uuid};
use bevy_mesh::Mesh;

use super::values::ValueReader;
use crate::{
    dependencies::{AssetUse, InlineAsset, InlineValue},
    error::Result,
    limits::ASSET_DEPTH,
    patch::Patch,
    shape::{Shape, ShapeId},
    statement::{Amendment, Link},
    syntax::Raw,
};

/// An asset's own type, if reflection can add one to the world.
type Reflected<'r> = Option<(ShapeId, &'r ReflectAsset)>;

impl<'t> ValueReader<'_, '_, 't> {
    pub(super) fn read_handle(
        &mut self,
        raw: Raw<'t>,
        shape: &Shape,
        handle_type: &ReflectHandle,
        asset: Reflected,
    ) -> Result<Patch> {
        let type_id = handle_type.asset_type_id();
        let by_uuid = |uuid| Patch::Value(handle_type.typed(UntypedHandle::Uuid { type_id, uuid }));
        match (raw.name(), asset) {
            _ if raw.is_string() => {
                let (path, assets) = (
                    self.file.read_asset_path(raw)?,
                    &mut self.file.dependencies.assets,
                );
                let index = *self
                    .file
                    .assets
                    .entry((type_id, path.clone()))
                    .or_insert_with(|| {
                        assets.push(AssetUse {
                            at: raw.at,
                            path,
                            handle_type: handle_type.clone(),
                            type_name: shape.name(),
                            is_reflected: asset.is_some(),
                            absence: None,
                            handle: None,
                        });
                        assets.len() - 1
                    });
                Ok(self.file.link(Link::Asset(index)))
            }
            (Some("Uuid"), _) => {
                let text = raw.only_argument().map(Raw::string).transpose()?;
                let uuid = text.and_then(|text| Uuid::parse_str(&text).ok());
                uuid.map(by_uuid)
                    .ok_or_else(|| raw.fault("Expected a UUID in quotes."))
            }
            (Some("Inherited"), Some((asset, _))) => {
                let amendment = Amendment {
                    key: format!("{}: {}", self.file.path, raw.text()).into(),
                    text: Default::default(),
                    patch: self.read_whole(raw.unnamed(), asset)?,
                };
                self.file.amendment = Some((amendment, shape.type_.id()));
                // The real handle is known only for each prefab that gets this statement.
                Ok(by_uuid(Uuid::nil()))
            }
            _ => self.read_inline_asset(raw, shape, handle_type, asset),
        }
    }

    /// The entry of a saved game's `assets` that `Asset(7)` stands for.
    fn listed_asset(&self, raw: Raw) -> Result<Option<(usize, Raw<'t>)>> {
        let Some(game) = self
            .file
            .game
            .as_ref()
            .filter(|it| !it.listed_assets.is_empty() && raw.name() == Some("Asset"))
        else {
            return Ok(None);
        };
        let index: Option<usize> = raw.only_argument().map(Raw::parse).transpose()?;
        let listed = index.and_then(|index| Some((index, *game.listed_assets.get(index)?)));
        if game.asset_depth == ASSET_DEPTH {
            return Err(raw.fault(format!(
                "Assets lead to each other more than {ASSET_DEPTH} deep."
            )));
        }
        listed
            .map(Some)
            .ok_or_else(|| raw.fault("Expected the number of an entry of `assets`, from 0."))
    }

    fn read_inline_asset(
        &mut self,
        raw: Raw<'t>,
        shape: &Shape,
        handle_type: &ReflectHandle,
        asset: Reflected,
    ) -> Result<Patch> {
        let key = (handle_type.asset_type_id(), Arc::from(raw.text()));
        if let Some(&index) = self.file.inline_assets.get(&key) {
            return Ok(self.file.link(Link::InlineAsset(index)));
        }
        let listed = self.listed_asset(raw)?;
        let raw = listed.map_or(raw, |it| it.1);
        let value = match asset {
            _ if key.0 == TypeId::of::<Mesh>() => {
                InlineValue::Mesh(Box::new(self.file.meshes.read_mesh(raw)?))
            }
            Some((asset, store)) if raw.is_call() => {
                let outer = core::mem::take(&mut self.file.links);
                self.file
                    .game
                    .iter_mut()
                    .for_each(|game| game.asset_depth += 1);
                let patch = self.read_asset(raw, asset);
                self.file
                    .game
                    .iter_mut()
                    .for_each(|game| game.asset_depth -= 1);
                let (patch, links) = (patch?, core::mem::replace(&mut self.file.links, outer));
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
                    "Expected a path in quotes for this `{}`. An asset can be written out only if \
                     its plugin has called `register_asset_reflect`.",
                    shape.name()
                )));
            }
        };
        let (index, file) = (self.file.dependencies.inline_assets.len(), &mut *self.file);
        (file.limits.check_assets(index + 1, file.meshes.spent))
            .map_err(|message| raw.fault(message))?;
        file.inline_assets.insert(key.clone(), index);
        file.dependencies.inline_assets.push(InlineAsset {
            listed: listed.map(|it| it.0),
            at: raw.at,
            key,
            handle_type: handle_type.clone(),
            value,
        });
        Ok(file.link(Link::InlineAsset(index)))
    }

    fn read_asset(&mut self, raw: Raw<'t>, asset: ShapeId) -> Result<Patch> {
        let is_named = raw.name() == self.shapes[asset].type_.ident();
        let (patch, gap) =
            self.read_arguments(if is_named { raw.unnamed() } else { raw }, asset)?;
        gap.map_or(Ok(patch), |gap| Err(gap.fault()))
    }
}
