//! Writing a reflected value, or the fields in which it differs from another.

use core::{cell::RefCell, fmt::Write as _};

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashSet;
use bevy_reflect::{
    ReflectRef,
    serde::{TypedReflectDeserializer, TypedReflectSerializer},
};

use super::{
    References,
    equality::{Equality, Value, field_at, items_of},
    handles::WrittenAssets,
};
use crate::{
    error::Refusal,
    limits::VALUE_DEPTH,
    shape::{Fields, Kind, Shape, ShapeId, Shapes, Style},
    syntax::Source,
};

type Result<T = ()> = core::result::Result<T, Refusal>;

/// Reflection has described the type in one way, and shown the value in another.
const MISMATCH: &str = "its `Reflect` does not match its `Typed`. Derive `Reflect` for it.";

pub(super) struct ValueWriter<'a, 'w> {
    pub(super) world: &'w World,
    pub(super) shapes: &'a Shapes<'w>,
    pub(super) assets: &'a mut WrittenAssets,
    pub(super) references: &'a mut dyn References,
    pub(super) out: &'a mut String,
    /// The brackets that are open.
    pub(super) depth: usize,
    /// Whether anything has been written through serde.
    pub(super) has_opaque: bool,
    pub(super) is_in_key: bool,
}

impl ValueWriter<'_, '_> {
    fn is_same(&self, id: ShapeId, value: Value, start: Value) -> bool {
        let (shapes, references) = (self.shapes, Some(&*self.references));
        Equality { shapes, references }.holds(id, value, start)
    }

    fn between(
        &mut self,
        [open, close]: [char; 2],
        write: impl FnOnce(&mut Self) -> Result,
    ) -> Result {
        if self.depth == VALUE_DEPTH {
            return Err(format!(
                "values nest more than {VALUE_DEPTH} deep. Keep them in a list, with indices."
            ));
        }
        self.out.push(open);
        self.depth += 1;
        write(self)?;
        self.depth -= 1;
        self.out.push(close);
        Ok(())
    }

    /// The parentheses behind the name of a component or an asset. They are left out if the value
    /// is the same as `start`, or has no fields.
    pub(super) fn write_arguments(
        &mut self,
        id: ShapeId,
        value: Value,
        start: Option<Value>,
    ) -> Result {
        match &self.shapes[id].kind {
            _ if self.shapes[id].is_unwritable => self.write(id, value, None),
            Kind::Fields(fields) if fields.slots.is_empty() => Ok(()),
            Kind::Fields(_) if self.shapes[id].spelling.is_none() => {
                self.write_changes(id, value, start).map(drop)
            }
            _ if start.is_some_and(|start| self.is_same(id, value, start)) => Ok(()),
            _ => self.between(['(', ')'], |writer| writer.write(id, value, None)),
        }
    }

    /// What has to be stated over `start` to get `value`. Returns `false` if nothing does.
    pub(super) fn write_changes(
        &mut self,
        id: ShapeId,
        value: Value,
        start: Option<Value>,
    ) -> Result<bool> {
        if start.is_some_and(|start| self.is_same(id, value, start)) {
            return Ok(false);
        }
        self.write(id, value, start).map(|()| true)
    }

    /// `start` differs from `value`. Only structs and wrappers can leave out what it has.
    fn write(&mut self, id: ShapeId, value: Value, start: Option<Value>) -> Result {
        let shape = &self.shapes[id];
        if let Some(spelling) = shape.spelling {
            return Ok((spelling.write)(value, self.out).ok_or(MISMATCH)?);
        }
        match (&shape.kind, value.reflect_ref()) {
            _ if shape.is_unwritable => Err(format!(
                "Bevy has no way to write all of a `{}`.",
                shape.name()
            )),
            (Kind::Fields(fields), _) => self.write_fields(fields, value, start, true),
            (Kind::Entity, _) => match *value.try_downcast_ref::<Entity>().ok_or(MISMATCH)? {
                entity if entity == Entity::PLACEHOLDER => {
                    self.out.push_str("Placeholder");
                    Ok(())
                }
                // As keys, entities that have gone must not all become the same.
                entity if self.is_in_key && self.world.get_entity(entity).is_err() => {
                    _ = write!(self.out, "Gone({})", entity.to_bits());
                    Ok(())
                }
                entity => self.references.write(entity, self.out),
            },
            (Kind::Handle { handle, asset }, _) => {
                let any = value.try_as_reflect().ok_or(MISMATCH)?.as_any();
                self.write_handle(
                    &handle.downcast_handle_untyped(any).ok_or(MISMATCH)?,
                    *asset,
                )
            }
            (
                Kind::Enum {
                    variants,
                    is_option,
                },
                ReflectRef::Enum(present),
            ) => {
                let variant = variants.get(present.variant_index()).ok_or(MISMATCH)?;
                // RON would take these for a `bool` or a number.
                let is_keyword = matches!(variant.name, "true" | "false" | "inf" | "NaN");
                self.out
                    .extend([if is_keyword { "r#" } else { "" }, variant.name]);
                if variant.fields.slots.is_empty() {
                    return Ok(());
                }
                // `Some(x: 1)` is no RON.
                self.write_fields(&variant.fields, value, None, !is_option)
            }
            (&Kind::Items { item, is_ordered }, _) => self.between(['[', ']'], |writer| {
                let keys = RefCell::default();
                writer.write_each(items_of(value), is_ordered, |writer, it| match is_ordered {
                    true => writer.write(item, it, None),
                    false => writer.write_key(item, it, &keys),
                })
            }),
            (
                &Kind::Map {
                    key,
                    value,
                    is_ordered,
                },
                ReflectRef::Map(map),
            ) => self.between(['{', '}'], |writer| {
                let keys = RefCell::default();
                writer.write_each(map.iter(), is_ordered, |writer, entry| {
                    writer.write_key(key, entry.0, &keys)?;
                    writer.out.push_str(": ");
                    writer.write(value, entry.1, None)
                })
            }),
            (Kind::Opaque, _) => self.write_by_serde(shape, value),
            _ => Err(MISMATCH.to_owned()),
        }
    }

