//! What propagation may read and write, declared so that other systems can run beside it.
#![expect(unsafe_code, reason = "a system parameter that lends whole columns")]

use core::cell::UnsafeCell;

use bevy_ecs::{
    archetype::Archetypes,
    change_detection::Tick,
    component::ComponentId,
    entity::Entities,
    prelude::*,
    query::{FilteredAccess, FilteredAccessSet},
    storage::TableId,
    system::{SystemMeta, SystemParam, SystemParamValidationError},
    world::unsafe_world_cell::UnsafeWorldCell,
};
use bevy_transform::components::{GlobalTransform, Transform};

#[derive(Clone, Copy)]
pub(crate) struct Ids {
    pub(crate) local: ComponentId,
    global: ComponentId,
    child_of: ComponentId,
    children: ComponentId,
}

/// Reads every `Transform`, `ChildOf` and `Children`, and writes every `GlobalTransform`. A query
/// could not do that for the rows that a component in a sparse set disables.
pub(crate) struct TransformTables<'w> {
    world: UnsafeWorldCell<'w>,
    pub(crate) ids: Ids,
}

/// The columns of one table.
pub(crate) struct Columns<'w> {
    pub(crate) entities: &'w [Entity],
    pub(crate) locals: &'w [Transform],
    pub(crate) local_ticks: &'w [Tick],
    pub(crate) child_of: Option<&'w [ChildOf]>,
    pub(crate) children: Option<&'w [Children]>,
    pub(crate) globals: &'w [UnsafeCell<GlobalTransform>],
    pub(crate) global_ticks: &'w [UnsafeCell<Tick>],
}

impl TransformTables<'_> {
    pub(crate) fn entities(&self) -> &Entities {
        self.world.entities()
    }

    pub(crate) fn archetypes(&self) -> &Archetypes {
        self.world.archetypes()
    }

    /// A tick that nothing has been stamped with. The system's own is also that of the commands
    /// which were applied just before it.
    pub(crate) fn new_tick(&self) -> Tick {
        self.world.increment_change_tick()
    }

    /// The children of any entity, with or without transforms.
    pub(crate) fn children(&self, entity: Entity) -> Option<&Children> {
        // SAFETY: `init_access` declares that `Children` is read, whatever else an entity has.
        unsafe { self.world.get_entity(entity).ok()?.get() }
    }

    /// `None` for a table that lacks one of the two transforms.
    pub(crate) fn columns(&self, table: TableId) -> Option<Columns<'_>> {
        /// # Safety
        /// Nothing may write to the cells while they are borrowed.
        unsafe fn read<T>(cells: &[UnsafeCell<T>]) -> &[T] {
            // SAFETY: `UnsafeCell<T>` has the layout of `T`. The rest is the caller's promise.
            unsafe { core::slice::from_raw_parts(cells.as_ptr().cast(), cells.len()) }
        }

        let ids = self.ids;
        // SAFETY: only the four columns that `init_access` declares are reached, and the ids are of
        // their types. No system that writes to the three that are read can run meanwhile.
        unsafe {
            let table = self.world.storages().tables.get(table)?;
            Some(Columns {
                entities: table.entities(),
                locals: read(table.get_data_slice_for(ids.local)?),
                local_ticks: read(table.get_changed_ticks_slice_for(ids.local)?),
                child_of: table.get_data_slice_for(ids.child_of).map(|it| read(it)),
                children: table.get_data_slice_for(ids.children).map(|it| read(it)),
                globals: table.get_data_slice_for(ids.global)?,
                global_ticks: table.get_changed_ticks_slice_for(ids.global)?,
            })
        }
    }
}

// SAFETY: `init_access` declares all that `columns` reaches, and panics on a conflict. The rest is
// the world's metadata, which every system may read.
unsafe impl SystemParam for TransformTables<'_> {
    type State = Ids;
    type Item<'w, 's> = TransformTables<'w>;

    fn init_state(world: &mut World) -> Ids {
        Ids {
            local: world.register_component::<Transform>(),
            global: world.register_component::<GlobalTransform>(),
            child_of: world.register_component::<ChildOf>(),
            children: world.register_component::<Children>(),
        }
    }

    fn init_access(ids: &Ids, _: &mut SystemMeta, declared: &mut FilteredAccessSet, _: &mut World) {
        let mut access = FilteredAccess::matches_everything();
        // Each is optional, so none may narrow the filter.
        for id in [ids.local, ids.child_of, ids.children] {
            access.access_mut().add_read(id);
        }
        access.access_mut().add_write(ids.global);
        assert!(
            declared.get_conflicts_single(&access).is_empty(),
            "another parameter of this system has the transforms"
        );
        declared.add(access);
    }

    unsafe fn get_param<'w>(
        ids: &mut Ids,
        _: &SystemMeta,
        world: UnsafeWorldCell<'w>,
        _: Tick,
    ) -> Result<TransformTables<'w>, SystemParamValidationError> {
        Ok(TransformTables { world, ids: *ids })
    }
}
