//! Turns the ECS's tables into groups.
//!
//! Entities that carry the same zero-sized *marker* component share a table, so whatever the
//! marker stands for (a parent, a prefab, a depth) can be looked up once per table. Markers come
//! from a bounded pool, sized by [`GroupSettings`]. A marker is only ever an optimisation: an
//! entity without one behaves the same, through a slower path.

mod census;
mod marker;
mod pool;
mod room;
mod settings;
mod slices;

use bevy_app::{App, Plugin, PostUpdate};
use bevy_ecs::schedule::{IntoScheduleConfigs, SystemSet};
use bevy_lineage_support::internal::first_build;

pub use pool::Markers;
pub use settings::GroupSettings;
pub use slices::SliceData;

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        census::{Candidates, Grouping, register_grouping},
        marker::{ZeroSized, unmark},
        pool::{
            Arrivals, GroupKey, MarkerPool, acquire, admit, mark, note_arrivals, reclaim, retire,
        },
        room::Kind,
    };
}

/// Keeps the marker pool. The other `bevy_lineage` plugins add it when it is missing.
#[derive(Default)]
pub struct GroupsPlugin;

/// The systems of [`GroupsPlugin`], in [`PostUpdate`].
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GroupSystems {
    /// Gives markers to the groups that have earned one, which moves their entities to new tables.
    Regroup,
}

impl Plugin for GroupsPlugin {
    fn build(&self, app: &mut App) {
        if !first_build::<Self>(app) {
            return;
        }
        app.register_type::<GroupSettings>()
            .init_resource::<GroupSettings>()
            .init_resource::<Markers>()
            .init_resource::<pool::MarkerPool>()
            .init_resource::<census::Census>()
            .add_systems(
                PostUpdate,
                // It changes where entities are stored and nothing that a system can read.
                census::regroup
                    .run_if(census::has_work)
                    .in_set(GroupSystems::Regroup)
                    .ambiguous_with_all(),
            );
    }

    fn is_unique(&self) -> bool {
        false
    }
}
