// Works out the pose of each slot that a view may see, a cell to each workgroup. `slots.wgsl` and
// the constants of some bits come before it.

struct Batch {
    // In nanoseconds, the low word first.
    now: vec2<u32>,
    before: vec2<u32>,
    upload: u32,
    // Where the poses of the frame before begin, or zero if no view needs them.
    previous_at: u32,
    // In `lists`.
    items_at: u32,
    planes_at: u32,
    motions_at: u32,
    motion_count: u32,
    poses_at: u32,
    // In `rigs`, in words of four bytes.
    outfits_at: u32,
    bend_frame: u32,
}

// A bone from its parent.
struct Local {
    translation: vec3<f32>,
    rotation: vec4<f32>,
    scale: vec3<f32>,
}

// Some entries of `bends`, in the order of their parts.
struct Bends {
    first: u32,
    end: u32,
    is_previous: bool,
}

struct Playback {
    // The moment that it is told from, the share of the former run then, and how fast that falls.
    fade: vec4<u32>,
    // Each run has its motion's index, its phase and its rate.
    main: vec4<u32>,
    former: vec4<u32>,
}

// Where a run is among the keys of its motion.
struct Cursor {
    // `NONE` if it has no motion that is baked.
    motion: u32,
    key: u32,
    between: f32,
}

@group(0) @binding(0) var<uniform> batch: Batch;
@group(0) @binding(1) var<storage> slots: array<Slot>;
@group(0) @binding(2) var<storage> updates: array<Update>;
@group(0) @binding(3) var<storage, read_write> lists: array<u32>;
@group(0) @binding(4) var<storage> playbacks: array<Playback>;
// `baking/keys.rs` describes them.
@group(0) @binding(5) var<storage> motions: array<vec4<u32>>;
// A rig begins with its numbers of bones, joints and matrices and whether it is played, and with
// the middle and half the size of its bounds. Each bone then has its translation with its parent's
// home, its rotation, its scale with its own home, its track, and its part with whether instances
// bend that. Each joint has the three rows of its inverse bind pose, and the home of its bone with
// its own matrix. The outfits are in this buffer too.
@group(0) @binding(6) var<storage> rigs: array<vec4<u32>>;
@group(0) @binding(7) var<storage, read_write> poses: array<mat4x4<f32>>;
// Each entry has six words. `bends.wgsl` describes them.
@group(0) @binding(8) var<storage> bends: array<vec4<u32>>;

const NONE = 0xffffffffu;

// The words of an item: the index in the page of its cell, a mask of slots, the first matrix of the
// first of those, its rig, the first entry of its cell's playbacks, and a mask of views.
const ITEM_WORDS = 7u;

fn floats(word: vec4<u32>) -> vec4<f32> {
    return bitcast<vec4<f32>>(word);
}

fn outfit_word(at: u32) -> u32 {
    return rigs[at / 4u][at % 4u];
}

// The upper half of a product.
fn multiply_high(a: u32, b: u32) -> u32 {
    let middle = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let other = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u);
}

fn time_between(start: vec2<u32>, end: vec2<u32>) -> vec2<u32> {
    let time = vec2(end.x - start.x, end.y - start.y - u32(end.x < start.x));
    return select(time, vec2(0u), time.y >= 0x80000000u);
}

fn seconds(time: vec2<u32>) -> f32 {
    return f32(time.y) * 4.294967296 + f32(time.x) * 1e-9;
}

fn cursor_of(run: vec4<u32>, elapsed: vec2<u32>) -> Cursor {
    let index = run.x & ~REPEATS;
    if index >= batch.motion_count || lists[batch.motions_at + index] == NONE {
        return Cursor(NONE, 0u, 0.0);
    }
    var share = saturate(bitcast<f32>(run.y) + bitcast<f32>(run.z) * seconds(elapsed));
    if (run.x & REPEATS) != 0u {
        let phase = run.y + multiply_high(run.z, elapsed.x) + run.z * elapsed.y + run.w * elapsed.x;
        share = f32(phase) / 4294967296.0;
    }
    let motion = lists[batch.motions_at + index];
    let steps = motions[motion].x;
    let key = min(u32(share * f32(steps)), steps - 1u);
    return Cursor(motion, key, share * f32(steps) - f32(key));
}

// Where the keys of a track's three channels are, each `NONE` if it has none.
fn channels_of(cursor: Cursor, track: vec4<u32>) -> vec3<u32> {
    if cursor.motion == NONE {
        return vec3(NONE);
    }
    let mask = motions[cursor.motion].y - 1u;
    var probe = track.x ^ track.y ^ track.z ^ track.w;
    var entry = cursor.motion + 1u + (probe & mask) * 2u;
    while motions[entry + 1u].w != 0u && any(motions[entry] != track) {
        probe += 1u;
        entry = cursor.motion + 1u + (probe & mask) * 2u;
    }
    return select(vec3(NONE), motions[entry + 1u].xyz, motions[entry + 1u].w != 0u);
}

