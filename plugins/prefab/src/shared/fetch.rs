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

/// Where the rows of the present table get their value.
enum Rows<'w, T> {
    Owned,
    /// All inherit from one prefab.
    Uniform(Option<SharedValue<'w, T>>),
    Mixed(Bases<'w>),
}

/// Each row's base.
#[derive(Clone, Copy)]
enum Bases<'w> {
    IsA(&'w [UnsafeCell<IsA>]),
    Blend(&'w [UnsafeCell<Blend>]),
    /// The rows are variants, which know what they inherit.
    Themselves(&'w [Entity]),
}

impl Bases<'_> {
    /// # Safety
    /// Nothing may be writing to the column.
    #[inline]
    unsafe fn get(self, row: usize) -> Entity {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::IsA(column) => (*column[row].get()).0,
                Self::Blend(column) => (*column[row].get()).0,
                Self::Themselves(entities) => entities[row],
            }
        }
    }
}

/// The fetch of [`Shared`] and [`SharedRef`].
pub struct SharedFetch<'w, T> {
    world: UnsafeWorldCell<'w>,
    last_run: Tick,
    this_run: Tick,
    rows: Rows<'w, T>,
    /// The value of row 0 if every row's can be reached from it, or else null.
    first: *const T,
    /// 1 for a column, and 0 for one value that all rows share.
    stride: usize,
    tag_ticks: &'w [UnsafeCell<Tick>],
    /// Neighbouring rows of a mixed table tend to have one base.
    last: Option<(Entity, Option<SharedValue<'w, T>>)>,
}

impl<T> Clone for Rows<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Rows<'_, T> {}

impl<T> Clone for SharedFetch<'_, T> {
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

impl<'w, T: Component> SharedFetch<'w, T> {
    fn new(world: UnsafeWorldCell<'w>, last_run: Tick, this_run: Tick) -> Self {
        Self {
            world,
            last_run,
            this_run,
            rows: Rows::Uniform(None),
            first: core::ptr::null(),
            stride: 0,
            tag_ticks: &[],
            last: None,
        }
    }

    /// # Safety
    /// The table must be of this world, and the caller must have all the access that the query declares.
    #[inline]
    unsafe fn enter(&mut self, state: &SharedState, table: &'w Table, owns: bool) {
        (self.first, self.stride) = (core::ptr::null(), 0);
        if owns {
            self.rows = Rows::Owned;
            // SAFETY: `state.value` is the id of `T`.
            if let Some(column) = unsafe { table.get_data_slice_for::<T>(state.value) } {
                (self.first, self.stride) = (column.as_ptr().cast(), 1);
            }
            return;
        }
        let tag = state.tag_among(|id| table.has_column(id));
        self.tag_ticks = tag
            .and_then(|tag| table.get_changed_ticks_slice_for(tag))
            .unwrap_or_default();
        // SAFETY: the caller's promise.
        self.rows =
            unsafe { inheriting_rows(self.world, state, table, (self.last_run, self.this_run)) };
        if let Rows::Uniform(Some(shared)) = self.rows {
            self.first = shared.value;
        }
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
        let ticks = (self.last_run, self.this_run);
        match self.rows {
            // SAFETY: the query reads `T` on the entities that it matches.
            Rows::Owned => unsafe { owned(self.world, entity, ticks) },
            Rows::Uniform(shared) => shared,
            Rows::Mixed(bases) => {
                // SAFETY: the query reads those columns.
                let base = unsafe { bases.get(row) };
                if self.last.is_none_or(|(last, _)| last != base) {
                    // SAFETY: the query has declared its nested access.
                    self.last = Some((base, unsafe { inherited(self.world, state, base, ticks) }));
                }
                self.last?.1
            }
        }
    }
}

