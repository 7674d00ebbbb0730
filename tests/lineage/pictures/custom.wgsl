#import bevy_pbr::{
    forward_io::{Vertex, VertexOutput},
    mesh_bindings::mesh,
    mesh_functions,
    prepass_utils,
    view_transformations::position_world_to_clip,
}

struct Settings {
    mode: vec4<u32>,
    data: vec4<f32>,
}

@group(#{MATERIAL_BIND_GROUP}) @binding(0) var<uniform> settings: Settings;

fn data_of(index: u32) -> vec4<f32> {
    return $DATA;
}

@vertex
fn vertex(vertex: Vertex) -> VertexOutput {
    var out: VertexOutput;
    let leaning = vertex.position + vec3(vertex.position.y * (0.3 + data_of(vertex.instance_index).w), 0.0, 0.0) * f32(settings.mode.x == 0u);
    let world_from_local = mesh_functions::get_world_from_local(vertex.instance_index);
    out.world_position = mesh_functions::mesh_position_local_to_world(world_from_local, vec4(leaning, 1.0));
    out.position = position_world_to_clip(out.world_position.xyz);
    out.world_normal = mesh_functions::mesh_normal_local_to_world(vertex.normal, vertex.instance_index);
    out.instance_index = vertex.instance_index;
    return out;
}

@fragment
fn fragment(in: VertexOutput) -> @location(0) vec4<f32> {
#ifdef DEPTH_PREPASS
    if settings.mode.x == 1u {
        return vec4(fract(vec3(prepass_utils::prepass_depth(in.position, 0u)) * vec3(60.0, 200.0, 500.0)), 1.0);
    }
#endif
#ifdef NORMAL_PREPASS
    if settings.mode.x == 2u {
        return vec4(prepass_utils::prepass_normal(in.position, 0u) * 0.5 + 0.5, 1.0);
    }
#endif
#ifdef MOTION_VECTOR_PREPASS
    if settings.mode.x == 3u {
        return vec4(prepass_utils::prepass_motion_vector(in.position, 0u) * 10.0 + 0.3, 0.3, 1.0);
    }
#endif
    if settings.mode.x == 4u {
        let matrix = mesh[in.instance_index].local_from_world_transpose_a;
        return vec4(abs(matrix[0].xyz + matrix[1].xyz) * 0.4, 1.0);
    }
    let tag = mesh_functions::get_tag(in.instance_index);
    let color = vec3(f32(tag & 1u), f32((tag >> 1u) & 1u), f32((tag >> 2u) & 1u)) * 0.8 + 0.1 + data_of(in.instance_index).xyz;
    return vec4(color * (0.6 + 0.4 * in.world_normal.y), select(1.0, 0.5, settings.mode.y == 1u));
}
