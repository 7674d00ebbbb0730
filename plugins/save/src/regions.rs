//! An open world: regions that are loaded around the player, and stored as they change.
//!
//! A region is stored as *pages*. Each is a small saved game, which is loaded or unloaded whole in
//! one step. So in any frame, a root is either in the world or in a page that is not, and a save
//! need only write the roots that differ from their pages.

mod changes;
mod grid;
mod interest;
mod ledger;
mod lines;
mod loading;
mod open;
mod saving;
mod store;
mod text;

use std::path::Path;

use bevy_app::{App, Plugin, PreUpdate};
use bevy_ecs::prelude::*;
use bevy_lineage_asset::{LoadError, SaveError};
use bevy_lineage_streaming::{StreamingPlugin, StreamingSystems};
use bevy_lineage_support::internal::{Turn, add_needed, first_build};
use bevy_math::{IVec2, Rect};
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use bevy_transform::components::Transform;

use crate::SavePlugin;
pub use grid::{RegionPlane, RegionSettings};
pub(crate) use ledger::root_of;
use open::OpenWorld;

/// Makes a root, with all below it, a part of the open world. It belongs to the region that it
/// stands in. Without a `Transform`, or with a [`RegionLoader`] in it, it is always loaded.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct Persistent;

/// Keeps the regions around its entity loaded.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[require(Transform)]
pub struct RegionLoader {
    /// A region is loaded if any of it is this near, within the plane of the regions.
    pub radius: f32,
}

impl Default for RegionLoader {
    fn default() -> Self {
        Self { radius: 256.0 }
    }
}

/// Triggered when a loader reaches a region for the first time in a world, so that it can be
/// generated. [`RegionLoaded`] follows.
#[derive(Event, Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RegionEntered {
    /// Its place in the grid.
    pub cell: IVec2,
    /// What it covers of the [`RegionPlane`].
    pub area: Rect,
}

/// Triggered when all of a region is in the world.
#[derive(Event, Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RegionLoaded {
    /// Its place in the grid.
    pub cell: IVec2,
    /// What it covers of the [`RegionPlane`].
    pub area: Rect,
}

/// Triggered once after each [`RegionLoaded`], when the region has left the world.
#[derive(Event, Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RegionUnloaded {
    /// Its place in the grid.
    pub cell: IVec2,
    /// What it covers of the [`RegionPlane`].
    pub area: Rect,
}

/// Triggered when some of a region cannot be loaded, and so stays stored, or cannot be unloaded, and
/// so stays in the world.
#[derive(Event, Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegionFailed {
    /// Its place in the grid.
    pub cell: IVec2,
    /// The cause and the remedy, which have also been logged.
    pub error: String,
}

/// Opens and saves a world of regions through [`Commands`].
pub trait RegionCommandsExt {
    /// Opens the world in a folder of the file system, or creates it. One that is open is
    /// [closed](Self::close_regions) first. The stream finishes when the regions around the loaders
    /// have come.
    fn open_regions(&mut self, path: impl AsRef<Path>) -> EntityCommands<'_>;

    /// Stores the world as it is when this command is applied, all or nothing. The stream finishes
    /// when that is on the disk. Its `total` is the number of loaded regions that had changed.
    fn save_regions(&mut self) -> EntityCommands<'_>;

    /// Despawns all of the open world, without saving it.
    fn close_regions(&mut self);
}

impl RegionCommandsExt for Commands<'_, '_> {
    fn open_regions(&mut self, path: impl AsRef<Path>) -> EntityCommands<'_> {
        let path = path.as_ref().to_owned();
        open::start(self, move |world, reply| open::open(world, &path, reply))
    }

    fn save_regions(&mut self) -> EntityCommands<'_> {
        open::start(self, saving::save)
    }

    fn close_regions(&mut self) {
        self.queue(|world: &mut World| open::between_steps(world, open::close));
    }
}

/// Gives the regions of the open world as text, on [`World`]. Both wait for the disk.
///
/// A region is named by its cell. `IVec2::MIN` names what is always loaded.
pub trait RegionWorldExt {
    /// A region as it is now, whether it is loaded or not.
    fn region_to_ron(&mut self, cell: IVec2) -> Result<String, SaveError>;

    /// Puts such a text in the place of all that a region has. The next save stores it.
    fn region_from_ron(&mut self, cell: IVec2, text: &str) -> Result<(), LoadError>;
}

impl RegionWorldExt for World {
    fn region_to_ron(&mut self, cell: IVec2) -> Result<String, SaveError> {
        text::write(self, cell)
    }

    fn region_from_ron(&mut self, cell: IVec2, text: &str) -> Result<(), LoadError> {
        text::read(self, cell, text)
    }
}

/// Loads and unloads the regions of the open world, after the streams of each frame.
#[derive(Default)]
pub struct RegionsPlugin;

impl Plugin for RegionsPlugin {
    fn build(&self, app: &mut App) {
        if !first_build::<Self>(app) {
            return;
        }
        add_needed::<Self, _>(app, SavePlugin);
        add_needed::<Self, _>(app, StreamingPlugin)
            .register_type::<Persistent>()
            .register_type::<RegionLoader>()
            .register_type::<RegionSettings>()
            .init_resource::<RegionSettings>()
            .add_observer(open::check_ticks)
            .add_systems(
                PreUpdate,
                open::serve
                    .run_if(resource_exists::<OpenWorld>)
                    .in_set(Turn::Second)
                    .after(StreamingSystems::Entities)
                    .after(StreamingSystems::Images)
                    .ambiguous_with_all(),
            );
    }

    fn is_unique(&self) -> bool {
        false
    }
}
