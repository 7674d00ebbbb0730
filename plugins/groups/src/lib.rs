//! Turns the ECS's tables into groups.
//!
//! Entities that carry the same zero-sized *marker* component share a table, so whatever the
//! marker stands for (a parent, a prefab, a depth) can be looked up once per table. Markers come
//! from a bounded pool, sized by [`GroupSettings`]. A marker is only ever an optimisation: an
//! entity without one behaves the same, through a slower path.

mod census;
mod filter;
mod graph;
mod marker;
mod names;
mod observer;
mod parallel;
mod pool;
mod reserve;
mod settings;
mod slices;
mod table;
mod ticks;

use bevy_app::{App, Plugin, PostUpdate};
use bevy_ecs::schedule::{IntoScheduleConfigs, SystemSet};

pub use pool::Markers;
pub use settings::GroupSettings;
pub use slices::SliceData;

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    use bevy_app::{App, Plugin};

    pub use crate::{
        census::{Candidates, Grouping, note_arrivals, register_grouping},
        filter::AllowHidden,
        graph::{nodes_of, replace_system},
        marker::{ZeroSized, mark, unmark},
        names::component_name,
        observer::observe_directly,
        parallel::for_each_parallel,
        pool::{GroupKey, MarkerPool, acquire},
        reserve::reserve_like,
        table::{TableRef, set_changed_tick},
        ticks::{BLOCK, ChangeWindow, set_bits},
    };

    /// Keeps a vector's memory for values of another type with the same size and alignment, such as
    /// borrows of the next frame's world.
    pub fn recycle<A, B>(mut vector: Vec<A>) -> Vec<B> {
        const { assert!(size_of::<A>() == size_of::<B>() && align_of::<A>() == align_of::<B>()) };
        vector.clear();
        vector
            .into_iter()
            .map(|_| unreachable!("it is empty"))
            .collect()
    }

    /// Returns `true` the first time that it is called for plugin `P` in this app.
    ///
    /// Our plugins add the ones below them, so each has to tolerate being added again.
    pub fn first_build<P: Plugin>(app: &mut App) -> bool {
        use bevy_ecs::resource::Resource;

        #[derive(Resource)]
        struct Built<P: Plugin>(core::marker::PhantomData<P>);

        let first = !app.world().contains_resource::<Built<P>>();
        app.insert_resource(Built::<P>(core::marker::PhantomData));
        first
    }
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
            .init_resource::<reserve::Shapes>()
            .init_resource::<census::Census>()
            .add_systems(
                PostUpdate,
                // It changes where entities are stored and nothing that a system can read.
                census::regroup
                    .in_set(GroupSystems::Regroup)
                    .ambiguous_with_all(),
            );
    }

    fn is_unique(&self) -> bool {
        false
    }
}
