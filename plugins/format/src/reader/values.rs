//! Reading a value of a reflected type.

use bevy_ecs::prelude::*;
use bevy_reflect::{ReflectDeserialize, serde::TypedReflectDeserializer};

use super::{FileState, shorthand::read_shorthand};
use crate::{
    error::{Result, suggest},
    patch::{Field, Form, Patch},
    shape::{Fields, Kind, Shape, ShapeId, Shapes, Style, Variant},
    statement::{Gap, Link},
    syntax::Raw,
};

/// A patch, and what it lacks to make a value when there is none to start from.
pub(super) type Read = (Patch, Option<Gap>);

pub(super) struct ValueReader<'a, 'r, 't> {
    pub(super) shapes: &'a Shapes<'r>,
    pub(super) file: &'a mut FileState<'t>,
}

/// The fields of one value that have been read so far.
#[derive(Default)]
struct Stated {
    fields: Vec<Field>,
    count: usize,
    /// The first that any of them has.
    gap: Option<Gap>,
}

impl Stated {
    fn has(&self, index: usize) -> bool {
        (self.fields.iter())
            .any(|field| matches!(field, Field::Stated(other, _) if *other == index))
    }

    fn sort(&mut self) {
        self.fields.sort_by_key(|field| match field {
            Field::Stated(index, _) => *index,
            _ => usize::MAX,
        });
    }
}

impl<'t> ValueReader<'_, '_, 't> {
    /// Reads the parentheses behind the name of a component or an asset, which may be missing.
    pub(super) fn read_arguments(&mut self, raw: Raw<'t>, id: ShapeId) -> Result<Read> {
        let shape = &self.shapes[id];
        match &shape.kind {
            Kind::Fields(_) => self.read(raw, id),
            _ if raw.is_empty() || raw.text() == "()" && !shape.has::<ReflectDeserialize>() => {
                let gap = Gap {
                    at: raw.at,
                    owner: shape.name(),
                    field: None,
                };
                let unchanged = Patch::composite(&shape.maker, Form::Fields(Vec::new()), false);
                Ok((unchanged, (!shape.maker.has_default()).then_some(gap)))
            }
            // A person may let one pair of parentheses stand for both the component's and serde's.
            Kind::Opaque => match raw.only_argument() {
                Some(inner) => self
                    .read(inner, id)
                    .or_else(|fault| self.read(raw, id).map_err(|_| fault)),
                None => self.read(raw, id),
            },
            _ => self.read(raw, id),
        }
    }

    /// Reads a value that has nothing to start from.
    pub(super) fn read_whole(&mut self, raw: Raw<'t>, id: ShapeId) -> Result<Patch> {
        let (patch, gap) = self.read(raw, id)?;
        gap.map_or(Ok(patch), |gap| Err(gap.fault()))
    }

    fn read(&mut self, raw: Raw<'t>, id: ShapeId) -> Result<Read> {
        let shape = &self.shapes[id];
        let spelled = shape.spelling.and_then(|spelling| (spelling.read)(raw));
        if let Some(value) =
            spelled.map_or_else(|| read_shorthand(raw, shape.type_.id()), |it| Ok(Some(it)))?
        {
            return Ok((Patch::Value(value), None));
        }
        let patch = match &shape.kind {
            Kind::Fields(fields) => return self.read_struct(raw, shape, fields),
            Kind::Entity => self.read_entity(raw)?,
            Kind::Handle { handle, asset } => self.read_handle(raw, shape, handle, *asset)?,
            Kind::Enum {
                variants,
                is_option,
            } => self.read_enum(raw, shape, variants, *is_option)?,
            Kind::Items { item, .. } => self.read_items(raw, shape, *item)?,
            Kind::Map { key, value, .. } => {
                let entries = raw.entries()?.map(|entry| {
                    Ok((
                        self.read_whole(entry.0, *key)?,
                        self.read_whole(entry.1, *value)?,
                    ))
                });
                Patch::composite(
                    &shape.maker,
                    Form::Entries(entries.collect::<Result<_>>()?),
                    true,
                )
            }
            Kind::Opaque => {
                self.read_by_serde(raw, shape)
                    .or_else(|fault| match raw.only_argument() {
                        Some(inner) => self.read_whole(inner, id),
                        None => Err(fault),
                    })?
            }
        };
        Ok((patch, None))
    }

