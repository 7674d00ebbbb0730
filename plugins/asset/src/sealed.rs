//! Keeps other crates from implementing our extension traits, so that those can gain methods.
//!
//! `cargo-semver-checks` takes only a trait of the same crate for a seal.

/// The types of Bevy's that this crate extends.
pub trait Sealed {}

impl Sealed for bevy_asset::AssetServer {}
