//! Markers as components: creating them, and putting them on entities.
#![expect(unsafe_code, reason = "markers are components without a Rust type")]

use core::{alloc::Layout, ptr::NonNull};

use bevy_ecs::{
    archetype::{Archetype, Archetypes},
    component::{ComponentCloneBehavior, ComponentDescriptor, ComponentId, StorageType},
    prelude::*,
    ptr::OwningPtr,
};

pub(crate) fn register(world: &mut World, number: usize) -> ComponentId {
    // SAFETY: a marker holds no data, so it has nothing to drop and is `Send + Sync`.
    let descriptor = unsafe {
        ComponentDescriptor::new_with_layout(
            format!("bevy_lineage::Marker{number}"),
            // Sparse-set storage would split archetypes, but not tables.
            StorageType::Table,
            Layout::new::<()>(),
            None,
            false,
            ComponentCloneBehavior::Ignore,
            None,
        )
    };
    world.register_component_with_descriptor(descriptor)
}

/// The archetypes that have a component.
pub(crate) fn carriers(
    archetypes: &Archetypes,
    id: ComponentId,
) -> impl Iterator<Item = &Archetype> {
    let ids = archetypes.component_index().get(&id).into_iter().flatten();
    ids.map(|(&id, _)| &archetypes[id])
}

pub(crate) fn insert(world: &mut World, entity: Entity, marker: ComponentId) {
    let value = ZeroSized::marker(world, marker);
    // SAFETY: `ZeroSized::marker` checked that the id is of a component of this world that has
    // no data and no Rust type.
    unsafe { world.entity_mut(entity).insert_by_id(marker, value) };
}

/// Takes a marker off an entity, if both are there.
pub fn unmark(world: &mut World, entity: Entity, marker: ComponentId) {
    if let Ok(mut entity) = world.get_entity_mut(entity)
        && entity.contains_id(marker)
    {
        entity.remove_by_id(marker);
    }
}

/// The value of a marker.
pub struct ZeroSized;

impl ZeroSized {
    /// A pointer that is valid to insert as `marker`.
    ///
    /// # Panics
    /// If `marker` has data or a Rust type, which no marker has.
    #[inline]
    pub fn marker(world: &World, marker: ComponentId) -> OwningPtr<'static> {
        let info = world.components().get_info(marker);
        assert!(
            info.is_some_and(
                |info| info.type_id().is_none() && info.layout() == Layout::new::<()>()
            ),
            "{marker:?} is not a marker"
        );
        // SAFETY: a dangling pointer is valid and aligned for a value of size 0 and alignment 1.
        unsafe { OwningPtr::new(NonNull::dangling()) }
    }
}
