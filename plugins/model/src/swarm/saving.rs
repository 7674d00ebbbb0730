//! What lets a save read and make swarms whose types it does not know.

use alloc::sync::Arc;
use core::any::{Any, TypeId};

use bevy_ecs::{
    entity::{EntityMapper, MapEntities},
    prelude::*,
};
use bevy_lineage_support::internal::visit_fields_mut;
use bevy_reflect::{
    FromReflect, FromType, PartialReflect, Reflect, ReflectFromReflect, Reflectable, TypeInfo,
    TypeRegistry,
    serde::{DeserializeWithRegistry, SerializeWithRegistry},
};
use bevy_transform::components::Transform;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{Columns, DataMapper, Swarm, SwarmRef};
use crate::pose::Playback;

/// Lets a component be saved with the members of a [`Swarm`]. Add
/// `#[reflect(Component, MemberComponent)]`.
#[derive(Clone)]
pub struct ReflectMemberComponent {
    set: fn(&mut Columns, (usize, usize), Box<dyn Any>),
    reflect: fn(&dyn Any) -> Option<&dyn Reflect>,
    pub(super) reflect_mut: fn(&mut dyn Any) -> Option<&mut dyn Reflect>,
}

impl ReflectMemberComponent {
    #[doc(hidden)]
    pub fn reflect<'a>(&self, value: &'a dyn Any) -> Option<&'a dyn Reflect> {
        (self.reflect)(value)
    }
}

impl<C: Component + Clone + Reflect> FromType<C> for ReflectMemberComponent {
    fn from_type() -> Self {
        Self {
            set: |columns, (index, members), value| {
                columns.get_or_add::<C>(members)[index] = value.downcast().ok().map(|value| *value);
            },
            reflect: |value| Some(value.downcast_ref::<C>()?),
            reflect_mut: |value| Some(value.downcast_mut::<C>()?),
        }
    }
}

/// For a type that has state which reflection does not see: the value to save in its place. The
/// entity is the one that has it, and `None` for the member of a swarm.
#[derive(Clone)]
pub struct ReflectSavedAs(pub fn(&World, Option<Entity>, &dyn Reflect) -> Option<Box<dyn Reflect>>);

/// A member's transform, its data, and its components.
type Member = (
    Transform,
    Box<dyn Reflect>,
    Vec<(ReflectMemberComponent, Box<dyn Reflect>)>,
);

/// The type data of each registered `Swarm<T>`.
#[derive(Clone)]
pub struct ReflectSwarm {
    /// The type `T`.
    pub data_type: &'static TypeInfo,
    /// Makes a `T`, which the registry cannot do for a tuple.
    pub data_from_reflect: ReflectFromReflect,
    /// An entity's swarm of this type.
    pub read: fn(EntityRef<'_>) -> Option<SwarmRef<'_>>,
    /// The data of one of its members.
    pub data: fn(EntityRef<'_>, usize) -> Option<&dyn Reflect>,
    /// Gives an entity a swarm of a prefab, without members.
    pub insert: fn(&mut EntityWorldMut, Entity),
    /// Adds a member to that.
    pub push: fn(&mut EntityWorldMut, Member) -> Option<()>,
}

impl<T: FromReflect + Reflectable> FromType<Swarm<T>> for ReflectSwarm {
    fn from_type() -> Self {
        Self {
            data_type: T::type_info(),
            data_from_reflect: FromType::<T>::from_type(),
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

/// 0.1 has saved only the prefab, so any other field may be missing.
impl<T: FromReflect + Reflectable> FromReflect for Swarm<T> {
    fn from_reflect(value: &dyn PartialReflect) -> Option<Self> {
        let mut swarm = Self {
            map_data: data_mapper(&None),
            ..Self::default()
        };
        swarm.try_apply(value).ok().map(|()| swarm)
    }
}

impl<T: Send + Sync + 'static> MapEntities for Swarm<T> {
    fn map_entities<M: EntityMapper>(&mut self, mapper: &mut M) {
        self.prefab = mapper.get_mapped(self.prefab);
        self.columns.map_entities(mapper);
        if let Some(map) = self.map_data {
            self.data.iter_mut().for_each(|data| map(data, mapper));
        }
    }
}

/// What a swarm that reflection has made or cloned has in place of its original's.
pub(super) fn data_mapper<T: PartialReflect>(_: &DataMapper<T>) -> DataMapper<T> {
    Some(|data, mapper| {
        visit_fields_mut(data, &mut |field| {
            if let Some(entity) = field.try_downcast_mut::<Entity>() {
                *entity = mapper.get_mapped(*entity);
            }
            true
        });
    })
}

/// Type data of [`Columns`]: turns a member's component into text and back. Bevy does not pass its
/// way of saving handles on to a type that serializes itself, so the plugin for saves lends one.
#[derive(Clone)]
pub struct MemberText {
    /// The text names the type too.
    pub write: fn(&dyn Reflect, &TypeRegistry) -> Result<String, String>,
    /// The counterpart of `write`.
    pub read: Arc<dyn Fn(&str, &TypeRegistry) -> Result<Box<dyn Reflect>, String> + Send + Sync>,
}

pub(crate) fn member_text(registry: &TypeRegistry) -> Result<&MemberText, String> {
    let missing = || {
        "Only `SavePlugin` can save overrides, and the components of a swarm's members. Add it."
            .to_owned()
    };
    registry
        .get_type_data(TypeId::of::<Columns>())
        .ok_or_else(missing)
}

/// The number of members, and each component with the index of its member. As with those of an
/// entity, Bevy's world serialization passes over the ones that are not registered.
impl SerializeWithRegistry for Columns {
    fn serialize<S: Serializer>(
        &self,
        serializer: S,
        registry: &TypeRegistry,
    ) -> Result<S::Ok, S::Error> {
        let mut texts = Vec::new();
        for index in 0..self.len() {
            for (value, _) in self
                .of_member(index)
                .filter(|(value, _)| !value.is::<Playback>())
            {
                let kind = registry.get_type_data::<ReflectMemberComponent>(value.type_id());
                if let Some(value) = kind.and_then(|it| it.reflect(value)) {
                    let text = member_text(registry).and_then(|it| (it.write)(value, registry));
                    texts.push((index, text.map_err(ser::Error::custom)?));
                }
            }
        }
        (self.len(), texts).serialize(serializer)
    }
}

impl<'de> DeserializeWithRegistry<'de> for Columns {
    fn deserialize<D: Deserializer<'de>>(
        deserializer: D,
        registry: &TypeRegistry,
    ) -> Result<Self, D::Error> {
        /// A damaged number must not ask for all memory.
        const MOST_MEMBERS: usize = 1 << 26;
        let (members, texts) = <(usize, Vec<(usize, String)>)>::deserialize(deserializer)?;
        let mut columns = Self::default();
        for (index, text) in texts {
            let value = member_text(registry)
                .and_then(|it| (it.read)(&text, registry))
                .map_err(de::Error::custom)?;
            let kind = registry.get_type_data::<ReflectMemberComponent>(value.as_any().type_id());
            let kind =
                (kind.filter(|_| index < members && members <= MOST_MEMBERS)).ok_or_else(|| {
                    de::Error::custom(format!("no member of a swarm can have {text}"))
                })?;
            (kind.set)(&mut columns, (index, members), value.into_any());
        }
        Ok(columns)
    }
}
