//! Each hold on Bevy's internals: what a new version of Bevy may break without a word.
//!
//! `tests/lineage/compat` tries each of them without a GPU.

pub(crate) mod device;
pub(crate) mod extraction;
pub(crate) mod items;
#[cfg(feature = "3d")]
pub(crate) mod pbr;
pub(crate) mod pipeline_cache;
pub(crate) mod shaders;
#[cfg(feature = "2d")]
pub(crate) mod sprite;
pub(crate) mod styles;
mod twins;
pub(crate) mod visibility;
