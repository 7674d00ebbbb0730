//! Bevy's `MeshUniform`, the *record* that its mesh shaders read for each drawn instance. Our
//! culling writes these. The build fails if the record gains, loses or resizes a field.

use bevy_math::{UVec2, Vec4};
use bevy_pbr::{MeshFlags, MeshUniform};
use bevy_render::render_resource::ShaderSize;

use crate::compat::shaders::{PACK_TINT_WGSL, with_constants};

pub(crate) const RECORD_BYTES: u64 = MeshUniform::SHADER_SIZE.get();
/// The index of the bind group in which Bevy's shaders expect the records.
pub(crate) const RECORD_BIND_GROUP: usize = 2;

/// In the flags of a draw group that is faded, and not blended yet. Bevy does not use this bit.
pub(crate) const STAYS_SOLID: u32 = 1 << 23;

/// The bindings in that draw group of the joints, and of those of the frame before.
pub(crate) const JOINT_BINDINGS: [u32; 2] = [1, 6];

// `record.wgsl` has these fields, in this order.
const _: () = assert!(RECORD_BYTES == 176, "`record.wgsl` is out of date");
const _: fn(MeshUniform) -> ([[Vec4; 3]; 2], [Vec4; 2], f32, UVec2, [u32; 6]) = |record| {
    let MeshUniform {
        world_from_local,
        previous_world_from_local,
        local_from_world_transpose_a,
        local_from_world_transpose_b,
        flags,
        lightmap_uv_rect,
        first_vertex_index,
        current_skin_index,
        material_and_lightmap_bind_group_slot,
        tag,
        morph_descriptor_index,
    } = record;
    (
        [world_from_local, previous_world_from_local],
        local_from_world_transpose_a,
        local_from_world_transpose_b,
        lightmap_uv_rect,
        [
            flags,
            first_vertex_index,
            current_skin_index,
            material_and_lightmap_bind_group_slot,
            tag,
            morph_descriptor_index,
        ],
    )
};

/// WGSL for the record, and for the bits of its flags.
pub(crate) fn record_wgsl() -> String {
    let flags = [
        ("RANGE_FROM_BOUNDS", MeshFlags::AABB_BASED_VISIBILITY_RANGE),
        ("NEVER_CULLED", MeshFlags::NO_FRUSTUM_CULLING),
        (
            "POSITIVE_DETERMINANT",
            MeshFlags::SIGN_DETERMINANT_MODEL_3X3,
        ),
    ];
    let constants = flags.map(|(name, flag)| format!("const {name}: u32 = {}u;\n", flag.bits()));
    let stays_solid = format!("const STAYS_SOLID: u32 = {STAYS_SOLID}u;\n");
    let record = [PACK_TINT_WGSL, include_str!("record.wgsl")].concat();
    constants.concat() + &stays_solid + &with_constants(&record)
}
