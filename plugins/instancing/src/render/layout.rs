//! The data that the CPU and `instances.wgsl` exchange.

use bevy_transform::components::GlobalTransform;
use bytemuck::{Pod, Zeroable};

use crate::slots::NONE;

pub(super) const WORKGROUP: u32 = 64;
/// A page grows by copying, which needs room for the old and the new buffers at once.
pub(super) const MAX_PAGE: u64 = 1 << 21;
/// The size of Bevy's `MeshUniform`, which its shaders index by instance.
pub(super) const RECORD_BYTES: u64 = 176;
pub(super) const ROW_BYTES: u64 = 64;
pub(super) const TRANSFORM_BYTES: u64 = 48;
/// No device needs a coarser alignment for dynamic offsets.
pub(super) const UNIFORM_STRIDE: usize = 256;

pub(super) fn binding_limit(limits: &wgpu::Limits) -> u64 {
    limits
        .max_storage_buffer_binding_size
        .min(limits.max_buffer_size)
}

/// The new contents of one slot.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Update {
    /// The first three rows of the matrix.
    pub(super) transform: [[f32; 4]; 3],
    pub(super) slot: u32,
    /// [`NONE`] hides the slot.
    pub(super) group: u32,
    pub(super) tag: u32,
    /// 1 if the slot's old transform was another entity's.
    pub(super) is_new: u32,
}

impl Update {
    /// An update that no page takes.
    pub(super) const NOTHING: Self = Self::clear(NONE);

    pub(super) const fn clear(slot: u32) -> Self {
        Self {
            transform: [[0.0; 4]; 3],
            slot,
            group: NONE,
            tag: 0,
            is_new: 1,
        }
    }

    #[inline]
    pub(super) fn rows_of(transform: &GlobalTransform) -> [[f32; 4]; 3] {
        let rows = transform.to_matrix().transpose();
        [rows.x_axis.into(), rows.y_axis.into(), rows.z_axis.into()]
    }
}

/// Which slots one page holds.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ScatterParams {
    pub(super) first_slot: u32,
    pub(super) slots: u32,
    pub(super) updates: u32,
    pub(super) frame: u32,
}

/// What all the members of a group on one page have in common.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct GroupParams {
    pub(super) center: [f32; 3],
    /// Bevy's `MeshFlags`.
    pub(super) flags: u32,
    pub(super) half_extents: [f32; 3],
    pub(super) material_slot: u32,
    /// The distances between which it is drawn.
    pub(super) range: [f32; 2],
    pub(super) first_vertex: u32,
    /// Where its records start, or [`NONE`] if it is not drawn.
    pub(super) first_record: u32,
}

/// One view of one page.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct CullParams {
    /// The four sides of the frustum.
    pub(super) planes: [[f32; 4]; 4],
    /// The point that visibility ranges are measured from.
    pub(super) lod_origin: [f32; 3],
    pub(super) slots: u32,
    pub(super) frame: u32,
    pub(super) padding: [u32; 3],
}

/// The arguments of an indirect draw, with or without indices. The second is the instance count.
pub(super) type DrawArgs = [u32; 5];
