//! From the bytes that an editor wrote to text.

use bevy_asset::AssetPath;

use crate::{
    error::{Fault, PrefabFileError},
    limits,
};

/// Reads UTF-8 or UTF-16, drops a byte order mark, and ends every line with `\n`.
pub(crate) fn decode_text(
    bytes: &[u8],
    path: &AssetPath<'static>,
) -> Result<String, PrefabFileError> {
    if bytes.len() > limits::FILE_BYTES {
        let message = format!(
            "The file is larger than {} MiB. Split it into several.",
            limits::FILE_BYTES >> 20
        );
        return Err(Fault::new(0, message).locate(path, None));
    }
    // The first character of a file is ASCII, so in UTF-16 one of its bytes is zero.
    let (text, is_whole) = match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => (String::new(), false),
        [0xFF, 0xFE, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => (bytes.utf8_chunks().next()).map_or((String::new(), true), |chunk| {
            (chunk.valid().to_owned(), chunk.invalid().is_empty())
        }),
    };
    let text = (text.trim_start_matches('\u{feff}'))
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    if is_whole {
        return Ok(text);
    }
    let message = "This is neither UTF-8 nor UTF-16. Save the file as UTF-8.";
    Err(Fault::new(text.len(), message).locate(path, Some(&text)))
}

/// The text up to the first fault, and whether that is all of it.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, bool) {
    let (pairs, rest) = bytes.as_chunks();
    let text: String = char::decode_utf16(pairs.iter().copied().map(unit))
        .map_while(Result::ok)
        .collect();
    let is_whole = rest.is_empty() && text.encode_utf16().count() == pairs.len();
    (text, is_whole)
}
