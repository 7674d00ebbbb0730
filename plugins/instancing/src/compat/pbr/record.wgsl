// Bevy's `MeshUniform`. `record.rs` checks it, and adds the constants of its flags.

struct Record {
    // Each column holds one row of the matrix.
    transform: mat3x4<f32>,
    previous_transform: mat3x4<f32>,
    normal_matrix: mat2x4<f32>,
    normal_matrix_last: f32,
    flags: u32,
    lightmap_rect: vec2<u32>,
    first_vertex: u32,
    skin: u32,
    material_and_lightmap_slots: u32,
    tag: u32,
    morph: u32,
}

// The same record with a tint, data and a glow. `shaders.rs` tells where they go.
fn with_style(plain: Record, own_tint: vec4<f32>, data: vec4<f32>, glow: vec3<f32>) -> Record {
    var record = plain;
    let tint = vec4(own_tint.rgb, select(own_tint.a, 1.0, (plain.flags & STAYS_SOLID) != 0u));
    record.lightmap_rect = lineage_pack_tint(tint, data, glow);
    if record.lightmap_rect.x != 0u {
        record.flags |= $TINTED;
    } else {
        record.normal_matrix = mat2x4(tint, data);
        record.normal_matrix_last = lineage_pack_glow(glow);
        record.flags |= $STYLED;
    }
    return record;
}

// The record of a mesh that has no morph targets or lightmap.
fn make_record(
    transform: mat3x4<f32>,
    previous_transform: mat3x4<f32>,
    flags: u32,
    first_vertex: u32,
    skin: u32,
    material_slot: u32,
    tag: u32,
) -> Record {
    let axes = transpose(mat3x3(transform[0].xyz, transform[1].xyz, transform[2].xyz));
    // The inverse transpose is the cofactor matrix over the determinant.
    let cofactors = mat3x3(cross(axes[1], axes[2]), cross(axes[2], axes[0]), cross(axes[0], axes[1]));
    let determinant = dot(axes[2], cofactors[2]);
    let normals = cofactors * (1.0 / determinant);
    return Record(
        transform,
        previous_transform,
        mat2x4(vec4(normals[0], normals[1].x), vec4(normals[1].yz, normals[2].xy)),
        normals[2].z,
        flags | select(0u, POSITIVE_DETERMINANT, determinant >= 0.0),
        vec2(0u),
        first_vertex,
        skin,
        material_slot | 0xffff0000u,
        tag,
        0xffffffffu,
    );
}
