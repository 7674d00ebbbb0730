// Puts each new value of a side table into its entry. The constant `WORDS` comes before it.

alias Value = array<vec4<u32>, WORDS>;

struct Update {
    value: Value,
    entry: u32,
}

@group(0) @binding(0) var<storage> updates: array<Update>;
@group(0) @binding(1) var<storage, read_write> entries: array<Value>;

@compute @workgroup_size(64)
fn write_entries(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < arrayLength(&updates) && updates[id.x].entry < arrayLength(&entries) {
        entries[updates[id.x].entry] = updates[id.x].value;
    }
}
