//! Reading a value of a reflected type.

use core::any::TypeId;

use bevy_asset::ReflectHandle;
use bevy_ecs::prelude::*;
use bevy_reflect::{
    NamedField, ReflectDeserialize, Type, TypeInfo, TypeRegistration, UnnamedField,
    enums::{EnumInfo, VariantInfo},
    serde::TypedReflectDeserializer,
};

use super::{
    Reader, Result,
    nodes::match_fields,
    paths::{read_part_path, read_reference},
    shorthand::read_shorthand,
    syntax::{Arguments, Raw},
};
use crate::{
    document::Link,
    error::{Fault, suggest},
    patch::{Field, FieldValue, Form, Maker, Patch},
};

/// A patch, and what it lacks to make a value when there is none to start from.
pub(super) type Read = (Patch, Option<Fault>);

/// The name, if any, and the type of a field.
type Slot = (Option<&'static str>, Type);

fn named_slots<'a>(fields: impl Iterator<Item = &'a NamedField>) -> Vec<Slot> {
    fields
        .map(|field| (Some(field.name()), *field.ty()))
        .collect()
}

fn numbered_slots<'a>(fields: impl Iterator<Item = &'a UnnamedField>) -> Vec<Slot> {
    fields.map(|field| (None, *field.ty())).collect()
}

fn short_name(registration: &TypeRegistration) -> &'static str {
    registration.type_info().type_path_table().short_path()
}

