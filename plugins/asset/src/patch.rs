//! A value as a file states it: whole, or only some of its fields.

use core::any::TypeId;

use bevy_reflect::{
    PartialReflect, Reflect, ReflectFromReflect, ReflectMut, TypeInfo, TypeRegistration,
    array::DynamicArray,
    enums::{DynamicEnum, DynamicVariant},
    list::DynamicList,
    map::DynamicMap,
    set::DynamicSet,
    std_traits::ReflectDefault,
    structs::DynamicStruct,
    tuple::DynamicTuple,
    tuple_struct::DynamicTupleStruct,
};

pub(crate) enum Patch {
    Value(Box<dyn Reflect>),
    /// An entity or a handle: the one at this index among the statement's links.
    Link(usize),
    Composite(Box<(Maker, Form)>),
}

pub(crate) enum Form {
    /// Of a struct, a tuple or an array.
    Fields(Vec<Field>),
    Variant(&'static str, Vec<Field>),
    /// All of a list or a set.
    Items(Vec<Patch>),
    /// All of a map.
    Entries(Vec<(Patch, Patch)>),
}

pub(crate) struct Field {
    pub(crate) name: Option<&'static str>,
    pub(crate) value: FieldValue,
}

pub(crate) enum FieldValue {
    Stated(Patch),
    /// It stays as it is. A variant that is made anew takes the default of the field's type.
    Unstated(Option<ReflectDefault>),
}

/// The ways to make a value of one type.
pub(crate) struct Maker {
    info: &'static TypeInfo,
    default: Option<ReflectDefault>,
    from_reflect: Option<ReflectFromReflect>,
}

impl Maker {
    pub(crate) fn of(registration: &TypeRegistration) -> Self {
        Self {
            info: registration.type_info(),
            default: registration.data().cloned(),
            from_reflect: registration.data().cloned(),
        }
    }

    pub(crate) fn has_default(&self) -> bool {
        self.default.is_some()
    }

    pub(crate) fn can_make(&self) -> bool {
        self.default.is_some() || self.from_reflect.is_some()
    }
}

/// The values of a statement's links.
pub(crate) type Links = [Box<dyn Reflect>];

type Made = Option<Box<dyn PartialReflect>>;

impl Patch {
    /// Whether the result is the same over any value.
    pub(crate) fn is_whole(&self) -> bool {
        let Self::Composite(composite) = self else {
            return true;
        };
        let (Form::Fields(fields) | Form::Variant(_, fields)) = &composite.1 else {
            return true;
        };
        (fields.iter())
            .all(|field| matches!(&field.value, FieldValue::Stated(patch) if patch.is_whole()))
    }

    /// `start` with the stated fields replaced, or without one, a new value.
    pub(crate) fn evaluate(
        &self,
        start: Option<Box<dyn Reflect>>,
        links: &Links,
        expected: TypeId,
    ) -> Option<Box<dyn Reflect>> {
        let value = match start {
            Some(mut value) => {
                self.write(value.as_partial_reflect_mut(), links)?;
                value
            }
            None => self.make(links)?.try_into_reflect().ok()?,
        };
        (value.as_any().type_id() == expected).then_some(value)
    }

    /// Replaces the stated fields of a value.
    pub(crate) fn write(&self, target: &mut dyn PartialReflect, links: &Links) -> Option<()> {
        let Self::Composite(composite) = self else {
            let value = self.make(links)?.try_into_reflect().ok()?;
            return target.try_as_reflect_mut()?.set(value).ok();
        };
        match (&composite.1, target.reflect_mut()) {
            (Form::Variant(name, _), ReflectMut::Enum(old)) if old.variant_name() != *name => {
                old.try_apply(&*self.make(links)?).ok()?;
            }
            (Form::Fields(fields) | Form::Variant(_, fields), _) => {
                for (index, field) in fields.iter().enumerate() {
                    if let FieldValue::Stated(patch) = &field.value {
                        patch.write(field_mut(target, index)?, links)?;
                    }
                }
            }
            (Form::Items(items), ReflectMut::List(list)) => {
                list.drain();
                for item in items {
                    list.push(item.make(links)?);
                }
            }
            (Form::Items(items), ReflectMut::Set(set)) => {
                set.drain();
                for item in items {
                    set.insert_boxed(item.make(links)?);
                }
            }
            (Form::Entries(entries), ReflectMut::Map(map)) => {
                map.drain();
                for (key, value) in entries {
                    map.insert_boxed(key.make(links)?, value.make(links)?);
                }
            }
            _ => return None,
        }
        Some(())
    }

