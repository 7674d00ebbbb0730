//! What a file may hold. The manual states the same figures.

use crate::error::{Fault, Result};

/// How deep brackets may go in one value.
pub const VALUE_DEPTH: usize = 60;

/// How many assets may lead to each other, as a material does to its texture.
pub(crate) const ASSET_DEPTH: usize = 16;

/// The vertices and indices of the meshes that are written out in a file.
pub(crate) const MESH_BYTES: usize = 512 << 20;

/// The limits in which the kinds of file differ.
#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: usize,
    /// The different meshes and materials that are written out.
    pub inline_assets: usize,
}

impl Limits {
    pub fn check_size(self, bytes: u64) -> Result<()> {
        if bytes <= self.bytes as u64 {
            return Ok(());
        }
        let limit = self.bytes >> 20;
        Err(Fault::new(
            0,
            format!("The file is larger than {limit} MiB. Split it into several."),
        ))
    }

    pub(crate) fn check_assets(self, count: usize, mesh_bytes: usize) -> Result<(), String> {
        const REMEDY: &str = "Split it, or scale one shape with `Transform`.";
        if count > self.inline_assets {
            let limit = self.inline_assets;
            Err(format!(
                "The file has more than {limit} different meshes and materials. {REMEDY}"
            ))
        } else if mesh_bytes > MESH_BYTES {
            let limit = MESH_BYTES >> 20;
            Err(format!(
                "The file's meshes come to more than {limit} MiB. {REMEDY}"
            ))
        } else {
            Ok(())
        }
    }
}
