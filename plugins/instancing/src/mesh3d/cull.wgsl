// Culls the meshes of one portion of a view, an item to each workgroup, and writes the records of
// those that are left. `record.wgsl`, `slots.wgsl` and the constants of three bits come before it.
//
// An item is a cell, with a slot for each thread, or a chunk of a large model, with a leaf for each.

struct Portion {
    planes: array<vec4<f32>, 6>,
    // The sphere that a lamp lights. Its radius is negative for other views.
    reach: vec4<f32>,
    clip_from_world: mat4x4<f32>,
    last_clip_from_world: mat4x4<f32>,
    // The corner and the size of the view, in texels of the pyramid's finest level.
    viewport: vec4<f32>,
    lod_origin: vec3<f32>,
    upload: u32,
    items_at: u32,
    extras_at: u32,
    table_at: u32,
    bins_at: u32,
    bin_count: u32,
}

struct Group {
    center: vec3<f32>,
    flags: u32,
    half_extents: vec3<f32>,
    material_slot: u32,
    range: vec2<f32>,
    first_vertex: u32,
    draw: u32,
}

struct Leaf {
    offset: Affine,
    group: u32,
    tag: u32,
    takes_root_tag: u32,
    is_always_shown: u32,
}

// The meshes that one thread culls.
struct Task {
    slot: Slot,
    // Where the root of the leaves is, and where it was.
    transform: Affine,
    previous: Affine,
    // `NONE` for a slot that has one mesh.
    first_leaf: u32,
    count: u32,
    // For a small model, the place in `lists` of a bit for each leaf that was postponed. Else `NONE`.
    postponed_at: u32,
}

struct Mesh {
    transform: Affine,
    previous: Affine,
    group: Group,
    tag: u32,
    // Where its bin is in `lists`, or `NONE` if the view does not show it.
    bin: u32,
}

@group(0) @binding(0) var<uniform> portion: Portion;
@group(0) @binding(1) var<storage> slots: array<Slot>;
@group(0) @binding(2) var<storage> updates: array<Update>;
@group(0) @binding(3) var<storage> groups: array<Group>;
// The first leaf and the number of leaves of each model. Then four lists for each portion: its
// items, their extras, a table of where the bin of each draw is, and its bins.
@group(0) @binding(4) var<storage, read_write> lists: array<atomic<u32>>;
@group(0) @binding(5) var<storage, read_write> arguments: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read_write> records: array<Record>;
@group(0) @binding(7) var<storage> leaves: array<Leaf>;
@group(1) @binding(0) var pyramid: texture_2d<f32>;

const NONE = 0xffffffffu;

// The words of an item: the index in the page of a cell, or with `CHUNK` that of a slot; two masks
// with a bit for each thread; and where its extras are. Those of a cell are a word for each thread.
// Those of a chunk are its first leaf, and the offset of its model from the slot.
const ITEM_WORDS = 6u;
const WANTED = 1u;
const POSTPONED = 3u;
const EXTRAS = 5u;

// The words of a bin. The first two are places in `arguments`.
const BIN_WORDS = 4u;
const INSTANCE_COUNT_AT = 0u;
const FIRST_INSTANCE_AT = 1u;
const FIRST_RECORD = 2u;
const EARLY_COUNT = 3u;

fn word(at: u32) -> u32 {
    return atomicLoad(&lists[at]);
}

fn floats(at: u32) -> vec4<f32> {
    return bitcast<vec4<f32>>(vec4(word(at), word(at + 1u), word(at + 2u), word(at + 3u)));
}

// The word of one of an item's masks that has a thread's bit.
fn mask_at(item: u32, mask: u32, thread: u32) -> u32 {
    return portion.items_at + item * ITEM_WORDS + mask + thread / 32u;
}

fn has_bit(item: u32, mask: u32, thread: u32) -> bool {
    return (word(mask_at(item, mask, thread)) & (1u << (thread % 32u))) != 0u;
}

// The transform of a child.
fn compose(parent: Affine, local: Affine) -> Affine {
    return Affine(
        local * parent[0].xyz + vec4(0.0, 0.0, 0.0, parent[0].w),
        local * parent[1].xyz + vec4(0.0, 0.0, 0.0, parent[1].w),
        local * parent[2].xyz + vec4(0.0, 0.0, 0.0, parent[2].w),
    );
}

fn previous_transform(slot: Slot) -> Affine {
    if slot.upload == portion.upload {
        return updates[slot.update].transform;
    }
    return slot.transform;
}

