//! Finds the neighbouring rows that look the same in 2D.

use core::ops::ControlFlow;

use bevy_camera::visibility::RenderLayers;
use bevy_ecs::{component::StorageType, entity_disabling::DefaultQueryFilters, prelude::*};
use bevy_lineage_groups::internal::{TableRef, settings};
use bevy_lineage_prefab::{
    Instanced, Prefab,
    internal::{Carrier, base_of, marked_base},
};

use super::{Sources, rows::Rows};
use crate::{
    InstancingSettings,
    batch::key::GroupKey,
    look::{Layers, Resolver, Space, Subject, Surface},
    model::{Amounts, ModelId},
};

/// A run takes about as much memory as this many rows, however few it has.
const ROWS_PER_RUN: usize = 4;

/// What a run is drawn with.
#[expect(
    clippy::large_enum_variant,
    reason = "a run is used at once, and never stored"
)]
pub(crate) enum Look {
    /// The holder of the sprite.
    Sprite(Entity),
    /// It shows only those of the rows that are as faded as the key says.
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
///
/// Returns `false` if it has left folded parts out, because there is no room for so many.
pub(crate) fn visit<'w>(
    world: &'w World,
    sources: &'w Sources,
    mut visit: impl FnMut(Run<'w>),
) -> bool {
    visit_entities(world, &sources.resolver, &mut visit);

    let mut room = settings::<InstancingSettings>(world).max_visible_meshes as usize;
    let mut visit_model = |model: ModelId, roots: Rows<'w>| {
        let has_flat = |amounts: &Amounts| amounts.flat > 0;
        sources.models.walk(model, has_flat, |leaf, placement| {
            let Some(subject) = Subject::part(world, leaf.node).filter(|_| leaf.is_flat) else {
                return ControlFlow::Continue(());
            };
            let Some(left) = room.checked_sub(roots.len().max(ROWS_PER_RUN)) else {
                return ControlFlow::Break(());
            };
            room = left;
            let rows = roots.of_leaf(&subject, leaf, placement);
            emit(&sources.resolver, &subject, &leaf.layers, rows, &mut visit);
            ControlFlow::Continue(())
        })
    };
    let mut has_room = true;
    let carriers = TableRef::having::<Carrier>(world).filter(|_| sources.models.has_flat());
    for table in carriers {
        let content = |entity: &Entity| sources.members.content_of(*entity);
        let mut start = 0;
        for run in table.entities().chunk_by(|a, b| content(a) == content(b)) {
            let rows = start..start + run.len();
            start = rows.end;
            let model = content(&run[0]).and_then(|content| content.model());
            if let Some((model, roots)) = model.zip(Rows::of_table(table, &rows)) {
                has_room &= visit_model(model, roots).is_continue();
            }
        }
    }
    for swarm in &sources.swarms.all {
        if let Some(roots) = Rows::of_swarm(world, swarm.id) {
            has_room &= visit_model(swarm.model, roots).is_continue();
        }
    }
    has_room
}

fn emit<'w>(
    resolver: &Resolver,
    subject: &Subject<'w>,
    layers: &'w RenderLayers,
    rows: Rows<'w>,
    visit: &mut impl FnMut(Run<'w>),
) {
    let mut emit = |look| visit(Run { look, layers, rows });
    if let Some(holder) = resolver.sprite(subject) {
        emit(Look::Sprite(holder));
    }
    if let Some((mut key, surface)) = GroupKey::of(resolver, subject, Space::Flat) {
        key.layers = Layers(layers.clone());
        if rows.any_fades() {
            let mut faded = key.clone();
            faded.settings.is_faded = true;
            emit(Look::Mesh(faded, surface));
        }
        emit(Look::Mesh(key, surface));
    }
}

/// Visits the looks that entities have themselves.
fn visit_entities<'w>(world: &'w World, resolver: &Resolver, visit: &mut impl FnMut(Run<'w>)) {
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
            if let Some(subject) = resolver.instance(world, first)
                && let Some(rows) = Rows::of_table(table, &rows)
            {
                emit(resolver, &subject, subject.layers(), rows, visit);
            }
            start = rows.end;
        }
    }
}
