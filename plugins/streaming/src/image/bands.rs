//! Cuts an image's bytes into pieces that are each one rectangle of the texture.

use core::ops::Range;

use bevy_image::Image;
use wgpu::{Extent3d, Origin3d, TextureDimension, util::TextureDataOrder};

/// One layer or depth slice of one mip level.
struct Plane {
    mip: u32,
    z: u32,
    /// Its size, in blocks. A block of an uncompressed format is one texel.
    columns: usize,
    rows: usize,
}

pub(super) struct Band {
    pub(super) mip: u32,
    pub(super) origin: Origin3d,
    pub(super) size: Extent3d,
    pub(super) bytes: Range<usize>,
    pub(super) bytes_per_row: u32,
}

pub(super) struct Bands {
    /// The planes that are left, the next one last.
    planes: Vec<Plane>,
    block: (u32, u32),
    block_bytes: usize,
    /// The blocks of the next plane that have been taken.
    within: usize,
    pub(super) taken: usize,
    pub(super) total: usize,
}

impl Bands {
    /// `None` for a format that cannot be written as plain blocks.
    pub(super) fn new(image: &Image) -> Option<Self> {
        let descriptor = &image.texture_descriptor;
        let (block, block_bytes) = (
            descriptor.format.block_dimensions(),
            descriptor.format.block_copy_size(None)? as usize,
        );
        let mut planes = Vec::new();
        for mip in 0..descriptor.mip_level_count {
            let size = descriptor.mip_level_size(mip)?;
            let (columns, rows) = (
                size.width.div_ceil(block.0) as usize,
                size.height.div_ceil(block.1) as usize,
            );
            planes.extend((0..size.depth_or_array_layers).map(|z| Plane {
                mip,
                z,
                columns,
                rows,
            }));
        }
        if image.data_order == TextureDataOrder::LayerMajor
            && descriptor.dimension != TextureDimension::D3
        {
            planes.sort_by_key(|plane| plane.z);
        }
        planes.reverse();
        let total = planes
            .iter()
            .map(|plane| plane.columns * plane.rows * block_bytes)
            .sum();
        Some(Self {
            planes,
            block,
            block_bytes,
            within: 0,
            taken: 0,
            total,
        })
    }

    pub(super) fn block_bytes(&self) -> usize {
        self.block_bytes
    }

    /// The next band of at most `limit` bytes: whole rows if they fit, and otherwise part of one.
    pub(super) fn take(&mut self, limit: usize) -> Option<Band> {
        let (plane, blocks) = (self.planes.last()?, limit / self.block_bytes);
        let (column, row) = (self.within % plane.columns, self.within / plane.columns);
        let (columns, rows) = if column == 0 && blocks >= plane.columns {
            (
                plane.columns,
                (blocks / plane.columns).min(plane.rows - row),
            )
        } else {
            (blocks.min(plane.columns - column), 1)
        };
        let band = Band {
            mip: plane.mip,
            origin: Origin3d {
                x: column as u32 * self.block.0,
                y: row as u32 * self.block.1,
                z: plane.z,
            },
            size: Extent3d {
                width: columns as u32 * self.block.0,
                height: rows as u32 * self.block.1,
                depth_or_array_layers: 1,
            },
            bytes: self.taken..self.taken + columns * rows * self.block_bytes,
            bytes_per_row: (columns * self.block_bytes) as u32,
        };
        (self.taken, self.within) = (band.bytes.end, self.within + columns * rows);
        if self.within == plane.columns * plane.rows {
            self.planes.pop();
            self.within = 0;
        }
        (columns > 0).then_some(band)
    }
}
