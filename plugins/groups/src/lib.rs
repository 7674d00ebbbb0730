//! Turns the ECS's tables into groups.
//!
//! Entities that carry the same zero-sized *marker* component share a table, so whatever the
//! marker stands for (a parent, a prefab, a depth) can be looked up once per table. Markers come
//! from a bounded pool, sized by [`GroupSettings`]. A marker is only ever an optimisation: an
//! entity without one behaves the same, through a slower path.

mod census;
mod components;
mod filter;
mod first_build;
mod graph;
mod marker;
mod observer;
mod parallel;
mod pool;
mod prefetch;
mod radix;
mod recycle;
mod room;
mod sealed;
mod settings;
mod slices;
mod table;
mod ticks;
mod turns;
mod vectors;

use bevy_app::{App, Plugin, PostUpdate};
use bevy_ecs::schedule::{IntoScheduleConfigs, SystemSet};

pub use pool::Markers;
pub use settings::GroupSettings;
pub use slices::SliceData;

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        census::{Candidates, Grouping, register_grouping},
        components::{component_name, is_engine_owned, type_path_of},
        filter::AllowHidden,
        first_build::first_build,
        graph::{nodes_of, replace_system},
        marker::{ZeroSized, unmark},
        observer::{is_insert_watched, observe_directly},
        parallel::for_each_parallel,
        pool::{
            Arrivals, GroupKey, MarkerPool, acquire, admit, mark, note_arrivals, reclaim, retire,
        },
        prefetch::prefetch_rows,
        radix::radix_sort,
        recycle::{recycle, reset},
        room::Kind,
        sealed::Sealed,
        settings::settings,
        table::{TableRef, changed_tick, set_changed_tick},
        ticks::{BLOCK, ChangeWindow, set_bits},
        turns::Turn,
        vectors::with_wide_vectors,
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
        if !internal::first_build::<Self>(app) {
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
