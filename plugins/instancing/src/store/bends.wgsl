// Puts each new bend into its entry, and keeps the one that it replaces for the motion vectors.

// The translation with the part and the kind, the rotation, and the scale with the frame.
alias Bend = array<vec4<u32>, 3>;

struct Update {
    bend: Bend,
    entry: u32,
    is_anew: u32,
}

@group(0) @binding(0) var<storage> updates: array<Update>;
@group(0) @binding(1) var<storage, read_write> entries: array<array<Bend, 2>>;

@compute @workgroup_size(64)
fn write_entries(@builtin(global_invocation_id) id: vec3<u32>) {
    // An entry may have been given back in the frame in which it was written.
    if id.x < arrayLength(&updates) && updates[id.x].entry < arrayLength(&entries) {
        let update = updates[id.x];
        var before = update.bend;
        if update.is_anew == 0u {
            before = entries[update.entry][0];
        }
        entries[update.entry] = array(update.bend, before);
    }
}
