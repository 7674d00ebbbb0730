// What a playback makes of one bone. `playback.rs` in the model crate must agree.

// Each vector is a field of a transform, or has no meaning where `is_set` says so.
struct Channels {
    translation: vec3<f32>,
    rotation: vec4<f32>,
    scale: vec3<f32>,
    is_set: vec3<bool>,
}

// The layers of one depth so far, and for each field the sum of the weights that went into it.
struct Sum {
    channels: Channels,
    weights: vec3<f32>,
}

// Where a run is among the keys of its motion.
struct Cursor {
    // The motion that has the keys.
    keys: u32,
    steps: u32,
    key: u32,
    between: f32,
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

fn cursor_of(run: vec4<u32>, head: vec4<u32>, elapsed: vec2<u32>) -> Cursor {
    var share = saturate(bitcast<f32>(run.y) + bitcast<f32>(run.z) * seconds(elapsed));
    if (run.x & REPEATS) != 0u {
        let phase = run.y + multiply_high(run.z, elapsed.x) + run.z * elapsed.y + run.w * elapsed.x;
        share = f32(phase) / 4294967296.0;
    }
    let key = min(u32(share * f32(head.x)), head.x - 1u);
    return Cursor(head.z, head.x, key, share * f32(head.x) - f32(key));
}

// Where the keys of a track's three channels are, each `NONE` if it has none.
fn places_of(motion: u32, entries: u32, track: vec4<u32>) -> vec3<u32> {
    var probe = track.x ^ track.y ^ track.z ^ track.w;
    for (var left = entries; left > 0u; left -= 1u) {
        let entry = motion + 1u + (probe & (entries - 1u)) * 2u;
        let places = motions[entry + 1u];
        if places.w == 0u {
            break;
        }
        if all(motions[entry] == track) {
            return places.xyz;
        }
        probe += 1u;
    }
    return vec3(NONE);
}

fn sample_channel(cursor: Cursor, place: u32) -> vec4<f32> {
    if place == NONE {
        return UNTURNED;
    }
    let first = cursor.keys + (place & ~(STILL | SHARP));
    if (place & STILL) != 0u {
        return floats(motions[first]);
    }
    let at = first + cursor.key;
    var share = cursor.between;
    if (place & SHARP) != 0u {
        let ramp = floats(motions[at + cursor.steps + 1u]);
        share = f32(share >= ramp.y);
        if cursor.between > ramp.x && cursor.between < ramp.y {
            share = (cursor.between - ramp.x) / (ramp.y - ramp.x);
        }
    }
    return mix(floats(motions[at]), floats(motions[at + 1u]), share);
}

fn sample_run(run: vec4<u32>, track: vec4<u32>, elapsed: vec2<u32>) -> Channels {
    let index = run.x & ~REPEATS;
    if index >= batch.motion_count || lists[batch.motions_at + index] == NONE {
        return Channels();
    }
    let motion = lists[batch.motions_at + index];
    let head = motions[motion];
    let places = places_of(motion, head.y, track);
    let cursor = cursor_of(run, head, elapsed);
    return Channels(
        sample_channel(cursor, places.x).xyz,
        normalize(sample_channel(cursor, places.y)),
        sample_channel(cursor, places.z).xyz,
        places != vec3(NONE),
    );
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

// The second turn, and then the first.
fn turn_by(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    return vec4(a.w * b.xyz + b.w * a.xyz + cross(a.xyz, b.xyz), a.w * b.w - dot(a.xyz, b.xyz));
}

// The fields that `top` sets, and otherwise those of `below`.
fn over(top: Channels, below: Channels) -> Channels {
    return Channels(
        select(below.translation, top.translation, top.is_set.x),
        select(below.rotation, top.rotation, top.is_set.y),
        select(below.scale, top.scale, top.is_set.z),
        top.is_set | below.is_set,
    );
}

fn mix_in(sum: Sum, layer: Channels, weight: f32, is_added: bool) -> Sum {
    let old = sum.channels;
    let weights = sum.weights + select(vec3(0.0), vec3(weight), layer.is_set);
    var mixed = layer;
    if is_added {
        mixed.translation = select(vec3(0.0), old.translation, old.is_set.x) + layer.translation * weight;
        mixed.rotation = turn_by(slerp(UNTURNED, layer.rotation, weight), select(UNTURNED, old.rotation, old.is_set.y));
        mixed.scale = select(vec3(0.0), old.scale, old.is_set.z) + layer.scale * weight;
    } else if any(old.is_set & layer.is_set) {
        let shares = select(weight / weights, vec3(0.0), weights == vec3(0.0));
        let blended = Channels(
            mix(old.translation, layer.translation, shares.x),
            slerp(old.rotation, layer.rotation, shares.y),
            mix(old.scale, layer.scale, shares.z),
            old.is_set & layer.is_set,
        );
        mixed = over(blended, layer);
    }
    return Sum(over(mixed, old), weights);
}

// The held tracks are in the order of their shortened ids.
fn held_on(first: u32, count: u32, track: vec4<u32>) -> Channels {
    let id = track.xy ^ track.zw;
    var low = 0u;
    var high = count;
    while low < high {
        let middle = (low + high) / 2u;
        let translation = playbacks[first + middle * 3u];
        let scale = playbacks[first + middle * 3u + 2u];
        if translation.w == id.x && scale.w == id.y {
            let rotation = playbacks[first + middle * 3u + 1u];
            return Channels(
                bitcast<vec3<f32>>(translation.xyz), floats(rotation), bitcast<vec3<f32>>(scale.xyz),
                vec3(translation.x, rotation.x, scale.x) != vec3(NONE),
            );
        }
        if translation.w < id.x || (translation.w == id.x && scale.w < id.y) {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return Channels();
}

// `playback` is where its first word is.
fn played(playback: u32, track: vec4<u32>, moment: vec2<u32>) -> Channels {
    let head = playbacks[playback];
    let elapsed = time_between(head.xy, moment);
    let count = head.w & ~HOLDS;
    let tail = head.z * 3u;
    // The sums of the depths above wait in variables. An array would be kept in slow memory.
    var sum = Sum();
    var above = Sum();
    var second_above = Sum();
    var third_above = Sum();
    var depth = 0u;
    var left = 1.0;
    for (var index = 0u; index < count; index += 1u) {
        let at = select(tail + index * 2u - 1u, playback + 1u, index == 0u);
        let run = playbacks[at];
        let manner = playbacks[at + 1u];
        let course = bitcast<vec3<f32>>(manner.xyz);
        let share = course.z * seconds(elapsed);
        var weight = select(mix(course.x, course.y, share), course.y, share >= 1.0);
        if (manner.w & 0xffu) == FADE {
            if weight <= 0.0 {
                continue;
            }
            weight *= left;
            left -= weight;
        }
        var layer = sum.channels;
        if run.x == GROUP {
            sum = above;
            above = second_above;
            second_above = third_above;
            depth -= 1u;
        } else {
            layer = sample_run(run, track, elapsed);
        }
        for (; depth < (manner.w >> 8u); depth += 1u) {
            third_above = second_above;
            second_above = above;
            above = sum;
            sum = Sum();
        }
        sum = mix_in(sum, layer, weight, (manner.w & 0xffu) == ADD);
    }
    if (head.w & HOLDS) != 0u && !all(sum.channels.is_set) {
        return over(sum.channels, held_on(tail + max(count, 1u) * 2u - 1u, playbacks[tail].x, track));
    }
    return sum.channels;
}
