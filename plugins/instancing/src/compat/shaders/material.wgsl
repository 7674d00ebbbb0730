#ifndef MESHLET_MESH_MATERIAL_PASS
$READ_TINT
// The flags of a `StandardMaterial`, with the mode `Blend` if a tint fades what is not blended.
fn lineage_flags(flags: u32, tint: vec4<f32>) -> u32 {
    let mode = flags & pbr_types::STANDARD_MATERIAL_FLAGS_ALPHA_MODE_RESERVED_BITS;
    let is_solid = mode == pbr_types::STANDARD_MATERIAL_FLAGS_ALPHA_MODE_OPAQUE
        || mode == pbr_types::STANDARD_MATERIAL_FLAGS_ALPHA_MODE_MASK
        || mode == pbr_types::STANDARD_MATERIAL_FLAGS_ALPHA_MODE_ALPHA_TO_COVERAGE;
    let blended = (flags ^ mode) | pbr_types::STANDARD_MATERIAL_FLAGS_ALPHA_MODE_BLEND;
    return select(flags, blended, is_solid && tint.a < 1.0);
}
#endif
