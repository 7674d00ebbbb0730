//! Prefabs from files.

mod bsn;
mod errors;
mod folding;
mod format;
mod gltf;
mod levels;
mod limits;
mod loading;
pub mod project;
mod reload_model;
mod reloading;
mod round_trip;
mod saving;
mod spelling;
