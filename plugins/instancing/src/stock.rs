//! Reads the styling of the entities that Bevy draws: instances that fall back or own
//! their look, stand-ins, and any other mesh or sprite. `compat` puts them into Bevy's records.

use bevy_app::SubApp;
use bevy_color::ColorToComponents;
use bevy_ecs::prelude::*;
use bevy_lineage_model::SpriteTint;
use bevy_lineage_prefab::Prefab;
use bevy_lineage_support::internal::{TableRef, Turn};
use bevy_math::Vec4;
use bevy_mesh::{Mesh2d, Mesh3d};
use bevy_render::{ExtractSchedule, MainWorld, sync_world::MainEntity};
use bevy_sprite::Sprite;

use crate::{
    InstancingProxy, Stage,
    compat::{
        self,
        shaders::{COLOR_MATERIAL, EditedShaders, STYLED},
        styles::{StockStyles, Styled},
    },
    looks,
    source::{Sources, rows::Rows},
};

pub(crate) fn add_to(render_app: &mut SubApp) {
    render_app.init_resource::<StockStyles>().add_systems(
        ExtractSchedule,
        extract
            .in_set(Stage::Extract)
            .after(crate::stats::reset)
            .in_set(Turn::Second)
            .ambiguous_with_all(),
    );
    #[cfg(feature = "3d")]
    compat::pbr::styling::add_to(render_app);
    #[cfg(feature = "2d")]
    compat::sprite::styling::add_to(render_app);
}

fn extract(
    mut world: ResMut<MainWorld>,
    styles: ResMut<StockStyles>,
    #[cfg(feature = "3d")] meshes: Option<Res<bevy_pbr::RenderMeshInstances>>,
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
    let is_solid_read = cfg_select! {
        feature = "3d" => compat::pbr::styling::are_styles_read(edited, meshes.as_deref()),
        _ => false,
    };
    for table in TableRef::having::<SpriteTint>(&world).filter(|it| it.column::<Sprite>().is_some())
    {
        let tints = table
            .entities()
            .iter()
            .zip(table.column::<SpriteTint>().unwrap_or_default());
        sprites.extend(
            tints.map(|(&entity, tint)| (MainEntity::from(entity), [tint.0.to_vec4(), Vec4::ZERO])),
        );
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
                let [is_solid, is_flat, is_sprite] = [
                    has(world.component_id::<Mesh3d>()),
                    has(world.component_id::<Mesh2d>()),
                    has(world.component_id::<Sprite>()),
                ];
                let entities = table.entities();
                let is_drawn =
                    (is_solid || is_flat || is_sprite) && !has(world.component_id::<Prefab>());
                let Some(rows) = is_drawn
                    .then(|| Rows::of_table(table, &(0..entities.len())))
                    .flatten()
                else {
                    continue;
                };
                let is_color = has(looks::color_material(world));
                let flags = STYLED | if is_color { COLOR_MATERIAL } else { 0 };
                let all = || {
                    entities.iter().enumerate().map(|(row, &entity)| {
                        let values = rows.styling(row).values();
                        (entity.into(), Styled { values, flags })
                    })
                };
                if is_solid && is_solid_read {
                    solid.extend(all());
                }
                if is_flat && edited.read_flat() {
                    flat.extend(all());
                }
                if is_sprite {
                    for (entity, styled) in all() {
                        let [tint, glow] = sprites.entry(entity).or_insert([Vec4::ONE; 2]);
                        (*tint, *glow) = (*tint * styled.values[0], styled.values[2]);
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
