//! Writing a handle: the path of its asset, or else the asset itself.

use core::fmt::Write as _;

use bevy_asset::{AssetPath, AssetServer, Assets, ReflectAsset, UntypedAssetId, UntypedHandle};
use bevy_ecs::prelude::*;
use bevy_lineage_support::internal::ReflectWrittenAs;
use bevy_mesh::Mesh;
use bevy_platform::collections::HashMap;
use bevy_reflect::Reflect;

use super::{References, values::ValueWriter};
use crate::{
    compat,
    error::Refusal,
    file::wait_for,
    gltf_names::GltfNames,
    limits::{ASSET_DEPTH, Limits},
    meshes::{bytes_of, write_mesh},
    paths::quote_asset_path,
    shape::{Kind, Shape, ShapeId},
};

pub(super) struct WrittenAssets {
    limits: Limits,
    are_listed: bool,
    /// The assets without a path, each after those that it uses.
    pub(super) texts: Vec<String>,
    pub(super) handles: Vec<UntypedHandle>,
    known: HashMap<UntypedAssetId, Written>,
    mesh_bytes: usize,
    gltf_names: GltfNames,
    /// For each asset that is being written: the greatest height among those that it uses.
    open: Vec<usize>,
}

struct Written {
    /// What stands for its handle.
    text: String,
    /// The length of the longest chain of written assets that starts with it.
    height: usize,
}

impl WrittenAssets {
    pub(super) fn new(limits: Limits, are_listed: bool) -> Self {
        Self {
            limits,
            are_listed,
            texts: Vec::new(),
            handles: Vec::new(),
            known: HashMap::new(),
            mesh_bytes: 0,
            gltf_names: GltfNames::default(),
            open: Vec::new(),
        }
    }

    /// Forgets those that have been written out. What it has found out about paths still holds.
    pub(super) fn begin_file(&mut self) {
        self.known.retain(|_, it| it.height == 0);
        self.mesh_bytes = 0;
    }
}

/// For values that outlive any one entity, as assets do, and so cannot name one.
pub struct NoEntities;

impl References for NoEntities {
    fn write(&mut self, _: Entity, _: &mut String) -> Result<(), Refusal> {
        Err("an asset cannot refer to an entity.".to_owned())
    }

    fn is_inherited_as_it_is(&self, _: Entity) -> bool {
        true
    }
}

fn too_deep() -> Refusal {
    format!(
        "assets without a path lead to each other in a circle, or more than {ASSET_DEPTH} deep."
    )
}

/// Whether one of Bevy's assets has data that reflection does not see.
fn hides_data(shape: &Shape, asset: &dyn Reflect) -> bool {
    match (shape.type_.path(), &shape.kind) {
        (compat::STANDARD_MATERIAL, Kind::Fields(fields)) => {
            fields.hidden.is_none() && !format!("{asset:?}").contains(compat::USUAL_CULL_MODE)
        }
        _ => false,
    }
}

impl ValueWriter<'_, '_> {
    pub(super) fn write_handle(
        &mut self,
        handle: &UntypedHandle,
        asset: Option<(ShapeId, &ReflectAsset)>,
    ) -> Result<(), Refusal> {
        let id = handle.id();
        if let UntypedAssetId::Uuid { uuid, .. } = id {
            _ = write!(self.out, "Uuid(\"{uuid}\")");
            return Ok(());
        }
        if !self.assets.known.contains_key(&id) {
            // `Assets::get_strong_handle` makes handles that do not know their path.
            let server = self.world.get_resource::<AssetServer>();
            let path =
                (handle.path().cloned()).or_else(|| Some(server?.get_path(id)?.into_owned()));
            let written = match path {
                Some(path) => self.write_path(server, path)?,
                None => self.write_out(handle, asset)?,
            };
            self.assets.known.insert(id, written);
        }
        let written = &self.assets.known[&id];
        if let Some(tallest) = self.assets.open.last_mut() {
            *tallest = written.height.max(*tallest);
        }
        self.out.push_str(&written.text);
        Ok(())
    }

    fn write_path(
        &mut self,
        server: Option<&AssetServer>,
        path: AssetPath<'static>,
    ) -> Result<Written, Refusal> {
        let named =
            server.and_then(|server| wait_for(self.assets.gltf_names.named(server, &path))?);
        let text = quote_asset_path(&named.unwrap_or(path))?;
        Ok(Written { text, height: 0 })
    }

    fn write_out(
        &mut self,
        handle: &UntypedHandle,
        asset: Option<(ShapeId, &ReflectAsset)>,
    ) -> Result<Written, Refusal> {
        if self.assets.open.len() == ASSET_DEPTH {
            return Err(too_deep());
        }
        let mut text = String::new();
        self.assets.open.push(0);
        let outcome = self.write_asset(handle.id(), asset, &mut text);
        let (height, assets) = (self.assets.open.pop().unwrap_or(0) + 1, &mut *self.assets);
        outcome.map_err(|why| match assets.open.len() {
            0 => format!("an asset has no path, and cannot be written out. Load it from a file. The cause: {why}"),
            _ => why,
        })?;
        if height > ASSET_DEPTH {
            return Err(too_deep());
        } else if assets.are_listed {
            assets
                .limits
                .check_assets(assets.texts.len() + 1, assets.mesh_bytes)?;
            let listed = format!("Asset({})", assets.texts.len());
            assets.texts.push(core::mem::replace(&mut text, listed));
            assets.handles.push(handle.clone());
        }
        Ok(Written { text, height })
    }

    fn write_asset(
        &mut self,
        id: UntypedAssetId,
        asset: Option<(ShapeId, &ReflectAsset)>,
        out: &mut String,
    ) -> Result<(), Refusal> {
        const MISSING: &str = "It has been removed, or is still being made.";
        if let Ok(id) = id.try_typed::<Mesh>() {
            let mesh =
                (self.world.get_resource::<Assets<Mesh>>()).and_then(|meshes| meshes.get(id));
            write_mesh(mesh.ok_or(MISSING)?, out)?;
            self.assets.mesh_bytes += mesh.map_or(0, bytes_of);
            return Ok(());
        }
        let (shape_id, store) =
            asset.ok_or("Its plugin has not called `register_asset_reflect`.")?;
        let store_id = self
            .world
            .components()
            .get_id(store.assets_resource_type_id());
        let has_store = store_id.is_some_and(|id| self.world.contains_resource_by_id(id));
        let (shape, value) = (
            &self.shapes[shape_id],
            has_store.then(|| store.get(self.world, id)).flatten(),
        );
        let value = value.ok_or(MISSING)?;
        let written = self
            .shapes
            .registry
            .get_type_data::<ReflectWrittenAs>(id.type_id());
        let written = written.and_then(|it| (it.write)(value));
        let value = written.as_deref().unwrap_or(value);
        if hides_data(shape, value) {
            return Err(format!(
                "Reflection does not see all of a `{}`.",
                shape.name()
            ));
        }
        // The reader gives those names another meaning.
        let name =
            (shape.type_.ident()).filter(|name| !matches!(*name, "Uuid" | "Inherited" | "Asset"));
        out.extend(name);
        let default = name.and(shape.maker.default());
        let mut writer = ValueWriter {
            world: self.world,
            shapes: self.shapes,
            assets: self.assets,
            references: &mut NoEntities,
            out,
            depth: 0,
            has_opaque: false,
            is_in_key: false,
        };
        writer.write_arguments(
            shape_id,
            value.as_partial_reflect(),
            default.as_deref().map(|it| it.as_partial_reflect()),
        )?;
        out.push_str(if out.is_empty() { "()" } else { "" });
        Ok(())
    }
}
