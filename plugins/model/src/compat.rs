//! The components of Bevy's crates that this one does not build, known by their names.
//!
//! Every module says which tests notice when it stops matching.

pub(crate) mod gltf;
pub(crate) mod material;
pub(crate) mod morphs;
pub(crate) mod renderer;
