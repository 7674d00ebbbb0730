//! The holds on Bevy's internals, most of which are types in crates that this one does not build.
//!
//! Every module says which tests notice when it stops matching.

pub(crate) mod gltf;
pub(crate) mod material;
pub(crate) mod morphs;
pub(crate) mod renderer;
pub(crate) mod visibility;
