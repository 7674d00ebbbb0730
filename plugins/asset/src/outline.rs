//! Reading the outline of a `.prefab.ron`, from its text to a [`Document`](crate::document::Document).

mod extent;
mod nodes;
mod splice;

pub(crate) use extent::checked_source;
pub use nodes::OUTLINED;
pub(crate) use nodes::{placeable, read_document};
pub(crate) use splice::splice_prefabs;

/// The newest version of the format, which is the one that is written.
pub(crate) const VERSION: u32 = 1;

type Result<T, E = bevy_lineage_format::internal::Fault> = core::result::Result<T, E>;
