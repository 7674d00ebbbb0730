//! The limits and the quality of instanced drawing.

use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

/// Limits and quality of instanced rendering.
#[derive(Resource, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Resource, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[non_exhaustive]
pub struct InstancingSettings {
    /// The most meshes that one view has room for, 8,000,000 by default.
    ///
    /// Each that may be in view takes 176 bytes on the GPU. When there are more, the furthest are
    /// left out, and one warning says so. A device that runs out of memory gets a lower limit.
    pub max_visible_meshes: u32,
    /// The most bytes that those meshes take for a camera and all its shadow cascades, which each
    /// get a like share. It is 1 GiB by default, since some systems page before they run out.
    pub max_camera_bytes: u64,
    /// How far, in pixels of a view, a level of [`AutoLod`](crate::AutoLod) may be from the full
    /// mesh. It is 1 by default. With 0, every mesh is drawn in full.
    pub lod_error: f32,
}

impl InstancingSettings {
    /// Sets [`max_visible_meshes`](Self::max_visible_meshes).
    #[must_use]
    pub const fn with_max_visible_meshes(mut self, max_visible_meshes: u32) -> Self {
        self.max_visible_meshes = max_visible_meshes;
        self
    }

    /// Sets [`max_camera_bytes`](Self::max_camera_bytes).
    #[must_use]
    pub const fn with_max_camera_bytes(mut self, max_camera_bytes: u64) -> Self {
        self.max_camera_bytes = max_camera_bytes;
        self
    }

    /// Sets [`lod_error`](Self::lod_error).
    #[must_use]
    pub const fn with_lod_error(mut self, pixels: f32) -> Self {
        self.lod_error = pixels;
        self
    }
}

impl Default for InstancingSettings {
    fn default() -> Self {
        Self {
            max_visible_meshes: 8_000_000,
            max_camera_bytes: 1 << 30,
            lod_error: 1.0,
        }
    }
}
