//! From the bytes that an editor wrote to text, and from text to a file.

use alloc::borrow::Cow;
use std::{
    fs,
    io::{self, Write as _},
    path::Path,
};

use bevy_asset::AssetPath;

use crate::{
    error::{Fault, LoadError},
    limits::Limits,
};

/// Reads UTF-8, or UTF-16 with its byte order mark, and ends every line with `\n`.
pub fn decode_text<'a>(
    bytes: &'a [u8],
    path: &AssetPath<'static>,
    limits: Limits,
) -> Result<Cow<'a, str>, LoadError> {
    (limits.check_size(bytes.len() as u64)).map_err(|fault| fault.locate(path, None))?;
    let (mut text, _, is_broken) = encoding_rs::UTF_8.decode(bytes);
    if text.starts_with('\u{feff}') || text.contains('\r') {
        let lines = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        text = if lines.contains('\r') {
            lines.replace('\r', "\n")
        } else {
            lines
        }
        .into();
    }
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

/// Writes beside the file, and then takes its place in one step, so half a file is never left.
pub fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    if cfg!(all(target_family = "wasm", target_os = "unknown")) {
        let message = "a browser has no files. Take the text of `instances_to_ron` or `prefabs_to_ron`, and put it into its storage";
        return Err(io::Error::new(io::ErrorKind::Unsupported, message));
    }
    // A link stays one, and its target is replaced.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    if let Ok(old) = fs::metadata(&path) {
        if old.permissions().readonly() {
            let message = "the file is read-only";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    Ok(())
}

/// Waits for a read of the asset server. A browser cannot wait, and gets only what is there already.
pub fn wait_for<T>(future: impl Future<Output = T>) -> Option<T> {
    if cfg!(target_family = "wasm") {
        bevy_tasks::futures::now_or_never(future)
    } else {
        Some(bevy_tasks::block_on(future))
    }
}
