//! Prefabs from `.prefab.ron` and glTF files, with hot reload that keeps instances.
//!
//! ```no_run
//! # use bevy_asset::AssetServer;
//! # use bevy_ecs::prelude::*;
//! # use bevy_lineage_asset::*;
//! fn spawn(mut commands: Commands, assets: Res<AssetServer>) {
//!     commands.spawn(PrefabSource(assets.load("units.prefab.ron#Warrior")));
//!     commands.spawn(PrefabSource(assets.load_prefab("fox.glb#Scene0")));
//! }
//! ```

extern crate alloc;

mod asset;
mod build;
mod collect;
mod compat;
mod document;
mod import;
mod limits;
mod loaded;
mod loader;
mod outline;
mod pinned;
mod save;
mod source;
mod update;
mod wrapped;

use bevy_app::{App, Plugin, PostUpdate, PreUpdate};
use bevy_asset::{
    AssetApp, AssetServer, AssetTrackingSystems, Assets, handle_internal_asset_events,
};
use bevy_camera::{Camera, Projection};
use bevy_ecs::prelude::*;
use bevy_lineage_groups::GroupSystems;
use bevy_lineage_prefab::{
    PrefabAppExt, PrefabPlugin, PrefabSystems, internal::authoring::are_labels_awaited,
};
use bevy_lineage_support::internal::{Turn, add_needed, first_build};
use bevy_world_serialization::WorldAsset;

pub use asset::{PrefabAsset, PrefabAssetServerExt};
pub use bevy_lineage_format::{LoadError, SaveError};
#[cfg(feature = "gltf")]
pub use import::level::{LevelAppExt, LevelNode};
pub use loaded::{LoadedPrefabs, PrefabLoaded};
pub use source::{PrefabSource, PrefabSourceTemplate};

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        compat::MORPH_WEIGHTS,
        outline::OUTLINED,
        pinned::pin,
        save::{is_outlined, prefabs_to_ron, save_prefabs, steps_to, unsupported},
        source::{SourceState, source_state},
        update::{are_files_loaded, has_settled},
        wrapped::WrappedAsset,
    };
}

/// Loads prefabs through Bevy's `AssetServer`. In an app without one it loads nothing.
#[derive(Default)]
pub struct PrefabAssetPlugin;

/// The systems of [`PrefabAssetPlugin`].
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PrefabAssetSystems {
    /// In [`PreUpdate`]: builds, updates and frees prefabs, and completes the waiting instances.
    Build,
    /// In [`PostUpdate`]: passes the edits of a base on to the fields that a file does not state.
    Follow,
}

impl Plugin for PrefabAssetPlugin {
    fn build(&self, app: &mut App) {
        if first_build::<Self>(app) {
            add_needed::<Self, _>(app, PrefabPlugin)
                .never_inherit::<PrefabSource>()
                // Bevy writes the size of the window into these.
                .follow_by_field::<Camera>()
                .follow_by_field::<Projection>()
                .register_type::<PrefabSource>()
                .init_resource::<LoadedPrefabs>();
            bevy_lineage_prefab::internal::authoring::set_loadable_labels(
                app.world_mut(),
                pinned::is_loadable,
            );
            bevy_lineage_prefab::internal::authoring::treat_as_link::<PrefabSource>(
                app.world_mut(),
            );
        }
        add_loading(app);
    }

    /// `AssetPlugin` may have been added after this one.
    fn finish(&self, app: &mut App) {
        add_loading(app);
    }

    fn is_unique(&self) -> bool {
        false
    }
}

fn add_loading(app: &mut App) {
    #[cfg(feature = "gltf")]
    import::gpu_instances::read_gpu_instances(app);
    let world = app.world();
    if !world.contains_resource::<AssetServer>() || world.contains_resource::<build::Library>() {
        return;
    }
    if !world.contains_resource::<Assets<WorldAsset>>() {
        app.init_asset::<WorldAsset>();
    }
    app.init_asset::<PrefabAsset>()
        .init_resource::<build::Library>()
        .init_resource::<pinned::Pinned>()
        .init_resource::<build::DerivedAssets>()
        .init_resource::<source::Waiting>()
        .init_resource::<loaded::Unannounced>()
        .init_asset_loader::<loader::PrefabLoader>()
        .add_systems(
            PreUpdate,
            // What is freed here is gone from `Assets` before the next frame could find it again.
            (
                update::find_awaited.run_if(update::is_any_awaited),
                update::update.run_if(update::has_work),
                source::complete_waiting.run_if(source::any_waits),
                loaded::announce.run_if(loaded::any_unannounced),
                pinned::load_awaited.run_if(are_labels_awaited),
                collect::collect.run_if(collect::is_due),
            )
                .chain()
                .in_set(PrefabAssetSystems::Build)
                .in_set(Turn::First)
                .after(handle_internal_asset_events)
                .before(AssetTrackingSystems)
                .ambiguous_with_all(),
        )
        .add_systems(
            PostUpdate,
            (
                build::follow_bases.run_if(bevy_lineage_model::internal::prefabs_were_edited),
                build::follow_assets.run_if(build::may_assets_be_edited),
            )
                .chain()
                .in_set(PrefabAssetSystems::Follow)
                .after(PrefabSystems::Maintain)
                .in_set(Turn::First)
                .before(GroupSystems::Regroup)
                .ambiguous_with_all(),
        );
}
