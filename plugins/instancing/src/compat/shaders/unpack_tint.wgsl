if (mesh[instance_index].flags & $TINTED) != 0u {
    let words = mesh[instance_index].lightmap_uv_rect;
    let halves = (words.xxyy >> vec4(0u, 16u, 0u, 16u)) & vec4(0xffffu);
    return select(bitcast<vec4<f32>>((halves + $BIAS) << vec4(12u)), vec4(0.0), halves == vec4(1u));
}
