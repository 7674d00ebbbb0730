//! The holds on Bevy's 2D renderer.

pub(crate) mod extracted;
mod fades;
pub(crate) mod records;
pub(crate) mod routing;
pub(crate) mod styling;
pub(crate) mod target;
