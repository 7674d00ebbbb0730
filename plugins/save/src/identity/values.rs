//! Finds and replaces the entities in a value. It goes by reflection, as a save does, so a field
//! needs no `#[entities]`.

use core::any::TypeId;

use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::field_at;
use bevy_lineage_model::internal::Columns;
use bevy_lineage_prefab::internal::saving::has_entity_field;
use bevy_platform::collections::HashMap;
use bevy_reflect::{PartialReflect, ReflectMut, ReflectRef, TypeRegistry};

/// Whether each type that has been met can hold an entity.
#[derive(Default)]
pub(super) struct EntityTypes(HashMap<TypeId, bool>);

impl EntityTypes {
    pub(super) fn contains(&mut self, registry: &TypeRegistry, type_id: TypeId) -> bool {
        *(self.0.entry(type_id)).or_insert_with(|| has_entity_field(registry, type_id))
    }

    pub(super) fn collect(
        &mut self,
        registry: &TypeRegistry,
        value: &dyn PartialReflect,
        found: &mut Vec<Entity>,
    ) {
        if let Some(&entity) = value.try_downcast_ref() {
            return found.push(entity);
        } else if let Some(columns) = value.try_downcast_ref::<Columns>() {
            for value in columns.reflected(registry, |it| self.contains(registry, it)) {
                self.collect(registry, value.as_partial_reflect(), found);
            }
            return;
        }
        // This passes over long arrays, such as the transforms of a swarm.
        let info = value.get_represented_type_info();
        if info.is_some_and(|it| !self.contains(registry, it.type_id())) {
            return;
        }
        let visit = |inner| self.collect(registry, inner, found);
        match value.reflect_ref() {
            ReflectRef::List(list) => list.iter().for_each(visit),
            ReflectRef::Set(set) => set.iter().for_each(visit),
            ReflectRef::Map(map) => map.iter().flat_map(<[_; 2]>::from).for_each(visit),
            fields => (0..).map_while(|it| field_at(&fields, it)).for_each(visit),
        }
    }
}

pub(crate) fn replace_entity(
    registry: &AppTypeRegistry,
    value: &mut dyn PartialReflect,
    old: Entity,
    new: Entity,
) {
    if let Some(entity) = value.try_downcast_mut::<Entity>() {
        if *entity == old {
            *entity = new;
        }
        return;
    } else if let Some(columns) = value.try_downcast_mut::<Columns>() {
        let values = columns.reflected_mut(&registry.read());
        for value in values {
            replace_entity(registry, value.as_partial_reflect_mut(), old, new);
        }
        return;
    }
    match value.reflect_mut() {
        ReflectMut::Set(set) => {
            for mut item in set.drain() {
                replace_entity(registry, &mut *item, old, new);
                set.insert_boxed(item);
            }
        }
        ReflectMut::Map(map) => {
            for (mut key, mut item) in map.drain() {
                replace_entity(registry, &mut *key, old, new);
                replace_entity(registry, &mut *item, old, new);
                map.insert_boxed(key, item);
            }
        }
        mut others => {
            for index in 0.. {
                let inner = match &mut others {
                    ReflectMut::Struct(it) => it.field_at_mut(index),
                    ReflectMut::TupleStruct(it) => it.field_mut(index),
                    ReflectMut::Tuple(it) => it.field_mut(index),
                    ReflectMut::List(it) => it.get_mut(index),
                    ReflectMut::Array(it) => it.get_mut(index),
                    ReflectMut::Enum(it) => it.field_at_mut(index),
                    _ => None,
                };
                let Some(inner) = inner else { break };
                replace_entity(registry, inner, old, new);
            }
        }
    }
}
