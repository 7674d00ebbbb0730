// A tint as four floats of 16 bits without a sign, or zero if it does not fit or comes with more.
// `pack_tint` in `shaders.rs` must agree.
fn lineage_pack_tint(tint: vec4<f32>, data: vec4<f32>, glow: vec3<f32>) -> vec2<u32> {
    if any(data != vec4(0.0)) || any(glow != vec3(0.0)) || !all(tint >= vec4(0.0)) || !all(tint < vec4(65536.0)) {
        return vec2(0u);
    }
    let rounded = (bitcast<vec4<u32>>(abs(tint)) + 0x800u) >> vec4(12u);
    let halves = max(rounded, vec4($BIAS + 1u)) - $BIAS;
    return halves.xz | (halves.yw << vec2(16u));
}

// A glow in the bits of one finite float. `pack_glow` in `shaders.rs` must agree.
fn lineage_pack_glow(glow: vec3<f32>) -> f32 {
    let roots = sqrt(clamp(glow, vec3(0.0), vec3(4096.0)));
    let exponent = min(u32(ceil(log2(max(max(roots.r, roots.g), max(roots.b, 0.5)) * 2.0))), 7u);
    let steps = min(vec3<u32>(round(roots * 1022.0 / f32(1u << exponent))), vec3(511u));
    let scale = ((exponent & 3u) << 27u) | ((exponent >> 2u) << 31u);
    return bitcast<f32>(0x40000000u | scale | steps.r | (steps.g << 9u) | (steps.b << 18u));
}