/// # Safety
/// As for [`SharedFetch::enter`].
unsafe fn inheriting_rows<'w, T: Component>(
    world: UnsafeWorldCell<'w>,
    state: &SharedState,
    table: &'w Table,
    ticks: (Tick, Tick),
) -> Rows<'w, T> {
    if table.has_column(state.prefab) {
        return Rows::Mixed(Bases::Themselves(table.entities()));
    }
    // SAFETY: the ids are those of the types.
    let (blends, links) = unsafe {
        (
            table.get_data_slice_for(state.blend),
            table.get_data_slice_for(state.is_a),
        )
    };
    let Some(bases) = blends
        .map(Bases::Blend)
        .or(links.map(Bases::IsA))
        .filter(|_| !table.is_empty())
    else {
        return Rows::Uniform(None);
    };
    // SAFETY: the query reads the column and the resource.
    let (first, markers) = unsafe { (bases.get(0), world.get_resource::<Markers>()) };
    // Only instances of one base carry that base's marker.
    match markers.and_then(|markers| markers.get(GroupKey::Base(first))) {
        Some(marker) if table.has_column(marker) => {
            // SAFETY: the caller's promise.
            Rows::Uniform(unsafe { inherited(world, state, first, ticks) })
        }
        _ => Rows::Mixed(bases),
    }
}

macro_rules! impl_world_query {
    ($query:ident) => {
        // SAFETY: `update_component_access` declares every read of the matched entities, and
        // `init_nested_access` every read of others. Nothing is written.
        unsafe impl<T: Component> WorldQuery for $query<T> {
            type Fetch<'w> = SharedFetch<'w, T>;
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
                SharedFetch::new(world, last_run, this_run)
            }

            #[inline]
            unsafe fn set_archetype<'w>(
                fetch: &mut Self::Fetch<'w>,
                state: &SharedState,
                archetype: &'w Archetype,
                table: &'w Table,
            ) {
                // SAFETY: Bevy passes a matched table of the query's world.
                unsafe { fetch.enter(state, table, archetype.contains(state.value)) };
            }

            #[inline]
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
impl_world_query!(Shared);
impl_world_query!(SharedRef);

fn read_accesses<'a>(state: &SharedState) -> impl Iterator<Item = EcsAccessType<'a>> + use<'a> {
    state
        .reads()
        .map(|id| EcsAccessType::Component(EcsAccessLevel::Read(id)))
}

// SAFETY: it only reads, and is its own read-only form.
unsafe impl<T: Component> QueryData for Shared<T> {
    const IS_READ_ONLY: bool = true;
    const IS_ARCHETYPAL: bool = false;

    type ReadOnly = Self;
    type Item<'w, 's> = &'w T;

    fn shrink<'long: 'short, 'short, 's>(item: Self::Item<'long, 's>) -> Self::Item<'short, 's> {
        item
    }

    #[inline(always)]
    unsafe fn fetch<'w, 's>(
        state: &'s SharedState,
        fetch: &mut Self::Fetch<'w>,
        entity: Entity,
        row: TableRow,
    ) -> Option<Self::Item<'w, 's>> {
        // SAFETY: Bevy passes a row of the table entered last. `first` is that table's column with
        // a stride of 1, or a single value with a stride of 0.
        unsafe {
            if !fetch.first.is_null() {
                return Some(&*fetch.first.add(row.index() * fetch.stride));
            }
            fetch
                .get(state, entity, row.index())
                .map(SharedValue::into_inner)
        }
    }

    fn iter_access(state: &SharedState) -> impl Iterator<Item = EcsAccessType<'_>> {
        read_accesses(state)
    }
}

// SAFETY: it only reads, and is its own read-only form.
unsafe impl<T: Component> QueryData for SharedRef<T> {
    const IS_READ_ONLY: bool = true;
    const IS_ARCHETYPAL: bool = false;

    type ReadOnly = Self;
    type Item<'w, 's> = SharedValue<'w, T>;

    fn shrink<'long: 'short, 'short, 's>(item: Self::Item<'long, 's>) -> Self::Item<'short, 's> {
        item
    }

    #[inline]
    unsafe fn fetch<'w, 's>(
        state: &'s SharedState,
        fetch: &mut Self::Fetch<'w>,
        entity: Entity,
        row: TableRow,
    ) -> Option<Self::Item<'w, 's>> {
        // SAFETY: Bevy passes a row of the table entered last.
        let mut shared = unsafe { fetch.get(state, entity, row.index()) }?;
        if let Some(tick) = fetch.tag_ticks.get(row.index()).filter(|_| !shared.owned) {
            // SAFETY: the query reads the tag.
            shared.changed |= unsafe { *tick.get() }.is_newer_than(fetch.last_run, fetch.this_run);
        }
        Some(shared)
    }

    fn iter_access(state: &SharedState) -> impl Iterator<Item = EcsAccessType<'_>> {
        read_accesses(state)
    }
}
