//! Sorts the rows of a table into *piles* that look the same in 2D.
//!
//! Most tables hold the instances of one prefab, and are one pile. In the others, rows have several
//! prefabs, or a mesh, a material or layers of their own. Finding a row's look is slow, so it is
//! kept until that row changes.

use bevy_camera::visibility::{RenderLayers, VisibilityRange};
use bevy_ecs::{
    change_detection::Tick,
    component::{ComponentId, StorageType},
    entity_disabling::DefaultQueryFilters,
    prelude::*,
};
use bevy_lineage_model::internal::{Holder, Layers, PrefabEdits, Resolver, Space};
use bevy_lineage_prefab::{Instanced, internal::marked_base};
use bevy_lineage_support::internal::{ChangeWindow, Registry, TableRef};
use bevy_platform::collections::HashMap;

use crate::batch::key::DrawGroupKey;

/// The holder of a sprite, the key of a mesh, the layers and the range.
type FlatLook = (
    Option<Holder>,
    Option<DrawGroupKey>,
    Layers,
    Option<VisibilityRange>,
);

/// The piles of one table.
#[derive(Default)]
pub(super) struct Sorted {
    /// Each row's entity and its look, as they were when they were last read.
    rows: Vec<(Entity, Option<u32>)>,
    /// With the rows that have each.
    looks: Registry<FlatLook, Vec<u32>>,
    is_met: bool,
}

impl Sorted {
    /// Each pile has a number that stays with it, and its rows in order.
    pub(super) fn piles(&self) -> impl Iterator<Item = (u32, &[u32])> {
        (self.looks.iter()).map(|(id, entry)| (id, &entry.value[..]))
    }

    /// Without a `window`, every row is read again.
    fn update(
        &mut self,
        (world, resolver): (&World, &Resolver),
        table: TableRef,
        window: Option<ChangeWindow>,
        stale: &mut Vec<usize>,
    ) {
        let entities = table.entities();
        let has_shrunk = entities.len() < self.rows.len();
        for (_, look) in self.rows.drain(entities.len().min(self.rows.len())..) {
            look.map(|look| self.looks.release(look));
        }
        (self.rows).resize(entities.len(), (Entity::PLACEHOLDER, None));
        let is_new = |&row: &usize| window.is_none() || self.rows[row].0 != entities[row];
        stale.extend((0..entities.len()).filter(is_new));
        for ticks in (resolver.flat_valued.iter()).filter_map(|&id| table.changed_ticks(id)) {
            window.inspect(|window| window.for_each(ticks, |row| stale.push(row)));
        }
        if stale.is_empty() && !has_shrunk {
            return;
        }

        for row in stale.drain(..) {
            let look = look_of(world, resolver, entities[row]);
            let new = look.map(|look| self.looks.acquire(&look, Vec::new));
            let (_, old) = core::mem::replace(&mut self.rows[row], (entities[row], new));
            old.map(|old| self.looks.release(old));
        }
        self.looks.iter_mut().for_each(|pile| pile.value.clear());
        for (row, &(_, look)) in (0..).zip(&self.rows) {
            if let Some(look) = look {
                self.looks[look].value.push(row);
            }
        }
    }
}

fn look_of(world: &World, resolver: &Resolver, entity: Entity) -> Option<FlatLook> {
    let subject = resolver.instance(world, entity)?;
    let (sprite, mesh) = (
        resolver.sprite(&subject),
        DrawGroupKey::of(resolver, &subject, Space::Flat).map(|(key, _)| key),
    );
    let (layers, range) = (subject.layers(), resolver.range_of(&subject));
    (sprite.is_some() || mesh.is_some())
        .then(|| (sprite, mesh, Layers(layers.clone()), range.cloned()))
}

/// The tables of instances whose rows differ in their looks.
#[derive(Default)]
pub(crate) struct Piles {
    /// By the id of the table.
    tables: HashMap<u32, Sorted>,
    edits: PrefabEdits,
    updated_at: Tick,
    stale: Vec<usize>,
}

impl Piles {
    /// `None` for a table whose rows all look the same.
    pub(super) fn of(&self, table: TableRef) -> Option<&Sorted> {
        self.tables.get(&table.id().as_u32())
    }

    pub(crate) fn update(&mut self, world: &mut World, resolver: &Resolver) {
        let (is_edited, now) = (self.edits.skip(world), world.increment_change_tick());
        let world = &*world;
        // A component in a sparse set comes and goes without a trace in the table.
        let has_sparse = disabling(world).any(|id| {
            (world.components().get_info(id))
                .is_some_and(|info| info.storage_type() == StorageType::SparseSet)
        });
        let since = core::mem::replace(&mut self.updated_at, now);
        let window = (!is_edited && !has_sparse).then(|| ChangeWindow::new(since, now));

        for table in enabled_tables(world) {
            let is_one_pile = !has_sparse
                && marked_base(world, table).is_some()
                && !resolver.overrides_half(table, Space::Flat)
                && !table.has(resolver.range)
                && table.column::<RenderLayers>().is_none();
            if !is_one_pile {
                let sorted = self.tables.entry(table.id().as_u32()).or_default();
                sorted.update((world, resolver), table, window, &mut self.stale);
                sorted.is_met = true;
            }
        }
        (self.tables).retain(|_, sorted| core::mem::take(&mut sorted.is_met));
    }
}

fn disabling(world: &World) -> impl Iterator<Item = ComponentId> {
    world.resource::<DefaultQueryFilters>().disabling_ids()
}

/// The tables of instances that no component of the table disables.
pub(super) fn enabled_tables(world: &World) -> impl Iterator<Item = TableRef<'_>> {
    TableRef::having::<Instanced>(world).filter(|table| !disabling(world).any(|id| table.has(id)))
}
