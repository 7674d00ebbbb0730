//! Finds the brackets and separators of RON text, without reading its values.
//!
//! `ron` has checked the text, or is about to. Asking it to take a value apart would parse all that
//! is inside several times for each level, and stop at a depth of its own.

use core::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token {
    Open(u8),
    Close,
    Comma,
    Colon,
    /// A name, a number, a string or a character.
    Word,
}

/// The tokens of a text, each with its bytes. Blanks and comments are left out.
pub(super) struct Tokens<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }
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
    const IS_PLAIN: [bool; 256] = {
        let (mut all, mut byte) = ([false; 256], 0_u8);
        while byte < 128 {
            all[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-');
            byte += 1;
        }
        all
    };
    (text.iter().position(|&byte| !IS_PLAIN[usize::from(byte)])).unwrap_or(text.len())
}

fn word_len(text: &str) -> usize {
    let plain = plain_len(text.as_bytes());
    if plain > 0 && matches!(text.as_bytes().get(plain), Some(b',' | b':' | b'(' | b')')) {
        return plain;
    }
    let is_end = |char| {
        matches!(
            char,
            '(' | ')' | '[' | ']' | '{' | '}' | ',' | ':' | '/' | '"' | '\''
        ) || is_blank(char)
    };
    let len = text.find(is_end).unwrap_or(text.len()).max(1);
    let prefix = text[..len].trim_end_matches('#');
    if !matches!(prefix, "r" | "br") || !text[len..].starts_with('"') {
        return len;
    }
    // A raw string ends with as many `#` as it starts with.
    let end = format!("\"{}", &text[prefix.len()..len]);
    (text[len + 1..].find(&end)).map_or(text.len(), |inside| len + 1 + inside + end.len())
}

impl Iterator for Tokens<'_> {
    type Item = (Token, Range<usize>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (start, rest) = (self.at, &self.text.as_bytes()[self.at..]);
            let (token, len) = match *rest {
                [] => return None,
                [b' ' | b'\n', ..] => (None, 1),
                [bracket @ (b'(' | b'[' | b'{'), ..] => (Some(Token::Open(bracket)), 1),
                [b')' | b']' | b'}', ..] => (Some(Token::Close), 1),
                [b',', ..] => (Some(Token::Comma), 1),
                [b':', ..] => (Some(Token::Colon), 1),
                _ => longer_token(&self.text[start..]),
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
        _ => (Some(Token::Word), word_len(text)),
    }
}
