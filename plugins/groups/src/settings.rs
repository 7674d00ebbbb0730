//! The size of the marker pool.

use bevy_ecs::{reflect::ReflectResource, resource::Resource};
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

/// How many groups get tables of their own. No setting changes a result, only its speed.
///
/// ```
/// # use bevy_app::App;
/// # use bevy_lineage_groups::GroupSettings;
/// App::new().insert_resource(GroupSettings::default().with_max_markers(1024));
/// ```
#[derive(Resource, Reflect, Clone, Copy, Debug, PartialEq, Eq)]
#[reflect(Resource, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[non_exhaustive]
pub struct GroupSettings {
    /// The size of the marker pool, 512 by default.
    ///
    /// Bevy never frees an archetype, and their memory grows with the square of this number.
    /// Lowering it does not take back markers that exist.
    pub max_markers: usize,
    /// The number of entities from which a group repays a table, 32 by default.
    pub min_group_size: usize,
}

impl GroupSettings {
    /// Sets [`max_markers`](Self::max_markers).
    #[must_use]
    pub const fn with_max_markers(mut self, max_markers: usize) -> Self {
        self.max_markers = max_markers;
        self
    }

    /// Sets [`min_group_size`](Self::min_group_size).
    #[must_use]
    pub const fn with_min_group_size(mut self, min_group_size: usize) -> Self {
        self.min_group_size = min_group_size;
        self
    }
}

impl Default for GroupSettings {
    fn default() -> Self {
        Self {
            max_markers: 512,
            min_group_size: 32,
        }
    }
}
