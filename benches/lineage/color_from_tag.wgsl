#import bevy_pbr::{
    forward_io::VertexOutput,
    mesh_functions::get_tag,
    pbr_fragment::pbr_input_from_standard_material,
    pbr_functions::{apply_pbr_lighting, main_pass_post_lighting_processing},
}

@fragment
fn fragment(in: VertexOutput, @builtin(front_facing) front: bool) -> @location(0) vec4<f32> {
    var input = pbr_input_from_standard_material(in, front);
    input.material.base_color *= pow(unpack4x8unorm(get_tag(in.instance_index)), vec4(2.2));
    return main_pass_post_lighting_processing(input, apply_pbr_lighting(input));
}
