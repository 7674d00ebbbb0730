//! Finds the neighbouring rows that look the same in 2D.

use bevy_camera::visibility::RenderLayers;
use bevy_ecs::{component::StorageType, entity_disabling::DefaultQueryFilters, prelude::*};
use bevy_lineage_groups::internal::TableRef;
use bevy_lineage_prefab::{
    Instanced, Prefab,
    internal::{base_of, marked_base},
};

use super::{Sources, rows::Rows};
use crate::{
    batch::key::GroupKey,
    look::{Space, Subject, Surface},
};

/// What a run is drawn with.
#[expect(
    clippy::large_enum_variant,
    reason = "a run is used at once, and never stored"
)]
pub(crate) enum Look {
    /// The holder of the sprite.
    Sprite(Entity),
    Mesh(GroupKey, Surface),
}

pub(crate) struct Run<'w> {
    pub(crate) look: Look,
    pub(crate) layers: &'w RenderLayers,
    pub(crate) rows: Rows<'w>,
}

/// Whether a prefab or an instance has a 2D mesh, or with `sprites` either kind of look.
pub(crate) fn is_needed(world: &World, sources: &Sources, sprites: bool) -> bool {
    let is_ours = |table: TableRef| {
        let ids = [
            world.component_id::<Prefab>(),
            world.component_id::<Instanced>(),
        ];
        ids.into_iter().flatten().any(|id| table.has(id))
    };
    let resolver = &sources.resolver;
    let looks =
        core::iter::once(resolver.mesh(Space::Flat)).chain(sprites.then_some(resolver.sprite));
    looks.flat_map(|id| TableRef::with(world, id)).any(is_ours)
}

/// Visits all that is drawn, in an order that changes only when entities come, go or change tables.
pub(crate) fn visit<'w>(world: &'w World, sources: &'w Sources, mut visit: impl FnMut(Run<'w>)) {
    let resolver = &sources.resolver;
    let mut emit = |subject: &Subject<'w>, rows: &dyn Fn() -> Option<Rows<'w>>| {
        let sprite = resolver.sprite(subject).map(Look::Sprite);
        let mesh = GroupKey::of(resolver, subject, Space::Flat);
        let mesh = mesh.map(|(key, surface)| Look::Mesh(key, surface));
        for look in sprite.into_iter().chain(mesh) {
            if let Some(rows) = rows() {
                let layers = subject.layers();
                visit(Run { look, layers, rows });
            }
        }
    };
    let disabling = || world.resource::<DefaultQueryFilters>().disabling_ids();
    let sparse_disabling = disabling().any(|id| {
        (world.components().get_info(id))
            .is_some_and(|info| info.storage_type() == StorageType::SparseSet)
    });

    let tables = TableRef::having::<Instanced>(world);
    for table in tables.filter(|table| !disabling().any(|id| table.has(id))) {
        let (entities, layers) = (table.entities(), table.column::<RenderLayers>());
        let individual = sparse_disabling || resolver.overrides_half(table, Space::Flat);
        let one_base = marked_base(world, table).is_some();

        let mut start = 0;
        while let Some(&first) = entities.get(start) {
            let base = base_of(world, first);
            let differs = |&row: &usize| {
                individual
                    || layers.is_some_and(|layers| layers[row] != layers[start])
                    || (!one_base && base_of(world, entities[row]) != base)
            };
            let end = if one_base && !individual && layers.is_none() {
                None
            } else {
                (start + 1..entities.len()).find(differs)
            };
            let rows = start..end.unwrap_or(entities.len());
            if let Some(subject) = resolver.instance(world, first) {
                emit(&subject, &|| Rows::of_table(table, &rows));
            }
            start = rows.end;
        }
    }
    for part in &sources.swarms.parts {
        if let Some(subject) = part.subject(world) {
            emit(&subject, &|| Rows::of_swarm(&subject, part));
        }
    }
}
