//! From the bytes that an editor wrote to text.

use bevy_asset::AssetPath;

use crate::{
    error::{Fault, PrefabFileError},
    limits,
};

/// Reads UTF-8, or UTF-16 with its byte order mark, and ends every line with `\n`.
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
    let (text, _, is_broken) = encoding_rs::UTF_8.decode(bytes);
    let text = (text.trim_start_matches('\u{feff}'))
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    // UTF-32, and UTF-16 without a mark, decode to text that begins with zeros.
    let at = if text.chars().take(2).any(|char| char == '\0') {
        0
    } else if is_broken {
        text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0)
    } else {
        return Ok(text);
    };
    let message =
        "This is neither UTF-8 nor UTF-16 with a byte order mark. Save the file as UTF-8.";
    Err(Fault::new(at, message).locate(path, Some(&text)))
}
