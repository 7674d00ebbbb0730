#import bevy_pbr::{
    forward_io::{Vertex, VertexOutput},
    mesh_functions,
    mesh_view_bindings::globals,
    view_transformations::position_world_to_clip,
}

@vertex
fn vertex(vertex: Vertex) -> VertexOutput {
    let index = vertex.instance_index;
    let phase = $NUMBER;
    let sway = sin(globals.time * 1.6 + phase) * vertex.position.y * vertex.position.y * 0.004;
    let world_from_local = mesh_functions::get_world_from_local(vertex.instance_index);

    var out: VertexOutput;
    out.world_position = world_from_local * vec4(vertex.position, 1.0) + vec4(sway, 0.0, sway * 0.4, 0.0);
    out.position = position_world_to_clip(out.world_position.xyz);
    out.world_normal = mesh_functions::mesh_normal_local_to_world(vertex.normal, vertex.instance_index);
    out.color = vertex.color;
    out.instance_index = vertex.instance_index;
#ifdef VISIBILITY_RANGE_DITHER
    out.visibility_range_dither = mesh_functions::get_visibility_range_dither_level(vertex.instance_index, world_from_local[3]);
#endif
    return out;
}
