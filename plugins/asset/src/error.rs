//! What can be wrong with a file.

use core::fmt;

use bevy_asset::AssetPath;
use thiserror::Error;

/// Why the prefabs of a file could not be built, or a saved game not loaded. Its message has the
/// place and the remedy.
#[derive(Error, Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PrefabFileError {
    /// The file at fault.
    pub path: AssetPath<'static>,
    /// The line and the column in characters, both from 1, if the file is text.
    pub position: Option<(usize, usize)>,
    /// What is wrong, and the remedy.
    pub message: String,
}

impl fmt::Display for PrefabFileError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.path)?;
        if let Some((line, column)) = self.position {
            write!(f, ":{line}:{column}")?;
        }
        write!(f, ": {}", self.message)
    }
}

/// Why prefabs or instances could not be saved. A file that was there is as it was.
#[derive(Error, Debug)]
#[non_exhaustive]
pub enum SavePrefabError {
    /// An entity has something that a file cannot say.
    #[error("{entity} cannot be saved: {reason}")]
    Unsupported {
        /// The path of that entity.
        entity: String,
        /// What it has, and the remedy.
        reason: String,
    },
    /// The file could not be written.
    #[error("the file cannot be written: {0}")]
    Io(#[from] std::io::Error),
}

/// An error at a byte of a file's text.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) at: usize,
    pub(crate) message: String,
}

impl Fault {
    pub(crate) fn new(at: usize, message: impl Into<String>) -> Self {
        Self {
            at,
            message: message.into(),
        }
    }

    pub(crate) fn locate(self, path: &AssetPath<'static>, text: Option<&str>) -> PrefabFileError {
        let position = text.map(|text| {
            let before = &text[..text.floor_char_boundary(self.at)];
            let line = before.rsplit('\n').next().unwrap_or_default();
            (before.matches('\n').count() + 1, line.chars().count() + 1)
        });
        PrefabFileError {
            path: path.clone(),
            position,
            message: self.message,
        }
    }
}

/// A sentence on which of `known` may have been meant by `name`. It starts with a space.
pub(crate) fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 8;
    // The distance takes quadratic time.
    const COMPARED: usize = 64;
    let start = |text: &str| text[..text.floor_char_boundary(COMPARED)].to_lowercase();

    let mut known: Vec<&str> = known.into_iter().collect();
    known.sort_unstable();
    known.dedup();
    let name = start(name);
    let distances = (known.iter()).map(|other| (strsim::osa_distance(&name, &start(other)), other));
    match distances.min() {
        None => String::new(),
        Some((distance, nearest)) if distance <= name.chars().count().div_ceil(3) => {
            format!(" Did you mean `{nearest}`?")
        }
        Some((_, nearest)) if known.len() > LISTED => format!(" The nearest is `{nearest}`."),
        Some(_) => format!(" Write one of `{}`.", known.join("`, `")),
    }
}
