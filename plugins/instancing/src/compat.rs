//! Each hold on Bevy's internals: what a new version of Bevy may break without a word.
//!
//! Every module says what notices when it stops matching.

pub(crate) mod device;
pub(crate) mod gltf;
pub(crate) mod material;
pub(crate) mod morphs;
pub(crate) mod occlusion;
pub(crate) mod phases;
pub(crate) mod pipelines;
pub(crate) mod record;
pub(crate) mod shaders;
pub(crate) mod sorted;
#[cfg(feature = "picking")]
pub(crate) mod sprite_picking;
pub(crate) mod views;
pub(crate) mod visibility;
