//! A value as a file states it: whole, or only some of its fields.

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_reflect::{
    NamedField, PartialReflect, Reflect, ReflectFromReflect, ReflectMut, TypeInfo,
    TypeRegistration,
    array::DynamicArray,
    enums::{DynamicEnum, DynamicVariant, VariantInfo},
    list::DynamicList,
    map::DynamicMap,
    set::DynamicSet,
    std_traits::ReflectDefault,
    structs::DynamicStruct,
    tuple::DynamicTuple,
    tuple_struct::DynamicTupleStruct,
};

pub enum Patch {
    Value(Box<dyn Reflect>),
    /// An entity or a handle: the one at this index among the statement's links.
    Link(usize),
    Composite(Box<Composite>),
}

pub struct Composite {
    maker: Arc<Maker>,
    form: Form,
    /// Whether the result is the same over any value.
    is_whole: bool,
    /// Whether [`Patch::make`] leaves a set or a map in it empty, for [`Patch::fill`] to fill.
    is_hollow: bool,
}

pub(crate) enum Form {
    /// Of a struct, a tuple or an array. Without any, it leaves a value of any kind as it is.
    Fields(Vec<Field>),
    /// The index of an enum's variant, and all of its fields.
    Variant(usize, Vec<Field>),
    /// All of a list or a set.
    Items(Vec<Patch>),
    /// All of a map.
    Entries(Vec<(Patch, Patch)>),
    /// A whole value that may have fields which reflection cannot clone.
    Made(Box<dyn Reflect>),
}

pub(crate) enum Field {
    Stated(usize, Patch),
    /// Of a variant. It stays as it is, and a variant that is made anew takes this default.
    Unstated(ReflectDefault),
    /// Sets a field that reflection does not see.
    Hidden(fn(&mut dyn Reflect)),
}

/// The ways to make a value of one type.
pub(crate) struct Maker {
    info: Option<&'static TypeInfo>,
    default: Option<ReflectDefault>,
    from_reflect: Option<ReflectFromReflect>,
}

impl Maker {
    pub(crate) fn new(
        info: Option<&'static TypeInfo>,
        registration: Option<&TypeRegistration>,
    ) -> Self {
        Self {
            info,
            default: registration.and_then(TypeRegistration::data).cloned(),
            from_reflect: registration.and_then(TypeRegistration::data).cloned(),
        }
    }

    pub(crate) fn converting(info: &'static TypeInfo, from_reflect: &ReflectFromReflect) -> Self {
        Self {
            info: Some(info),
            default: None,
            from_reflect: Some(from_reflect.clone()),
        }
    }

    pub(crate) fn default(&self) -> Option<Box<dyn Reflect>> {
        self.default.as_ref().map(ReflectDefault::default)
    }

    pub(crate) fn has_default(&self) -> bool {
        self.default.is_some()
    }

    pub(crate) fn can_make(&self) -> bool {
        self.default.is_some() || self.from_reflect.is_some()
    }

    /// Clones a value of this type. Fields that reflection can neither see nor clone get their
    /// defaults.
    pub(crate) fn clone_value(&self, value: &dyn PartialReflect) -> Option<Box<dyn Reflect>> {
        (value.reflect_clone().ok()).or_else(|| self.from_reflect.as_ref()?.from_reflect(value))
    }

    /// A list without items, if this is a list that can be made by itself.
    pub(crate) fn empty_list(&self) -> Option<Box<dyn Reflect>> {
        self.info?.as_list().ok()?;
        self.from_reflect
            .as_ref()?
            .from_reflect(&DynamicList::default())
    }
}

/// The values of a statement's links.
pub type Links = [Box<dyn Reflect>];

type Made = Option<Box<dyn PartialReflect>>;

fn stated(fields: &[Field]) -> impl Iterator<Item = (usize, &Patch)> {
    fields.iter().filter_map(|field| match field {
        Field::Stated(index, patch) => Some((*index, patch)),
        _ => None,
    })
}

impl Patch {
    /// `has_all_fields` tells whether no field of the type is left out at this level.
    pub(crate) fn composite(maker: &Arc<Maker>, form: Form, has_all_fields: bool) -> Self {
        let (is_whole, is_hollow) = match &form {
            Form::Fields(fields) | Form::Variant(_, fields) => (
                has_all_fields && stated(fields).all(|(_, patch)| patch.is_whole()),
                stated(fields).any(|(_, patch)| patch.is_hollow()),
            ),
            Form::Items(_) | Form::Entries(_) => (true, true),
            Form::Made(_) => (true, false),
        };
        Self::Composite(Box::new(Composite {
            is_hollow: is_hollow && !maker.can_make(),
            maker: maker.clone(),
            form,
            is_whole,
        }))
    }

    /// Whether the result is the same over any value.
    pub fn is_whole(&self) -> bool {
        !matches!(self, Self::Composite(composite) if !composite.is_whole)
    }

    fn is_hollow(&self) -> bool {
        matches!(self, Self::Composite(composite) if composite.is_hollow)
    }

