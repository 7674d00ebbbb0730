//! What can be wrong with a file.

use core::fmt;

use bevy_asset::AssetPath;
pub use bevy_lineage_support::internal::suggest;
use thiserror::Error;

/// Why the prefabs of a file could not be built, or a saved game not loaded. Its message has the
/// place and the remedy.
#[derive(Error, Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadError {
    /// The file at fault.
    pub path: AssetPath<'static>,
    /// The line and the column in characters, both from 1, if the file is text.
    pub position: Option<(usize, usize)>,
    /// What is wrong, and the remedy.
    pub message: String,
}

impl fmt::Display for LoadError {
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
pub enum SaveError {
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

/// The reason, with its remedy, why something cannot be saved.
pub type Refusal = String;

pub(crate) type Result<T, E = Fault> = core::result::Result<T, E>;

/// An error at a byte of a file's text.
#[derive(Clone, Debug)]
pub struct Fault {
    pub at: usize,
    pub message: String,
}

impl Fault {
    pub fn new(at: usize, message: impl Into<String>) -> Self {
        Self {
            at,
            message: message.into(),
        }
    }

    pub fn locate(self, path: &AssetPath<'static>, text: Option<&str>) -> LoadError {
        let mut located = Self::locate_all(vec![self], path, text);
        located.remove(0)
    }

    /// Goes through the text once, however many faults there are. They come in its order.
    pub fn locate_all(
        mut faults: Vec<Self>,
        path: &AssetPath<'static>,
        text: Option<&str>,
    ) -> Vec<LoadError> {
        faults.sort_by_key(|fault| fault.at);
        let (mut passed, mut line, mut column) = (0, 1, 1);
        let mut position = |text: &str, at| {
            let end = text.floor_char_boundary(at);
            let mut between = &text[core::mem::replace(&mut passed, end)..end];
            if let Some((_, last_line)) = between.rsplit_once('\n') {
                line += between.bytes().filter(|&byte| byte == b'\n').count();
                (between, column) = (last_line, 1);
            }
            column += between.chars().count();
            (line, column)
        };
        let locate = |fault: Self| LoadError {
            path: path.clone(),
            position: text.map(|text| position(text, fault.at)),
            message: fault.message,
        };
        faults.into_iter().map(locate).collect()
    }
}
