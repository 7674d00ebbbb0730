//! Seeing through every disabling component.
#![expect(unsafe_code, reason = "query filters are an unsafe trait")]

use bevy_ecs::{
    archetype::Archetype,
    change_detection::Tick,
    component::{ComponentId, Components},
    entity_disabling::DefaultQueryFilters,
    prelude::*,
    query::{ArchetypeFilter, FilteredAccess, QueryFilter, WorldQuery},
    storage::{Table, TableRow},
    world::unsafe_world_cell::UnsafeWorldCell,
};

/// Like `Allow<T>` for all disabling components at once, those of other crates included.
pub struct AllowHidden;

// SAFETY: it reads nothing and matches every archetype.
unsafe impl WorldQuery for AllowHidden {
    type Fetch<'w> = ();
    type State = Vec<ComponentId>;

    const IS_DENSE: bool = true;

    fn shrink_fetch<'long: 'short, 'short>((): Self::Fetch<'long>) -> Self::Fetch<'short> {}

    unsafe fn init_fetch(_: UnsafeWorldCell, _: &Self::State, _: Tick, _: Tick) {}

    unsafe fn set_archetype((): &mut (), _: &Self::State, _: &Archetype, _: &Table) {}

    unsafe fn set_table((): &mut (), _: &Self::State, _: &Table) {}

    fn update_component_access(state: &Self::State, access: &mut FilteredAccess) {
        for &id in state {
            access.access_mut().add_archetypal(id);
        }
    }

    fn init_state(world: &mut World) -> Self::State {
        let filters = world.get_resource::<DefaultQueryFilters>();
        filters.map_or_else(Vec::new, |filters| filters.disabling_ids().collect())
    }

    fn get_state(_: &Components) -> Option<Self::State> {
        None
    }

    fn matches_component_set(_: &Self::State, _: &impl Fn(ComponentId) -> bool) -> bool {
        true
    }
}

// SAFETY: it reads nothing.
unsafe impl QueryFilter for AllowHidden {
    const IS_ARCHETYPAL: bool = true;

    unsafe fn filter_fetch(_: &Self::State, (): &mut (), _: Entity, _: TableRow) -> bool {
        true
    }
}

impl ArchetypeFilter for AllowHidden {}
