//! Checks in one pass that a text is one value in RON's brackets and separators.
//!
//! `ron` cannot do this for us. It refuses `Some(now: 1)`, which saves of version 1 contain, and
//! the backslashes of a Windows path. It also cannot stop at a limit of ours.

use core::ops::Range;

use bevy_platform::collections::HashMap;

use super::tokens::{Token, Tokens};
use crate::error::{Fault, Result};

/// Brackets that are further apart than this many bytes are remembered, so that what is between
/// them is not searched again for each level.
pub(super) const FAR: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Position {
    BeforeItem,
    AfterColon,
    /// Parentheses may follow, as in `Health(50)`.
    AfterName,
    AfterValue,
}

/// The inside of a pair of brackets, or of the whole file.
struct Level {
    /// Zero for the whole file.
    bracket: u8,
    start: usize,
    position: Position,
    has_key: bool,
    /// Whether its items have keys. For parentheses, the first item decides that.
    is_keyed: Option<bool>,
}

impl Level {
    fn new(bracket: u8, start: usize) -> Self {
        Self {
            bracket,
            start,
            position: Position::BeforeItem,
            has_key: false,
            is_keyed: (bracket != b'(').then_some(bracket == b'{'),
        }
    }

    fn closer(&self) -> char {
        match self.bracket {
            b'(' => ')',
            b'[' => ']',
            _ => '}',
        }
    }

    fn has_value(&self) -> bool {
        matches!(self.position, Position::AfterName | Position::AfterValue)
    }

    fn unexpected_value(&self) -> String {
        match self.bracket {
            0 => "Expected the end of the file. It holds one value.".to_owned(),
            _ if self.is_keyed == Some(true) && !self.has_key => "Expected a colon.".to_owned(),
            _ => format!("Expected a comma or `{}`.", self.closer()),
        }
    }

    fn colon(&mut self) -> Result<(), String> {
        let is_key =
            self.position == Position::AfterName || (self.has_value() && self.bracket == b'{');
        if !is_key || self.has_key || self.is_keyed == Some(false) {
            return Err("A colon stands only behind a field's name or a map's key.".to_owned());
        }
        (self.has_key, self.position) = (true, Position::AfterColon);
        Ok(())
    }

    #[inline]
    fn end_item(&mut self) -> Result<(), String> {
        if !self.has_value() {
            return Err("Expected a value.".to_owned());
        } else if *self.is_keyed.get_or_insert(self.has_key) != self.has_key {
            return Err("Expected a colon.".to_owned());
        }
        (self.has_key, self.position) = (false, Position::BeforeItem);
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Checked {
    /// `None` if the text has only comments and blanks.
    pub(super) root: Option<Range<usize>>,
    /// For each bracket that closes [`FAR`] away: the place behind the closing one.
    pub(super) far_ends: HashMap<usize, usize>,
    /// The most brackets that are open at once.
    pub(super) depth: usize,
}

/// Ahead of the value there may be attributes, such as `#![enable(implicit_some)]`.
fn after_attributes(text: &str) -> usize {
    let (mut tokens, mut end) = (Tokens::new(text, 0), 0);
    while (tokens.next()).is_some_and(|(_, place)| text[place].starts_with('#'))
        && let Some((_, place)) = tokens.find(|(_, place)| &text[place.clone()] == "]")
    {
        end = place.end;
    }
    end
}

/// `visit` sees each token with the number of brackets around it. It must limit that number.
pub(super) fn check(
    text: &str,
    mut visit: impl FnMut(Token, Range<usize>, usize) -> Result<()>,
) -> Result<Checked> {
    let (mut level, mut outer) = (Level::new(0, 0), Vec::new());
    let mut checked = Checked::default();
    for (token, place) in Tokens::new(text, after_attributes(text)) {
        let fault = |message| Fault::new(place.start, message);
        match token {
            Token::Word if level.has_value() => return Err(fault(level.unexpected_value())),
            Token::Word => {
                let first = text.as_bytes()[place.start];
                let is_name = first.is_ascii_alphabetic() || first == b'_' || !first.is_ascii();
                level.position =
                    if is_name && !matches!(text.as_bytes()[place.end - 1], b'"' | b'#' | b'\'') {
                        Position::AfterName
                    } else {
                        Position::AfterValue
                    };
            }
            Token::Open(bracket) => {
                if level.has_value() && (level.position, bracket) != (Position::AfterName, b'(') {
                    return Err(fault(level.unexpected_value()));
                }
                level.position = Position::AfterValue;
                outer.push(core::mem::replace(
                    &mut level,
                    Level::new(bracket, place.start),
                ));
                checked.depth = checked.depth.max(outer.len());
            }
            _ if level.bracket == 0 && token != Token::Stray => {
                return Err(fault(level.unexpected_value()));
            }
            Token::Close => {
                if char::from(text.as_bytes()[place.start]) != level.closer() {
                    return Err(fault(format!("Expected `{}`.", level.closer())));
                } else if level.position != Position::BeforeItem {
                    level.end_item().map_err(fault)?;
                }
                if place.end - level.start > FAR {
                    checked.far_ends.insert(level.start, place.end);
                }
                level = outer.pop().expect("a bracket is open");
            }
            Token::Comma => level.end_item().map_err(fault)?,
            Token::Colon if text[place.end..].starts_with(':') => {
                return Err(fault(NO_PATHS.to_owned()));
            }
            Token::Colon => level.colon().map_err(fault)?,
            Token::Stray => {
                let stray =
                    &text[place.start..text.ceil_char_boundary(place.end.min(place.start + 20))];
                return Err(fault(format!(
                    "Expected a name, a number or a string, and here is {stray:?}."
                )));
            }
        }
        checked.root.get_or_insert(place.clone()).end = place.end;
        visit(token, place, outer.len())?;
    }
    if level.bracket != 0 {
        let message = format!(
            "The file ends where `{}` is still missing. It may have been cut off.",
            level.closer()
        );
        return Err(Fault::new(text.len(), message));
    }
    Ok(checked)
}

const NO_PATHS: &str = "RON has no `::`. For `Visibility::Hidden`, write `Visibility(Hidden)` as a \
    component, and `Hidden` as a field's value.";
