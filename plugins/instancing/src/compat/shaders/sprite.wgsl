// A texel in a sprite's colour, which may have a glow in it. `glowing_sprite` in `shaders.rs` tells how.
fn lineage_sprite(color: vec4<f32>, texel: vec4<f32>) -> vec4<f32> {
    if color.a > -2.0 {
        return color * texel;
    }
    let bits = bitcast<vec3<u32>>(color.rgb) - (1u << 23u);
    let tint = bitcast<vec3<f32>>(((bits >> vec3(16u)) + 0x1c000u) << vec3(13u));
    let glow = bitcast<vec3<f32>>(((bits & vec3(0xffffu)) + 0x1c000u) << vec3(13u));
    return vec4(tint * texel.rgb + glow, (-2.0 - color.a) * texel.a);
}
