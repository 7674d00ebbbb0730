// Puts each update into its slot of one page, and leaves the mesh's old transform in its place.

struct Page {
    first_slot: u32,
    slots: u32,
    updates: u32,
    upload: u32,
}

@group(0) @binding(0) var<uniform> page: Page;
@group(0) @binding(1) var<storage, read_write> slots: array<Slot>;
@group(0) @binding(2) var<storage, read_write> updates: array<Update>;

@compute @workgroup_size(64)
fn scatter(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= page.updates {
        return;
    }
    // A slot of an earlier page wraps around.
    let slot = updates[id.x].slot - page.first_slot;
    if slot >= page.slots {
        return;
    }
    let update = updates[id.x];
    let before = update.before - page.first_slot;
    if before < page.slots {
        updates[id.x].transform = slots[before].transform;
    }
    slots[slot] = Slot(update.transform, update.content, update.tag, page.upload, id.x);
}