fn sample_channel(cursor: Cursor, channel: u32, otherwise: vec4<f32>) -> vec4<f32> {
    if channel == NONE {
        return otherwise;
    }
    if (channel & STILL) != 0u {
        return floats(motions[cursor.motion + (channel ^ STILL)]);
    }
    let at = cursor.motion + channel + cursor.key;
    return mix(floats(motions[at]), floats(motions[at + 1u]), cursor.between);
}

fn slerp(start: vec4<f32>, end: vec4<f32>, share: f32) -> vec4<f32> {
    let cosine = dot(start, end);
    let near = select(end, -end, cosine < 0.0);
    if abs(cosine) > 0.9995 {
        return normalize(mix(start, near, share));
    }
    let angle = acos(abs(cosine));
    return normalize(start * sin(angle * (1.0 - share)) + near * sin(angle * share));
}

fn matrix_of(translation: vec3<f32>, turn: vec4<f32>, scale: vec3<f32>) -> mat4x4<f32> {
    let x = turn.x * turn.xyz * 2.0;
    let y = turn.y * turn.xyz * 2.0;
    let w = turn.w * turn.xyz * 2.0;
    let zz = turn.z * turn.z * 2.0;
    return mat4x4(
        vec4(1.0 - y.y - zz, x.y + w.z, x.z - w.y, 0.0) * scale.x,
        vec4(x.y - w.z, 1.0 - x.x - zz, y.z + w.x, 0.0) * scale.y,
        vec4(x.z + w.y, y.z - w.x, 1.0 - x.x - y.y, 0.0) * scale.z,
        vec4(translation, 1.0),
    );
}

// As in Bevy, a channel that only one of two runs has counts in full.
fn played(rest: Local, track: vec4<u32>, main: Cursor, former: Cursor, weight: f32) -> Local {
    let channels = channels_of(main, track);
    var translation = sample_channel(main, channels.x, vec4(rest.translation, 0.0)).xyz;
    var rotation = normalize(sample_channel(main, channels.y, rest.rotation));
    var scale = sample_channel(main, channels.z, vec4(rest.scale, 0.0)).xyz;
    if former.motion != NONE {
        let old = channels_of(former, track);
        let weights = select(vec3(weight), vec3(1.0), channels == vec3(NONE));
        translation = mix(translation, sample_channel(former, old.x, vec4(translation, 0.0)).xyz, weights.x);
        rotation = slerp(rotation, normalize(sample_channel(former, old.y, rotation)), weights.y);
        scale = mix(scale, sample_channel(former, old.z, vec4(scale, 0.0)).xyz, weights.z);
    }
    return Local(translation, rotation, scale);
}