    /// `start` with the stated fields replaced, or without one, a new value.
    pub fn evaluate(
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
    pub fn write(&self, target: &mut dyn PartialReflect, links: &Links) -> Option<()> {
        let form = match self {
            Self::Composite(composite) if !matches!(composite.form, Form::Made(_)) => {
                &composite.form
            }
            _ => {
                let value = self.make(links)?.try_into_reflect().ok()?;
                return target.try_as_reflect_mut()?.set(value).ok();
            }
        };
        match (form, target.reflect_mut()) {
            (&Form::Variant(index, _), ReflectMut::Enum(old)) if old.variant_index() != index => {
                match self.make(links)?.try_into_reflect() {
                    Ok(new) => target.try_as_reflect_mut()?.set(new).ok()?,
                    Err(stand_in) => target.try_apply(&*stand_in).ok()?,
                }
                if self.is_hollow() {
                    self.fill(target, links)?;
                }
            }
            (Form::Fields(fields) | Form::Variant(_, fields), _) => {
                for field in fields {
                    match field {
                        Field::Stated(index, patch) => {
                            patch.write(field_mut(target, *index)?, links)?
                        }
                        Field::Hidden(set) => set(target.try_as_reflect_mut()?),
                        Field::Unstated(_) => {}
                    }
                }
            }
            (Form::Items(items), ReflectMut::List(list)) => {
                list.drain();
                items
                    .iter()
                    .try_for_each(|item| item.push_to(list, links))?;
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
                    if value.is_hollow() {
                        value.fill(map.get_mut(&*key.make(links)?)?, links)?;
                    }
                }
            }
            _ => return None,
        }
        Some(())
    }

    pub(crate) fn push_to(
        &self,
        list: &mut dyn bevy_reflect::list::List,
        links: &Links,
    ) -> Option<()> {
        list.push(self.make(links)?);
        if self.is_hollow() {
            self.fill(list.get_mut(list.len() - 1)?, links)?;
        }
        Some(())
    }

    /// Puts the items into the collections that [`Self::make`] has left empty.
    fn fill(&self, target: &mut dyn PartialReflect, links: &Links) -> Option<()> {
        let Self::Composite(composite) = self else {
            return Some(());
        };
        let (Form::Fields(fields) | Form::Variant(_, fields)) = &composite.form else {
            return self.write(target, links);
        };
        let mut hollow = stated(fields).filter(|(_, patch)| patch.is_hollow());
        hollow.try_for_each(|(index, patch)| patch.fill(field_mut(target, index)?, links))
    }

    /// The value is of its real type if that can be made by itself. Otherwise it is a dynamic
    /// stand-in, which the type around it converts. A stand-in for a collection is empty, since a
    /// dynamic set forgets the order of its items, and panics if reflection cannot hash them.
    fn make(&self, links: &Links) -> Made {
        let Composite { maker, form, .. } = match self {
            Self::Value(value) => return Some(value.reflect_clone().ok()?),
            Self::Link(index) => return Some(links.get(*index)?.reflect_clone().ok()?),
            Self::Composite(composite) => &**composite,
        };
        let is_variant = matches!(form, Form::Variant(..));
        if let Form::Made(value) = form {
            return Some(maker.clone_value(value.as_partial_reflect())?);
        } else if !is_variant && let Some(mut value) = maker.default() {
            self.write(value.as_partial_reflect_mut(), links)?;
            return Some(value);
        }
        let stand_in = stand_in(maker.info?, form, links)?;
        let mut value = match (&maker.from_reflect, maker.default()) {
            (Some(from_reflect), _) => from_reflect.from_reflect(&*stand_in)?,
            (None, Some(mut value)) => value.try_apply(&*stand_in).ok().map(|()| value)?,
            (None, None) => return Some(stand_in),
        };
        self.fill(value.as_partial_reflect_mut(), links)?;
        Some(value)
    }
}

fn stand_in(info: &'static TypeInfo, form: &Form, links: &Links) -> Made {
    Some(match (form, info) {
        (Form::Variant(index, fields), TypeInfo::Enum(info)) => {
            let variant = info.variant_at(*index)?;
            let fields = match variant {
                VariantInfo::Struct(info) => {
                    DynamicVariant::Struct(named(info.iter(), fields, links)?)
                }
                VariantInfo::Tuple(_) => DynamicVariant::Tuple(numbered(fields, links)?),
                VariantInfo::Unit(_) => DynamicVariant::Unit,
            };
            Box::new(DynamicEnum::new_with_index(*index, variant.name(), fields))
        }
        (Form::Fields(fields), TypeInfo::Struct(info)) => {
            Box::new(named(info.iter(), fields, links)?)
        }
        (Form::Fields(fields), TypeInfo::TupleStruct(_)) => {
            Box::new(numbered::<DynamicTupleStruct>(fields, links)?)
        }
        (Form::Fields(fields), TypeInfo::Array(_)) => {
            Box::new(numbered::<DynamicArray>(fields, links)?)
        }
        (Form::Fields(fields), TypeInfo::Tuple(_)) => {
            Box::new(numbered::<DynamicTuple>(fields, links)?)
        }
        (Form::Items(_), TypeInfo::List(_)) => Box::<DynamicList>::default(),
        (Form::Items(_), TypeInfo::Set(_)) => Box::<DynamicSet>::default(),
        (Form::Entries(_), _) => Box::<DynamicMap>::default(),
        _ => return None,
    })
}

impl Field {
    fn make(&self, links: &Links) -> Made {
        match self {
            Self::Stated(_, patch) => patch.make(links),
            Self::Unstated(default) => Some(default.default()),
            Self::Hidden(_) => None,
        }
    }
}

/// A value without a default has all of its `fields`, in their order.
fn named<'a>(
    names: impl Iterator<Item = &'a NamedField>,
    fields: &[Field],
    links: &Links,
) -> Option<DynamicStruct> {
    let mut value = DynamicStruct::default();
    for (name, field) in names.zip(fields) {
        value.insert_boxed(name.name(), field.make(links)?);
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
