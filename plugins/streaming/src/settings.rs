//! The budgets, and what was spent of them.

use core::time::Duration;

use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

/// What streaming may spend in one frame. It can be changed at any time.
#[derive(Resource, Reflect, Clone, Copy, Debug, PartialEq, Eq)]
#[reflect(Resource, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[non_exhaustive]
pub struct StreamingSettings {
    /// The time for spawning and despawning, 2 ms by default. Zero pauses them. Any other budget
    /// gets at least one instance a frame, however long that takes.
    pub time_per_frame: Duration,
    /// The bytes of images, 4 MiB by default. Zero pauses them. Any other budget gets at least one
    /// texel or compressed block a frame, which has at most 16 bytes.
    pub bytes_per_frame: usize,
}

impl StreamingSettings {
    /// Sets [`time_per_frame`](Self::time_per_frame).
    #[must_use]
    pub const fn with_time_per_frame(mut self, time_per_frame: Duration) -> Self {
        self.time_per_frame = time_per_frame;
        self
    }

    /// Sets [`bytes_per_frame`](Self::bytes_per_frame).
    #[must_use]
    pub const fn with_bytes_per_frame(mut self, bytes_per_frame: usize) -> Self {
        self.bytes_per_frame = bytes_per_frame;
        self
    }
}

impl Default for StreamingSettings {
    fn default() -> Self {
        Self {
            time_per_frame: Duration::from_millis(2),
            bytes_per_frame: 4 << 20,
        }
    }
}

/// What streaming did in the last frame.
#[derive(Resource, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Resource, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[non_exhaustive]
pub struct StreamingStats {
    /// The time spent on spawning and despawning, with the observers that they ran.
    pub time: Duration,
    /// The bytes of images that were uploaded.
    pub uploaded_bytes: usize,
}
