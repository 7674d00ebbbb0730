//! Has Bevy blend a mesh whose tint fades it.
//!
//! Bevy goes by the material. So in the render world such a mesh gets a *twin* of its material,
//! which has the same bind group and is blended. The main world never meets a twin.
//!
//! A mesh that is on the screen changes between the two only once the pipelines are compiled.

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

use super::{
    StockStyles, Styled,
    pipelines::{FlatPipelines, SolidPipelines},
};
use crate::compat::pipelines::faded;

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
    /// `material` reads the material of a mesh. Returns the meshes that should get another.
    fn find_switches(
        &mut self,
        styled: &MainEntityHashMap<Styled>,
        material: impl Fn(MainEntity) -> Option<UntypedAssetId>,
    ) -> Vec<Switch> {
        let mut switches = Vec::new();
        self.meshes.retain(|&entity, &mut real| {
            // Bevy puts the real one back when the entity changes it, or comes into view again.
            let has_twin = material(entity) == Some(twin_of(real));
            let fades = styled.get(&entity).is_some_and(Styled::fades);
            switches.extend((has_twin && !fades).then_some(Switch {
                entity,
                real,
                fades,
            }));
            has_twin
        });
        for (&entity, _) in styled.iter().filter(|(_, styled)| styled.fades()) {
            if !self.meshes.contains_key(&entity)
                && let Some(real) = material(entity)
            {
                switches.push(Switch {
                    entity,
                    real,
                    fades: true,
                });
            }
        }
        (self.materials.values_mut()).for_each(|is_used| *is_used = false);
        let used = (self.meshes.values().copied()).chain(switches.iter().map(|it| it.real));
        self.materials.extend(used.map(|real| (real, true)));
        switches
    }

    /// Notes a switch if it `is_ready`, and returns that.
    fn settle(
        &mut self,
        switch: &Switch,
        is_ready: bool,
        styled: &mut MainEntityHashMap<Styled>,
    ) -> bool {
        match (is_ready, switch.fades) {
            (true, true) => _ = self.meshes.insert(switch.entity, switch.real),
            (true, false) => _ = self.meshes.remove(&switch.entity),
            (false, _) => styled
                .get_mut(&switch.entity)
                .into_iter()
                .for_each(Styled::stay_solid),
        }
        is_ready
    }
}

/// A mesh that should go from its real material to the twin, or back.
struct Switch {
    entity: MainEntity,
    real: UntypedAssetId,
    fades: bool,
}

impl Switch {
    fn material(&self) -> UntypedAssetId {
        if self.fades {
            twin_of(self.real)
        } else {
            self.real
        }
    }
}

#[derive(Resource, Default)]
pub(super) struct Fades {
    solid: Faded,
    /// What each 3D twin was made from.
    sources: HashMap<UntypedAssetId, Arc<MaterialProperties>>,
    flat: Faded,
}

pub(super) fn any_solid(styles: Res<StockStyles>, fades: Option<Res<Fades>>) -> bool {
    fades.is_some_and(|it| {
        !it.solid.materials.is_empty() || styles.solid.values().any(Styled::fades)
    })
}

/// Only a system that has the whole world can ask a material of any type for its pipelines.
pub(super) fn fade_solid(world: &mut World) {
    let Ok(switches) = world.run_system_cached(make_solid_twins) else {
        return;
    };
    let mut pipelines = SolidPipelines::default();
    for switch in switches {
        let (entity, material) = (switch.entity, switch.material());
        let prepared = (world.resource::<ErasedRenderAssets<PreparedMaterial>>()).get(material);
        let is_ready = (prepared.map(|it| it.properties.clone()))
            .is_none_or(|properties| pipelines.is_ready(world, entity, (material, &properties)));
        let is_made = world.resource_scope(|world, mut fades: Mut<Fades>| {
            let styled = &mut world.resource_mut::<StockStyles>().into_inner().solid;
            fades.solid.settle(&switch, is_ready, styled)
        });
        let mut instances = world.resource_mut::<RenderMaterialInstances>();
        if is_made && let Some(instance) = instances.instances.get_mut(&entity) {
            instance.asset_id = material;
            let mut dirty = world.resource_mut::<DirtySpecializations>();
            dirty.changed_renderables.insert(entity);
        }
    }
}

fn make_solid_twins(
    styles: Res<StockStyles>,
    fades: If<ResMut<Fades>>,
    instances: If<Res<RenderMaterialInstances>>,
    mut materials: If<ResMut<ErasedRenderAssets<PreparedMaterial>>>,
    mut bindings: If<ResMut<RenderMaterialBindings>>,
) -> Vec<Switch> {
    let Fades { solid, sources, .. } = fades.0.into_inner();
    let material = |entity| Some(instances.instances.get(&entity)?.asset_id);
    let switches = solid.find_switches(&styles.solid, material);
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
    switches
}

/// Of the 2D materials, only `ColorMaterial` can be named here.
///
/// Instances that fade get a new proxy, which Bevy has not drawn before. So each proxy has the
/// pipelines for both ways compiled ahead.
pub(super) fn fade_flat(
    mut styles: ResMut<StockStyles>,
    mut fades: If<ResMut<Fades>>,
    mut instances: If<ResMut<RenderMaterial2dInstances<ColorMaterial>>>,
    mut materials: If<ResMut<RenderAssets<PreparedMaterial2d<ColorMaterial>>>>,
    functions: If<Res<DrawFunctions<Transparent2d>>>,
    mut dirty: ResMut<DirtySpecializations>,
    mut pipelines: If<FlatPipelines>,
) {
    let bits_of = |material: AssetId<ColorMaterial>, fades: bool| match materials.get(material) {
        Some(real) if !fades => real.properties.mesh_pipeline_key_bits,
        _ => Mesh2dPipelineKey::BLEND_ALPHA,
    };
    for proxy in &styles.flat_proxies {
        if (dirty.changed_renderables.contains(proxy) || !dirty.views.is_empty())
            && let Some(&material) = instances.get(proxy)
        {
            let real = fades
                .flat
                .meshes
                .get(proxy)
                .map_or(material, |it| it.typed());
            _ = [false, true].map(|fades| pipelines.ask(*proxy, bits_of(real, fades)));
        }
    }
    let material = |entity| Some(instances.get(&entity)?.untyped());
    for switch in fades.flat.find_switches(&styles.flat, material) {
        let bits = bits_of(switch.real.typed(), switch.fades);
        let is_ready = pipelines.is_ready(switch.entity, bits);
        if fades.flat.settle(&switch, is_ready, &mut styles.flat) {
            instances.insert(switch.entity, switch.material().typed());
            dirty.changed_renderables.insert(switch.entity);
        }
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
