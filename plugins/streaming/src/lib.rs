//! Spawning, despawning and texture upload under a frame budget.
//!
//! Each method of [`StreamingCommandsExt`] starts a *stream*: an entity with a [`StreamProgress`],
//! which gets [`StreamFinished`] or [`StreamFailed`] and is then despawned. Despawning it earlier
//! cancels what is left. Streams are served in the order in which they were started,
//! except that one which waits for a file holds no other up.
//!
//! ```
//! # use bevy_ecs::prelude::*;
//! # use bevy_lineage_streaming::*;
//! # #[derive(Component)] struct Plot(u32);
//! # #[derive(Resource)] struct Tree(Entity);
//! fn plant(mut commands: Commands, tree: Res<Tree>) {
//!     commands
//!         .stream_instances(tree.0, (0..1_000_000).map(Plot))
//!         .observe(|_: On<StreamFinished>| println!("The forest stands."));
//! }
//! # bevy_ecs::system::assert_is_system(plant);
//! ```

extern crate alloc;

mod despawn;
mod ext;
#[cfg(feature = "images")]
mod image;
mod nearby;
mod queue;
mod settings;
mod spawn;
mod stream;

use bevy_app::{App, Plugin, PreUpdate};
use bevy_ecs::prelude::*;
use bevy_lineage_model::ModelPlugin;
use bevy_lineage_support::internal::{Turn, add_needed, first_build};

pub use ext::StreamingCommandsExt;
#[cfg(feature = "images")]
pub use image::{ImageStreams, StreamedImageSettings};
pub use nearby::UnfoldRadius;
pub use settings::{StreamingSettings, StreamingStats};
pub use stream::{StreamFailed, StreamFinished, StreamProgress};

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        ext::start_with,
        queue::{Work, serve_rest},
    };
}

/// Serves the streams in each frame, within the budgets of [`StreamingSettings`].
#[derive(Default)]
pub struct StreamingPlugin;

/// The systems of [`StreamingPlugin`], in [`PreUpdate`].
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StreamingSystems {
    /// Spawns and despawns.
    Entities,
    /// Uploads images. In the render app's `ExtractSchedule`, it hands the finished ones over.
    Images,
}

impl Plugin for StreamingPlugin {
    fn build(&self, app: &mut App) {
        if !first_build::<Self>(app) {
            return;
        }
        add_needed::<Self, _>(app, ModelPlugin)
            .register_type::<StreamProgress>()
            .register_type::<StreamingSettings>()
            .register_type::<StreamingStats>()
            .init_resource::<StreamingSettings>()
            .init_resource::<StreamingStats>()
            .init_resource::<queue::Queue>()
            .add_systems(
                PreUpdate,
                queue::serve
                    .run_if(queue::has_work)
                    .in_set(StreamingSystems::Entities)
                    .in_set(Turn::Second)
                    .after(Turn::First)
                    .ambiguous_with_all(),
            );
        nearby::add_to(app);
    }

    #[cfg(feature = "images")]
    fn finish(&self, app: &mut App) {
        image::add_to(app);
    }

    fn is_unique(&self) -> bool {
        false
    }
}
