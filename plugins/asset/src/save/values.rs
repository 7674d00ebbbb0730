//! Writing a reflected value, or the fields in which it differs from another.

use core::ops::Range;

use bevy_asset::{Assets, ReflectAsset, ReflectHandle, UntypedHandle};
use bevy_ecs::prelude::*;
use bevy_math::{Quat, Vec3};
use bevy_mesh::Mesh;
use bevy_reflect::{
    PartialReflect, ReflectDeserialize, ReflectRef, ReflectSerialize, TypeRegistration,
    enums::VariantType, serde::TypedReflectSerializer, std_traits::ReflectDefault,
};

use super::{Refusal, Writer, quote};
use crate::{compat::VECTOR_MODULE, format::write_mesh};

type Value<'v> = &'v dyn PartialReflect;

fn join(items: impl IntoIterator<Item = Result<String, Refusal>>) -> Result<String, Refusal> {
    Ok(items.into_iter().collect::<Result<Vec<_>, _>>()?.join(", "))
}

/// Sets and maps have no order of their own.
fn join_sorted(
    items: impl IntoIterator<Item = Result<String, Refusal>>,
) -> Result<String, Refusal> {
    let mut items = items.into_iter().collect::<Result<Vec<_>, _>>()?;
    items.sort_unstable();
    Ok(items.join(", "))
}

/// Vectors and quaternions are written whole, and without the names of their fields.
fn is_vector(value: Value) -> bool {
    value.reflect_type_path().starts_with(VECTOR_MODULE)
}

/// The parentheses of a wrapper, which may stand for those of a struct inside it.
fn wrap(inner: Value, text: String) -> String {
    let has_named_fields =
        matches!(inner.reflect_ref(), ReflectRef::Struct(_)) && !is_vector(inner);
    if has_named_fields && text.starts_with('(') && text != "()" {
        text
    } else {
        format!("({text})")
    }
}

impl<'a> Writer<'a> {
    /// What has to be stated over `start` to get `value`. `None` if nothing does.
    pub(super) fn write_changes(
        &mut self,
        value: Value,
        start: Option<Value>,
    ) -> Result<Option<String>, Refusal> {
        let Some(start) = start else {
            return self.write_value(value).map(Some);
        };
        if value.reflect_partial_eq(start) == Some(true) {
            return Ok(None);
        }
        match (value.reflect_ref(), start.reflect_ref()) {
            (ReflectRef::Struct(new), ReflectRef::Struct(old)) if !is_vector(value) => {
                let mut changed = Vec::new();
                for (name, field) in new.iter_fields() {
                    match self.write_changes(field, old.field(name)) {
                        Ok(text) => changed.extend(text.map(|text| format!("{name}: {text}"))),
                        Err(reason) => return Err(format!("at `{name}`, {reason}")),
                    }
                }
                Ok((!changed.is_empty()).then(|| format!("({})", changed.join(", "))))
            }
            (ReflectRef::TupleStruct(new), ReflectRef::TupleStruct(old))
                if new.field_len() == 1 =>
            {
                let inner = new.iter_fields().next().unwrap_or(value);
                Ok(self
                    .write_changes(inner, old.field(0))?
                    .map(|text| wrap(inner, text)))
            }
            // Not every type can tell whether two of its values are equal.
            _ if value.reflect_partial_eq(start).is_none() => {
                let text = self.write_value(value)?;
                Ok((self.write_value(start).ok().as_ref() != Some(&text)).then_some(text))
            }
            _ => self.write_value(value).map(Some),
        }
    }

    /// The parentheses behind the name of a component or an asset.
    pub(super) fn as_arguments(
        &mut self,
        value: Value,
        changes: Option<String>,
    ) -> Result<String, Refusal> {
        Ok(match (value.reflect_ref(), changes) {
            (ReflectRef::Struct(_), None) => "()".to_owned(),
            (ReflectRef::TupleStruct(_), None) => {
                self.write_value(value).unwrap_or("()".to_owned())
            }
            (ReflectRef::Struct(_) | ReflectRef::TupleStruct(_), Some(text)) => text,
            (_, Some(text)) => format!("({text})"),
            (_, None) => format!("({})", self.write_value(value)?),
        })
    }

    pub(super) fn write_value(&mut self, value: Value) -> Result<String, Refusal> {
        // Most of a large level is these, and reflection takes several times as long.
        if let Some(Vec3 { x, y, z }) = value.try_downcast_ref() {
            return Ok(format!("({x:?}, {y:?}, {z:?})"));
        } else if let Some([x, y, z, w]) = value.try_downcast_ref::<Quat>().map(|it| it.to_array())
        {
            return Ok(format!("({x:?}, {y:?}, {z:?}, {w:?})"));
        }
        let type_ =
            (value.get_represented_type_info()).and_then(|info| self.registry.get(info.type_id()));
        let type_ = type_.ok_or_else(|| {
            format!(
                "`{}` is not registered. Register it with `register_type`.",
                value.reflect_type_path()
            )
        })?;
        if let Some(&entity) = value.try_downcast_ref::<Entity>() {
            return self.write_entity(entity);
        } else if let Some(Range::<f32> { start, end }) = value.try_downcast_ref() {
            return Ok(format!("({start:?}, {end:?})"));
        } else if let Some(char) = value.try_downcast_ref::<char>() {
            // `ron` would write a line end as it is.
            return Ok(format!("{char:?}"));
        } else if let Some(name) = value.try_downcast_ref::<Name>() {
            return Ok(quote(name));
        } else if let Some(handle) = (type_.data::<ReflectHandle>().zip(value.try_as_reflect()))
            .and_then(|(handle_type, value)| handle_type.downcast_handle_untyped(value.as_any()))
        {
            return self.write_handle(&handle);
        }
        self.write_by_kind(value, type_)
    }

