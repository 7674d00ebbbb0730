//! Limits and warnings for prefabs.

use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

/// Limits and warnings for prefabs.
#[derive(Resource, Reflect, Clone, Copy, Debug, PartialEq, Eq)]
#[reflect(Resource, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[non_exhaustive]
pub struct PrefabSettings {
    /// The most entities that one instance may consist of, 4,000,000 by default.
    ///
    /// Nesting multiplies, so a few prefabs can describe more entities than memory holds. Such a
    /// prefab is refused before anything is spawned.
    pub max_instance_size: u32,
    /// Whether a plain query gets a warning if it misses instances because they share the
    /// component, as those of an `Instanced` prefab share their `Mesh3d`.
    ///
    /// It is on by default, and is read before the first frame.
    pub warn_of_plain_queries: bool,
}

impl PrefabSettings {
    /// Sets [`max_instance_size`](Self::max_instance_size).
    #[must_use]
    pub const fn with_max_instance_size(mut self, max_instance_size: u32) -> Self {
        self.max_instance_size = max_instance_size;
        self
    }

    /// Sets [`warn_of_plain_queries`](Self::warn_of_plain_queries).
    #[must_use]
    pub const fn with_warn_of_plain_queries(mut self, warn_of_plain_queries: bool) -> Self {
        self.warn_of_plain_queries = warn_of_plain_queries;
        self
    }
}

impl Default for PrefabSettings {
    fn default() -> Self {
        Self {
            max_instance_size: 4_000_000,
            warn_of_plain_queries: true,
        }
    }
}
