//! What lets a save read and make swarms whose types it does not know.

use core::any::{Any, TypeId};

use bevy_ecs::prelude::*;
use bevy_reflect::{FromType, Reflect};
use bevy_transform::components::Transform;

use super::{Columns, Swarm, SwarmRef};

/// Lets a component be saved with the members of a [`Swarm`]. Add
/// `#[reflect(Component, MemberComponent)]`.
#[derive(Clone)]
pub struct ReflectMemberComponent {
    set: fn(&mut Columns, (usize, usize), Box<dyn Any>),
}

impl<C: Component + Clone> FromType<C> for ReflectMemberComponent {
    fn from_type() -> Self {
        Self {
            set: |columns, (index, members), value| {
                columns.get_or_add::<C>(members)[index] = value.downcast().ok().map(|value| *value);
            },
        }
    }
}

/// For a type that has state which reflection does not see: the value to save in its place.
#[derive(Clone)]
pub struct ReflectSavedAs(pub fn(&World, &dyn Reflect) -> Option<Box<dyn Reflect>>);

/// A member's transform, its data, and its components.
type Member = (
    Transform,
    Box<dyn Reflect>,
    Vec<(ReflectMemberComponent, Box<dyn Reflect>)>,
);

/// The type data of each registered `Swarm<T>`.
#[derive(Clone)]
pub struct ReflectSwarm {
    /// That of `T`.
    pub data_type: TypeId,
    /// An entity's swarm of this type.
    pub read: fn(EntityRef<'_>) -> Option<SwarmRef<'_>>,
    /// The data of one of its members.
    pub data: fn(EntityRef<'_>, usize) -> Option<&dyn Any>,
    /// Gives an entity a swarm of a prefab, without members.
    pub insert: fn(&mut EntityWorldMut, Entity),
    /// Adds a member to that.
    pub push: fn(&mut EntityWorldMut, Member) -> Option<()>,
}

impl<T: Send + Sync + 'static> FromType<Swarm<T>> for ReflectSwarm {
    fn from_type() -> Self {
        Self {
            data_type: TypeId::of::<T>(),
            read: |entity| Some(SwarmRef::of(entity.get_ref::<Swarm<T>>()?)),
            data: |entity, index| Some(entity.get::<Swarm<T>>()?.data.get(index)?),
            insert: |entity, prefab| _ = entity.insert(Swarm::<T>::new(prefab)),
            push: |entity, (transform, data, components)| {
                let swarm = entity.get_mut::<Swarm<T>>()?.into_inner();
                swarm.push(transform, *data.into_any().downcast().ok()?);
                let place = (swarm.len() - 1, swarm.len());
                for (kind, value) in components {
                    (kind.set)(&mut swarm.columns, place, value.into_any());
                }
                Some(())
            },
        }
    }
}
