//! Keeps other crates from implementing the extension traits of 0.1.0.
//!
//! `cargo-semver-checks` does not take a trait of another crate for a seal, so it reports a method
//! that is added to one of those traits as a break. It also reports a change of their seal. A new
//! method therefore goes into a trait that is sealed in its own crate.

use bevy_app::App;
use bevy_ecs::prelude::*;

/// The types of Bevy's that the plugins extend.
pub trait Sealed {}

impl Sealed for App {}
impl Sealed for World {}
impl Sealed for Commands<'_, '_> {}
impl Sealed for EntityCommands<'_> {}
impl Sealed for EntityWorldMut<'_> {}