    fn read_by_serde(&self, raw: Raw, shape: &Shape) -> Result<Patch> {
        let name = shape.name();
        let unreadable = || {
            raw.fault(match shape.registration {
                _ if shape.spelling.is_some() => format!("This is no `{name}`."),
                None => format!("The type `{}` is not registered. Register it with `register_type`.", shape.type_.path()),
                Some(_) => format!(
                    "A `{name}` cannot be written in a file. Add `#[reflect(Clone, Deserialize)]` to \
                     it, or leave this field out."
                ),
            })
        };
        let type_ = (shape
            .registration
            .filter(|it| it.contains::<ReflectDeserialize>()))
        .ok_or_else(unreadable)?;
        let value = (raw.parse_with(TypedReflectDeserializer::new(type_, self.shapes.registry)))
            .map_err(|fault| raw.fault(format!("This is no `{name}`: {}", fault.message)))?;
        let value = shape.maker.clone_value(&*value).ok_or_else(unreadable)?;
        Ok(Patch::composite(&shape.maker, Form::Made(value), true))
    }

    fn read_entity(&mut self, raw: Raw<'t>) -> Result<Patch> {
        let link = match raw.name() {
            Some("Placeholder") => return Ok(Patch::Value(Box::new(Entity::PLACEHOLDER))),
            Some("Gone") => {
                // No entity of this run gets to such a generation.
                let bits: Option<u64> = raw.only_argument().map(Raw::parse).transpose()?;
                let gone = bits.and_then(|bits| Entity::try_from_bits(bits | 1 << 63));
                let gone = gone.ok_or_else(|| raw.fault("Expected `Placeholder`."))?;
                return Ok(Patch::Value(Box::new(gone)));
            }
            Some("Prefab") => {
                let usage = "Name one prefab, as `Prefab(\"Bullet\")`.";
                let (name, path) = self.file.read_root_and_path(raw, usage)?;
                if self.file.game.is_none() && !path.steps.is_empty() {
                    return Err(raw.fault(usage));
                }
                Link::Prefab(Box::new((self.file.read_prefab_name(name)?, path)))
            }
            Some("Instance") if self.file.game.is_some() => {
                let (id, path) = self.file.read_reference(raw)?;
                Link::Instance(id, path)
            }
            Some("Elsewhere") if self.file.game.is_some() => {
                let id = (raw.only_argument()).ok_or_else(|| raw.fault("Expected one number."))?;
                Link::Elsewhere(id.parse()?, raw.at)
            }
            _ => Link::Part(self.file.read_part_path(raw)?),
        };
        Ok(self.file.link(link))
    }

    /// A patch takes many times the memory of the number in it. So a long list is made as it is
    /// read, unless its items may have links.
    fn read_items(&mut self, raw: Raw<'t>, shape: &Shape, item: ShapeId) -> Result<Patch> {
        const LONG: usize = 256;
        let mut items = raw.items()?;
        let first = items
            .by_ref()
            .take(LONG)
            .map(|raw| self.read_whole(raw, item));
        let mut patches: Vec<Patch> = first.collect::<Result<_>>()?;
        if patches.len() == LONG
            && !self.shapes.may_link(item)
            && let Some(mut made) = shape.maker.empty_list()
            && let Ok(list) = made.reflect_mut().as_list()
        {
            for patch in patches
                .drain(..)
                .map(Ok)
                .chain(items.map(|raw| self.read_whole(raw, item)))
            {
                (patch?.push_to(list, &[]))
                    .ok_or_else(|| raw.fault("These items cannot be made through reflection."))?;
            }
            return Ok(Patch::composite(&shape.maker, Form::Made(made), true));
        }
        for raw in items {
            patches.push(self.read_whole(raw, item)?);
        }
        Ok(Patch::composite(&shape.maker, Form::Items(patches), true))
    }

