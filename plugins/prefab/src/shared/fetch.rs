//! [`Shared`] and [`SharedRef`] as query data.
#![expect(unsafe_code, reason = "query data is an unsafe trait")]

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
    resource::IS_RESOURCE,
    storage::{Table, TableRow},
    world::unsafe_world_cell::UnsafeWorldCell,
};
use bevy_lineage_groups::{
    Markers,
    internal::{GroupKey, MarkerPool},
};

use super::{Shared, SharedRef, SharedValue};
use crate::{
    Instanced, IsA, OptOut, Prefab,
    components::{Blend, Inherits},
    policy::{Policy, is_look},
    registry::Prefabs,
};

/// The components that the query looks at.
pub struct SharedState {
    value: ComponentId,
    tag: ComponentId,
    /// `Instanced`, if it makes an entity inherit this component.
    instanced: Option<ComponentId>,
    opt_out: ComponentId,
    is_a: ComponentId,
    blend: ComponentId,
    prefab: ComponentId,
    resources: [ComponentId; 2],
}

impl SharedState {
    fn new<T: Component>(world: &mut World) -> Self {
        let value = world.register_component::<T>();
        Self {
            value,
            tag: world.register_component::<Inherits<T>>(),
            instanced: is_look(world, value).then(|| world.register_component::<Instanced>()),
            opt_out: world.register_component::<OptOut<T>>(),
            is_a: world.register_component::<IsA>(),
            blend: world.register_component::<Blend>(),
            prefab: world.register_component::<Prefab>(),
            resources: [
                world.register_component::<Prefabs>(),
                world.register_component::<Markers>(),
            ],
        }
    }

    /// What is read on the queried entity.
    fn reads(&self) -> impl Iterator<Item = ComponentId> + use<> {
        [self.value, self.tag, self.is_a, self.blend]
            .into_iter()
            .chain(self.instanced)
    }

    /// The tag through which an entity with these components inherits.
    fn tag_among(&self, has: impl Fn(ComponentId) -> bool) -> Option<ComponentId> {
        let tag = core::iter::once(self.tag)
            .chain(self.instanced)
            .find(|&tag| has(tag));
        tag.filter(|_| !has(self.opt_out))
    }

    /// Declares what is read on other entities: the value on prefabs, and two resources.
    fn add_nested_access<T>(&self, system: Option<&str>, accesses: &mut FilteredAccessSet) {
        let [prefabs, markers] = self.resources;
        for (id, holder) in [
            (self.value, self.prefab),
            (prefabs, IS_RESOURCE),
            (markers, IS_RESOURCE),
        ] {
            let mut access = FilteredAccess::default();
            access.add_read(id);
            access.and_with(holder);
            assert!(
                accesses.get_conflicts_single(&access).is_empty(),
                "error[B0001]: `Shared<{}>` in {} reads prefabs and resources that an earlier \
                 parameter writes. Put both into a `ParamSet`, or narrow the other with `Without`.",
                type_name::<T>(),
                system.unwrap_or("a query"),
            );
            accesses.add(access);
        }
    }
}

/// Where the rows of a table get the value that they inherit.
#[derive(Clone, Copy)]
enum Inherited<'w> {
    Nothing,
    /// All from this base.
    Uniform(Entity),
    /// Each from its own.
    Mixed(&'w [Entity]),
}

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

/// The value that instances of `base` share.
///
/// # Safety
/// The caller must have the access that [`SharedState::add_nested_access`] declares.
#[inline(never)]
unsafe fn inherited<'w, T: Component>(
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
unsafe fn owned<T: Component>(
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
unsafe fn value_of<'w, T: Component>(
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
unsafe fn value_of_row<'w, T: Component>(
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
/// The table must be of this world, and the caller must have all the access that the query declares.
#[inline(never)]
unsafe fn find_bases<'w>(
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
    // SAFETY: the resource is declared.
    let markers = unsafe { world.get_resource::<Markers>() };
    // Only instances of one base carry that base's marker.
    match markers.and_then(|markers| markers.get(GroupKey::Base(first))) {
        Some(marker) if table.has_column(marker) => Inherited::Uniform(first),
        _ => Inherited::Mixed(bases),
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
