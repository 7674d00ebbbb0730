//! Has Bevy blend a mesh whose tint fades it.
//!
//! Bevy goes by the material. So in the render world such a mesh gets a *twin* of its material,
//! which has the same bind group and is blended. The main world never meets a twin.

use alloc::sync::Arc;

use bevy_asset::{AssetId, UntypedAssetId, uuid::Uuid};
use bevy_core_pipeline::core_2d::Transparent2d;
use bevy_ecs::prelude::*;
use bevy_material::MaterialProperties;
use bevy_pbr::{PreparedMaterial, RenderMaterialBindings, RenderMaterialInstances};
use bevy_platform::collections::HashMap;
use bevy_render::{
    camera::DirtySpecializations,
    erased_render_asset::ErasedRenderAssets,
    render_asset::RenderAssets,
    render_phase::DrawFunctions,
    render_resource::BindingResources,
    sync_world::{MainEntity, MainEntityHashMap},
};
use bevy_sprite_render::{
    AlphaMode2d, ColorMaterial, Material2dProperties, Mesh2dPipelineKey, PreparedMaterial2d,
    RenderMaterial2dInstances,
};

use super::{StockStyles, Styled};
use crate::compat::pipelines::{LookChanges, faded};

/// Mixed into the id of a material, it gives that of its twin.
const TWIN: u128 = 0x6c1e_a6e0_7a1d_4f0b_9d3c_52e8_b47f_10a5;

fn twin_of(material: UntypedAssetId) -> UntypedAssetId {
    let bits = match material {
        UntypedAssetId::Index { index, .. } => index.to_bits().into(),
        UntypedAssetId::Uuid { uuid, .. } => uuid.as_u128(),
    };
    UntypedAssetId::Uuid {
        type_id: material.type_id(),
        uuid: Uuid::from_u128(bits ^ TWIN),
    }
}

/// The faded meshes of one renderer.
#[derive(Default)]
struct Faded {
    /// The real material of each.
    meshes: MainEntityHashMap<UntypedAssetId>,
    /// The materials that have a twin, and whether it is still in use.
    materials: HashMap<UntypedAssetId, bool>,
}

impl Faded {
    /// `material` reads the material of a mesh. Returns the meshes that must get another.
    fn follow(
        &mut self,
        styled: &MainEntityHashMap<Styled>,
        material: impl Fn(MainEntity) -> Option<UntypedAssetId>,
    ) -> Vec<(MainEntity, UntypedAssetId)> {
        let mut switches = Vec::new();
        self.meshes.retain(|&entity, &mut real| {
            // Bevy puts the real one back when the entity changes it, or comes into view again.
            let has_twin = material(entity) == Some(twin_of(real));
            let fades = styled.get(&entity).is_some_and(Styled::fades);
            switches.extend((has_twin && !fades).then_some((entity, real)));
            has_twin && fades
        });
        for (&entity, _) in styled.iter().filter(|(_, styled)| styled.fades()) {
            if !self.meshes.contains_key(&entity)
                && let Some(real) = material(entity)
            {
                self.meshes.insert(entity, real);
                switches.push((entity, twin_of(real)));
            }
        }
        self.materials
            .values_mut()
            .for_each(|is_used| *is_used = false);
        (self.materials).extend(self.meshes.values().map(|&real| (real, true)));
        switches
    }
}

#[derive(Resource, Default)]
pub(super) struct Fades {
    solid: Faded,
    /// What each 3D twin was made from.
    sources: HashMap<UntypedAssetId, Arc<MaterialProperties>>,
    flat: Faded,
}

pub(super) fn fade_solid(
    styles: Res<StockStyles>,
    fades: If<ResMut<Fades>>,
    mut instances: If<ResMut<RenderMaterialInstances>>,
    mut materials: If<ResMut<ErasedRenderAssets<PreparedMaterial>>>,
    mut bindings: If<ResMut<RenderMaterialBindings>>,
    mut dirty: ResMut<DirtySpecializations>,
    mut looks: ResMut<LookChanges>,
) {
    let Fades { solid, sources, .. } = fades.0.into_inner();
    let material = |entity| Some(instances.instances.get(&entity)?.asset_id);
    for (entity, material) in solid.follow(&styles.solid, material) {
        if let Some(instance) = instances.instances.get_mut(&entity) {
            instance.asset_id = material;
            dirty.changed_renderables.insert(entity);
            looks.note();
        }
    }
    solid.materials.retain(|&real, &mut is_used| {
        let twin = twin_of(real);
        let source = if is_used { materials.get(real) } else { None };
        match source {
            Some(it)
                if sources
                    .get(&real)
                    .is_some_and(|old| Arc::ptr_eq(old, &it.properties)) => {}
            Some(it) => {
                let (binding, properties) = (it.binding, faded(&it.properties));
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
}

/// Of the 2D materials, only `ColorMaterial` can be named here.
pub(super) fn fade_flat(
    styles: Res<StockStyles>,
    mut fades: If<ResMut<Fades>>,
    mut instances: If<ResMut<RenderMaterial2dInstances<ColorMaterial>>>,
    mut materials: If<ResMut<RenderAssets<PreparedMaterial2d<ColorMaterial>>>>,
    functions: If<Res<DrawFunctions<Transparent2d>>>,
    mut dirty: ResMut<DirtySpecializations>,
    mut looks: ResMut<LookChanges>,
) {
    let material = |entity| Some(instances.get(&entity)?.untyped());
    for (entity, material) in fades.flat.follow(&styles.flat, material) {
        instances.insert(entity, material.typed());
        dirty.changed_renderables.insert(entity);
        looks.note();
    }
    fades.flat.materials.retain(|&real, &mut is_used| {
        let twin: AssetId<ColorMaterial> = twin_of(real).typed();
        let (true, Some(real)) = (is_used, materials.get(real.typed())) else {
            materials.remove(twin);
            return is_used;
        };
        if materials
            .get(twin)
            .is_none_or(|old| old.bind_group.id() != real.bind_group.id())
        {
            let blended = PreparedMaterial2d {
                bindings: BindingResources(Vec::new()),
                bind_group: real.bind_group.clone(),
                key: (),
                properties: Material2dProperties {
                    alpha_mode: AlphaMode2d::Blend,
                    depth_bias: real.properties.depth_bias,
                    mesh_pipeline_key_bits: Mesh2dPipelineKey::BLEND_ALPHA,
                    draw_function_id: functions.read().id::<DrawColorMaterial>(),
                },
            };
            materials.insert(twin, blended);
        }
        true
    });
}

/// Bevy's draw function for the material, whose own name for it is private.
type DrawColorMaterial = (
    bevy_render::render_phase::SetItemPipeline,
    bevy_sprite_render::SetMesh2dViewBindGroup<0>,
    bevy_sprite_render::SetMesh2dBindGroup<1>,
    bevy_sprite_render::SetMaterial2dBindGroup<ColorMaterial, 2>,
    bevy_sprite_render::DrawMesh2d,
);
