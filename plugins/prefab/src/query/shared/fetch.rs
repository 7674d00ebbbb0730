//! [`Shared`] and [`SharedRef`] as query data.
#![expect(unsafe_code, reason = "query data is an unsafe trait")]

mod lookup;

use core::{any::type_name, cell::UnsafeCell};

use bevy_ecs::{
    archetype::Archetype,
    change_detection::Tick,
    component::{ComponentId, Components, StorageType},
    prelude::*,
    query::{
        EcsAccessLevel, EcsAccessType, FilteredAccess, FilteredAccessSet, IterQueryData, QueryData,
        ReadOnlyQueryData, ReleaseStateQueryData, WorldQuery,
    },
    storage::{Table, TableRow},
    world::unsafe_world_cell::UnsafeWorldCell,
};
use lookup::{Inherited, find_bases, inherited, owned, value_of, value_of_row};

use super::{Shared, SharedRef, SharedValue, state::SharedState};

/// The fetch of [`Shared`]. It has only plain fields, whose address is never taken, so that it
/// can stay in registers. Each row still takes a branch, which keeps loops from being vectorised.
pub struct SharedFetch<'w, T> {
    world: UnsafeWorldCell<'w>,
    /// The table's own column, or null.
    column: *const T,
    /// What all rows of the table inherit, if they do.
    uniform: Option<&'w T>,
    /// Otherwise each row's base, or nothing if the rows own the value in a sparse set.
    bases: Option<&'w [Entity]>,
    /// Neighbouring rows of a mixed table tend to have one base.
    last: (Entity, Option<&'w T>),
}

/// The fetch of [`SharedRef`].
pub struct SharedRefFetch<'w, T> {
    world: UnsafeWorldCell<'w>,
    ticks: (Tick, Tick),
    /// `None` if the rows own the value.
    inherited: Option<Inherited<'w>>,
    tag_ticks: &'w [UnsafeCell<Tick>],
    last: (Entity, Option<SharedValue<'w, T>>),
}

impl<T> Clone for SharedFetch<'_, T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<T> Clone for SharedRefFetch<'_, T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<'w, T: Component> SharedFetch<'w, T> {
    #[inline(always)]
    fn new(world: UnsafeWorldCell<'w>, _: (Tick, Tick)) -> Self {
        Self {
            world,
            column: core::ptr::null(),
            uniform: None,
            bases: None,
            last: (Entity::PLACEHOLDER, None),
        }
    }

    /// # Safety
    /// As for [`find_bases`].
    #[inline(always)]
    unsafe fn enter(&mut self, state: &SharedState, table: &'w Table, owns: bool) {
        (self.column, self.uniform, self.bases) = (core::ptr::null(), None, None);
        if owns {
            // SAFETY: `state.value` is the id of `T`.
            let column = unsafe { table.get_data_slice_for::<T>(state.value) };
            self.column = column.map_or(core::ptr::null(), |column| column.as_ptr().cast());
            return;
        }
        self.bases = Some(&[]);
        // SAFETY: the caller's promise.
        unsafe {
            match find_bases(self.world, state, table) {
                Inherited::Nothing => {}
                Inherited::Uniform(base) => self.uniform = value_of(self.world, state, base, true),
                Inherited::Mixed(bases) => self.bases = Some(bases),
            }
        }
    }

    /// # Safety
    /// The row must be that of `entity` in the table entered last.
    #[inline(always)]
    unsafe fn get(&mut self, state: &SharedState, entity: Entity, row: usize) -> Option<&'w T> {
        // SAFETY: the row is in the column, and the query has declared all that is read.
        unsafe {
            if let Some(value) = self.uniform {
                return Some(value);
            }
            if !self.column.is_null() {
                return Some(&*self.column.add(row));
            }
            self.last = value_of_row(self.world, state, self.bases, entity, row, self.last);
        }
        self.last.1
    }
}

impl<'w, T: Component> SharedRefFetch<'w, T> {
    fn new(world: UnsafeWorldCell<'w>, ticks: (Tick, Tick)) -> Self {
        Self {
            world,
            ticks,
            inherited: None,
            tag_ticks: &[],
            last: (Entity::PLACEHOLDER, None),
        }
    }

    /// # Safety
    /// As for [`find_bases`].
    unsafe fn enter(&mut self, state: &SharedState, table: &'w Table, owns: bool) {
        // SAFETY: the caller's promise.
        self.inherited = (!owns).then(|| unsafe { find_bases(self.world, state, table) });
        let tag = state.tag_among(|id| table.has_column(id));
        self.tag_ticks = tag
            .and_then(|tag| table.get_changed_ticks_slice_for(tag))
            .unwrap_or_default();
    }

