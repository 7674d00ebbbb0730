//! Makes levels of detail. It is geometry alone, and knows neither a world nor a renderer.
//!
//! A *level* stands for some meshes, with fewer triangles and an *error*: how far, in their own units,
//! its surface may be from theirs. Things that are smaller than the error still add up, so a level
//! also keeps their *cover*, which is the area that they hide.

extern crate alloc;

mod cover;
mod geometry;
mod merging;
mod simplifying;
mod tree;

/// Those of a box. With fewer, a thing no longer has a top and sides, and so is lit and coloured wrongly.
const FEWEST_TRIANGLES: usize = 12;

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        merging::{Atlas, Merged, Paint, Piece, Source, Texture, merge},
        simplifying::{Joint, simplify},
    };

    /// A level of detail with its error.
    pub type Level = (bevy_mesh::Mesh, f32);

    /// Of one mesh, or of one merge.
    pub const MOST_LEVELS: usize = 8;
}