// The last number of the first and the third word is no float.
fn local_in(translation: vec4<u32>, rotation: vec4<u32>, scale: vec4<u32>) -> Local {
    return Local(bitcast<vec3<f32>>(translation.xyz), floats(rotation), bitcast<vec3<f32>>(scale.xyz));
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

fn bend_in(entry: u32, is_previous: bool) -> Local {
    let now = entry * 6u;
    // The entry may have been for another part then.
    let has_changed = bends[now + 2u].w == batch.bend_frame && bends[now + 3u].w == bends[now].w;
    let at = select(now, now + 3u, is_previous && has_changed);
    return local_in(bends[at], bends[at + 1u], bends[at + 2u]);
}

// A bone from its parent. `bent` in the model crate must agree.
fn local_of(bone: u32, main: Cursor, former: Cursor, weight: f32, own: Bends) -> mat4x4<f32> {
    let part = rigs[bone + 4u];
    var rest = local_in(rigs[bone], rigs[bone + 1u], rigs[bone + 2u]);
    var track = rigs[bone + 3u];
    var offset = mat4x4(vec4(1.0, 0.0, 0.0, 0.0), vec4(0.0, 1.0, 0.0, 0.0), vec4(0.0, 0.0, 1.0, 0.0), vec4(0.0, 0.0, 0.0, 1.0));
    var has_offset = false;
    if part.y != 0u {
        for (var entry = first_bend(own, part.x); entry < own.end && bends[entry * 6u].w >> 2u == part.x; entry += 1u) {
            let bend = bend_in(entry, own.is_previous);
            let kind = bends[entry * 6u].w & 3u;
            if kind == REST || kind == WHOLE {
                rest = bend;
                track = select(track, vec4(0u), kind == WHOLE);
            } else {
                offset = offset * matrix_of(bend.translation, bend.rotation, bend.scale);
                has_offset = true;
            }
        }
    }
    let local = played(rest, track, main, former, weight);
    let matrix = matrix_of(local.translation, local.rotation, local.scale);
    if has_offset {
        return matrix * offset;
    }
    return matrix;
}

fn square(rows: Affine) -> mat4x4<f32> {
    return transpose(mat4x4(rows[0], rows[1], rows[2], vec4(0.0, 0.0, 0.0, 1.0)));
}

fn write_pose(rig: u32, first: u32, root: Affine, playback: Playback, moment: vec2<u32>, own: Bends) {
    let elapsed = time_between(playback.fade.xy, moment);
    let weight = bitcast<f32>(playback.fade.z) - bitcast<f32>(playback.fade.w) * seconds(elapsed);
    let main = cursor_of(playback.main, elapsed);
    var former = cursor_of(playback.former, elapsed);
    // The former motion goes on for as long as the main one is being baked.
    if weight <= 0.0 && main.motion != NONE {
        former.motion = NONE;
    }

    let joints = rig + 3u + rigs[rig].x * 5u;
    poses[first + rigs[rig + 5u].w] = square(root);
    for (var bone = rig + 8u; bone < joints; bone += 5u) {
        poses[first + rigs[bone + 2u].w] = poses[first + rigs[bone].w] * local_of(bone, main, former, weight, own);
    }
    for (var joint = joints; joint < joints + rigs[rig].y * 4u; joint += 4u) {
        let inverse = square(Affine(floats(rigs[joint]), floats(rigs[joint + 1u]), floats(rigs[joint + 2u])));
        poses[first + rigs[joint + 3u].y] = poses[first + rigs[joint + 3u].x] * inverse;
    }
}

// Whether any of some views may see a rig. The last bit stands for all further views.
fn is_seen(rig: u32, root: Affine, views: u32) -> bool {
    let center = vec4(vec4(floats(rigs[rig + 1u]).xyz, 1.0) * root, 1.0);
    let axes = transpose(mat3x3(root[0].xyz, root[1].xyz, root[2].xyz));
    var is_inside = views >= 0x80000000u;
    for (var left = views; left != 0u && !is_inside; left &= left - 1u) {
        is_inside = true;
        for (var side = 0u; side < 6u; side += 1u) {
            let at = batch.planes_at + (firstTrailingBit(left) * 6u + side) * 4u;
            let plane = floats(vec4(lists[at], lists[at + 1u], lists[at + 2u], lists[at + 3u]));
            is_inside &= !(dot(plane, center) + dot(abs(plane.xyz * axes), floats(rigs[rig + 2u]).xyz) < 0.0);
        }
    }
    return is_inside;
}

@compute @workgroup_size(64)
fn pose(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let item = batch.items_at + id.x * ITEM_WORDS;
    let mask = lists[item + 1u + thread / 32u];
    let bit = 1u << (thread % 32u);
    if (mask & bit) == 0u {
        return;
    }
    let index = lists[item] * 64u + thread;
    let slot = slots[index];
    let rig = lists[item + 4u];
    // A pose at zero is made of zeros, and so shows nothing.
    if lists[item + 3u] == 0u || !is_seen(rig, slot.transform, lists[item + 6u]) {
        lists[batch.poses_at + index] = 0u;
        return;
    }
    let rank = countOneBits(mask & (bit - 1u)) + countOneBits(lists[item + 1u]) * (thread / 32u);
    let first = lists[item + 3u] + rank * rigs[rig].z;
    lists[batch.poses_at + index] = first;

    var playback = Playback(vec4(0u), vec4(NONE), vec4(NONE));
    if rigs[rig].w != 0u && lists[item + 5u] != NONE {
        playback = playbacks[lists[item + 5u] + thread];
    }
    var own = Bends(0u, 0u, false);
    if (slot.content & DRESSED) != 0u {
        let head = batch.outfits_at + (slot.content & (DRESSED - 1u));
        own.first = outfit_word(head + 1u);
        own.end = own.first + (outfit_word(head + 2u) & 0xffffu);
    }
    write_pose(rig, first, slot.transform, playback, batch.now, own);
    own.is_previous = true;
    if batch.previous_at != 0u {
        var previous = slot.transform;
        if slot.upload == batch.upload {
            previous = updates[slot.update].transform;
        }
        write_pose(rig, batch.previous_at + first, previous, playback, batch.before, own);
    }
}