    /// For the key of a map, or the item of a set. `earlier` are the texts of the others.
    fn write_key(&mut self, id: ShapeId, key: Value, earlier: &RefCell<HashSet<String>>) -> Result {
        let (start, outer) = (
            self.out.len(),
            core::mem::replace(&mut self.is_in_key, true),
        );
        self.write(id, key, None)?;
        self.is_in_key = outer;
        let text = &self.out[start..];
        if earlier.borrow_mut().insert(text.to_owned()) {
            return Ok(());
        }
        Err(format!(
            "two keys are both written as `{text}`, so one would be lost. Make them differ."
        ))
    }

    /// Items that have no order of their own are sorted, so that the same world gives the same bytes.
    fn write_each<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        is_ordered: bool,
        write: impl Fn(&mut Self, T) -> Result,
    ) -> Result {
        let mut texts = Vec::new();
        for (index, item) in items.enumerate() {
            self.out
                .push_str(if is_ordered && index > 0 { ", " } else { "" });
            let start = self.out.len();
            write(self, item)?;
            texts.extend((!is_ordered).then(|| self.out.split_off(start)));
        }
        texts.sort_unstable();
        self.out.push_str(&texts.join(", "));
        Ok(())
    }

    /// If it `may_share`, a wrapper's parentheses stand for those of a struct inside it.
    fn write_fields(
        &mut self,
        fields: &Fields,
        value: Value,
        start: Option<Value>,
        may_share: bool,
    ) -> Result {
        let (own, old) = (value.reflect_ref(), start.map(|it| it.reflect_ref()));
        let field = |index| field_at(&own, index).ok_or(MISMATCH);
        let old_field = |index| field_at(old.as_ref()?, index);
        if let Some(inner) = fields.wrapped().filter(|_| fields.style != Style::Array) {
            let shape = &self.shapes[inner.shape];
            let is_struct = matches!(&shape.kind, Kind::Fields(it) if it.style == Style::Named && !it.slots.is_empty());
            let write = |writer: &mut Self| writer.write(inner.shape, field(0)?, old_field(0));
            return if may_share && is_struct {
                write(self)
            } else {
                self.between(['(', ')'], write)
            };
        }
        let brackets = if fields.style == Style::Array {
            ['[', ']']
        } else {
            ['(', ')']
        };
        self.between(brackets, |writer| {
            let first = writer.out.len();
            let separate =
                |out: &mut String| out.push_str(if out.len() > first { ", " } else { "" });
            for (index, slot) in fields.slots.iter().enumerate() {
                let name = slot.name.filter(|_| fields.style == Style::Named);
                let (field, old) = (field(index)?, name.and(old_field(index)));
                if slot.is_derived || old.is_some_and(|old| writer.is_same(slot.shape, field, old))
                {
                    continue;
                }
                separate(writer.out);
                writer
                    .out
                    .extend(name.into_iter().flat_map(|name| [name, ": "]));
                writer
                    .write(slot.shape, field, old)
                    .map_err(|reason| match name {
                        Some(name) => format!("at `{name}`, {reason}"),
                        None => reason,
                    })?;
            }
            if let Some(hidden) = fields.hidden {
                let word = |value: Value| value.try_as_reflect().map(hidden.get);
                if let Some(word) = word(value).filter(|&own| Some(own) != start.and_then(word)) {
                    separate(writer.out);
                    writer.out.extend([hidden.name, ": ", word]);
                }
            }
            Ok(())
        })
    }

    /// Nothing says that a type's `Deserialize` reads what its `Serialize` writes, so that is tried.
    fn write_by_serde(&mut self, shape: &Shape, value: Value) -> Result {
        let (registry, path) = (self.shapes.registry, shape.type_.path());
        let type_ = match (shape.objection(), shape.registration) {
            (None, Some(type_)) => type_,
            (objection, _) => return Err(objection.unwrap_or_default()),
        };
        let write = |value: Value| {
            ron::to_string(&TypedReflectSerializer::new(value, registry))
                .map_err(|error| format!("a `{path}` cannot be written: {error}."))
        };
        let unreadable = |why: String| {
            format!("a `{path}` is written in a way that it cannot read again. {why}")
        };
        // `ron` writes a line end in a `char` as it is, and editors change those.
        let text = write(value)?.replace('\r', "\\r").replace('\n', "\\n");
        let source = Source::of_value(&text).map_err(|fault| unreadable(fault.message))?;
        let raw = source.root().ok_or_else(|| unreadable(String::new()))?;
        let read = (raw.parse_with(TypedReflectDeserializer::new(type_, registry)))
            .map_err(|fault| unreadable(fault.message))?;
        let read = shape
            .maker
            .clone_value(&*read)
            .ok_or_else(|| unreadable("Add `#[reflect(Clone)]` to it.".to_owned()))?;
        // A NaN does not equal itself, so only a value that does can be compared.
        if value.reflect_partial_eq(value) == Some(true)
            && read.reflect_partial_eq(value) != Some(true)
        {
            return Err(unreadable("It comes back as another value.".to_owned()));
        } else if self.depth + source.depth() > VALUE_DEPTH {
            return Err(format!("values nest more than {VALUE_DEPTH} deep."));
        }
        self.has_opaque = true;
        self.out.push_str(&text);
        Ok(())
    }
}
