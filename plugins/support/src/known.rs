//! Component ids that are remembered, for the code that every spawned entity passes through.
//!
//! Bevy finds a type's id in a hash table, which is half of what `World::get` costs.
#![expect(unsafe_code, reason = "Bevy reads by id through untyped pointers")]

use core::{
    marker::PhantomData,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use bevy_ecs::{archetype::Archetype, component::ComponentId, prelude::*, storage::SparseSetIndex};

/// The id of `T` in the world that was asked last. Keep it in a `static`.
pub struct Known<T> {
    /// The index of the world in the upper half, and that of the component in the lower.
    ids: AtomicU64,
    component: PhantomData<fn() -> T>,
}

impl<T: Component> Known<T> {
    /// Knows no world yet.
    #[expect(clippy::new_without_default, reason = "a `static` needs a `const fn`")]
    pub const fn new() -> Self {
        Self {
            ids: AtomicU64::new(u64::MAX),
            component: PhantomData,
        }
    }

    /// As `World::component_id`.
    #[inline]
    pub fn id(&self, world: &World) -> Option<ComponentId> {
        let ids = self.ids.load(Relaxed);
        if ids >> 32 == world.id().sparse_set_index() as u64 && ids != u64::MAX {
            return Some(ComponentId::new(ids as u32 as usize));
        }
        self.learn(world)
    }

    #[cold]
    fn learn(&self, world: &World) -> Option<ComponentId> {
        let id = world.components().valid_component_id::<T>()?;
        let halves = [world.id().sparse_set_index(), id.index()].map(u32::try_from);
        if let [Ok(upper), Ok(lower)] = halves {
            (self.ids).store(u64::from(upper) << 32 | u64::from(lower), Relaxed);
        }
        Some(id)
    }

    /// Whether the entities of an archetype have a `T`.
    #[inline]
    pub fn is_in(&self, world: &World, archetype: &Archetype) -> bool {
        self.id(world).is_some_and(|id| archetype.contains(id))
    }

    /// Whether an entity exists and has a `T`.
    #[inline]
    pub fn is_on(&self, world: &World, entity: Entity) -> bool {
        (world.entities().get_spawned(entity))
            .is_ok_and(|at| self.is_in(world, &world.archetypes()[at.archetype_id]))
    }

    /// As `World::get`, for a component that is stored in tables.
    #[inline]
    pub fn get<'w>(&self, world: &'w World, entity: Entity) -> Option<&'w T> {
        const {
            assert!(matches!(
                T::STORAGE_TYPE,
                bevy_ecs::component::StorageType::Table
            ))
        };
        let (id, at) = (self.id(world)?, world.entities().get_spawned(entity).ok()?);
        let table = world.storages().tables.get(at.table_id)?;
        // SAFETY: the row is the entity's, and so in the table. No two worlds have the same id, so
        // the column is that of `T`. Nothing writes to it while the world is borrowed.
        unsafe { Some(table.get_component(id, at.table_row)?.deref()) }
    }
}

impl<R: Resource> Known<R> {
    /// As `World::get_resource`.
    #[inline]
    pub fn resource<'w>(&self, world: &'w World) -> Option<&'w R> {
        // SAFETY: no two worlds have the same id, so the resource is an `R`.
        Some(unsafe { world.get_resource_by_id(self.id(world)?)?.deref() })
    }
}
