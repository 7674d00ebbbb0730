//! Merging a prefab's edit into a value that the instance has written, field by field.

use bevy_reflect::{PartialReflect, ReflectMut, ReflectRef};

fn fields(value: &dyn PartialReflect) -> Vec<&dyn PartialReflect> {
    match value.reflect_ref() {
        ReflectRef::Struct(value) => value.iter_fields().map(|(_, field)| field).collect(),
        ReflectRef::TupleStruct(value) => value.iter_fields().collect(),
        ReflectRef::Enum(value) => value.iter_fields().map(|field| field.value()).collect(),
        _ => Vec::new(),
    }
}

fn field_mut(value: &mut dyn PartialReflect, index: usize) -> Option<&mut dyn PartialReflect> {
    match value.reflect_mut() {
        ReflectMut::Struct(value) => value.field_at_mut(index),
        ReflectMut::TupleStruct(value) => value.field_mut(index),
        ReflectMut::Enum(value) => value.field_at_mut(index),
        _ => None,
    }
}

fn variant(value: &dyn PartialReflect) -> Option<usize> {
    (value.reflect_ref().as_enum().ok()).map(|value| value.variant_index())
}

fn is_equal(a: &dyn PartialReflect, b: &dyn PartialReflect) -> bool {
    a.reflect_partial_eq(b) == Some(true)
}

fn replace(own: &mut dyn PartialReflect, new: &dyn PartialReflect) -> bool {
    let both = own.try_as_reflect_mut().zip(new.reflect_clone().ok());
    both.is_some_and(|(own, new)| own.set(new).is_ok())
}

/// Gives `own` each field that differs between `old` and `new`, unless it has changed that field
/// itself. Returns whether it got any.
///
/// A wrapper of one field, such as `Projection::Perspective(..)`, is looked through. The fields
/// inside are taken whole, since half of a quaternion is of no use.
pub(crate) fn merge_fields(
    own: &mut dyn PartialReflect,
    old: &dyn PartialReflect,
    new: &dyn PartialReflect,
) -> bool {
    if variant(own) != variant(old) {
        return false;
    }
    let (old_fields, new_fields) = (fields(old), fields(new));
    if variant(old) != variant(new) || old_fields.is_empty() {
        // What the instance has written in the old variant means nothing in the new one.
        return (variant(old) != variant(new) || is_equal(own, old))
            && !is_equal(old, new)
            && replace(own, new);
    }
    if let ([old], [new]) = (&old_fields[..], &new_fields[..]) {
        return field_mut(own, 0).is_some_and(|own| merge_fields(own, *old, *new));
    }
    let mut has_changed = false;
    for (index, (old, new)) in old_fields.into_iter().zip(new_fields).enumerate() {
        if let Some(own) = field_mut(own, index)
            && !is_equal(old, new)
            && is_equal(own, old)
        {
            has_changed |= replace(own, new);
        }
    }
    has_changed
}
