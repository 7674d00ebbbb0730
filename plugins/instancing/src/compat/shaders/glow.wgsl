// The `Glow` of a mesh, in linear colour. It is black if there is none.
fn $GET_GLOW(instance_index: u32) -> vec3<f32> {
    if (mesh[instance_index].flags & $STYLED) == 0u {
        return vec3(0.0);
    }
    let bits = bitcast<u32>(mesh[instance_index].local_from_world_transpose_b);
    let scale = f32(1u << (((bits >> 27u) & 3u) | ((bits >> 31u) << 2u))) / 1022.0;
    let roots = vec3<f32>((vec3(bits) >> vec3(0u, 9u, 18u)) & vec3(511u)) * scale;
    return roots * roots;
}
