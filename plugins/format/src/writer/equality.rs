//! Tells whether two values would be written alike.
//!
//! A type's own `PartialEq` cannot tell that. It may pass over a field, no NaN equals another, and
//! many types have none.

use bevy_ecs::prelude::*;
use bevy_reflect::{PartialReflect, ReflectRef, serde::TypedReflectSerializer};

use super::References;
use crate::shape::{Fields, Kind, ShapeId, Shapes};

pub(super) type Value<'v> = &'v dyn PartialReflect;

/// A field of a struct, a tuple, an array or an enum's present variant.
#[inline]
pub fn field_at<'v>(value: &ReflectRef<'v>, index: usize) -> Option<Value<'v>> {
    match *value {
        ReflectRef::Struct(value) => value.field_at(index),
        ReflectRef::TupleStruct(value) => value.field(index),
        ReflectRef::Tuple(value) => value.field(index),
        ReflectRef::Array(value) => value.get(index),
        ReflectRef::Enum(value) => value.field_at(index),
        _ => None,
    }
}

/// The items of a list or a set.
pub(super) fn items_of(value: Value<'_>) -> Box<dyn Iterator<Item = Value<'_>> + '_> {
    match value.reflect_ref() {
        ReflectRef::List(list) => Box::new(list.iter()),
        ReflectRef::Set(set) => set.iter(),
        _ => Box::new(core::iter::empty()),
    }
}

pub(super) fn count_entities(value: Value) -> usize {
    match value.reflect_ref() {
        _ if value.try_downcast_ref::<Entity>().is_some() => 1,
        ReflectRef::List(_) | ReflectRef::Set(_) => items_of(value).map(count_entities).sum(),
        ReflectRef::Map(map) => map
            .iter()
            .map(|(key, value)| count_entities(key) + count_entities(value))
            .sum(),
        fields => (0..)
            .map_while(|index| field_at(&fields, index))
            .map(count_entities)
            .sum(),
    }
}

pub(super) struct Equality<'a, 'r> {
    pub(super) shapes: &'a Shapes<'r>,
    /// Without these, whatever cannot be compared counts as the same, and so does any entity.
    pub(super) references: Option<&'a dyn References>,
}

impl Equality<'_, '_> {
    pub(super) fn holds(&self, id: ShapeId, a: Value, b: Value) -> bool {
        let shape = &self.shapes[id];
        if let Some(spelling) = shape.spelling {
            return (spelling.is_same)(a, b);
        }
        match (&shape.kind, a.reflect_ref(), b.reflect_ref()) {
            (Kind::Fields(fields), x, y) => {
                let hidden = |value: Value| Some((fields.hidden?.get)(value.try_as_reflect()?));
                self.holds_for_fields(fields, &x, &y) && hidden(a) == hidden(b)
            }
            (Kind::Entity, ..) => {
                let (a, b) = (a.try_downcast_ref::<Entity>(), b.try_downcast_ref());
                (self.references)
                    .is_none_or(|all| a == b && a.is_some_and(|&it| all.is_inherited_as_it_is(it)))
            }
            (Kind::Enum { variants, .. }, x @ ReflectRef::Enum(a), y @ ReflectRef::Enum(b)) => {
                a.variant_index() == b.variant_index()
                    && self.holds_for_fields(&variants[a.variant_index()].fields, &x, &y)
            }
            (
                &Kind::Items {
                    item,
                    is_ordered: false,
                },
                ReflectRef::Set(a),
                ReflectRef::Set(b),
            ) => {
                a.len() == b.len()
                    && a.iter()
                        .all(|a| b.get(a).is_some_and(|b| self.holds(item, a, b)))
            }
            (&Kind::Items { item, .. }, ..) => {
                let mut others = items_of(b);
                items_of(a).all(|a| others.next().is_some_and(|b| self.holds(item, a, b)))
                    && others.next().is_none()
            }
            (
                &Kind::Map {
                    key,
                    value,
                    is_ordered,
                },
                ReflectRef::Map(a),
                ReflectRef::Map(b),
            ) => {
                let is_in_both =
                    |((a_key, a_value), (b_key, _)): ((Value, Value), (Value, Value))| {
                        self.holds(key, a_key, if is_ordered { b_key } else { a_key })
                            && b.get(a_key)
                                .is_some_and(|b_value| self.holds(value, a_value, b_value))
                    };
                a.len() == b.len() && a.iter().zip(b.iter()).all(is_in_both)
            }
            _ if a.reflect_partial_eq(b) == Some(true) => true,
            (Kind::Opaque, ..) if shape.objection().is_none() => {
                let text = |value| {
                    ron::to_string(&TypedReflectSerializer::new(value, self.shapes.registry))
                };
                matches!((text(a), text(b)), (Ok(a), Ok(b)) if a == b)
            }
            _ => self.references.is_none() && a.reflect_partial_eq(b).is_none(),
        }
    }

    fn holds_for_fields(&self, fields: &Fields, a: &ReflectRef, b: &ReflectRef) -> bool {
        fields.slots.iter().enumerate().all(|(index, slot)| {
            slot.is_derived
                || (field_at(a, index).zip(field_at(b, index)))
                    .is_some_and(|(a, b)| self.holds(slot.shape, a, b))
        })
    }
}
