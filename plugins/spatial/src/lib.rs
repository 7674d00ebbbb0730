//! Finds instances by where they are, with or without a renderer.
//!
//! The *index* has an *entry* for each entity that shows something, for each instance's root, and
//! for each member of a swarm. An entry is a box in the world, and a *figure*: what is in that box.
//! All entries that look alike share one figure. The entries are kept in *cells* of neighbours. The
//! renderer keeps its slots in cells too, by the same code.
//!
//! The index is made when a system first needs it, and follows the world once a frame. It keeps
//! copies of all that it needs of prefabs, cameras and swarms, so a system that asks may write
//! those.

extern crate alloc;

mod body;
#[expect(
    missing_docs,
    clippy::len_without_is_empty,
    reason = "they are only for the renderer"
)]
mod cells;
#[cfg(feature = "picking")]
mod compat;
mod entries;
mod figure;
mod index;
mod listing;
mod outline;
#[cfg(feature = "picking")]
mod picking;
mod reader;
mod region;
mod search;
mod skins;
mod swarms;
mod view;
mod wearers;

use bevy_app::{App, Plugin, PostUpdate};
use bevy_asset::AssetEventSystems;
use bevy_camera::visibility::{VisibilitySystems, check_visibility_gpu_culling};
use bevy_ecs::prelude::*;
use bevy_lineage_model::{
    ModelPlugin,
    internal::{Received, propagate_visibility, share_looks},
};
use bevy_lineage_support::internal::{add_needed, first_build};
use bevy_transform::TransformSystems;

use index::Index;
pub use listing::{InstanceMesh, InstanceMeshes};
#[cfg(feature = "picking")]
pub use picking::{InstanceHit, InstanceRayCast};
pub use search::InstanceSearch;

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::cells::{
        BLOCK, Block, CELL, Cells, Content, Grain, Lot, Owner, ShownCell,
        cluster::{Item, Kind, fill_cells, sort_into_cells},
        tidy::Tidier,
    };
}

/// Adds searches and rays to an app without a renderer. `InstancingPlugin` adds it by itself.
///
/// In an app that has Bevy's renderer and not ours, each instance owns its mesh, and Bevy draws it.
#[derive(Default)]
pub struct SpatialPlugin;

/// The systems of [`SpatialPlugin`].
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SpatialSystems {
    /// In [`PostUpdate`]: brings the index of searches and ray casts up to date, if there is one.
    Index,
    /// In `PreUpdate`: tells `bevy_picking` which instances the pointers are over.
    Pick,
}

/// Tells that the plugin has been built, and whether it has been finished.
#[derive(Resource)]
struct Installed {
    is_finished: bool,
}

impl Plugin for SpatialPlugin {
    fn build(&self, app: &mut App) {
        if !first_build::<Self>(app) {
            return;
        }
        add_needed::<Self, _>(app, ModelPlugin).insert_resource(Installed { is_finished: false });
        share_looks(app);
        if let Some(wanted) = app.world_mut().remove_resource::<reader::WantedEarly>() {
            Index::wake(app.world_mut(), wanted.with_swarms);
        }
        app.add_systems(
            PostUpdate,
            index::follow
                .run_if(resource_exists::<Index>)
                .in_set(SpatialSystems::Index)
                .after(check_visibility_gpu_culling)
                .after(TransformSystems::Propagate)
                .after(VisibilitySystems::UpdateFrusta)
                .after(AssetEventSystems)
                .ambiguous_with_all(),
        );
    }

    /// Only now is it known whether the app has pointers, and Bevy's visibility.
    fn finish(&self, app: &mut App) {
        let mut installed = app.world_mut().resource_mut::<Installed>();
        if core::mem::replace(&mut installed.is_finished, true) {
            return;
        }
        #[cfg(feature = "picking")]
        picking::add_backends(app);
        // Without it every entity would count as hidden, and no ray would hit one.
        if !app.is_plugin_added::<bevy_camera::visibility::VisibilityPlugin>() {
            Received::<ChildOf>::watch(app.world_mut());
            app.add_systems(
                PostUpdate,
                propagate_visibility
                    .run_if(resource_exists::<Index>)
                    .in_set(SpatialSystems::Index)
                    .after(TransformSystems::Propagate)
                    .before(index::follow),
            );
        }
    }

    fn is_unique(&self) -> bool {
        false
    }
}