fn task_of(item: u32, thread: u32) -> Task {
    let at = portion.items_at + item * ITEM_WORDS;
    let first = word(at);
    let extras = portion.extras_at + word(at + EXTRAS);
    let is_chunk = (first & CHUNK) != 0u;
    let slot = slots[select(first * 64u + thread, first & ~CHUNK, is_chunk)];
    var task = Task(slot, slot.transform, previous_transform(slot), NONE, 1u, NONE);
    if is_chunk {
        let offset = Affine(floats(extras + 1u), floats(extras + 5u), floats(extras + 9u));
        task.transform = compose(task.transform, offset);
        task.previous = compose(task.previous, offset);
        task.first_leaf = word(extras) + thread;
    } else if (slot.content & MODEL) != 0u {
        let model = slot.content & (MODEL - 1u);
        task.first_leaf = word(model * 2u);
        task.count = word(model * 2u + 1u);
        task.postponed_at = extras + thread;
    }
    return task;
}

fn mesh_of(task: Task, index: u32) -> Mesh {
    var mesh = Mesh(task.transform, task.previous, Group(), task.slot.tag, NONE);
    var group = task.slot.content & (MODEL - 1u);
    var is_shown = (task.slot.content & HIDDEN) == 0u;
    if task.first_leaf != NONE {
        let leaf = leaves[task.first_leaf + index];
        mesh.transform = compose(task.transform, leaf.offset);
        mesh.previous = compose(task.previous, leaf.offset);
        mesh.tag = select(leaf.tag, mesh.tag, leaf.takes_root_tag != 0u);
        group = leaf.group;
        is_shown |= leaf.is_always_shown != 0u;
    }
    mesh.group = groups[group];
    if is_shown && mesh.group.draw != NONE {
        mesh.bin = word(portion.table_at + mesh.group.draw);
    }
    return mesh;
}

fn is_in_view(transform: Affine, group: Group) -> bool {
    let center = vec4(group.center, 1.0) * transform;
    let origin = vec3(transform[0].w, transform[1].w, transform[2].w);
    let measured = select(origin, center, (group.flags & RANGE_FROM_BOUNDS) != 0u);
    let distance = length(measured - portion.lod_origin);
    if distance < group.range.x || distance >= group.range.y {
        return false;
    }

    let axes = transpose(mat3x3(transform[0].xyz, transform[1].xyz, transform[2].xyz));
    var is_outside = false;
    for (var side = 0; side < 6; side += 1) {
        let plane = portion.planes[side];
        let radius = dot(abs(plane.xyz * axes), group.half_extents);
        is_outside |= dot(plane, vec4(center, 1.0)) + radius <= 0.0;
    }
    if portion.reach.w >= 0.0 {
        // Both sides are multiplied by the distance, which may be zero.
        let away = center - portion.reach.xyz;
        let radius = dot(abs(away * axes), group.half_extents);
        is_outside |= dot(away, away) - radius > portion.reach.w * length(away);
    }
    return !is_outside || (group.flags & NEVER_CULLED) != 0u;
}

// Whether the pyramid hides all of a mesh's box. Depth is reversed: the greater is the nearer.
fn is_occluded(transform: Affine, group: Group, clip_from_world: mat4x4<f32>) -> bool {
    let axes = transpose(transform);
    let center = clip_from_world * vec4(vec4(group.center, 1.0) * transform, 1.0);
    let x = clip_from_world * vec4(axes[0] * group.half_extents.x, 0.0);
    let y = clip_from_world * vec4(axes[1] * group.half_extents.y, 0.0);
    let z = clip_from_world * vec4(axes[2] * group.half_extents.z, 0.0);
    let is_before_eye = center.w - abs(x.w) - abs(y.w) - abs(z.w) > 0.0;
    if !is_before_eye || (group.flags & NEVER_CULLED) != 0u {
        return false;
    }
    var low = vec3(3e38);
    var high = vec3(-3e38);
    for (var corner = 0u; corner < 8u; corner += 1u) {
        let signs = vec3<f32>((vec3(corner) >> vec3(0u, 1u, 2u)) & vec3(1u)) * 2.0 - 1.0;
        let clip = center + x * signs.x + y * signs.y + z * signs.z;
        low = min(low, clip.xyz / clip.w);
        high = max(high, clip.xyz / clip.w);
    }

    // Half a texel more allows for a jittered camera.
    let start = portion.viewport.xy;
    let size = portion.viewport.zw;
    let last = ceil(start + size) - 1.0;
    let top_left = vec2<u32>(clamp(start + (vec2(low.x, -high.y) * 0.5 + 0.5) * size - 0.5, start, last));
    let bottom_right = vec2<u32>(clamp(start + (vec2(high.x, -low.y) * 0.5 + 0.5) * size + 0.5, start, last));
    // At this level the box covers at most three texels each way.
    let span = bottom_right - top_left;
    let level = firstLeadingBit(max(max(span.x, span.y), 1u));
    // Bevy's pyramid for a viewport may not reach to all of it.
    if level >= textureNumLevels(pyramid) || any(bottom_right >= textureDimensions(pyramid)) {
        return false;
    }
    let first = top_left >> vec2(level);
    let end = bottom_right >> vec2(level);
    var farthest = 1.0;
    for (var texel = 0u; texel < 9u; texel += 1u) {
        let at = min(first + vec2(texel % 3u, texel / 3u), end);
        farthest = min(farthest, textureLoad(pyramid, at, i32(level)).x);
    }
    // A flat mesh must not hide itself by a rounding error.
    return high.z < farthest * 0.9999;
}

