//! The holds on Bevy's 3D renderer.

mod cascades;
pub(crate) mod cull_mode;
mod fades;
mod inputs;
pub(crate) mod occlusion;
pub(crate) mod phases;
pub(crate) mod pipelines;
pub(crate) mod record;
pub(crate) mod sorted;
pub(crate) mod styling;
pub(crate) mod views;