    /// # Safety
    /// The row must be that of `entity` in the table entered last.
    #[inline]
    unsafe fn get(
        &mut self,
        state: &SharedState,
        entity: Entity,
        row: usize,
    ) -> Option<SharedValue<'w, T>> {
        let base = match self.inherited {
            // SAFETY: the query reads `T` on the entities that it matches.
            None => return unsafe { owned(self.world, entity, self.ticks) },
            Some(Inherited::Nothing) => return None,
            Some(Inherited::Uniform(base)) => base,
            Some(Inherited::Mixed(bases)) => bases[row],
        };
        if self.last.0 != base {
            // SAFETY: the query has declared its nested access.
            self.last = (base, unsafe {
                inherited(self.world, state, base, self.ticks)
            });
        }
        let mut shared = self.last.1?;
        if let Some(tick) = self.tag_ticks.get(row) {
            // SAFETY: the query reads the tag.
            shared.changed |= unsafe { *tick.get() }.is_newer_than(self.ticks.0, self.ticks.1);
        }
        Some(shared)
    }
}

macro_rules! impl_query_data {
    ($query:ident, $fetch:ident, $item:ty) => {
        // SAFETY: `update_component_access` declares every read of the matched entities, and
        // `init_nested_access` every read of others. Nothing is written.
        unsafe impl<T: Component> WorldQuery for $query<T> {
            type Fetch<'w> = $fetch<'w, T>;
            type State = SharedState;

            const IS_DENSE: bool = matches!(T::STORAGE_TYPE, StorageType::Table);

            fn shrink_fetch<'long: 'short, 'short>(
                fetch: Self::Fetch<'long>,
            ) -> Self::Fetch<'short> {
                fetch
            }

            #[inline]
            unsafe fn init_fetch<'w>(
                world: UnsafeWorldCell<'w>,
                _: &SharedState,
                last_run: Tick,
                this_run: Tick,
            ) -> Self::Fetch<'w> {
                $fetch::new(world, (last_run, this_run))
            }

            #[inline(always)]
            unsafe fn set_archetype<'w>(
                fetch: &mut Self::Fetch<'w>,
                state: &SharedState,
                archetype: &'w Archetype,
                table: &'w Table,
            ) {
                // SAFETY: Bevy passes a matched table of the query's world.
                unsafe { fetch.enter(state, table, archetype.contains(state.value)) };
            }

            #[inline(always)]
            unsafe fn set_table<'w>(
                fetch: &mut Self::Fetch<'w>,
                state: &SharedState,
                table: &'w Table,
            ) {
                // SAFETY: Bevy passes a matched table of the query's world.
                unsafe { fetch.enter(state, table, table.has_column(state.value)) };
            }

            fn update_component_access(state: &SharedState, access: &mut FilteredAccess) {
                for id in state.reads() {
                    assert!(
                        !access.access().has_write(id),
                        "`Shared<{}>` conflicts with a mutable access in the same query.",
                        type_name::<T>(),
                    );
                    access.access_mut().add_read(id);
                }
            }

            fn init_nested_access(
                state: &SharedState,
                system: Option<&str>,
                accesses: &mut FilteredAccessSet,
                _: UnsafeWorldCell,
            ) {
                state.add_nested_access::<T>(system, accesses);
            }

            fn init_state(world: &mut World) -> SharedState {
                SharedState::new::<T>(world)
            }

            /// A lens must not turn another query into this one, which has access to more.
            fn get_state(_: &Components) -> Option<SharedState> {
                None
            }

            fn matches_component_set(
                state: &SharedState,
                has: &impl Fn(ComponentId) -> bool,
            ) -> bool {
                has(state.value) || state.tag_among(has).is_some()
            }
        }

        // SAFETY: it only reads, and is its own read-only form.
        unsafe impl<T: Component> QueryData for $query<T> {
            const IS_READ_ONLY: bool = true;
            const IS_ARCHETYPAL: bool = false;

            type ReadOnly = Self;
            type Item<'w, 's> = $item;

            fn shrink<'long: 'short, 'short, 's>(
                item: Self::Item<'long, 's>,
            ) -> Self::Item<'short, 's> {
                item
            }

            #[inline(always)]
            unsafe fn fetch<'w, 's>(
                state: &'s SharedState,
                fetch: &mut Self::Fetch<'w>,
                entity: Entity,
                row: TableRow,
            ) -> Option<Self::Item<'w, 's>> {
                // SAFETY: Bevy passes a row of the table entered last.
                unsafe { fetch.get(state, entity, row.index()) }
            }

            fn iter_access(state: &SharedState) -> impl Iterator<Item = EcsAccessType<'_>> {
                state
                    .reads()
                    .map(|id| EcsAccessType::Component(EcsAccessLevel::Read(id)))
            }
        }

        // SAFETY: it only reads.
        unsafe impl<T: Component> IterQueryData for $query<T> {}

        // SAFETY: it only reads.
        unsafe impl<T: Component> ReadOnlyQueryData for $query<T> {}

        impl<T: Component> ReleaseStateQueryData for $query<T> {
            fn release_state<'w>(item: Self::Item<'w, '_>) -> Self::Item<'w, 'static> {
                item
            }
        }
    };
}
impl_query_data!(Shared, SharedFetch, &'w T);
impl_query_data!(SharedRef, SharedRefFetch, SharedValue<'w, T>);
