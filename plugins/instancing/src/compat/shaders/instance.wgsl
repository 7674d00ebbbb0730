// What a user's shader imports.

// The `InstanceData` of a mesh. It is zero if there is none.
fn get_instance_data(instance_index: u32) -> vec4<f32> {
    if (mesh[instance_index].flags & $STYLED) == 0u {
        return vec4(0.0);
    }
    return mesh[instance_index].local_from_world_transpose_a[1];
}
