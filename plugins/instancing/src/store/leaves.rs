//! A leaf as the GPU has it.

use bevy_lineage_model::internal::{
    Bond,
    boxes::{Extent, finite, merge, rows_of},
};
use bevy_lineage_support::internal::NONE;
use bevy_math::{Affine3A, Vec3A, bounding::Aabb3d};
use bytemuck::{Pod, Zeroable};

use crate::{batch::groups::DrawGroupId, model::Leaf};

/// `Leaf` in `meshes.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct LeafParams {
    pub(super) offset: [[f32; 4]; 3],
    /// The tint, the data and the glow.
    style: [[f32; 4]; 3],
    pub(crate) group: DrawGroupId,
    tag: u32,
    /// Which parts of `style` it has itself.
    style_mask: u32,
    flags: u32,
    /// For a leaf that is posed: a box that it keeps to, from its offset.
    center: [f32; 3],
    /// The matrix of a pose that it begins to read at.
    pub(super) first_matrix: u32,
    half_extents: [f32; 3],
    /// For a leaf that is at an offset from its bone: so many leaves further is one with that offset.
    /// For a skinned leaf: the bits of the most that its joints enlarge it.
    pub(super) grip: u32,
}

impl LeafParams {
    pub(crate) const TAKES_ROOT_TAG: u32 = 1;
    pub(crate) const ALWAYS_SHOWN: u32 = 2;
    pub(crate) const ON_BONE: u32 = 4;
    pub(crate) const SKINNED: u32 = 8;

    pub(super) fn of(leaf: &Leaf, group: DrawGroupId) -> Self {
        let bond = match leaf.bond {
            Bond::Fixed => 0,
            Bond::Bone(_) | Bond::Grip(_) => Self::ON_BONE,
            Bond::Skin(_) => Self::SKINNED,
        };
        Self {
            offset: rows_of(leaf.offset),
            group,
            tag: leaf.tag.unwrap_or(0),
            style: leaf.styling.values().map(Into::into),
            style_mask: leaf.styling.mask(),
            flags: bond
                | (u32::from(leaf.tag.is_none()) * Self::TAKES_ROOT_TAG)
                | (u32::from(leaf.is_always_shown) * Self::ALWAYS_SHOWN),
            ..Self::zeroed()
        }
    }

    /// One that no view draws.
    pub(super) fn vacant(offset: Affine3A) -> Self {
        Self {
            offset: rows_of(offset),
            group: NONE,
            ..Self::zeroed()
        }
    }

    /// Gives a posed leaf its box, which is told from the root. Returns one that holds that.
    pub(super) fn keep_to(&mut self, bounds: &Aabb3d) -> Aabb3d {
        // A part may be scaled to nothing while it is at rest.
        if !self.offset().inverse().is_finite() {
            self.offset = rows_of(Affine3A::IDENTITY);
        }
        let own = finite(Extent::around(bounds).at(&self.offset().inverse()));
        self.center = ((own.min + own.max) / 2.0).into();
        self.half_extents = ((own.max - own.min) / 2.0).into();
        let origin = self.offset().translation;
        merge(
            &finite(Extent::around(&own).at(&self.offset())),
            &Aabb3d {
                min: origin,
                max: origin,
            },
        )
    }

    /// The middle and half the size of its box, if it is posed.
    pub(crate) fn posed_box(&self) -> Option<[Vec3A; 2]> {
        (self.flags & (Self::ON_BONE | Self::SKINNED) != 0)
            .then(|| [self.center, self.half_extents].map(Into::into))
    }

    /// The most that the joints of a skinned leaf enlarge it.
    pub(crate) fn skin_stretch(&self) -> Option<f32> {
        (self.flags & Self::SKINNED != 0).then(|| f32::from_bits(self.grip))
    }

    pub(crate) fn is_on_bone(&self) -> bool {
        self.flags & Self::ON_BONE != 0
    }

    pub(crate) fn is_always_shown(&self) -> bool {
        self.flags & Self::ALWAYS_SHOWN != 0
    }

    pub(crate) fn offset(&self) -> Affine3A {
        let [x, y, z] = self.offset;
        Affine3A::from_cols_array_2d(&core::array::from_fn(|axis| [x[axis], y[axis], z[axis]]))
    }
}
