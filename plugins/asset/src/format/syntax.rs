//! RON values with their places in the file.
//!
//! `ron::Value` forgets names and places, so a value is kept as its text. It is taken apart one
//! level at a time, and `ron` reads the leaves.

use core::{marker::PhantomData, ops::Range};

use ron::Options;
use serde::de::{Deserialize, DeserializeSeed, IgnoredAny};

use super::{
    Result,
    extent::check_extent,
    tokens::{Token, Tokens},
};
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
        check_extent(&self.plain)?;
        if ron::Deserializer::from_str(&self.plain).is_ok_and(|mut parser| parser.end().is_ok()) {
            return Ok(None);
        }
        parse(&self.plain, 0, PhantomData::<IgnoredAny>)?;
        // Ahead of the value there may be attributes, such as `#![enable(implicit_some)]`.
        let mut tokens = Tokens::new(&self.plain).peekable();
        while tokens
            .next_if(|(_, place)| self.plain[place.clone()].starts_with('#'))
            .is_some()
        {
            tokens.find(|(_, place)| &self.plain[place.clone()] == "]");
        }
        let place = tokens
            .map(|(_, place)| place)
            .reduce(|first, last| first.start..last.end);
        Ok(place.map(|place| self.slice(&self.plain[place])))
    }

    fn slice(&'a self, text: &str) -> Raw<'a> {
        let at = text.as_ptr().addr() - self.plain.as_ptr().addr();
        Raw {
            source: self,
            at,
            end: at + text.len(),
        }
    }
}

/// Parses `text`, which starts at the byte `at` of the file.
fn parse<'a, S: DeserializeSeed<'a>>(text: &'a str, at: usize, seed: S) -> Result<S::Value> {
    // `ron` counts up to four levels for a pair of brackets, in the outline and in a value.
    Options::default()
        .with_recursion_limit(8 * limits::BRACKET_DEPTH)
        .from_str_seed(text, seed)
        .map_err(|error| {
            let place = error.span.end;
            let lines = text.split_inclusive('\n').take(place.line - 1);
            let line: usize = lines.map(str::len).sum();
            let before = text[line..].chars().take(place.col - 1);
            let offset = line + before.map(char::len_utf8).sum::<usize>();
            let near = &text[text.floor_char_boundary(offset.saturating_sub(1))..];
            if near.starts_with("::") || text[offset..].starts_with("::") {
                let message = "RON has no `::`. For `Visibility::Hidden`, write `Visibility(Hidden)` as a \
                     component, and `Hidden` as a field's value.";
                return Fault::new(at + offset, message);
            }
            Fault::new(at + offset, format!("{}.", error.code))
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
                let start = Tokens::new(rest).next().map_or(0, |(_, place)| place.start);
                self.source.slice(&rest[start..])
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

    /// The values between this one's brackets.
    fn split_up(self) -> Result<Arguments<'a>> {
        let (text, mut depth) = (self.plain(), 0);
        let raw = |place: Range<usize>| self.source.slice(&text[place]);
        let (mut values, mut pairs) = (Vec::new(), Vec::new());
        let (mut key, mut item) = (None, None::<Range<usize>>);
        for (token, place) in Tokens::new(text) {
            match (token, depth) {
                (Token::Open(_), 0) => {}
                (_, 0) => return Err(self.fault("Expected values in parentheses.")),
                (Token::Colon, 1) => key = item.take().map(raw),
                (Token::Comma | Token::Close, 1) => match (key.take(), item.take().map(raw)) {
                    (Some(key), Some(value)) => pairs.push((key.without_raw_prefix(), value)),
                    (_, value) => values.extend(value),
                },
                _ => item.get_or_insert(place.clone()).end = place.end,
            }
            match token {
                Token::Open(_) => depth += 1,
                Token::Close => depth -= 1,
                _ => {}
            }
        }
        if pairs.is_empty() && !self.is_map() {
            return Ok(Arguments::Positional(values));
        }
        Ok(Arguments::Named(pairs))
    }

    /// `r#type` names the field `type`.
    fn without_raw_prefix(self) -> Self {
        let name = if self.is_string() {
            None
        } else {
            self.plain().strip_prefix("r#")
        };
        name.map_or(self, |name| self.source.slice(name))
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