    fn read_struct(&mut self, raw: Raw<'t>, shape: &Shape, fields: &Fields) -> Result<Read> {
        let (owner, mut stated) = (shape.name(), Stated::default());
        let is_ours = raw
            .name()
            .is_none_or(|name| Some(name) == shape.type_.ident());
        let expected = || {
            raw.fault(format!(
                "Expected a `{owner}`, with its fields in parentheses."
            ))
        };
        if raw.is_list() && fields.style == Style::Array {
            self.read_in_order(raw, owner, fields, &mut stated)?;
        } else if raw.is_empty() || (raw.is_call() && is_ours) {
            self.read_fields(raw, owner, fields, &mut stated)?;
        } else if fields.wrapped().is_some() {
            self.read_field(raw, fields, 0, &mut stated)?;
        } else if shape.has::<ReflectDeserialize>() && !raw.is_call() {
            return Ok((
                self.read_by_serde(raw, shape).map_err(|_| expected())?,
                None,
            ));
        } else {
            return Err(expected());
        }

        let (is_whole, mut gap) = (stated.count == fields.slots.len(), None);
        if !shape.maker.has_default() {
            let missing = (!is_whole)
                .then(|| (0..).find(|&index| !stated.has(index)))
                .flatten();
            gap = (missing.map(|index| gap_at(raw, owner, fields, index))).or(stated.gap);
            stated.sort();
        }
        Ok((
            Patch::composite(&shape.maker, Form::Fields(stated.fields), is_whole),
            gap,
        ))
    }

    /// Reads parentheses. A wrapper's own may stand for those of what it wraps.
    fn read_fields(
        &mut self,
        raw: Raw<'t>,
        owner: &str,
        fields: &Fields,
        stated: &mut Stated,
    ) -> Result<()> {
        let mut pieces = raw.pieces().peekable();
        let Some(&(first_name, first)) = pieces.peek() else {
            return Ok(());
        };
        if fields.wrapped().is_some() {
            let is_only = first_name.is_none() && pieces.nth(1).is_none();
            return self.read_field(
                if is_only { first } else { raw.unnamed() },
                fields,
                0,
                stated,
            );
        } else if first_name.is_none() {
            return self.read_in_order(raw, owner, fields, stated);
        } else if fields.slots.iter().any(|slot| slot.name.is_none()) {
            return Err(raw.fault(format!(
                "The fields of `{owner}` have no names. List them in order."
            )));
        }
        for (key, value) in pieces.filter_map(|(key, value)| Some((key?, value))) {
            let name = key.field_name();
            match fields.slots.iter().position(|slot| slot.name == Some(name)) {
                Some(index) if stated.has(index) => return Err(key.given_twice()),
                Some(index) => self.read_field(value, fields, index, stated)?,
                None => self.read_other_field((key, value), owner, fields, stated)?,
            }
        }
        Ok(())
    }

    /// A field that reflection does not know.
    fn read_other_field(
        &mut self,
        (key, value): (Raw, Raw),
        owner: &str,
        fields: &Fields,
        stated: &mut Stated,
    ) -> Result<()> {
        if let Some(hidden) = fields
            .hidden
            .filter(|hidden| hidden.name == key.field_name())
        {
            let word = value.only_argument().unwrap_or(value).text();
            let choice = hidden
                .choices
                .iter()
                .find(|choice| choice.0 == word)
                .ok_or_else(|| {
                    let advice = suggest(word, hidden.choices.iter().map(|choice| choice.0));
                    value.fault(format!("`{}` cannot be `{word}`.{advice}", hidden.name))
                })?;
            stated.fields.push(Field::Hidden(choice.1));
            return Ok(());
        }
        let fault = key.unknown_field(
            format_args!("`{owner}`"),
            fields.slots.iter().filter_map(|slot| slot.name),
        );
        match &mut self.file.game {
            Some(game) => game.gone_fields.push(fault),
            None => return Err(fault),
        }
        Ok(())
    }

