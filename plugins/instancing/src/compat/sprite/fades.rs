//! Gives a faded 2D mesh that Bevy draws the blended twin of its material.

use bevy_asset::AssetId;
use bevy_core_pipeline::core_2d::Transparent2d;
use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_render::{
    camera::DirtySpecializations,
    mesh::RenderMesh,
    render_asset::RenderAssets,
    render_phase::DrawFunctions,
    render_resource::{
        BindingResources, CachedRenderPipelineId, PipelineCache, SpecializedMeshPipelines,
    },
    sync_world::MainEntity,
};
use bevy_sprite_render::{
    AlphaMode2d, ColorMaterial, Material2dKey, Material2dPipeline, Material2dProperties,
    Mesh2dPipelineKey, PreparedMaterial2d, RenderMaterial2dInstances, RenderMesh2dInstances,
    SpecializedMaterial2dPipelineCache,
};

use crate::compat::{
    pipeline_cache::{are_compiled, is_compiled},
    styles::StockStyles,
    twins::{Faded, twin_of},
};

#[derive(Resource, Default)]
pub(super) struct Fades {
    faded: Faded,
}

/// Of the 2D materials, only `ColorMaterial` can be named here.
///
/// Instances that fade get a new proxy, which Bevy has not drawn before. So each proxy has the
/// pipelines for both ways compiled ahead.
pub(super) fn fade(
    mut styles: ResMut<StockStyles>,
    mut fades: If<ResMut<Fades>>,
    mut instances: If<ResMut<RenderMaterial2dInstances<ColorMaterial>>>,
    mut materials: If<ResMut<RenderAssets<PreparedMaterial2d<ColorMaterial>>>>,
    functions: If<Res<DrawFunctions<Transparent2d>>>,
    mut dirty: ResMut<DirtySpecializations>,
    mut pipelines: If<Pipelines>,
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
                .faded
                .meshes
                .get(proxy)
                .map_or(material, |it| it.typed());
            _ = [false, true].map(|fades| pipelines.ask(*proxy, bits_of(real, fades)));
        }
    }
    let material = |entity| Some(instances.get(&entity)?.untyped());
    for switch in fades.faded.find_switches(&styles.flat, material) {
        let bits = bits_of(switch.real.typed(), switch.fades);
        let is_ready = pipelines.is_ready(switch.entity, bits);
        if fades.faded.settle(&switch, is_ready, &mut styles.flat) {
            instances.insert(switch.entity, switch.material().typed());
            dirty.changed_renderables.insert(switch.entity);
        }
    }
    fades.faded.materials.retain(|&real, &mut is_used| {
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

/// The pipelines of `ColorMaterial`.
#[derive(SystemParam)]
pub(super) struct Pipelines<'w> {
    views: Res<'w, bevy_sprite_render::ViewKeyCache>,
    present: Res<'w, SpecializedMaterial2dPipelineCache<ColorMaterial>>,
    instances: Res<'w, RenderMesh2dInstances>,
    meshes: Res<'w, RenderAssets<RenderMesh>>,
    stock: Res<'w, Material2dPipeline<ColorMaterial>>,
    specialized: ResMut<'w, SpecializedMeshPipelines<Material2dPipeline<ColorMaterial>>>,
    cache: ResMut<'w, PipelineCache>,
}

impl Pipelines<'_> {
    /// Asks for the pipelines of a mesh with a material that has some bits.
    fn ask(&mut self, entity: MainEntity, bits: Mesh2dPipelineKey) -> Vec<CachedRenderPipelineId> {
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

    /// A mesh that is not on the screen yet has nothing to lose, and so is always ready.
    fn is_ready(&mut self, entity: MainEntity, bits: Mesh2dPipelineKey) -> bool {
        let mut present = self.present.values().filter_map(|view| view.get(&entity));
        !present.any(|&id| is_compiled(&self.cache, id)) || {
            let ids = self.ask(entity, bits);
            are_compiled(&mut self.cache, &ids)
        }
    }
}
