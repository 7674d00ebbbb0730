//! Keeps other crates from implementing our extension traits, so that those can gain methods.

use bevy_app::App;
use bevy_ecs::prelude::*;

/// The types of Bevy's that the plugins extend.
pub trait Sealed {}

impl Sealed for App {}
impl Sealed for World {}
impl Sealed for Commands<'_, '_> {}
impl Sealed for EntityCommands<'_> {}
impl Sealed for EntityWorldMut<'_> {}