    fn read_in_order(
        &mut self,
        raw: Raw<'t>,
        owner: &str,
        fields: &Fields,
        stated: &mut Stated,
    ) -> Result<()> {
        let count = raw.pieces().count();
        if count != fields.slots.len() {
            let name = fields.slots.first().and_then(|slot| slot.name);
            let advice =
                name.map(|name| format!(" To give only some, name them, as `({name}: ..)`."));
            let (wanted, advice) = (fields.slots.len(), advice.unwrap_or_default());
            return Err(raw.fault(format!(
                "`{owner}` takes {wanted} values, and here are {count}.{advice}"
            )));
        }
        (raw.pieces().enumerate())
            .try_for_each(|(index, (_, value))| self.read_field(value, fields, index, stated))
    }

    fn read_field(
        &mut self,
        raw: Raw<'t>,
        fields: &Fields,
        index: usize,
        stated: &mut Stated,
    ) -> Result<()> {
        let (patch, gap) = self.read(raw, fields.slots[index].shape)?;
        if stated.fields.is_empty() {
            stated.fields.reserve_exact(fields.slots.len().min(3));
        }
        stated.fields.push(Field::Stated(index, patch));
        (stated.count, stated.gap) = (stated.count + 1, stated.gap.or(gap));
        Ok(())
    }

    fn read_enum(
        &mut self,
        mut raw: Raw<'t>,
        shape: &Shape,
        variants: &[Variant],
        is_option: bool,
    ) -> Result<Patch> {
        let position = |name: &str| variants.iter().position(|variant| variant.name == name);
        let (find, mut stated) = (|raw: Raw| position(raw.name()?), Stated::default());
        if is_option
            && find(raw).is_none()
            && let Some(some) = position("Some")
        {
            self.read_field(raw, &variants[some].fields, 0, &mut stated)?;
            return self.finish_variant(raw, shape, (some, &variants[some]), stated);
        }
        // As a component, it is written `Visibility(Hidden)`.
        if find(raw).is_none()
            && raw
                .name()
                .is_none_or(|name| Some(name) == shape.type_.ident())
        {
            raw = raw.only_argument().unwrap_or(raw);
        }
        let index = find(raw).ok_or_else(|| {
            let advice = suggest(
                raw.name().unwrap_or_default(),
                variants.iter().map(|it| it.name),
            );
            raw.fault(match raw.name() {
                Some(name) => format!("`{}` has no variant `{name}`.{advice}", shape.name()),
                None => format!("Expected a variant of `{}`.{advice}", shape.name()),
            })
        })?;
        let variant = &variants[index];
        self.read_fields(raw, variant.name, &variant.fields, &mut stated)?;
        self.finish_variant(raw, shape, (index, variant), stated)
    }

    /// The base may hold another variant, so each field must do without a value to start from.
    fn finish_variant(
        &self,
        raw: Raw,
        shape: &Shape,
        (index, variant): (usize, &Variant),
        mut stated: Stated,
    ) -> Result<Patch> {
        if let Some(gap) = stated.gap {
            return Err(gap.fault());
        }
        stated.sort();
        for (index, slot) in variant.fields.slots.iter().enumerate() {
            if !matches!(stated.fields.get(index), Some(Field::Stated(other, _)) if *other == index)
            {
                let default = self.shapes[slot.shape]
                    .registration
                    .and_then(|it| it.data())
                    .cloned();
                let default = default
                    .ok_or_else(|| gap_at(raw, variant.name, &variant.fields, index).fault())?;
                stated.fields.insert(index, Field::Unstated(default));
            }
        }
        let is_whole = stated.count == variant.fields.slots.len();
        Ok(Patch::composite(
            &shape.maker,
            Form::Variant(index, stated.fields),
            is_whole,
        ))
    }
}

fn gap_at(raw: Raw, owner: &'static str, fields: &Fields, index: usize) -> Gap {
    Gap {
        at: raw.at,
        owner,
        field: Some((fields.slots[index].name, index)),
    }
}
