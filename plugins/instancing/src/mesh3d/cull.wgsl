// Culls the meshes of one portion of a view, and writes the records of
// those that are left. `meshes.wgsl` comes before it.

fn is_in_view(transform: Affine, group: DrawGroup) -> bool {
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
fn is_occluded(transform: Affine, group: DrawGroup, clip_from_world: mat4x4<f32>) -> bool {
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

// Where in `results` the number of a bin's early records is noted.
fn early_count_at(bin: u32) -> u32 {
    return portion.notes_at + (bin - portion.bins_at) / BIN_WORDS;
}

// The same for a thread's bits, one for each mesh that it has postponed.
fn postponed_at(thread: u32) -> u32 {
    return portion.notes_at + portion.bin_count + thread;
}

// The late records of a bin follow its early ones.
fn add_record(mesh: Mesh, is_late: bool) {
    let bin = mesh.bin;
    var index = word(bin + FIRST_RECORD) + atomicAdd(&results[word(bin + INSTANCE_COUNT_AT)], 1u);
    if is_late {
        index += atomicLoad(&results[early_count_at(bin)]);
    }
    records[index] = record_of(mesh);
}

// For a view without occlusion culling.
@compute @workgroup_size(64)
fn cull(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= portion.threads {
        return;
    }
    let task = task_of(id.x);
    for (var index = 0u; index < task.count; index += 1u) {
        let mesh = binned_mesh_of(task, index);
        if mesh.bin != NONE && is_in_view(mesh.transform, mesh.group) {
            add_record(mesh, false);
        }
    }
}

// Postpones what was hidden in the last frame.
@compute @workgroup_size(64)
fn cull_early(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= portion.threads {
        return;
    }
    let task = task_of(id.x);
    var postponed = 0u;
    for (var index = 0u; index < task.count; index += 1u) {
        let mesh = binned_mesh_of(task, index);
        if mesh.bin == NONE || !is_in_view(mesh.transform, mesh.group) {
            continue;
        }
        // An outfit may have more garments than `postponed` has bits.
        if index < 32u && is_occluded(mesh.previous, mesh.group, portion.last_clip_from_world) {
            postponed |= 1u << index;
        } else {
            add_record(mesh, false);
        }
    }
    atomicStore(&results[postponed_at(id.x)], postponed);
}

// Makes each bin draw only the records that `cull_late` adds.
@compute @workgroup_size(64)
fn begin_late(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < portion.bin_count {
        let bin = portion.bins_at + id.x * BIN_WORDS;
        let early = atomicExchange(&results[word(bin + INSTANCE_COUNT_AT)], 0u);
        atomicStore(&results[early_count_at(bin)], early);
        atomicAdd(&results[word(bin + FIRST_INSTANCE_AT)], early);
    }
}

// Adds what was postponed and is not hidden by this frame's early pass.
@compute @workgroup_size(64)
fn cull_late(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= portion.threads {
        return;
    }
    let postponed = atomicLoad(&results[postponed_at(id.x)]);
    if postponed == 0u {
        return;
    }
    let task = task_of(id.x);
    for (var index = 0u; index < min(task.count, 32u); index += 1u) {
        if (postponed & (1u << index)) == 0u {
            continue;
        }
        let mesh = binned_mesh_of(task, index);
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
        let early = atomicLoad(&results[early_count_at(bin)]);
        atomicAdd(&results[word(bin + INSTANCE_COUNT_AT)], early);
        atomicSub(&results[word(bin + FIRST_INSTANCE_AT)], early);
    }
}

// Writes the record of each sorted mesh, in their order. Such an item has five words: its slot, its
// leaf or its place in an outfit, the first entry of its cell's styles, where its placement is, and the draw group of its
// level.
@compute @workgroup_size(64)
fn place_sorted(@builtin(global_invocation_id) id: vec3<u32>) {
    let at = portion.items_at + id.x * 5u;
    if id.x >= portion.item_count {
        return;
    }
    // A slot of an earlier page wraps around.
    let slot = word(at) - portion.first_slot;
    if slot >= portion.page_slots || (word(at) / 64u) >> portion.shelf_bits != portion.shelf {
        return;
    }
    var task = task_of_slot(slot, word(at + 2u));
    var index = 0u;
    if is_dressed(task.slot) {
        dress(&task);
        index = word(at + 1u);
    } else {
        task.first_leaf = word(at + 1u);
    }
    if word(at + 3u) != NONE {
        place_model(&task, portion.extras_at + word(at + 3u));
    }
    var mesh = mesh_of(task, index);
    mesh.group.first_vertex = group_at(word(at + 4u)).first_vertex;
    records[portion.first_record + id.x] = record_of(mesh);
}
