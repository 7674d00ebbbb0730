//! Safe access to whole columns.
#![expect(unsafe_code, reason = "Bevy hands out columns as untyped cells")]

use core::cell::UnsafeCell;

use bevy_ecs::{
    archetype::Archetype,
    change_detection::Tick,
    component::{ComponentId, StorageType},
    prelude::*,
    storage::{Table, TableId},
};

use crate::{stowed::Stowed, ticks::ChangeWindow};

/// A table of a world that nothing can write to.
#[derive(Clone, Copy)]
pub struct TableRef<'w> {
    world: &'w World,
    table: &'w Table,
    id: TableId,
}

impl<'w> TableRef<'w> {
    /// The table of one of `world`'s archetypes. Archetypes that differ only in sparse-set
    /// components share it.
    pub fn of(world: &'w World, archetype: &Archetype) -> Self {
        let id = archetype.table_id();
        let table = &world.storages().tables[id];
        Self { world, table, id }
    }

    /// The tables that have a column for `id` and at least one row.
    pub fn with(world: &'w World, id: ComponentId) -> impl Iterator<Item = Self> {
        let tables = world.storages().tables.iter().enumerate();
        tables
            .filter(move |(_, table)| !table.is_empty() && table.has_column(id))
            .map(move |(index, table)| Self {
                world,
                table,
                id: TableId::from_usize(index),
            })
    }

    /// The table's id.
    #[inline]
    pub fn id(self) -> TableId {
        self.id
    }

    /// The tables that have a column of `T` and at least one row.
    pub fn having<T: Component>(world: &'w World) -> impl Iterator<Item = Self> {
        (world.component_id::<T>().into_iter()).flat_map(|id| Self::with(world, id))
    }

    /// The entity of each row.
    #[inline]
    pub fn entities(self) -> &'w [Entity] {
        self.table.entities()
    }

    /// Whether the table has a column for `id`.
    #[inline]
    pub fn has(self, id: ComponentId) -> bool {
        self.table.has_column(id)
    }

    /// Each row's `T`.
    #[inline]
    pub fn column<T: Component>(self) -> Option<&'w [T]> {
        Some(self.read(self.cells()?))
    }

    /// The cells that hold each row's `T`.
    #[inline]
    pub fn cells<T: Component>(self) -> Option<&'w [UnsafeCell<T>]> {
        let id = self.world.component_id::<T>()?;
        // SAFETY: `id` is the id of `T` in the world that owns the table.
        unsafe { self.table.get_data_slice_for::<T>(id) }
    }

    /// The tick at which each row's component last changed.
    #[inline]
    pub fn changed_ticks(self, id: ComponentId) -> Option<&'w [Tick]> {
        Some(self.read(self.table.get_changed_ticks_slice_for(id)?))
    }

    fn read<T>(self, cells: &'w [UnsafeCell<T>]) -> &'w [T] {
        // SAFETY: `UnsafeCell<T>` has the layout of `T`. The cells belong to a world that is
        // borrowed shared for `'w`, so nothing writes to them.
        unsafe { core::slice::from_raw_parts(cells.as_ptr().cast(), cells.len()) }
    }
}

/// The tick at which an entity's component last changed, be it stowed or not.
pub fn changed_tick(world: &World, entity: Entity, id: ComponentId) -> Option<Tick> {
    let entity = world.get_entity(entity).ok()?;
    let stowed = || entity.get_change_ticks_by_id(Stowed::id_for(world, id)?);
    Some(entity.get_change_ticks_by_id(id).or_else(stowed)?.changed)
}

/// Visits the entities of an archetype whose component has changed, or all without a window. It may
/// also visit those of another archetype with the same table.
#[inline]
pub fn for_each_changed(
    world: &World,
    archetype: &Archetype,
    id: ComponentId,
    window: Option<ChangeWindow>,
    mut visit: impl FnMut(Entity),
) {
    let (table, all) = (
        TableRef::of(world, archetype),
        archetype.entities().iter().map(|it| it.id()),
    );
    match (window, table.changed_ticks(id)) {
        _ if archetype.is_empty() => {}
        (None, _) => all.for_each(visit),
        (Some(window), Some(ticks)) => window.for_each(ticks, |row| visit(table.entities()[row])),
        (Some(window), None) => all
            .filter(|&it| changed_tick(world, it, id).is_some_and(|at| window.contains(at)))
            .for_each(visit),
    }
}

/// Sets the tick at which a component last changed, be it mutable or not. Runs no hook.
pub fn set_changed_tick(world: &mut World, entity: Entity, id: ComponentId, tick: Tick) {
    let (Ok(location), Some(info)) = (
        world.entities().get_spawned(entity),
        world.components().get_info(id),
    ) else {
        return;
    };
    let storages = world.storages();
    let cell = match info.storage_type() {
        StorageType::Table => {
            storages.tables[location.table_id].get_changed_tick(id, location.table_row)
        }
        StorageType::SparseSet => storages
            .sparse_sets
            .get(id)
            .and_then(|set| set.get_changed_tick(entity)),
    };
    if let Some(cell) = cell {
        // SAFETY: the world is borrowed exclusively, so there is no other reference to the tick.
        unsafe { *cell.get() = tick };
    }
}
