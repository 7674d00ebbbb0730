// Works out the pose of each slot that a view may see, a cell to each workgroup. `slots.wgsl`,
// `played.wgsl` and the constants of some bits come before it.
//
// Each thread takes one bone. The bones of as many slots as fit are done in one *round*, in the
// workgroup's memory, and a rig with more bones than there are threads takes several rounds.

struct Batch {
    // In nanoseconds, the low word first.
    now: vec2<u32>,
    before: vec2<u32>,
    upload: u32,
    // Where the poses of the frame before begin, or zero if no view needs them.
    previous_at: u32,
    // In `lists`.
    items_at: u32,
    views_at: u32,
    motions_at: u32,
    motion_count: u32,
    poses_at: u32,
    // In `rigs`, in words of four bytes.
    outfits_at: u32,
    bend_frame: u32,
}

// Some entries of `bends`, in the order of their parts.
struct Bends {
    first: u32,
    end: u32,
    is_previous: bool,
}

@group(0) @binding(0) var<uniform> batch: Batch;
@group(0) @binding(1) var<storage> slots: array<Slot>;
@group(0) @binding(2) var<storage> updates: array<Update>;
@group(0) @binding(3) var<storage, read_write> lists: array<u32>;
// `store/playbacks.rs` describes them. Each entry has three words.
@group(0) @binding(4) var<storage> playbacks: array<vec4<u32>>;
// `baking/keys.rs` describes them.
@group(0) @binding(5) var<storage> motions: array<vec4<u32>>;
// A rig begins with its numbers of bones and matrices and whether it is played. The middle and half
// the size of its bounds follow, with the least and the greatest distance at which it is drawn. Each
// bone then has its translation with its parent, its rotation, its scale, its track, and a word with
// its part, whether instances bend that, and the place and number of its outputs. An output has the
// three rows of a factor, and the matrix that it is for. The outfits are in this buffer too.
@group(0) @binding(6) var<storage> rigs: array<vec4<u32>>;
@group(0) @binding(7) var<storage, read_write> poses: array<mat4x4<f32>>;
// Each entry has six words. `bends.wgsl` describes them.
@group(0) @binding(8) var<storage> bends: array<vec4<u32>>;

// Of each thread's bone in this round.
var<workgroup> locals: array<Affine, LANES>;
var<workgroup> parents: array<u32, LANES>;
// The slots to pose, each with its first matrix.
var<workgroup> seen: array<vec2<u32>, 64>;
var<workgroup> seen_count: atomic<u32>;
// The number of poses, and of bones in each.
var<workgroup> workload: vec2<u32>;

const NONE = 0xffffffffu;
const UNTURNED = vec4(0.0, 0.0, 0.0, 1.0);

// The words of an item: the index in the page of its cell, a mask of slots, the first matrix of the
// first of those, its rig, the first entry of its cell's playbacks, and a mask of views.
const ITEM_WORDS = 7u;
// A view has six planes, the sphere that it lights, and where it measures distances from.
const VIEW_VECTORS = 8u;

fn floats(word: vec4<u32>) -> vec4<f32> {
    return bitcast<vec4<f32>>(word);
}

fn outfit_word(at: u32) -> u32 {
    return rigs[at / 4u][at % 4u];
}

fn affine_of(place: Channels) -> Affine {
    let turn = place.rotation;
    let x = turn.x * turn.xyz * 2.0;
    let y = turn.y * turn.xyz * 2.0;
    let w = turn.w * turn.xyz * 2.0;
    let zz = turn.z * turn.z * 2.0;
    return Affine(
        vec4(vec3(1.0 - y.y - zz, x.y - w.z, x.z + w.y) * place.scale, place.translation.x),
        vec4(vec3(x.y + w.z, 1.0 - x.x - zz, y.z - w.x) * place.scale, place.translation.y),
        vec4(vec3(x.z - w.y, y.z + w.x, 1.0 - x.x - y.y) * place.scale, place.translation.z),
    );
}