    /// Any value that has no spelling of its own.
    fn write_by_kind(&mut self, value: Value, type_: &TypeRegistration) -> Result<String, Refusal> {
        Ok(match value.reflect_ref() {
            ReflectRef::Struct(fields) if is_vector(value) => {
                format!(
                    "({})",
                    self.write_all(fields.iter_fields().map(|(_, field)| field))?
                )
            }
            ReflectRef::Struct(fields) => {
                let field = |(name, field)| Ok(format!("{name}: {}", self.write_value(field)?));
                format!("({})", join(fields.iter_fields().map(field))?)
            }
            ReflectRef::TupleStruct(fields) => self.write_tuple(fields.iter_fields().collect())?,
            ReflectRef::Tuple(fields) => self.write_tuple(fields.iter_fields().collect())?,
            ReflectRef::List(items) => format!("[{}]", self.write_all(items.iter())?),
            ReflectRef::Array(items) => format!("[{}]", self.write_all(items.iter())?),
            ReflectRef::Set(items) => format!(
                "[{}]",
                join_sorted(items.iter().map(|item| self.write_value(item)))?
            ),
            ReflectRef::Map(entries) => {
                let entry = |(key, value)| {
                    Ok(format!(
                        "{}: {}",
                        self.write_value(key)?,
                        self.write_value(value)?
                    ))
                };
                format!("{{{}}}", join_sorted(entries.iter().map(entry))?)
            }
            ReflectRef::Enum(variant) => {
                let fields = match variant.variant_type() {
                    VariantType::Unit => String::new(),
                    VariantType::Tuple => self
                        .write_tuple(variant.iter_fields().map(|field| field.value()).collect())?,
                    VariantType::Struct => {
                        let fields = variant.iter_fields().map(|field| {
                            Ok(format!(
                                "{}: {}",
                                field.name().unwrap_or_default(),
                                self.write_value(field.value())?
                            ))
                        });
                        format!("({})", join(fields)?)
                    }
                };
                format!("{}{fields}", variant.variant_name())
            }
            _ => self.write_by_serde(value, type_)?,
        })
    }

    fn write_all<'v>(
        &mut self,
        values: impl Iterator<Item = Value<'v>>,
    ) -> Result<String, Refusal> {
        join(values.map(|value| self.write_value(value)))
    }

    fn write_tuple(&mut self, fields: Vec<Value>) -> Result<String, Refusal> {
        let text = self.write_all(fields.iter().copied())?;
        Ok(match fields[..] {
            [only] => wrap(only, text),
            _ => format!("({text})"),
        })
    }

    fn write_by_serde(&self, value: Value, type_: &TypeRegistration) -> Result<String, Refusal> {
        let path = value.reflect_type_path();
        if !type_.contains::<ReflectSerialize>() || !type_.contains::<ReflectDeserialize>() {
            return Err(format!(
                "a `{path}` cannot be written. Add `#[reflect(Serialize, Deserialize)]` to it."
            ));
        }
        ron::to_string(&TypedReflectSerializer::new(value, self.registry))
            .map_err(|error| format!("a `{path}` cannot be written: {error}."))
    }

    fn write_handle(&mut self, handle: &UntypedHandle) -> Result<String, Refusal> {
        if let Some(path) = handle.path() {
            return Ok(quote(&path.to_string().replace('\\', "/")));
        } else if let UntypedHandle::Uuid { uuid, .. } = handle {
            return Ok(format!("Uuid(\"{uuid}\")"));
        }
        let pathless =
            || "an asset has no path, and cannot be written out. Load it from a file.".to_owned();
        let (world, id) = (self.world, handle.id());
        if let Ok(id) = id.try_typed::<Mesh>() {
            let mesh = world
                .get_resource::<Assets<Mesh>>()
                .and_then(|meshes| meshes.get(id));
            return mesh.and_then(write_mesh).ok_or_else(pathless);
        }
        let type_ = self.registry.get(id.type_id()).ok_or_else(pathless)?;
        let asset = type_
            .data::<ReflectAsset>()
            .and_then(|store| store.get(world, id));
        let asset = asset.ok_or_else(pathless)?.as_partial_reflect();
        let default = type_.data::<ReflectDefault>().map(ReflectDefault::default);
        let changes = self.write_changes(
            asset,
            default
                .as_deref()
                .map(|default| default.as_partial_reflect()),
        );
        let name = type_
            .type_info()
            .type_path_table()
            .ident()
            .unwrap_or_default();
        Ok(format!(
            "{name}{}",
            self.as_arguments(asset, changes.map_err(|_| pathless())?)?
        ))
    }
}
