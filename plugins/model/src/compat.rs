//! The holds on Bevy's internals, most of which are types in crates that this one does not build.
//!
//! Every module says which tests notice when it stops matching.

#[cfg(feature = "looks")]
pub(crate) mod gltf;
#[cfg(feature = "looks")]
pub(crate) mod material;
#[cfg(feature = "looks")]
pub(crate) mod morphs;
pub(crate) mod primitives;
#[cfg(feature = "looks")]
pub(crate) mod renderer;
#[cfg(feature = "looks")]
pub(crate) mod visibility;
