//! Finds the neighbouring rows that look the same.

use bevy_camera::visibility::RenderLayers;
use bevy_ecs::{
    component::{ComponentId, StorageType},
    entity_disabling::DefaultQueryFilters,
    prelude::*,
};
use bevy_lineage_groups::internal::TableRef;
use bevy_lineage_prefab::{
    Instanced, OptOut, Prefab,
    internal::{base_of, look_source, marked_base},
};
use bevy_mesh::Mesh2d;
use bevy_sprite::Sprite;
use bevy_sprite_render::{ColorMaterial, MeshMaterial2d};

use super::rows::Rows;
use crate::{material::MaterialType, swarms::SwarmParts};

/// The entities that hold what a run is drawn with.
#[derive(Clone, Copy)]
pub(super) enum Look<'w> {
    Sprite(Entity),
    Mesh {
        mesh: Entity,
        material: Entity,
        kind: &'w MaterialType,
    },
}

pub(super) struct Run<'w> {
    pub(super) look: Look<'w>,
    pub(super) layers: &'w RenderLayers,
    pub(super) rows: Rows<'w>,
}

#[derive(Resource)]
pub(super) struct Reader {
    sprite: ComponentId,
    mesh: ComponentId,
    opt_outs: [ComponentId; 2],
    materials: Vec<MaterialType>,
}

impl FromWorld for Reader {
    fn from_world(world: &mut World) -> Self {
        Self {
            sprite: world.register_component::<Sprite>(),
            mesh: world.register_component::<Mesh2d>(),
            opt_outs: [
                world.register_component::<OptOut<Sprite>>(),
                world.register_component::<OptOut<Mesh2d>>(),
            ],
            materials: MaterialType::all::<MeshMaterial2d<ColorMaterial>>(world),
        }
    }
}

impl Reader {
    /// Whether a prefab or an instance has a 2D mesh, or with `sprites` either kind of look.
    pub(super) fn is_needed(&self, world: &World, sprites: bool) -> bool {
        let is_ours = |table: TableRef| {
            let ids = [
                world.component_id::<Prefab>(),
                world.component_id::<Instanced>(),
            ];
            ids.into_iter().flatten().any(|id| table.has(id))
        };
        let looks = core::iter::once(self.mesh).chain(sprites.then_some(self.sprite));
        looks.flat_map(|id| TableRef::with(world, id)).any(is_ours)
    }

    /// Visits all that is drawn, in an order that changes only when entities come, go or change
    /// tables.
    pub(super) fn visit<'w>(&'w self, world: &'w World, mut visit: impl FnMut(Run<'w>)) {
        let mut emit = |looks: [Option<Look<'w>>; 2],
                        layers: Option<&'w RenderLayers>,
                        rows: &dyn Fn() -> Option<Rows<'w>>| {
            for look in looks.into_iter().flatten() {
                let layers = layers.unwrap_or_default();
                rows()
                    .into_iter()
                    .for_each(|rows| visit(Run { look, layers, rows }));
            }
        };
        let disabling = || world.resource::<DefaultQueryFilters>().disabling_ids();
        let is_sparse = |id| {
            (world.components().get_info(id))
                .is_some_and(|info| info.storage_type() == StorageType::SparseSet)
        };
        let sparse_disabling = disabling().any(is_sparse);

        let tables = TableRef::having::<Instanced>(world);
        for table in tables.filter(|table| !disabling().any(|id| table.has(id))) {
            let (entities, layers) = (table.entities(), table.column::<RenderLayers>());
            let individual = sparse_disabling
                || table.has(self.mesh)
                    != self.materials.iter().any(|kind| table.has(kind.component));
            let one_base = marked_base(world, table).is_some();

            let mut start = 0;
            while let Some(&first) = entities.get(start) {
                let base = base_of(world, first);
                let differs = |&row: &usize| {
                    individual
                        || layers.is_some_and(|layers| layers[row] != layers[start])
                        || (!one_base && base_of(world, entities[row]) != base)
                };
                let end = match one_base && !individual && layers.is_none() {
                    true => None,
                    false => (start + 1..entities.len()).find(differs),
                };
                let rows = start..end.unwrap_or(entities.len());
                if !(sparse_disabling && disabling().any(|id| world.entity(first).contains_id(id)))
                {
                    let looks = self.looks_of_instance(world, table, first, base);
                    emit(looks, layers.map(|layers| &layers[start]), &|| {
                        Rows::of_table(table, &rows)
                    });
                }
                start = rows.end;
            }
        }
        for part in &world.resource::<SwarmParts>().parts {
            emit(
                self.looks(|id| part.holder(world, id)),
                part.get(world),
                &|| Rows::of_swarm(world, part),
            );
        }
    }

    fn looks(&self, holder: impl Fn(ComponentId) -> Option<Entity>) -> [Option<Look<'_>>; 2] {
        let mesh = holder(self.mesh).and_then(|mesh| {
            (self.materials.iter()).find_map(|kind| {
                Some(Look::Mesh {
                    mesh,
                    material: holder(kind.component)?,
                    kind,
                })
            })
        });
        [holder(self.sprite).map(Look::Sprite), mesh]
    }

    /// Bevy draws a sprite that the entity owns, and a mesh that it owns with its material.
    fn looks_of_instance(
        &self,
        world: &World,
        table: TableRef,
        entity: Entity,
        base: Option<Entity>,
    ) -> [Option<Look<'_>>; 2] {
        let owns_material = self.materials.iter().any(|kind| table.has(kind.component));
        let [sprite, mesh] = self.looks(|id| match table.has(id) {
            true => Some(entity),
            false if owns_material && id != self.mesh && id != self.sprite => None,
            false => look_source(world, base?, id),
        });
        [
            sprite.filter(|_| !table.has(self.sprite) && !table.has(self.opt_outs[0])),
            mesh.filter(|_| {
                !(table.has(self.opt_outs[1]) || owns_material && table.has(self.mesh))
            }),
        ]
    }
}
