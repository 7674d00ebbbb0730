//! Which meshes are drawn together, in 2D and 3D alike.
//!
//! A *draw group* is all that has one mesh, one material and the same settings. Draw groups live in
//! the main world. The render world merges those that share a pipeline into far fewer draws.

pub(crate) mod bounds;
pub(crate) mod fallback;
pub(crate) mod groups;
pub(crate) mod key;
pub(crate) mod proxy;
