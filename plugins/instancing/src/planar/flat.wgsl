// The vertex stage for sprites that lie flat at one z. Bevy's sprite shader does the fragments.

// The start of Bevy's view uniform.
struct View {
    clip_from_world: mat4x4<f32>,
}

@group(0) @binding(0) var<uniform> view: View;

struct Corner {
    @builtin(position) position: vec4<f32>,
    @location(0) uv: vec2<f32>,
    @location(1) @interpolate(flat) color: vec4<f32>,
}

@vertex
fn vertex(
    @builtin(vertex_index) index: u32,
    @location(0) origin: vec2<f32>,
    @location(1) sides: vec4<f32>,
    @location(2) color: vec4<f32>,
    @location(3) uv: vec4<f32>,
    @location(4) z: f32,
) -> Corner {
    let along = vec2(f32(index % 2u), f32(index / 2u));
    let at = origin + sides.xy * along.x + sides.zw * along.y;
    return Corner(view.clip_from_world * vec4(at, z, 1.0), uv.xy + uv.zw * along, color);
}