// The late records of a bin follow its early ones.
fn add_record(mesh: Mesh, is_late: bool) {
    let bin = mesh.bin;
    var index = word(bin + FIRST_RECORD) + atomicAdd(&arguments[word(bin + INSTANCE_COUNT_AT)], 1u);
    if is_late {
        index += word(bin + EARLY_COUNT);
    }
    records[index] = make_record(
        mesh.transform,
        mesh.previous,
        mesh.group.flags,
        mesh.group.first_vertex,
        mesh.group.material_slot,
        mesh.tag,
    );
}

// For a view without occlusion culling.
@compute @workgroup_size(64)
fn cull(@builtin(workgroup_id) item: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    if !has_bit(item.x, WANTED, thread) {
        return;
    }
    let task = task_of(item.x, thread);
    for (var index = 0u; index < task.count; index += 1u) {
        let mesh = mesh_of(task, index);
        if mesh.bin != NONE && is_in_view(mesh.transform, mesh.group) {
            add_record(mesh, false);
        }
    }
}

// Postpones what was hidden in the last frame.
@compute @workgroup_size(64)
fn cull_early(@builtin(workgroup_id) item: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    if !has_bit(item.x, WANTED, thread) {
        return;
    }
    let task = task_of(item.x, thread);
    var postponed = 0u;
    for (var index = 0u; index < task.count; index += 1u) {
        let mesh = mesh_of(task, index);
        if mesh.bin == NONE || !is_in_view(mesh.transform, mesh.group) {
            continue;
        }
        if is_occluded(mesh.previous, mesh.group, portion.last_clip_from_world) {
            postponed |= 1u << index;
        } else {
            add_record(mesh, false);
        }
    }
    if postponed != 0u {
        atomicOr(&lists[mask_at(item.x, POSTPONED, thread)], 1u << (thread % 32u));
        if task.postponed_at != NONE {
            atomicStore(&lists[task.postponed_at], postponed);
        }
    }
}

// Makes each bin draw only the records that `cull_late` adds.
@compute @workgroup_size(64)
fn begin_late(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < portion.bin_count {
        let bin = portion.bins_at + id.x * BIN_WORDS;
        let early = atomicExchange(&arguments[word(bin + INSTANCE_COUNT_AT)], 0u);
        atomicStore(&lists[bin + EARLY_COUNT], early);
        atomicAdd(&arguments[word(bin + FIRST_INSTANCE_AT)], early);
    }
}

// Adds what was postponed and is not hidden by this frame's early pass.
@compute @workgroup_size(64)
fn cull_late(@builtin(workgroup_id) item: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    if !has_bit(item.x, POSTPONED, thread) {
        return;
    }
    let task = task_of(item.x, thread);
    var postponed = 1u;
    if task.postponed_at != NONE {
        postponed = word(task.postponed_at);
    }
    for (; postponed != 0u; postponed &= postponed - 1u) {
        let mesh = mesh_of(task, firstTrailingBit(postponed));
        if !is_occluded(mesh.transform, mesh.group, portion.clip_from_world) {
            add_record(mesh, true);
        }
    }
}

// Makes each bin draw all of its records again.
@compute @workgroup_size(64)
fn join(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < portion.bin_count {
        let bin = portion.bins_at + id.x * BIN_WORDS;
        let early = word(bin + EARLY_COUNT);
        atomicAdd(&arguments[word(bin + INSTANCE_COUNT_AT)], early);
        atomicSub(&arguments[word(bin + FIRST_INSTANCE_AT)], early);
    }
}