impl<'a> Reader<'a> {
    pub(super) fn registration(&self, place: Raw, type_: Type) -> Result<&'a TypeRegistration> {
        self.registry.get(type_.id()).ok_or_else(|| {
            place.fault(format!(
                "The type `{}` is not registered. Register it with `register_type`.",
                type_.path()
            ))
        })
    }

    pub(super) fn link(&mut self, link: Link) -> Patch {
        self.links.push(link);
        Patch::Link(self.links.len() - 1)
    }

    /// Reads a value that has nothing to start from.
    pub(super) fn read_whole(&mut self, raw: Raw, type_: Type) -> Result<Patch> {
        let (patch, gap) = self.read_value(raw, self.registration(raw, type_)?)?;
        gap.map_or(Ok(patch), Err)
    }

    pub(super) fn read_value(&mut self, raw: Raw, type_: &'a TypeRegistration) -> Result<Read> {
        let info = type_.type_info();
        if type_.type_id() == TypeId::of::<Entity>() {
            return Ok((self.read_entity(raw)?, None));
        } else if let Some(handle_type) = type_.data::<ReflectHandle>() {
            return Ok((self.read_handle(raw, type_, handle_type)?, None));
        } else if let Some(value) = read_shorthand(raw, type_.type_id())? {
            return Ok((Patch::Value(value), None));
        }

        let maker = Maker::of(type_);
        if !maker.can_make()
            && !matches!(
                info,
                TypeInfo::Tuple(_) | TypeInfo::Array(_) | TypeInfo::Opaque(_)
            )
        {
            return Err(raw.fault(format!(
                "A `{}` cannot be made through reflection. Add `#[reflect(Default)]` to it.",
                short_name(type_)
            )));
        }
        let (form, gap) = match info {
            TypeInfo::Struct(fields) => {
                return self.read_struct(raw, type_, &named_slots(fields.iter()));
            }
            TypeInfo::TupleStruct(fields) => {
                return self.read_struct(raw, type_, &numbered_slots(fields.iter()));
            }
            TypeInfo::Tuple(fields) => {
                return self.read_struct(raw, type_, &numbered_slots(fields.iter()));
            }
            TypeInfo::Array(array) => {
                return self.read_struct(
                    raw,
                    type_,
                    &vec![(None, array.item_ty()); array.capacity()],
                );
            }
            TypeInfo::Enum(variants) => (self.read_variant(raw, variants)?, None),
            TypeInfo::List(list) => (self.read_items(raw, list.item_ty())?, None),
            TypeInfo::Set(set) => (self.read_items(raw, set.value_ty())?, None),
            TypeInfo::Map(map) => {
                let entry = |(key, value)| {
                    let key = self.read_whole(key, map.key_ty())?;
                    Ok((key, self.read_whole(value, map.value_ty())?))
                };
                let entries = raw.entries()?.into_iter().map(entry);
                (Form::Entries(entries.collect::<Result<_>>()?), None)
            }
            TypeInfo::Opaque(_) => {
                // A component's value stands in parentheses.
                let inner = || {
                    if raw.is_call() {
                        raw.only_argument().ok().flatten()
                    } else {
                        None
                    }
                };
                return self
                    .read_by_serde(raw, type_)
                    .or_else(|fault| self.read_by_serde(inner().ok_or(fault)?, type_));
            }
        };
        Ok((Patch::Composite(Box::new((maker, form))), gap))
    }

    fn read_by_serde(&self, raw: Raw, type_: &TypeRegistration) -> Result<Read> {
        let name = short_name(type_);
        let unreadable = || {
            raw.fault(format!(
                "A `{name}` cannot be written in a file. Add `#[reflect(Clone, Deserialize)]` to \
                 it, or leave this field out."
            ))
        };
        if !type_.contains::<ReflectDeserialize>() {
            return Err(unreadable());
        }
        let value = (raw.parse_with(TypedReflectDeserializer::new(type_, self.registry)))
            .map_err(|fault| raw.fault(format!("This is no `{name}`: {}", fault.message)))?;
        let value = value.reflect_clone().map_err(|_| unreadable())?;
        Ok((Patch::Value(value), None))
    }

    fn read_entity(&mut self, raw: Raw) -> Result<Patch> {
        let link = match raw.name() {
            Some("Placeholder") => return Ok(Patch::Value(Box::new(Entity::PLACEHOLDER))),
            Some("Prefab") => {
                let usage = || raw.fault("Name one prefab, as `Prefab(\"Bullet\")`.");
                Link::Prefab(self.read_prefab_name(raw.only_argument()?.ok_or_else(usage)?)?)
            }
            Some("Instance") if self.gone_fields.is_some() => {
                let (id, path) = read_reference(raw)?;
                Link::Instance(id, path)
            }
            _ => Link::Part(read_part_path(raw)?),
        };
        Ok(self.link(link))
    }

    fn read_items(&mut self, raw: Raw, item: Type) -> Result<Form> {
        let items = raw
            .items()?
            .into_iter()
            .map(|raw| self.read_whole(raw, item));
        Ok(Form::Items(items.collect::<Result<_>>()?))
    }

    fn read_struct(
        &mut self,
        raw: Raw,
        type_: &'a TypeRegistration,
        slots: &[Slot],
    ) -> Result<Read> {
        let (info, owner) = (type_.type_info(), short_name(type_));
        let is_ours = raw
            .name()
            .is_none_or(|name| Some(name) == info.type_path_table().ident());
        let values = if raw.is_empty() || (raw.is_call() && is_ours) {
            self.match_arguments(raw, slots, owner)?
        } else if raw.is_list() && matches!(info, TypeInfo::Array(_)) {
            match_positions(raw, raw.items()?, slots, owner)?
        } else if let [(None, _)] = slots {
            vec![Some(raw)]
        } else if type_.contains::<ReflectDeserialize>() && !raw.is_call() {
            let expected = |_| {
                raw.fault(format!(
                    "Expected a `{owner}`, with its fields in parentheses."
                ))
            };
            return self.read_by_serde(raw, type_).map_err(expected);
        } else {
            return Err(raw.fault(format!(
                "Expected a `{owner}`, with its fields in parentheses."
            )));
        };

        let maker = Maker::of(type_);
        let (mut fields, mut gap) = (Vec::with_capacity(slots.len()), None);
        for (index, (&(name, field_type), value)) in slots.iter().zip(values).enumerate() {
            let value = match value {
                Some(value) => {
                    let (patch, inner) =
                        self.read_value(value, self.registration(value, field_type)?)?;
                    gap = gap.or(inner);
                    FieldValue::Stated(patch)
                }
                None => {
                    gap = gap.or_else(|| {
                        (!maker.has_default()).then(|| missing(raw, owner, name, index))
                    });
                    FieldValue::Unstated(None)
                }
            };
            fields.push(Field { name, value });
        }
        let gap = if maker.has_default() { None } else { gap };
        Ok((
            Patch::Composite(Box::new((maker, Form::Fields(fields)))),
            gap,
        ))
    }

    /// The value for each slot. A wrapper's own parentheses may stand for those of what it wraps.
    fn match_arguments<'t>(
        &mut self,
        raw: Raw<'t>,
        slots: &[Slot],
        owner: &str,
    ) -> Result<Vec<Option<Raw<'t>>>> {
        let wraps = matches!(slots, [(None, _)]);
        match raw.arguments()? {
            Arguments::Positional(values) if values.is_empty() => Ok(vec![None; slots.len()]),
            Arguments::Positional(values) if !wraps || values.len() == 1 => {
                match_positions(raw, values, slots, owner)
            }
            _ if wraps => Ok(vec![Some(raw.unnamed())]),
            Arguments::Named(mut fields) if slots.iter().all(|slot| slot.0.is_some()) => {
                let names: Vec<&str> = slots.iter().filter_map(|slot| slot.0).collect();
                let owner = format_args!("`{owner}`");
                if let Some(gone) = &mut self.gone_fields {
                    let unknown = fields.extract_if(.., |(name, _)| !names.contains(&name.text()));
                    gone.extend(
                        unknown.filter_map(|field| match_fields(vec![field], &names, owner).err()),
                    );
                }
                match_fields(fields, &names, owner)
            }
            _ => Err(raw.fault(format!(
                "The fields of `{owner}` have no names. List them in order."
            ))),
        }
    }

    fn read_variant(&mut self, mut raw: Raw, info: &'static EnumInfo) -> Result<Form> {
        let path = info.type_path_table();
        let find = |raw: Raw| info.variant(raw.name()?);
        if path.path().starts_with("core::option::Option<")
            && find(raw).is_none()
            && let Some(VariantInfo::Tuple(some)) = info.variant("Some")
        {
            return self.read_fields_of("Some", raw, &numbered_slots(some.iter()), vec![Some(raw)]);
        }
        // As a component, it is written `Visibility(Hidden)`.
        if raw.is_call()
            && find(raw).is_none()
            && raw.name().is_none_or(|name| Some(name) == path.ident())
        {
            raw = raw.only_argument()?.unwrap_or(raw);
        }
        let variant = find(raw).ok_or_else(|| {
            let known = info.variant_names().iter().copied();
            raw.fault(match raw.name() {
                Some(name) => format!(
                    "`{}` has no variant `{name}`.{}",
                    path.short_path(),
                    suggest(name, known)
                ),
                None => format!(
                    "Expected a variant of `{}`.{}",
                    path.short_path(),
                    suggest("", known)
                ),
            })
        })?;
        let slots = match variant {
            VariantInfo::Struct(fields) => named_slots(fields.iter()),
            VariantInfo::Tuple(fields) => numbered_slots(fields.iter()),
            VariantInfo::Unit(_) => Vec::new(),
        };
        let values = self.match_arguments(raw, &slots, variant.name())?;
        self.read_fields_of(variant.name(), raw, &slots, values)
    }

    /// The base may hold another variant, so each field must do without a value to start from.
    fn read_fields_of(
        &mut self,
        variant: &'static str,
        raw: Raw,
        slots: &[Slot],
        values: Vec<Option<Raw>>,
    ) -> Result<Form> {
        let mut fields = Vec::with_capacity(slots.len());
        for (index, (&(name, type_), value)) in slots.iter().zip(values).enumerate() {
            let value = match value {
                Some(value) => FieldValue::Stated(self.read_whole(value, type_)?),
                None => {
                    let default = self.registration(raw, type_)?.data().cloned();
                    FieldValue::Unstated(Some(
                        default.ok_or_else(|| missing(raw, variant, name, index))?,
                    ))
                }
            };
            fields.push(Field { name, value });
        }
        Ok(Form::Variant(variant, fields))
    }
}

fn match_positions<'t>(
    raw: Raw,
    values: Vec<Raw<'t>>,
    slots: &[Slot],
    owner: &str,
) -> Result<Vec<Option<Raw<'t>>>> {
    if values.len() == slots.len() {
        return Ok(values.into_iter().map(Some).collect());
    }
    let advice = match slots.first() {
        Some((Some(name), _)) => format!(" To give only some, name them, as `({name}: ..)`."),
        _ => String::new(),
    };
    Err(raw.fault(format!(
        "`{owner}` takes {} values, and here are {}.{advice}",
        slots.len(),
        values.len(),
    )))
}

fn missing(raw: Raw, owner: &str, name: Option<&str>, index: usize) -> Fault {
    let name = name.map_or_else(|| index.to_string(), str::to_owned);
    raw.fault(format!(
        "`{owner}` needs its field `{name}`, since there is no value to take it from. State it, \
         or give the type a `Default` and add `#[reflect(Default)]`."
    ))
}
