//! Gives the entities that Bevy draws their tint and their data: instances that fall back or own
//! their look, stand-ins, and any other mesh or sprite.
//!
//! All of this holds on to Bevy's internals. The picture tests of `tints` depend on it.

mod fades;
mod inputs;
mod pipelines;
mod records;

use bevy_app::SubApp;
use bevy_color::{ColorToComponents, LinearRgba};
use bevy_ecs::prelude::*;
use bevy_lineage_model::SpriteTint;
use bevy_lineage_prefab::Prefab;
use bevy_lineage_support::internal::{TableRef, Turn};
use bevy_math::Vec4;
use bevy_mesh::{Mesh2d, Mesh3d};
use bevy_pbr::{RenderMeshInstances, collect_meshes_for_gpu_building};
use bevy_render::{
    ExtractSchedule, GpuResourceAppExt, MainWorld, Render, RenderSystems,
    sync_world::{MainEntity, MainEntityHashMap},
};
use bevy_sprite::Sprite;
use bevy_sprite_render::{ColorMaterial, ExtractedSprites, MeshMaterial2d};

use crate::{
    InstancingProxy, Stage,
    compat::shaders::{COLOR_MATERIAL, EditedShaders, STYLED},
    source::{Sources, rows::Rows},
};

/// The styling of one mesh, as its record has it.
#[derive(Clone, Copy)]
struct Styled {
    values: [Vec4; 2],
    flags: u32,
}

impl Styled {
    fn fades(&self) -> bool {
        self.values[0].w < 1.0
    }

    /// For a mesh that cannot be blended yet.
    fn stay_solid(&mut self) {
        self.values[0].w = 1.0;
    }
}

#[derive(Resource, Default)]
struct StockStyles {
    solid: MainEntityHashMap<Styled>,
    flat: MainEntityHashMap<Styled>,
    sprites: MainEntityHashMap<Vec4>,
    /// The proxies of 2D draw groups. See [`fades::fade_flat`].
    flat_proxies: Vec<MainEntity>,
}

pub(crate) fn add_to(render_app: &mut SubApp) {
    render_app
        .init_resource::<StockStyles>()
        .init_gpu_resource::<inputs::SecondInputs>()
        .init_gpu_resource::<fades::Fades>()
        .add_systems(
            ExtractSchedule,
            extract
                .in_set(Stage::Extract)
                .after(crate::stats::reset)
                .in_set(Turn::Second)
                .ambiguous_with_all(),
        )
        .add_systems(
            Render,
            (
                (
                    fades::fade_solid.run_if(fades::any_solid),
                    fades::fade_flat,
                    tint_sprites,
                )
                    .chain()
                    .after(RenderSystems::PrepareAssets)
                    .before(RenderSystems::PrepareMeshes),
                inputs::link_inputs
                    .in_set(RenderSystems::PrepareMeshes)
                    .after(collect_meshes_for_gpu_building),
            )
                .in_set(Stage::Tint)
                .ambiguous_with_all(),
        );
    records::install(render_app);
}

fn extract(
    mut world: ResMut<MainWorld>,
    styles: ResMut<StockStyles>,
    instances: Option<Res<RenderMeshInstances>>,
) {
    let StockStyles {
        solid,
        flat,
        sprites,
        flat_proxies,
    } = styles.into_inner();
    solid.clear();
    flat.clear();
    sprites.clear();
    flat_proxies.clear();
    let proxies = TableRef::having::<InstancingProxy>(&world);
    let is_flat = |table: &TableRef| {
        world
            .component_id::<Mesh2d>()
            .is_some_and(|id| table.has(id))
    };
    let proxies = proxies.filter(is_flat).flat_map(TableRef::entities);
    flat_proxies.extend(proxies.map(|&proxy| MainEntity::from(proxy)));
    let edited = EditedShaders::of(&world);
    let has_inputs = matches!(
        instances.as_deref(),
        Some(RenderMeshInstances::GpuBuilding(_))
    );
    let is_solid_read = edited.read_solid() && (edited.read_inputs() || !has_inputs);
    for table in TableRef::having::<SpriteTint>(&world).filter(|it| it.column::<Sprite>().is_some())
    {
        let tints = table
            .entities()
            .iter()
            .zip(table.column::<SpriteTint>().unwrap_or_default());
        sprites.extend(tints.map(|(&entity, tint)| (MainEntity::from(entity), tint.0.to_vec4())));
    }
    Sources::scope(
        &mut world,
        |world,
         Sources {
             resolver, tinted, ..
         }| {
            let ids = resolver.styling;
            let tables = (0..ids.len()).flat_map(|index| {
                let is_new = move |table: &TableRef| !ids[..index].iter().any(|&id| table.has(id));
                TableRef::with(world, ids[index]).filter(is_new)
            });
            for table in tables {
                let has = |id: Option<_>| id.is_some_and(|id| table.has(id));
                let looks = [
                    has(world.component_id::<Mesh3d>()),
                    has(world.component_id::<Mesh2d>()),
                    has(world.component_id::<Sprite>()),
                ];
                let entities = table.entities();
                let is_drawn = looks.contains(&true) && !has(world.component_id::<Prefab>());
                let Some(rows) = is_drawn
                    .then(|| Rows::of_table(table, &(0..entities.len())))
                    .flatten()
                else {
                    continue;
                };
                let is_color = has(world.component_id::<MeshMaterial2d<ColorMaterial>>());
                let flags = STYLED | if is_color { COLOR_MATERIAL } else { 0 };
                let all = || {
                    entities.iter().enumerate().map(|(row, &entity)| {
                        let values = rows.styling(row).values();
                        (entity.into(), Styled { values, flags })
                    })
                };
                if looks[0] && is_solid_read {
                    solid.extend(all());
                }
                if looks[1] && edited.read_flat() {
                    flat.extend(all());
                }
                if looks[2] {
                    for (entity, styled) in all() {
                        *sprites.entry(entity).or_insert(Vec4::ONE) *= styled.values[0];
                    }
                }
                if rows.is_tinted() {
                    let materials = resolver.own_materials(world.entity(entities[0]));
                    materials.for_each(|(material, space)| tinted.note(material, space));
                }
            }
        },
    );
}

fn tint_sprites(styles: Res<StockStyles>, sprites: Option<ResMut<ExtractedSprites>>) {
    if styles.sprites.is_empty() {
        return;
    }
    let Some(mut sprites) = sprites else {
        return;
    };
    for sprite in &mut sprites.sprites {
        if let Some(&tint) = styles.sprites.get(&MainEntity::from(sprite.main_entity)) {
            sprite.color = LinearRgba::from_vec4(sprite.color.to_vec4() * tint);
        }
    }
}
