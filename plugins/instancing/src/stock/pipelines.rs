//! Tells whether Bevy could draw one of its meshes with another material in this very frame, and
//! has the pipelines for that compiled.

use alloc::sync::Arc;

use bevy_asset::UntypedAssetId;
use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_material::MaterialProperties;
use bevy_pbr::{
    LightKeyCache, MeshPipelineKey, RenderMeshInstances, SpecializedMaterialPipelineCache,
    ViewKeyCache, ViewKeyPrepassCache,
};
use bevy_platform::collections::HashMap;
use bevy_render::{
    mesh::RenderMesh,
    render_asset::RenderAssets,
    render_resource::{CachedRenderPipelineId, PipelineCache, SpecializedMeshPipelines},
    sync_world::MainEntity,
};
use bevy_sprite_render::{
    ColorMaterial, Material2dKey, Material2dPipeline, Mesh2dPipelineKey, RenderMesh2dInstances,
    SpecializedMaterial2dPipelineCache,
};

use crate::compat::pipelines::{Pass, ShadingKey, entity_bits, is_compiled, specialize};

/// The answers for 3D meshes in one frame.
#[derive(Default)]
pub(super) struct SolidPipelines(HashMap<ShadingKey, bool>);

impl SolidPipelines {
    /// A mesh that is not on the screen yet has nothing to lose, and so is always ready.
    pub(super) fn is_ready(
        &mut self,
        world: &mut World,
        entity: MainEntity,
        (material, properties): (UntypedAssetId, &Arc<MaterialProperties>),
    ) -> bool {
        let Some(key) = key_of(world, entity, material, properties) else {
            return true;
        };
        *self.0.entry(key).or_insert_with_key(|key| {
            let ids: Vec<_> = (passes(world).into_iter())
                .filter_map(|pass| Some(specialize(world, key, properties, pass)?.id))
                .collect();
            are_compiled(&mut world.resource_mut(), &ids)
        })
    }
}

fn are_compiled(cache: &mut PipelineCache, ids: &[CachedRenderPipelineId]) -> bool {
    let check = |cache: &PipelineCache| ids.iter().all(|&id| is_compiled(cache, id));
    check(cache) || {
        cache.process_queue();
        check(cache)
    }
}

fn key_of(
    world: &World,
    entity: MainEntity,
    material: UntypedAssetId,
    properties: &MaterialProperties,
) -> Option<ShadingKey> {
    let mut views = (world.get_resource::<SpecializedMaterialPipelineCache>()?).values();
    let present = *views.find_map(|view| view.get(&entity))?;
    let bits = entity_bits(world.resource(), present)?;
    let mesh = (world.get_resource::<RenderMeshInstances>()?).mesh_asset_id(entity)?;
    let mesh = world.resource::<RenderAssets<RenderMesh>>().get(mesh)?;
    let cross_fades = bits.contains(MeshPipelineKey::VISIBILITY_RANGE_DITHER);
    let key = ShadingKey::new(material.type_id(), properties, mesh, cross_fades);
    Some(key.with_mesh_bits(bits - MeshPipelineKey::VISIBILITY_RANGE_DITHER))
}

fn passes(world: &World) -> Vec<Pass> {
    let mut passes = Vec::new();
    for (view, &key) in world.resource::<ViewKeyCache>().iter() {
        passes.push(Pass::Main(key));
        if key.intersects(MeshPipelineKey::ALL_PREPASS_BITS)
            && let Some(prepasses) = world.get_resource::<ViewKeyPrepassCache>()
        {
            let is_deferred = key.contains(MeshPipelineKey::DEFERRED_PREPASS);
            passes.extend((prepasses.get(view)).map(|&key| Pass::Prepass { key, is_deferred }));
        }
    }
    let lights = world.get_resource::<LightKeyCache>().into_iter();
    passes.extend(lights.flat_map(|keys| keys.values().copied().map(Pass::Shadow)));
    passes
}

/// The pipelines of `ColorMaterial`.
#[derive(SystemParam)]
pub(super) struct FlatPipelines<'w> {
    views: Res<'w, bevy_sprite_render::ViewKeyCache>,
    present: Res<'w, SpecializedMaterial2dPipelineCache<ColorMaterial>>,
    instances: Res<'w, RenderMesh2dInstances>,
    meshes: Res<'w, RenderAssets<RenderMesh>>,
    stock: Res<'w, Material2dPipeline<ColorMaterial>>,
    specialized: ResMut<'w, SpecializedMeshPipelines<Material2dPipeline<ColorMaterial>>>,
    cache: ResMut<'w, PipelineCache>,
}

impl FlatPipelines<'_> {
    /// Asks for the pipelines of a mesh with a material that has some bits.
    pub(super) fn ask(
        &mut self,
        entity: MainEntity,
        bits: Mesh2dPipelineKey,
    ) -> Vec<CachedRenderPipelineId> {
        let instance = self.instances.get(&entity);
        let Some(mesh) = instance.and_then(|it| self.meshes.get(it.mesh_asset_id)) else {
            return Vec::new();
        };
        let topology = Mesh2dPipelineKey::from_primitive_topology_and_strip_index(
            mesh.primitive_topology(),
            mesh.index_format(),
        );
        let ask = |&view: &Mesh2dPipelineKey| {
            let key = Material2dKey {
                mesh_key: view | topology | bits,
                bind_group_data: (),
            };
            (self.specialized).specialize(&self.cache, &self.stock, key, &mesh.layout)
        };
        self.views.values().flat_map(ask).collect()
    }

    /// As [`SolidPipelines::is_ready`].
    pub(super) fn is_ready(&mut self, entity: MainEntity, bits: Mesh2dPipelineKey) -> bool {
        let mut present = self.present.values().filter_map(|view| view.get(&entity));
        !present.any(|&id| is_compiled(&self.cache, id)) || {
            let ids = self.ask(entity, bits);
            are_compiled(&mut self.cache, &ids)
        }
    }
}