    /// The value is of its real type, unless that cannot be made through reflection alone.
    fn make(&self, links: &Links) -> Made {
        let (maker, form) = match self {
            Self::Value(value) => return Some(value.reflect_clone().ok()?),
            Self::Link(index) => return Some(links.get(*index)?.reflect_clone().ok()?),
            Self::Composite(composite) => &**composite,
        };
        let finish = |mut value: Box<dyn Reflect>| -> Made {
            self.write(value.as_partial_reflect_mut(), links)?;
            Some(value)
        };
        let dynamic: Box<dyn PartialReflect> = match (form, maker.info) {
            (Form::Variant(name, fields), _) => {
                let variant = match fields.first().map(|field| field.name) {
                    Some(Some(_)) => DynamicVariant::Struct(named(fields, links)?),
                    Some(None) => DynamicVariant::Tuple(numbered(fields, links)?),
                    None => DynamicVariant::Unit,
                };
                Box::new(DynamicEnum::new(*name, variant))
            }
            _ if maker.default.is_some() => return finish(maker.default.as_ref()?.default()),
            (Form::Fields(fields), TypeInfo::Struct(_)) => Box::new(named(fields, links)?),
            (Form::Fields(fields), TypeInfo::TupleStruct(_)) => {
                Box::new(numbered::<DynamicTupleStruct>(fields, links)?)
            }
            (Form::Fields(fields), TypeInfo::Array(_)) => {
                Box::new(numbered::<DynamicArray>(fields, links)?)
            }
            (Form::Fields(fields), _) => Box::new(numbered::<DynamicTuple>(fields, links)?),
            // A dynamic map needs more of its keys than a real one does.
            (Form::Items(_) | Form::Entries(_), info) => {
                let empty: Box<dyn PartialReflect> = match info {
                    TypeInfo::Map(_) => Box::<DynamicMap>::default(),
                    TypeInfo::Set(_) => Box::<DynamicSet>::default(),
                    _ => Box::<DynamicList>::default(),
                };
                return finish(maker.from_reflect.as_ref()?.from_reflect(&*empty)?);
            }
        };
        match (&maker.from_reflect, &maker.default) {
            (Some(from_reflect), _) => Some(from_reflect.from_reflect(&*dynamic)?),
            (None, Some(default)) => {
                let mut value = default.default();
                value.try_apply(&*dynamic).ok()?;
                Some(value)
            }
            (None, None) => Some(dynamic),
        }
    }
}

impl Field {
    fn make(&self, links: &Links) -> Made {
        match &self.value {
            FieldValue::Stated(patch) => patch.make(links),
            FieldValue::Unstated(default) => Some(default.as_ref()?.default()),
        }
    }
}

fn named(fields: &[Field], links: &Links) -> Option<DynamicStruct> {
    let mut value = DynamicStruct::default();
    for field in fields {
        value.insert_boxed(field.name?, field.make(links)?);
    }
    Some(value)
}

fn numbered<T: FromIterator<Box<dyn PartialReflect>>>(
    fields: &[Field],
    links: &Links,
) -> Option<T> {
    fields.iter().map(|field| field.make(links)).collect()
}

fn field_mut(value: &mut dyn PartialReflect, index: usize) -> Option<&mut dyn PartialReflect> {
    match value.reflect_mut() {
        ReflectMut::Struct(value) => value.field_at_mut(index),
        ReflectMut::TupleStruct(value) => value.field_mut(index),
        ReflectMut::Tuple(value) => value.field_mut(index),
        ReflectMut::Array(value) => value.get_mut(index),
        ReflectMut::Enum(value) => value.field_at_mut(index),
        _ => None,
    }
}
