//! RON values with their places in the file.
//!
//! `ron::Value` forgets names and places, so a value is kept as its text, and `ron` takes it apart
//! one level at a time.

use core::{fmt, marker::PhantomData};

use ron::{Options, error::SpannedError, value::RawValue};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::Result;
use crate::{error::Fault, limits};

/// The text of a file.
pub(super) struct Source<'a> {
    text: &'a str,
    /// The same bytes without backslashes, since those of a Windows path are no valid escapes.
    plain: String,
}

/// One value of a file.
#[derive(Clone, Copy)]
pub(super) struct Raw<'a> {
    source: &'a Source<'a>,
    pub(super) at: usize,
    end: usize,
}

/// What stands between parentheses.
pub(super) enum Arguments<'a> {
    /// The names are values too, for their places.
    Named(Vec<(Raw<'a>, Raw<'a>)>),
    /// Also for `()`, and for no parentheses at all.
    Positional(Vec<Raw<'a>>),
}

impl<'a> Source<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let mut plain = String::with_capacity(text.len() + 1);
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('\\') {
            plain.push_str(before);
            let (mask, skipped) = match after.bytes().next() {
                Some(b'\\') if plain.ends_with('\'') => ("\\\\", 1),
                Some(b'\\') => ("__", 1),
                Some(b'"') => ("\\", 0),
                _ if plain.ends_with('\'') => ("\\", 0),
                _ => ("_", 0),
            };
            plain.push_str(mask);
            rest = &after[skipped..];
        }
        plain.push_str(rest);
        // A comment on the last line needs its end.
        plain.push('\n');
        Self { text, plain }
    }

    /// The file's one value, unless it has only comments and blanks.
    pub(super) fn root(&'a self) -> Result<Option<Raw<'a>>> {
        check_depth(&self.plain)?;
        if ron::Deserializer::from_str(&self.plain).is_ok_and(|mut parser| parser.end().is_ok()) {
            return Ok(None);
        }
        Ok(Some(self.raw(parse(&self.plain, 0, PhantomData)?)))
    }

    fn slice(&'a self, text: &str) -> Raw<'a> {
        let at = text.as_ptr().addr() - self.plain.as_ptr().addr();
        Raw {
            source: self,
            at,
            end: at + text.len(),
        }
    }

    fn raw(&'a self, value: &RawValue) -> Raw<'a> {
        self.slice(value.trim().get_ron())
    }
}

/// Refuses text that would take the parser too deep.
pub(crate) fn check_depth(text: &str) -> Result<()> {
    // Brackets in strings and comments do not count, so a doubt is left to the parser.
    let mut depth = 0_usize;
    let too_deep = text.bytes().position(|byte| {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > limits::BRACKET_DEPTH
    });
    let options = Options::default().with_recursion_limit(2 * limits::BRACKET_DEPTH);
    let exceeds = |error: SpannedError| error.code == ron::Error::ExceededRecursionLimit;
    match too_deep {
        Some(at) if (options.from_str::<serde::de::IgnoredAny>(text)).is_err_and(exceeds) => {
            Err(Fault::new(at, too_deep_message()))
        }
        _ => Ok(()),
    }
}

fn too_deep_message() -> String {
    format!(
        "Brackets nest more than {} deep. Make a prefab of the inner parts, and name it as a base.",
        limits::BRACKET_DEPTH
    )
}

/// Parses `text`, which starts at the byte `at` of the file.
fn parse<'a, S: DeserializeSeed<'a>>(text: &'a str, at: usize, seed: S) -> Result<S::Value> {
    Options::default()
        .from_str_seed(text, seed)
        .map_err(|error| {
            let place = error.span.end;
            let lines = text.split_inclusive('\n').take(place.line - 1);
            let line: usize = lines.map(str::len).sum();
            let before = text[line..].chars().take(place.col - 1);
            let at = at + line + before.map(char::len_utf8).sum::<usize>();
            match error.code {
                ron::Error::ExceededRecursionLimit | ron::Error::ExpectedRawValue => {
                    Fault::new(at, too_deep_message())
                }
                code => Fault::new(at, format!("{code}.")),
            }
        })
}

impl<'a> Raw<'a> {
    pub(super) fn text(self) -> &'a str {
        (self.source.text.get(self.at..self.end)).unwrap_or_default()
    }

    fn plain(self) -> &'a str {
        &self.source.plain[self.at..self.end]
    }

    pub(super) fn fault(self, message: impl Into<String>) -> Fault {
        Fault::new(self.at, message)
    }

    pub(super) fn is_string(self) -> bool {
        let text = self.plain();
        let raw = text
            .strip_prefix('r')
            .map(|rest| rest.trim_start_matches('#'));
        raw.unwrap_or(text).starts_with('"')
    }

    pub(super) fn is_list(self) -> bool {
        self.plain().starts_with('[')
    }

    pub(super) fn is_map(self) -> bool {
        self.plain().starts_with('{')
    }

    /// The identifier that the value starts with, and what follows it.
    fn split(self) -> (Option<&'a str>, &'a str) {
        let text = self.plain();
        let starts_name = |char: char| char.is_alphabetic() || char == '_';
        if !text.starts_with(starts_name) || self.is_string() {
            return (None, text);
        }
        let text = text.strip_prefix("r#").unwrap_or(text);
        let is_end = |char: char| char.is_whitespace() || "(/'\"".contains(char);
        let (name, rest) = text.split_at(text.find(is_end).unwrap_or(text.len()));
        (Some(name), rest)
    }

    pub(super) fn name(self) -> Option<&'a str> {
        self.split().0
    }

    /// Whether it is `Name`, `Name(..)` or `(..)`.
    pub(super) fn is_call(self) -> bool {
        match self.name() {
            Some("true" | "false" | "inf" | "NaN") => false,
            Some(_) => true,
            None => self.plain().starts_with('('),
        }
    }

    /// The value without its name.
    pub(super) fn unnamed(self) -> Self {
        match self.split().1.trim_start() {
            "" => Self {
                end: self.at,
                ..self
            },
            rest if rest.starts_with('/') => {
                RawValue::from_ron(rest).map_or(self, |value| self.source.raw(value))
            }
            rest => self.source.slice(rest),
        }
    }

    pub(super) fn is_empty(self) -> bool {
        self.at == self.end
    }

    pub(super) fn arguments(self) -> Result<Arguments<'a>> {
        let inner = self.unnamed();
        if inner.is_empty() {
            return Ok(Arguments::Positional(Vec::new()));
        }
        inner.split_up()
    }

    /// The one value in the parentheses, if there is just one and it has no name.
    pub(super) fn only_argument(self) -> Result<Option<Self>> {
        Ok(match self.arguments()? {
            Arguments::Positional(values) if values.len() == 1 => Some(values[0]),
            _ => None,
        })
    }

    fn split_up(self) -> Result<Arguments<'a>> {
        let visitor = Splitter {
            source: self.source,
            keys_are_values: self.is_map(),
        };
        parse(self.plain(), self.at, visitor)
    }

    /// The fields of `(name: value, ..)`. `what` says what the value should be.
    pub(super) fn fields(self, what: &str) -> Result<Vec<(Self, Self)>> {
        match self.is_call().then(|| self.arguments()).transpose()? {
            Some(Arguments::Named(fields)) => Ok(fields),
            Some(Arguments::Positional(values))
                if values.is_empty() && !self.unnamed().is_empty() =>
            {
                Ok(Vec::new())
            }
            _ => Err(self.fault(format!("Expected {what}, as `(field: value, ..)`."))),
        }
    }

    pub(super) fn items(self) -> Result<Vec<Self>> {
        match self.is_list().then(|| self.split_up()).transpose()? {
            Some(Arguments::Positional(items)) => Ok(items),
            _ => Err(self.fault("Expected a list, as `[first, second]`.")),
        }
    }

    pub(super) fn entries(self) -> Result<Vec<(Self, Self)>> {
        match self.is_map().then(|| self.split_up()).transpose()? {
            Some(Arguments::Named(entries)) => Ok(entries),
            _ => Err(self.fault("Expected a map, as `{ \"key\": value }`.")),
        }
    }

    pub(super) fn parse<T: Deserialize<'a>>(self) -> Result<T> {
        self.parse_with(PhantomData)
    }

    pub(super) fn parse_with<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value> {
        parse(self.text(), self.at, seed).map_err(|fault| self.fault(fault.message))
    }
}

