//! Each hold on Bevy's internals: what a new version of Bevy may break without a word.
//!
//! Every module says what notices when it stops matching.

pub(crate) mod cull_mode;
pub(crate) mod device;
pub(crate) mod occlusion;
pub(crate) mod phases;
pub(crate) mod pipelines;
pub(crate) mod record;
pub(crate) mod shaders;
pub(crate) mod sorted;
pub(crate) mod views;
pub(crate) mod visibility;
