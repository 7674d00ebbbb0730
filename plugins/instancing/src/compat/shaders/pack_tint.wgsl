// A tint as four floats of 16 bits without a sign, or zero if it does not fit or comes with data.
// `pack_tint` in `shaders.rs` must agree.
fn lineage_pack_tint(tint: vec4<f32>, data: vec4<f32>) -> vec2<u32> {
    if any(data != vec4(0.0)) || !all(tint >= vec4(0.0)) || !all(tint < vec4(65536.0)) {
        return vec2(0u);
    }
    let rounded = (bitcast<vec4<u32>>(abs(tint)) + 0x800u) >> vec4(12u);
    let halves = max(rounded, vec4($BIAS + 1u)) - $BIAS;
    return halves.xz | (halves.yw << vec2(16u));
}