/// Collects the values of a struct, a tuple, a list or a map.
struct Splitter<'a> {
    source: &'a Source<'a>,
    keys_are_values: bool,
}

impl<'a> DeserializeSeed<'a> for Splitter<'a> {
    type Value = Arguments<'a>;

    fn deserialize<D: Deserializer<'a>>(
        self,
        parser: D,
    ) -> core::result::Result<Self::Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Splitter<'a> {
    type Value = Arguments<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("values in parentheses")
    }

    fn visit_unit<E>(self) -> core::result::Result<Self::Value, E> {
        Ok(Arguments::Positional(Vec::new()))
    }

    fn visit_seq<A: SeqAccess<'a>>(
        self,
        mut items: A,
    ) -> core::result::Result<Self::Value, A::Error> {
        let mut values = Vec::new();
        while let Some(value) = items.next_element()? {
            values.push(self.source.raw(value));
        }
        Ok(Arguments::Positional(values))
    }

    fn visit_map<A: MapAccess<'a>>(
        self,
        mut entries: A,
    ) -> core::result::Result<Self::Value, A::Error> {
        let (source, mut pairs) = (self.source, Vec::new());
        if self.keys_are_values {
            while let Some((key, value)) = entries.next_entry()? {
                pairs.push((source.raw(key), source.raw(value)));
            }
            return Ok(Arguments::Named(pairs));
        }
        while let Some((name, value)) = entries.next_entry::<String, _>()? {
            // `ron` does not say where a field's name is.
            let value = source.raw(value);
            let at = source.plain[..value.at].rfind(&name).unwrap_or(value.at);
            let end = (at + name.len()).min(value.at);
            pairs.push((Raw { source, at, end }, value));
        }
        Ok(Arguments::Named(pairs))
    }
}
