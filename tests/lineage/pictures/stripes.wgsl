#import bevy_pbr::{
    forward_io::VertexOutput,
    pbr_fragment::pbr_input_from_standard_material,
    pbr_functions::{apply_pbr_lighting, main_pass_post_lighting_processing},
}

@group(#{MATERIAL_BIND_GROUP}) @binding(100) var<uniform> stripe: vec4<f32>;

@fragment
fn fragment(in: VertexOutput, @builtin(front_facing) front: bool) -> @location(0) vec4<f32> {
    var input = pbr_input_from_standard_material(in, front);
    if fract(in.uv.x * 3.0) < 0.5 {
        input.material.base_color = stripe;
    }
    return main_pass_post_lighting_processing(input, apply_pbr_lighting(input));
}