// The last number of the first and the third word is no float.
fn transform_in(translation: vec4<u32>, rotation: vec4<u32>, scale: vec4<u32>) -> Channels {
    return Channels(bitcast<vec3<f32>>(translation.xyz), floats(rotation), bitcast<vec3<f32>>(scale.xyz), vec3(true));
}

// The first of some bends that is for a part, or for a later one.
fn first_bend(own: Bends, part: u32) -> u32 {
    var first = own.first;
    var end = own.end;
    while first < end {
        let middle = (first + end) / 2u;
        if bends[middle * 6u].w >> 2u < part {
            first = middle + 1u;
        } else {
            end = middle;
        }
    }
    return first;
}

fn bend_in(entry: u32, is_previous: bool) -> Channels {
    let now = entry * 6u;
    // The entry may have been for another part then.
    let has_changed = bends[now + 2u].w == batch.bend_frame && bends[now + 3u].w == bends[now].w;
    let at = select(now, now + 3u, is_previous && has_changed);
    return transform_in(bends[at], bends[at + 1u], bends[at + 2u]);
}

fn bends_of(content: u32, is_previous: bool) -> Bends {
    if (content & DRESSED) == 0u {
        return Bends();
    }
    let head = batch.outfits_at + (content & (DRESSED - 1u));
    let first = outfit_word(head + 1u);
    return Bends(first, first + (outfit_word(head + 2u) & 0xffffu), is_previous);
}

// A bone from its parent. `bent` in the model crate must agree.
fn local_of(bone: u32, channels: Channels, own: Bends) -> Affine {
    let part = rigs[bone + 4u].x;
    var local = affine_of(over(channels, transform_in(rigs[bone], rigs[bone + 1u], rigs[bone + 2u])));
    for (var entry = first_bend(own, part); entry < own.end && bends[entry * 6u].w >> 2u == part; entry += 1u) {
        let bend = bend_in(entry, own.is_previous);
        let kind = bends[entry * 6u].w & 3u;
        if kind == REST {
            local = affine_of(over(channels, bend));
        } else if kind == WHOLE {
            local = affine_of(bend);
        } else {
            local = compose(local, affine_of(bend));
        }
    }
    return local;
}

// The same for a bone of the slot with an index in its cell. The root is told from the world.
fn local_in_slot(item: u32, bit: u32, bone: u32, is_previous: bool) -> Affine {
    let index = lists[item] * 64u + bit;
    if rigs[bone].w == NONE {
        if is_previous && slots[index].upload == batch.upload {
            return updates[slots[index].update].transform;
        }
        return slots[index].transform;
    }
    var channels = Channels();
    if rigs[lists[item + 4u]].z != 0u && lists[item + 5u] != NONE {
        channels = played((lists[item + 5u] + bit) * 3u, rigs[bone + 3u], select(batch.now, batch.before, is_previous));
    }
    var own = Bends();
    if rigs[bone + 4u].y != 0u {
        own = bends_of(slots[index].content, is_previous);
    }
    return local_of(bone, channels, own);
}

// Goes up from a thread's bone to the world, and writes the matrices that are made from it.
// `root_lane` is the thread that has the first of its slot's bones in this round.
fn write_outputs(rig: u32, bone: u32, lane: u32, root_lane: u32, first: u32) {
    let outputs = rigs[bone + 4u];
    if outputs.w == 0u {
        return;
    }
    var place = locals[lane];
    var parent = parents[lane];
    for (var left = LANES; left > 0u && parent < IN_HOME; left -= 1u) {
        place = compose(locals[root_lane + parent], place);
        parent = parents[root_lane + parent];
    }
    if parent != NONE {
        place = compose(rows_of(poses[first + (parent ^ IN_HOME)]), place);
    }
    for (var index = 0u; index < outputs.w; index += 1u) {
        let at = rig + outputs.z + index * 4u;
        let rows = compose(place, Affine(floats(rigs[at]), floats(rigs[at + 1u]), floats(rigs[at + 2u])));
        poses[first + rigs[at + 3u].x] = transpose(mat4x4(rows[0], rows[1], rows[2], vec4(0.0, 0.0, 0.0, 1.0)));
    }
}

