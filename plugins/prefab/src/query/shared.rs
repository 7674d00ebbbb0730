//! Reading components that an entity owns or inherits.

mod fetch;
mod state;

use core::{marker::PhantomData, ops::Deref};

use bevy_ecs::prelude::*;

use bevy_lineage_support::internal::Stowed;

use crate::copy::read;
use crate::{
    components::Prefab,
    graph::{base_of, node, sees},
};

/// Query data that yields `&T`, whether the entity owns it or inherits it from a prefab.
///
/// It skips entities that have neither. The prefab is looked up once per table.
///
/// It reads `T` on prefabs too, so a system cannot also have `&mut T` on those.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use bevy_lineage_prefab::Shared;
/// # #[derive(Component)] struct Health(u32);
/// # #[derive(Component)] struct Regeneration(u32);
/// fn regenerate(mut units: Query<(&mut Health, Shared<Regeneration>)>) {
///     for (mut health, regeneration) in &mut units {
///         health.0 += regeneration.0;
///     }
/// }
/// ```
pub struct Shared<T: Component>(PhantomData<T>);

/// Like [`Shared`], but it yields a [`SharedValue`], which has the value's source and change
/// detection.
pub struct SharedRef<T: Component>(PhantomData<T>);

/// A component as one entity sees it. It is what [`SharedRef`] yields.
#[derive(Debug)]
pub struct SharedValue<'w, T> {
    value: &'w T,
    source: Entity,
    owned: bool,
    changed: bool,
}

impl<'w, T> SharedValue<'w, T> {
    /// The entity that holds the value: the queried one, or a prefab.
    pub fn source(&self) -> Entity {
        self.source
    }

    /// Whether the queried entity holds the value itself.
    pub fn is_owned(&self) -> bool {
        self.owned
    }

    /// Whether the entity sees another value than when the system last ran: through an edit of the
    /// source, an override, a revert or a re-base, or because the entity is new.
    pub fn is_changed(&self) -> bool {
        self.changed
    }

    /// The value, for as long as the query is borrowed.
    pub fn into_inner(self) -> &'w T {
        self.value
    }
}

impl<T> Deref for SharedValue<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value
    }
}

impl<T> Clone for SharedValue<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for SharedValue<'_, T> {}

pub(crate) fn get_shared<T: Component>(world: &World, entity: Entity) -> Option<&T> {
    let (id, own) = (world.component_id::<T>()?, world.get::<T>(entity));
    if world.get::<Prefab>(entity).is_none() {
        return own.or_else(|| {
            let value = node(world, base_of(world, entity)?)?.value(id)?;
            if sees(world, entity, value) {
                world.get(value.author)
            } else {
                None
            }
        });
    }
    // A variant's copy can be a frame behind its base.
    if let Some(node) = node(world, entity)
        && let Some(value) = node.value(id)
        && (node.holds(world, entity, id) || sees(world, entity, value))
    {
        return world.get(value.author).or(own);
    }
    own.or_else(|| {
        read(
            world,
            node(world, entity)?
                .value(Stowed::id_for(world, id).and(Some(id))?)?
                .author,
            id,
        )
    })
}
