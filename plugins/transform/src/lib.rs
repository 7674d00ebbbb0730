//! Transform propagation by depth, in place of Bevy's.
//!
//! Add [`PropagationPlugin`] and change nothing else: every `GlobalTransform` gets the value that
//! Bevy gives it, in [`TransformSystems::Propagate`] of `PostStartup` and `PostUpdate`.
//!
//! Tables are visited level by level, and in parallel within a level. Rows whose change ticks are
//! old and whose parents stood still are skipped a block at a time.

mod access;
mod compat;
mod depths;
mod install;
mod markers;
mod overwritten;
mod promotion;
mod propagate;
mod revival;
mod rows;
mod spans;
mod views;

use bevy_app::{App, Plugin, PostUpdate};
use bevy_ecs::schedule::{IntoScheduleConfigs, SystemSet};
use bevy_lineage_groups::GroupSystems;
use bevy_lineage_hierarchy::{HierarchyPlugin, internal::DepthLog};
use bevy_lineage_support::internal::{add_needed, first_build};
use bevy_transform::TransformSystems;

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::propagate::PropagatedRows;
}

/// The systems of [`PropagationPlugin`] that are not in [`TransformSystems::Propagate`].
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PropagationSystems {
    /// In `PreStartup`: takes the place of Bevy's systems.
    Install,
}

/// Propagates transforms by depth. It takes over from Bevy's `TransformPlugin` if that is there.
#[derive(Default)]
pub struct PropagationPlugin;

impl Plugin for PropagationPlugin {
    fn build(&self, app: &mut App) {
        if !first_build::<Self>(app) {
            return;
        }
        add_needed::<Self, _>(app, HierarchyPlugin)
            .init_resource::<DepthLog>()
            .init_resource::<propagate::PropagatedRows>()
            .init_resource::<propagate::Propagation>()
            .configure_sets(
                PostUpdate,
                GroupSystems::Regroup.before(TransformSystems::Propagate),
            );
        install::install_at_startup(app);
    }

    fn is_unique(&self) -> bool {
        false
    }
}