fn view_vector(view: u32, index: u32) -> vec4<f32> {
    let at = batch.views_at + (view * VIEW_VECTORS + index) * 4u;
    return floats(vec4(lists[at], lists[at + 1u], lists[at + 2u], lists[at + 3u]));
}

// Whether any of some views may draw a rig. The last bit stands for all further views.
fn is_seen(rig: u32, root: Affine, views: u32) -> bool {
    let middle = floats(rigs[rig + 1u]);
    let half = floats(rigs[rig + 2u]);
    let center = vec4(middle.xyz, 1.0) * root;
    let axes = transpose(mat3x3(root[0].xyz, root[1].xyz, root[2].xyz));
    let radius = length(mat3x3(abs(axes[0]), abs(axes[1]), abs(axes[2])) * half.xyz);
    var is_inside = views >= 0x80000000u;
    for (var left = views; left != 0u && !is_inside; left &= left - 1u) {
        let view = firstTrailingBit(left);
        let lit = view_vector(view, 6u);
        let away = distance(center, view_vector(view, 7u).xyz);
        is_inside = !(lit.w >= 0.0 && distance(center, lit.xyz) - radius > lit.w)
            && !(away + radius < middle.w || away - radius > half.w);
        for (var side = 0u; side < 6u; side += 1u) {
            let plane = view_vector(view, side);
            is_inside &= !(dot(plane, vec4(center, 1.0)) + dot(abs(plane.xyz * axes), half.xyz) < 0.0);
        }
    }
    return is_inside;
}

// Tells the culling where a slot's pose is, and lists the slot if it needs one.
fn list_if_seen(item: u32, bit: u32) {
    let mask = lists[item + 1u + bit / 32u];
    let own = 1u << (bit % 32u);
    if (mask & own) == 0u {
        return;
    }
    let index = lists[item] * 64u + bit;
    let rig = lists[item + 4u];
    // A pose at zero is made of zeros, and so shows nothing.
    var first = 0u;
    if lists[item + 3u] != 0u && is_seen(rig, slots[index].transform, lists[item + 6u]) {
        let rank = countOneBits(mask & (own - 1u)) + countOneBits(lists[item + 1u]) * (bit / 32u);
        first = lists[item + 3u] + rank * rigs[rig].y;
        seen[atomicAdd(&seen_count, 1u)] = vec2(bit, first);
    }
    lists[batch.poses_at + index] = first;
}

@compute @workgroup_size(LANES)
fn pose(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let item = batch.items_at + id.x * ITEM_WORDS;
    let rig = lists[item + 4u];
    let moments = select(1u, 2u, batch.previous_at != 0u);
    if lane == 0u {
        atomicStore(&seen_count, 0u);
    }
    workgroupBarrier();
    if lane < 64u {
        list_if_seen(item, lane);
    }
    workgroupBarrier();
    if lane == 0u {
        workload = vec2(atomicLoad(&seen_count) * moments, rigs[rig].x);
    }
    let load = workgroupUniformLoad(&workload);
    let width = min(load.y, LANES);
    let abreast = LANES / width;
    for (var first_pose = 0u; first_pose < load.x; first_pose += abreast) {
        let own_pose = first_pose + lane / width;
        let slot = seen[min(own_pose, load.x - 1u) / moments];
        let is_previous = own_pose % moments == 1u;
        for (var first_bone = 0u; first_bone < load.y; first_bone += LANES) {
            let index = first_bone + lane % width;
            let bone = rig + 3u + index * 5u;
            let is_busy = lane < abreast * width && own_pose < load.x && index < load.y;
            if is_busy {
                locals[lane] = local_in_slot(item, slot.x, bone, is_previous);
                parents[lane] = rigs[bone].w;
            }
            workgroupBarrier();
            if is_busy {
                write_outputs(rig, bone, lane, lane - lane % width, slot.y + select(0u, batch.previous_at, is_previous));
            }
            if load.y > LANES {
                storageBarrier();
            }
            workgroupBarrier();
        }
    }
}
