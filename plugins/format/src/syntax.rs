//! RON values with their places in the file.
//!
//! `ron::Value` forgets names and places, so a value is kept as its text. It is taken apart one
//! level at a time, and `ron` reads the leaves.

mod grammar;
mod tokens;

use alloc::borrow::Cow;
use core::{fmt::Display, marker::PhantomData, ops::Range};

use ron::Options;
use serde::de::{Deserialize, DeserializeSeed, IgnoredAny};

pub use tokens::Token;
use tokens::Tokens;

use crate::{
    error::{Fault, Result, suggest},
    limits::VALUE_DEPTH,
};

/// The text of a file, whose brackets and separators are sound.
pub struct Source<'a> {
    text: &'a str,
    checked: grammar::Checked,
}

impl<'a> Source<'a> {
    /// `limit` sees each token, with its bytes and the number of brackets that are open after it.
    /// So it can refuse a text before anything is made of it, and it must refuse a deep one.
    pub fn new(
        text: &'a str,
        limit: impl FnMut(Token, Range<usize>, usize) -> Result<()>,
    ) -> Result<Self> {
        let checked = grammar::check(text, limit)?;
        Ok(Self { text, checked })
    }

    /// For a text that is one value, and no whole file.
    pub(crate) fn of_value(text: &'a str) -> Result<Self> {
        Self::new(text, |_, place, depth| match depth {
            0..=VALUE_DEPTH => Ok(()),
            _ => Err(Fault::new(
                place.start,
                format!("Brackets nest more than {VALUE_DEPTH} deep."),
            )),
        })
    }

    /// The file's one value, unless it has only comments and blanks.
    pub fn root(&'a self) -> Option<Raw<'a>> {
        self.checked.root.clone().map(|place| self.raw(place))
    }

    pub(crate) fn depth(&self) -> usize {
        self.checked.depth
    }

    fn raw(&'a self, place: Range<usize>) -> Raw<'a> {
        Raw {
            source: self,
            at: place.start,
            end: place.end,
        }
    }
}

/// One value of a file.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    source: &'a Source<'a>,
    pub at: usize,
    end: usize,
}

/// What stands between a pair of brackets: each value, with its name or key if it has one.
pub struct Pieces<'a> {
    source: &'a Source<'a>,
    /// `None` behind the closing bracket.
    tokens: Option<Tokens<'a>>,
}

impl<'a> Iterator for Pieces<'a> {
    type Item = (Option<Raw<'a>>, Raw<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (source, tokens) = (self.source, self.tokens.as_mut()?);
        let (mut key, mut value) = (None, None::<Range<usize>>);
        loop {
            let (token, mut place) = tokens.next()?;
            match token {
                Token::Colon => {
                    key = value.take().map(|place| source.raw(place));
                    continue;
                }
                Token::Comma => break,
                Token::Close => {
                    self.tokens = None;
                    break;
                }
                Token::Open(_) => {
                    let far_end = || source.checked.far_ends[&place.start];
                    place.end = tokens.skip_inside(grammar::FAR, far_end);
                }
                Token::Word | Token::Stray => {}
            }
            value.get_or_insert(place.clone()).end = place.end;
        }
        Some((key, source.raw(value?)))
    }
}

