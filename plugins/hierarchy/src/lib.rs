//! Grouped and ordered children, depth and paths, on Bevy's own [`ChildOf`] and [`Children`].
//!
//! Children are ordered, as in Bevy, unless their parent has [`GroupedChildren`]. Everything here
//! works the same for both: [`HierarchyWorldExt`] and [`HierarchyEntityExt`] for direct access,
//! [`HierarchyCommandsExt`] for commands, and [`Hierarchy`], [`ChildQuery`], [`Cascade`] and
//! [`Up`] in systems.

mod attach;
mod cycle;
mod depth;
mod despawn;
mod disable;
mod ext;
mod fresh;
mod grouped;
mod known;
mod lookup;
mod names;
mod path;
mod query;
mod removal;
mod reparent;
mod tree;

use bevy_app::{App, Plugin, PostUpdate};
use bevy_ecs::prelude::*;
use bevy_lineage_groups::{GroupSystems, GroupsPlugin, internal::register_grouping};
use bevy_lineage_support::internal::{add_needed, first_build, observe_directly};

pub use ext::{HierarchyCommandsExt, HierarchyEntityExt, HierarchyWorldExt};
pub use grouped::GroupedChildren;
pub use path::PathStyle;
pub use query::{Cascade, ChildQuery, Hierarchy, Up};

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        cycle::{Place, previous_place, undo_attachment},
        depth::{
            Attachment, DepthLog, MAX_MARKED_DEPTH, child_depth, depth_marker, passes_transforms,
        },
        despawn::{despawn_trees, despawning_tree},
        disable::{inherit_disabling, is_in_disabled_tree, is_inherited_disabling},
        fresh::{fill_fresh, is_being_filled, is_fresh, is_fresh_part},
        grouped::parent_marker,
        known::{CHILD_OF, CHILDREN},
        path::{Segment, path_steps},
        tree::{ancestors, children, name_of, subtree},
    };
}

/// Adds grouped children, the name index and the refusal of parent cycles.
#[derive(Default)]
pub struct HierarchyPlugin;

/// The systems of [`HierarchyPlugin`], in [`PostUpdate`].
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HierarchySystems {
    /// Brings the indexes up to date with edits that no hook sees, such as a rename in place.
    Maintain,
}

impl Plugin for HierarchyPlugin {
    fn build(&self, app: &mut App) {
        if !first_build::<Self>(app) {
            return;
        }
        add_needed::<Self, _>(app, GroupsPlugin)
            .register_type::<GroupedChildren>()
            .register_type::<disable::DisabledTree>()
            .init_resource::<cycle::Cycles>()
            .init_resource::<despawn::DespawningTree>()
            .init_resource::<names::NameIndex>()
            .init_resource::<removal::Positions>()
            .add_systems(
                PostUpdate,
                (
                    cycle::tidy_refused
                        .run_if(cycle::has_refused)
                        .ambiguous_with_all(),
                    names::maintain,
                    grouped::index_arrivals,
                )
                    .chain_ignore_deferred()
                    .in_set(HierarchySystems::Maintain)
                    .before(GroupSystems::Regroup),
            );
        let world = app.world_mut();
        observe_directly(world, &[], attach::on_attach);
        observe_directly(world, &[], attach::on_detach);
        observe_directly(world, &[], names::on_name);
        observe_directly(world, &[], disable::on_disabled_by_hand);
        register_grouping(world, grouped::find_unmarked);
    }

    fn is_unique(&self) -> bool {
        false
    }
}
