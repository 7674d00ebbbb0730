//! Finding the value of a table or a row, away from the query's hot loop.

use bevy_ecs::{
    change_detection::Tick, prelude::*, storage::Table, world::unsafe_world_cell::UnsafeWorldCell,
};
use bevy_lineage_groups::internal::{GroupKey, MarkerPool};

use crate::{
    graph::Prefabs,
    policy::Policy,
    query::shared::{SharedValue, state::SharedState},
};

/// Where the rows of a table get the value that they inherit.
#[derive(Clone, Copy)]
pub(super) enum Inherited<'w> {
    Nothing,
    /// All from this base.
    Uniform(Entity),
    /// Each from its own.
    Mixed(&'w [Entity]),
}

/// The value that instances of `base` share.
///
/// # Safety
/// The caller must have the access that [`SharedState::add_nested_access`] declares.
#[inline(never)]
pub(super) unsafe fn inherited<'w, T: Component>(
    world: UnsafeWorldCell<'w>,
    state: &SharedState,
    base: Entity,
    (last_run, this_run): (Tick, Tick),
) -> Option<SharedValue<'w, T>> {
    // SAFETY: the resource is declared.
    let prefabs = unsafe { world.get_resource::<Prefabs>() }?;
    let value = prefabs.nodes.get(&base)?.value(state.value)?;
    let author = world
        .get_entity_with_ticks(value.author, last_run, this_run)
        .ok()?;
    if !matches!(value.policy, Policy::Shared | Policy::Look) || !author.contains_id(state.prefab) {
        return None;
    }
    // SAFETY: `T` is declared for entities with `Prefab`, and this is one.
    let found = unsafe { author.get_ref::<T>() }?;
    Some(SharedValue {
        changed: found.is_changed() || value.author_since.is_newer_than(last_run, this_run),
        value: found.into_inner(),
        source: value.author,
        owned: false,
    })
}

/// # Safety
/// The caller must have read access to `T` on `entity`.
#[inline(never)]
pub(super) unsafe fn owned<T: Component>(
    world: UnsafeWorldCell<'_>,
    entity: Entity,
    (last_run, this_run): (Tick, Tick),
) -> Option<SharedValue<'_, T>> {
    let cell = world
        .get_entity_with_ticks(entity, last_run, this_run)
        .ok()?;
    // SAFETY: the caller's promise.
    let found = unsafe { cell.get_ref::<T>() }?;
    Some(SharedValue {
        changed: found.is_changed(),
        value: found.into_inner(),
        source: entity,
        owned: true,
    })
}

/// The value that an entity owns, or else that its base shares.
///
/// # Safety
/// As for [`owned`] and [`inherited`].
#[cold]
#[inline(never)]
pub(super) unsafe fn value_of<'w, T: Component>(
    world: UnsafeWorldCell<'w>,
    state: &SharedState,
    entity: Entity,
    is_base: bool,
) -> Option<&'w T> {
    let ticks = Default::default();
    // SAFETY: the caller's promise.
    let found = unsafe {
        if is_base {
            inherited(world, state, entity, ticks)
        } else {
            owned(world, entity, ticks)
        }
    };
    found.map(SharedValue::into_inner)
}

/// The base of a row that no fast path covers, and its value. `last` is the same of an earlier row.
///
/// # Safety
/// As for [`value_of`].
#[cold]
#[inline(never)]
pub(super) unsafe fn value_of_row<'w, T: Component>(
    world: UnsafeWorldCell<'w>,
    state: &SharedState,
    bases: Option<&[Entity]>,
    entity: Entity,
    row: usize,
    last: (Entity, Option<&'w T>),
) -> (Entity, Option<&'w T>) {
    // SAFETY: the caller's promise.
    unsafe {
        match bases.map(|bases| bases.get(row)) {
            None => (Entity::PLACEHOLDER, value_of(world, state, entity, false)),
            Some(None) => (Entity::PLACEHOLDER, None),
            Some(Some(&base)) if base == last.0 => last,
            Some(Some(&base)) => (base, value_of(world, state, base, true)),
        }
    }
}

/// # Safety
/// The table must be of this world, and the caller must have all the access that the query
/// declares.
#[inline(never)]
pub(super) unsafe fn find_bases<'w>(
    world: UnsafeWorldCell<'w>,
    state: &SharedState,
    table: &'w Table,
) -> Inherited<'w> {
    // A variant knows what it inherits.
    if table.has_column(state.prefab) {
        return Inherited::Mixed(table.entities());
    }
    // SAFETY: `Blend` and `IsA` are transparent wrappers of an `Entity`, as `UnsafeCell` is of its
    // contents. The query reads both columns, so nothing writes to them.
    let bases = unsafe {
        let cells = [state.blend, state.is_a]
            .into_iter()
            .find_map(|id| table.get_data_slice_for::<Entity>(id));
        cells.map(|cells| core::slice::from_raw_parts(cells.as_ptr().cast::<Entity>(), cells.len()))
    };
    let Some(bases @ &[first, ..]) = bases else {
        return Inherited::Nothing;
    };
    // SAFETY: the resources are declared.
    let (markers, prefabs) = unsafe {
        (
            world.get_resource::<MarkerPool>(),
            world.get_resource::<Prefabs>(),
        )
    };
    // All that carries the marker of a group shares the same.
    let group = prefabs.map_or(first, |prefabs| prefabs.group_of(first));
    match markers.and_then(|markers| markers.get(GroupKey::Base(group))) {
        Some(marker) if table.has_column(marker) => Inherited::Uniform(first),
        _ => Inherited::Mixed(bases),
    }
}
