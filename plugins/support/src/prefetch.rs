//! Asks the CPU for rows that are about to be needed, so that their cache misses overlap.

use bevy_ecs::{entity::EntityLocation, prelude::*};

/// A table with fewer rows is likely to be in the cache.
const LARGE_TABLE: u32 = 1 << 14;
/// The rows of more entities would push each other out.
const MOST: usize = 16;

/// Prefetches the components and ticks of the last few `entities`.
#[inline]
pub fn prefetch_rows(world: &World, entities: &[Entity]) {
    let mut locations = [None; MOST];
    for (location, &entity) in locations.iter_mut().zip(entities.iter().rev()) {
        *location = world.entities().get_spawned(entity).ok();
    }
    (locations.into_iter().take(entities.len()).flatten()).for_each(|at| prefetch_row(world, at));
}

#[expect(unsafe_code, reason = "Bevy does not check the row")]
fn prefetch_row(world: &World, at: EntityLocation) {
    let table = &world.storages().tables[at.table_id];
    if table.entity_count() < LARGE_TABLE {
        return;
    }
    let archetype = &world.archetypes()[at.archetype_id];
    prefetch(&archetype.entities()[at.archetype_row.index()]);
    prefetch(&table.entities()[at.table_row.index()]);
    for &id in archetype.components() {
        // SAFETY: the row is that of an entity in this table.
        if let Some(value) = unsafe { table.get_component(id, at.table_row) } {
            prefetch(value.as_ptr());
        }
        let ticks = [
            table.get_added_tick(id, at.table_row),
            table.get_changed_tick(id, at.table_row),
        ];
        ticks.into_iter().flatten().for_each(|tick| prefetch(tick));
    }
}

#[inline(always)]
fn prefetch<T>(_place: *const T) {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse"))]
    #[expect(unsafe_code, reason = "an intrinsic")]
    // SAFETY: the target has SSE, and a prefetch reads nothing that a program could observe.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T0 }>(_place.cast());
    }
}
