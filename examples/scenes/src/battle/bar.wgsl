#import bevy_pbr::{
    forward_io::{Vertex, VertexOutput},
    mesh_functions,
    mesh_view_bindings::view,
}

@vertex
fn vertex(vertex: Vertex) -> VertexOutput {
    let index = vertex.instance_index;
    // The bar of a unit that has fallen has no size.
    let corner = vertex.position * f32($NUMBER > 0.0);
    var out: VertexOutput;
    out.world_position = mesh_functions::get_world_from_local(index)[3] + view.world_from_view * vec4(corner, 0.0);
    out.position = view.clip_from_world * out.world_position;
    out.uv = vertex.uv;
    out.instance_index = index;
    return out;
}

@fragment
fn fragment(in: VertexOutput) -> @location(0) vec4<f32> {
    let index = in.instance_index;
    let health = $NUMBER;
    let color = mix(vec3(0.9, 0.1, 0.0), vec3(0.1, 0.7, 0.05), health);
    return vec4(select(vec3(0.02), color, in.uv.x < health), 1.0) * $TINT;
}
