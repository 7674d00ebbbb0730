// Puts each new tint and data into its entry.

struct Restyling {
    style: Style,
    entry: u32,
}

@group(0) @binding(0) var<storage> updates: array<Restyling>;
@group(0) @binding(1) var<storage, read_write> styles: array<Style>;

@compute @workgroup_size(64)
fn restyle(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < arrayLength(&updates) {
        styles[updates[id.x].entry] = updates[id.x].style;
    }
}