impl<'a> Raw<'a> {
    #[inline]
    pub fn text(self) -> &'a str {
        &self.source.text[self.at..self.end]
    }

    #[inline]
    fn bytes(self) -> &'a [u8] {
        &self.source.text.as_bytes()[self.at..self.end]
    }

    pub fn fault(self, message: impl Into<String>) -> Fault {
        Fault::new(self.at, message)
    }

    pub fn is_empty(self) -> bool {
        self.at == self.end
    }

    pub fn is_string(self) -> bool {
        matches!(
            self.bytes(),
            [b'"', ..] | [b'r', b'"', ..] | [b'r', b'#', b'"' | b'#', ..]
        )
    }

    pub fn is_list(self) -> bool {
        self.bytes().starts_with(b"[")
    }

    pub fn is_map(self) -> bool {
        self.bytes().starts_with(b"{")
    }

    /// The length of the identifier that the value starts with.
    #[inline]
    fn name_len(self) -> usize {
        match self.bytes() {
            [b'b', b'"' | b'\'', ..] => 0,
            [b'A'..=b'Z' | b'a'..=b'z' | b'_' | 128.., ..] if !self.is_string() => {
                (Tokens::new(self.text(), 0).next()).map_or(0, |(_, place)| place.end)
            }
            _ => 0,
        }
    }

    /// The identifier that the value starts with. `r#type` is the name `type`.
    #[inline]
    pub fn name(self) -> Option<&'a str> {
        let name = &self.text()[..self.name_len()];
        (!name.is_empty()).then(|| name.strip_prefix("r#").unwrap_or(name))
    }

    /// Whether it is `Name`, `Name(..)` or `(..)`.
    #[inline]
    pub fn is_call(self) -> bool {
        self.bytes().starts_with(b"(")
            || (self.name_len() > 0 && !matches!(self.text(), "true" | "false" | "inf" | "NaN"))
    }

    /// The value without its name. If it is only a name, this is empty.
    #[inline]
    pub fn unnamed(self) -> Self {
        let len = self.name_len();
        if len == 0 {
            return self;
        }
        match Tokens::new(self.text(), len).next() {
            Some((_, bracket)) => self.source.raw(self.at + bracket.start..self.end),
            None => self.source.raw(self.at..self.at),
        }
    }

    /// What is between its brackets. A value without brackets has nothing there.
    #[inline]
    pub fn pieces(self) -> Pieces<'a> {
        let inner = self.unnamed();
        let has_brackets = matches!(inner.bytes(), [b'(' | b'[' | b'{', ..]);
        Pieces {
            source: self.source,
            tokens: has_brackets.then(|| Tokens::new(self.source.text, inner.at + 1)),
        }
    }

    /// The values in its parentheses, if there are `N` and they have no names.
    pub fn arguments<const N: usize>(self) -> Option<[Self; N]> {
        let (mut pieces, mut values) = (self.is_call().then(|| self.pieces())?, [self; N]);
        for value in &mut values {
            *value = pieces.next().filter(|(name, _)| name.is_none())?.1;
        }
        pieces.next().is_none().then_some(values)
    }

    pub fn only_argument(self) -> Option<Self> {
        self.arguments().map(|[only]| only)
    }

    /// The value of each of the `known` fields of `(name: value, ..)`. `what` says what the value
    /// should be, and `owner` begins a sentence about it.
    pub fn fields<const N: usize>(
        self,
        known: &[&str; N],
        what: &str,
        owner: impl Display,
    ) -> Result<[Option<Self>; N]> {
        let expected = || self.fault(format!("Expected {what}, as `(field: value, ..)`."));
        if !self.unnamed().bytes().starts_with(b"(") {
            return Err(expected());
        }
        let mut values = [None; N];
        for (key, value) in self.pieces() {
            let key = key.ok_or_else(expected)?;
            let name = key.field_name();
            let index = known.iter().position(|&known| known == name);
            let index = index.ok_or_else(|| key.unknown_field(&owner, known.iter().copied()))?;
            if values[index].replace(value).is_some() {
                return Err(key.given_twice());
            }
        }
        Ok(values)
    }

    #[inline]
    pub(crate) fn field_name(self) -> &'a str {
        self.text().strip_prefix("r#").unwrap_or(self.text())
    }

    pub(crate) fn unknown_field<'k>(
        self,
        owner: impl Display,
        known: impl Iterator<Item = &'k str>,
    ) -> Fault {
        let name = self.field_name();
        self.fault(format!(
            "{owner} has no field `{name}`.{}",
            suggest(name, known)
        ))
    }

    pub(crate) fn given_twice(self) -> Fault {
        self.fault(format!(
            "`{}` is given twice. Remove one.",
            self.field_name()
        ))
    }

    pub fn items(self) -> Result<impl Iterator<Item = Self>> {
        if !self.is_list() {
            return Err(self.fault("Expected a list, as `[first, second]`."));
        }
        Ok(self.pieces().map(|(_, item)| item))
    }

    pub fn entries(self) -> Result<impl Iterator<Item = (Self, Self)>> {
        if !self.is_map() {
            return Err(self.fault("Expected a map, as `{ \"key\": value }`."));
        }
        Ok(self.pieces().filter_map(|(key, value)| Some((key?, value))))
    }

    pub fn string(self) -> Result<Cow<'a, str>> {
        let quoted = self
            .text()
            .strip_prefix('"')
            .and_then(|it| it.strip_suffix('"'));
        match quoted.filter(|text| !text.contains('\\')) {
            Some(text) => Ok(text.into()),
            None => self.parse().map(Cow::Owned),
        }
    }

    pub fn parse<T: Deserialize<'a>>(self) -> Result<T> {
        self.parse_with(PhantomData)
    }

    pub(crate) fn parse_with<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value> {
        // `ron` counts up to four levels for a pair of brackets.
        let options = Options::default().with_recursion_limit(4 * VALUE_DEPTH);
        (options.from_str_seed(self.text(), seed))
            .map_err(|error| self.fault(format!("{}.", error.code)))
    }

    /// Finds a number that no type could read, such as `1.2.3`. That tells a damaged file from one
    /// whose types have changed.
    pub fn check_numbers(self) -> Result<()> {
        let words = Tokens::new(&self.source.text[..self.end], self.at)
            .map(|(_, place)| self.source.raw(place));
        let mut numbers =
            words.filter(|word| matches!(word.bytes(), [b'0'..=b'9' | b'-' | b'+' | b'.', ..]));
        numbers.try_for_each(|number| match number.text().parse::<f64>() {
            Ok(_) => Ok(()),
            Err(_) => number.parse::<IgnoredAny>().map(drop),
        })
    }
}

/// The items of a list that may be left out.
pub fn items<'a>(list: Option<Raw<'a>>) -> Result<impl Iterator<Item = Raw<'a>>> {
    Ok(list.map(Raw::items).transpose()?.into_iter().flatten())
}

/// The entries of a map that may be left out.
pub fn entries<'a>(map: Option<Raw<'a>>) -> Result<impl Iterator<Item = (Raw<'a>, Raw<'a>)>> {
    Ok(map.map(Raw::entries).transpose()?.into_iter().flatten())
}

/// The `version` of a file, which is 1 if it has none. It is read before the other fields, since a
/// later version may have other ones.
pub fn check_version(root: Raw, newest: u32) -> Result<u32> {
    let mut fields = root.pieces().take_while(|(name, _)| name.is_some());
    let Some((_, raw)) = fields.find(|(name, _)| name.is_some_and(|it| it.text() == "version"))
    else {
        return Ok(1);
    };
    match raw.parse::<u32>()? {
        0 => Err(raw.fault("The first version of the format is 1.")),
        version if version <= newest => Ok(version),
        newer => Err(raw.fault(format!(
            "The file has version {newer}, and this release reads up to version {newest}. Update bevy_lineage."
        ))),
    }
}
