// The `Tint` of a mesh, in linear colour. It is white if there is none.
fn $GET_TINT(instance_index: u32) -> vec4<f32> {
    if (mesh[instance_index].flags & $STYLED) != 0u {
        return mesh[instance_index].local_from_world_transpose_a[0];
    }
    $UNPACK_TINT
    return vec4(1.0);
}
