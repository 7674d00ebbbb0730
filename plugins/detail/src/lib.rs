//! Makes levels of detail. It is geometry alone, and knows neither a world nor a renderer.
//!
//! A *level* stands for some meshes, with fewer triangles and an *error*: how far, in their own units,
//! its surface may be from theirs. Things that are smaller than the error still add up, so a level
//! also keeps their *cover*, which is the area that they hide.
//!
//! The long functions are `async` only for their pauses, at which the work can be dropped, or can make
//! way for a frame where there is no other thread.

extern crate alloc;

mod cover;
mod geometry;
mod merging;
mod simplifying;
mod tree;

use bevy_tasks::futures_lite::future::yield_now as pause;

/// Pauses at every so many steps of a loop, of which each takes some microseconds.
async fn pause_at(step: usize) {
    if step.is_multiple_of(256) {
        pause().await;
    }
}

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
