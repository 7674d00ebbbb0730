//! The walk through a reflected value that may change what it meets.

use bevy_reflect::{PartialReflect, ReflectMut};

/// Calls `visit` with a value, and goes on into its fields and items if that returns true.
pub fn visit_fields_mut(
    value: &mut dyn PartialReflect,
    visit: &mut dyn FnMut(&mut dyn PartialReflect) -> bool,
) {
    if !visit(value) {
        return;
    }
    match value.reflect_mut() {
        // A changed key belongs in another place, so each is taken out and put back.
        ReflectMut::Set(set) => {
            for mut item in set.drain() {
                visit_fields_mut(&mut *item, visit);
                set.insert_boxed(item);
            }
        }
        ReflectMut::Map(map) => {
            for (mut key, mut item) in map.drain() {
                visit_fields_mut(&mut *key, visit);
                visit_fields_mut(&mut *item, visit);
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
                visit_fields_mut(inner, visit);
            }
        }
    }
}
