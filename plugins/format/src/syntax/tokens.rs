//! Finds the brackets and separators of RON text, without reading its values.
//!
//! Asking `ron` to take a value apart would parse all that is inside several times for each level,
//! and stop at a depth of its own.

use core::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    Open(u8),
    Close,
    Comma,
    Colon,
    /// A name, a number, a string or a character.
    Word,
    /// Characters that RON has no use for.
    Stray,
}

/// The tokens of a text, each with its bytes. Blanks and comments are left out.
pub(super) struct Tokens<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str, at: usize) -> Self {
        Self { text, at }
    }

    /// Goes on behind the bracket that closes the one just returned, and returns that place.
    /// `far_end` is asked for the place if it is more than `near` bytes away.
    #[inline]
    pub(super) fn skip_inside(&mut self, near: usize, far_end: impl FnOnce() -> usize) -> usize {
        const MATTERS: [bool; 256] = table_of(b"()[]{}\"'/#");
        let (bytes, start, mut depth) = (self.text.as_bytes(), self.at, 1);
        let horizon = bytes.len().min(start + near);
        while depth > 0 {
            let ahead = bytes.get(self.at..horizon).unwrap_or_default();
            let Some(plain) = ahead.iter().position(|&byte| MATTERS[usize::from(byte)]) else {
                self.at = far_end();
                break;
            };
            self.at += plain;
            match bytes[self.at] {
                b'(' | b'[' | b'{' => (depth, self.at) = (depth + 1, self.at + 1),
                b')' | b']' | b'}' => (depth, self.at) = (depth - 1, self.at + 1),
                _ => {
                    // The `r` of a raw string has been passed already.
                    self.at -= usize::from(plain > 0 && bytes[self.at - 1] == b'r');
                    self.at += longer_token(&self.text[self.at..]).1;
                }
            }
        }
        self.at
    }
}

const fn table_of(bytes: &[u8]) -> [bool; 256] {
    let (mut table, mut index) = ([false; 256], 0);
    while index < bytes.len() {
        table[bytes[index] as usize] = true;
        index += 1;
    }
    table
}

fn is_blank(char: char) -> bool {
    char.is_whitespace() || matches!(char, '\u{200e}' | '\u{200f}')
}

/// The length of a comment, which may have others inside it.
fn block_comment_len(text: &[u8]) -> usize {
    let (mut depth, mut at) = (0, 0);
    while at < text.len() {
        match text[at..] {
            [b'/', b'*', ..] => (depth, at) = (depth + 1, at + 2),
            [b'*', b'/', ..] if depth == 1 => return at + 2,
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    text.len()
}

/// The length of a string or a character, by the quote that it starts with.
fn quoted_len(text: &[u8]) -> usize {
    // `'''` is a character.
    let mut at = if text.starts_with(b"'''") { 2 } else { 1 };
    while let Some(&byte) = text.get(at) {
        if byte == text[0] {
            return at + 1;
        }
        at += if byte == b'\\' { 2 } else { 1 };
    }
    text.len()
}

/// The length of the letters, digits and signs that a text starts with. Most words consist of
/// nothing else, and bytes are far quicker to go through than characters.
fn plain_len(text: &[u8]) -> usize {
    const IS_PLAIN: [bool; 256] =
        table_of(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-+");
    (text.iter().position(|&byte| !IS_PLAIN[usize::from(byte)])).unwrap_or(text.len())
}

fn word(text: &str) -> (Token, usize) {
    let is_end = |char| "()[]{},:/\"'".contains(char) || is_blank(char);
    let len = text.find(is_end).unwrap_or(text.len()).max(1);
    let (prefix, rest) = (text[..len].trim_end_matches('#'), &text[len..]);
    if matches!(prefix, "r" | "br") && rest.starts_with('"') {
        // A raw string ends with as many `#` as it starts with.
        let end = format!("\"{}", &text[prefix.len()..len]);
        let inside = rest[1..].find(&end);
        return (
            Token::Word,
            inside.map_or(text.len(), |it| len + 1 + it + end.len()),
        );
    } else if &text[..len] == "b" && rest.starts_with(['"', '\'']) {
        return (Token::Word, len + quoted_len(rest.as_bytes()));
    }
    let name = text[..len].strip_prefix("r#").unwrap_or(&text[..len]);
    if plain_len(name.as_bytes()) == name.len() || name.chars().all(is_in_word) {
        (Token::Word, len)
    } else {
        (Token::Stray, len)
    }
}

/// Rust's names may have the letters and marks of any script.
fn is_in_word(char: char) -> bool {
    !char.is_ascii() || char.is_ascii_alphanumeric() || "_.-+".contains(char)
}

impl Iterator for Tokens<'_> {
    type Item = (Token, Range<usize>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (start, rest) = (self.at, &self.text.as_bytes()[self.at..]);
            let (token, len) = match *rest {
                [] => return None,
                [b' ' | b'\n' | b'\t', ..] => (None, 1),
                [bracket @ (b'(' | b'[' | b'{'), ..] => (Some(Token::Open(bracket)), 1),
                [b')' | b']' | b'}', ..] => (Some(Token::Close), 1),
                [b',', ..] => (Some(Token::Comma), 1),
                [b':', ..] => (Some(Token::Colon), 1),
                _ => match plain_len(rest) {
                    len @ 1.. if matches!(rest.get(len), Some(b',' | b':' | b'(' | b')')) => {
                        (Some(Token::Word), len)
                    }
                    _ => longer_token(&self.text[start..]),
                },
            };
            self.at += len;
            if let Some(token) = token {
                return Some((token, start..self.at));
            }
        }
    }
}

/// The word, comment or blanks that a text starts with, and the length of that.
fn longer_token(text: &str) -> (Option<Token>, usize) {
    match *text.as_bytes() {
        [b'/', b'/', ..] => (None, text.find('\n').unwrap_or(text.len())),
        [b'/', b'*', ..] => (None, block_comment_len(text.as_bytes())),
        [b'"' | b'\'', ..] => (Some(Token::Word), quoted_len(text.as_bytes())),
        _ if text.starts_with(is_blank) => {
            (None, text.len() - text.trim_start_matches(is_blank).len())
        }
        _ => {
            let (token, len) = word(text);
            (Some(token), len)
        }
    }
}
