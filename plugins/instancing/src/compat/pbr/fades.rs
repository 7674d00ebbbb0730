//! Gives a faded 3D mesh that Bevy draws the blended twin of its material.

use alloc::sync::Arc;

use bevy_asset::UntypedAssetId;
use bevy_ecs::prelude::*;
use bevy_material::MaterialProperties;
use bevy_pbr::{
    LightKeyCache, MeshPipelineKey, PreparedMaterial, RenderMaterialBindings,
    RenderMaterialInstances, RenderMeshInstances, SpecializedMaterialPipelineCache, ViewKeyCache,
    ViewKeyPrepassCache,
};
use bevy_platform::collections::HashMap;
use bevy_render::{
    camera::DirtySpecializations, erased_render_asset::ErasedRenderAssets, mesh::RenderMesh,
    render_asset::RenderAssets, sync_world::MainEntity,
};

use super::pipelines::{Pass, ShadingKey, entity_bits, faded as as_blended, specialize};
use crate::compat::{
    pipeline_cache::are_compiled,
    styles::{StockStyles, Styled},
    twins::{Faded, Switch, twin_of},
};

#[derive(Resource, Default)]
pub(super) struct Fades {
    faded: Faded,
    /// What each twin was made from.
    sources: HashMap<UntypedAssetId, Arc<MaterialProperties>>,
}

pub(super) fn any_fade(styles: Res<StockStyles>, fades: Option<Res<Fades>>) -> bool {
    fades.is_some_and(|it| {
        !it.faded.materials.is_empty() || styles.solid.values().any(Styled::fades)
    })
}

/// Only a system that has the whole world can ask a material of any type for its pipelines.
pub(super) fn fade(world: &mut World) {
    let Ok(switches) = world.run_system_cached(make_twins) else {
        return;
    };
    let mut pipelines = Readiness::default();
    for switch in switches {
        let (entity, material) = (switch.entity, switch.material());
        let prepared = (world.resource::<ErasedRenderAssets<PreparedMaterial>>()).get(material);
        let is_ready = (prepared.map(|it| it.properties.clone()))
            .is_none_or(|properties| pipelines.is_ready(world, entity, (material, &properties)));
        let is_made = world.resource_scope(|world, mut fades: Mut<Fades>| {
            let styled = &mut world.resource_mut::<StockStyles>().into_inner().solid;
            fades.faded.settle(&switch, is_ready, styled)
        });
        let mut instances = world.resource_mut::<RenderMaterialInstances>();
        if is_made && let Some(instance) = instances.instances.get_mut(&entity) {
            instance.asset_id = material;
            let mut dirty = world.resource_mut::<DirtySpecializations>();
            dirty.changed_renderables.insert(entity);
        }
    }
}

fn make_twins(
    styles: Res<StockStyles>,
    fades: If<ResMut<Fades>>,
    instances: If<Res<RenderMaterialInstances>>,
    mut materials: If<ResMut<ErasedRenderAssets<PreparedMaterial>>>,
    mut bindings: If<ResMut<RenderMaterialBindings>>,
) -> Vec<Switch> {
    let Fades { faded, sources } = fades.0.into_inner();
    let material = |entity| Some(instances.instances.get(&entity)?.asset_id);
    let switches = faded.find_switches(&styles.solid, material);
    faded.materials.retain(|&real, &mut is_used| {
        let twin = twin_of(real);
        let source = if is_used { materials.get(real) } else { None };
        match source {
            Some(it)
                if sources
                    .get(&real)
                    .is_some_and(|old| Arc::ptr_eq(old, &it.properties)) => {}
            Some(it) => {
                let (binding, properties) = (it.binding, as_blended(&it.properties));
                sources.insert(real, it.properties.clone());
                bindings.insert(twin, binding);
                materials.insert(
                    twin,
                    PreparedMaterial {
                        binding,
                        properties,
                    },
                );
            }
            None if sources.remove(&real).is_some() => {
                bindings.remove(&twin);
                materials.remove(twin);
            }
            None => {}
        }
        is_used
    });
    switches
}

/// Tells whether Bevy could draw a mesh with another material in this very frame, and has the
/// pipelines for that compiled.
#[derive(Default)]
struct Readiness(HashMap<ShadingKey, bool>);

impl Readiness {
    /// A mesh that is not on the screen yet has nothing to lose, and so is always ready.
    fn is_ready(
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
