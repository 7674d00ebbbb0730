//! Finds and replaces the entities in a value. It goes by reflection, as a save does, so a field
//! needs no `#[entities]`.

use core::any::TypeId;

use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::field_at;
use bevy_lineage_model::internal::Columns;
use bevy_lineage_prefab::internal::saving::has_entity_field;
use bevy_lineage_support::internal::visit_fields_mut;
use bevy_platform::collections::HashMap;
use bevy_reflect::{PartialReflect, ReflectRef, TypeRegistry};

/// Whether each type that has been met can hold an entity.
#[derive(Default)]
pub(super) struct EntityTypes(HashMap<TypeId, bool>);

impl EntityTypes {
    pub(super) fn contains(&mut self, registry: &TypeRegistry, type_id: TypeId) -> bool {
        *(self.0.entry(type_id)).or_insert_with(|| has_entity_field(registry, type_id))
    }

    /// This lets a walk pass over long arrays, such as the transforms of a swarm.
    fn may_be_in(&mut self, registry: &TypeRegistry, value: &dyn PartialReflect) -> bool {
        let info = value.get_represented_type_info();
        info.is_none_or(|it| self.contains(registry, it.type_id()))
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
        if !self.may_be_in(registry, value) {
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

    fn replace(
        &mut self,
        registry: &TypeRegistry,
        value: &mut dyn PartialReflect,
        [old, new]: [Entity; 2],
    ) {
        visit_fields_mut(value, &mut |field| {
            if let Some(entity) = field.try_downcast_mut::<Entity>().filter(|it| **it == old) {
                *entity = new;
            } else if let Some(columns) = field.try_downcast_mut::<Columns>() {
                for value in columns.reflected_mut(registry, |it| self.contains(registry, it)) {
                    self.replace(registry, value.as_partial_reflect_mut(), [old, new]);
                }
            }
            self.may_be_in(registry, field)
        });
    }
}

pub(crate) fn replace_entity(
    registry: &AppTypeRegistry,
    value: &mut dyn PartialReflect,
    old: Entity,
    new: Entity,
) {
    EntityTypes::default().replace(&registry.read(), value, [old, new]);
}
