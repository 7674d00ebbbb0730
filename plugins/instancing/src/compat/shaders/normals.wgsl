#ifndef MESHLET_MESH_MATERIAL_PASS
// The first eight numbers of the normal matrix, which a styled record does not have.
fn lineage_normals(instance_index: u32) -> mat2x4<f32> {
    if (mesh[instance_index].flags & $STYLED) == 0u {
        return mesh[instance_index].local_from_world_transpose_a;
    }
    let rows = mesh[instance_index].world_from_local;
    let axes = transpose(mat3x3(rows[0].xyz, rows[1].xyz, rows[2].xyz));
    let cofactors = mat3x3(cross(axes[1], axes[2]), cross(axes[2], axes[0]), cross(axes[0], axes[1]));
    let normals = cofactors * (1.0 / dot(axes[2], cofactors[2]));
    return mat2x4(vec4(normals[0], normals[1].x), vec4(normals[1].yz, normals[2].xy));
}

// Its last number.
fn lineage_last_normal(instance_index: u32) -> f32 {
    if (mesh[instance_index].flags & $STYLED) == 0u {
        return mesh[instance_index].local_from_world_transpose_b;
    }
    let rows = mesh[instance_index].world_from_local;
    let across = cross(rows[0].xyz, rows[1].xyz);
    return across.z / dot(rows[2].xyz, across);
}
#endif
