//! Prefabs from files.

mod bsn;
mod errors;
mod format;
mod gltf;
mod loading;
mod project;
mod reloading;
mod round_trip;
mod saving;
mod spelling;
