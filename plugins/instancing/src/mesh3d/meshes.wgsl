// What the kernels of `cull.wgsl` are bound to, and how a thread finds its meshes there.
// `record.wgsl`, `slots.wgsl` and the constants of some bits come before it.
//
// An item is some slots of a cell, or some leaves of a chunk of a large model. Each of those has one
// thread. The items' threads follow each other without gaps, so that all workgroups are full.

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
    // Its product with a point is the error that a level of detail may have there.
    tolerance: vec4<f32>,
    first_record: u32,
    workgroups_at: u32,
    threads: u32,
    models_at: u32,
    items_at: u32,
    extras_at: u32,
    table_at: u32,
    bins_at: u32,
    bin_count: u32,
    first_slot: u32,
    page_slots: u32,
    item_count: u32,
    // Where in `results` its notes begin, and the word that has the first slot's pose.
    notes_at: u32,
    poses_at: u32,
    // Where in `poses` those of the frame before begin.
    previous_at: u32,
    // Zero unless Bevy's shaders have been taught to read a styling.
    writes_styles: u32,
    // In `table`, in words of four bytes.
    outfits_at: u32,
    // The shelf that `poses` is for, and the bits of a cell's index that tell its place on a shelf.
    shelf: u32,
    shelf_bits: u32,
}

struct DrawGroup {
    center: vec3<f32>,
    flags: u32,
    half_extents: vec3<f32>,
    material_slot: u32,
    range: vec2<f32>,
    first_vertex: u32,
    draw: u32,
    coarser: u32,
    coarser_error: f32,
}

struct Leaf {
    offset: Affine,
    style: Style,
    group: u32,
    tag: u32,
    style_mask: u32,
    flags: u32,
    center: vec3<f32>,
    first_matrix: u32,
    half_extents: vec3<f32>,
    grip: u32,
}

struct Styling {
    style: Style,
    is_set: bool,
}

// The meshes that one thread culls.
struct Task {
    slot: Slot,
    // In the page.
    index: u32,
    // Where the root of the leaves is, and where it was.
    transform: Affine,
    previous: Affine,
    styling: Styling,
    // `NONE` for a slot that has one mesh.
    first_leaf: u32,
    count: u32,
    // Where the words of its outfit are, after the head. `NONE` if it has none.
    outfit: u32,
    // The least and the most error that the CPU has made room for, in the units of the meshes.
    errors: vec2<f32>,
    // For a slot that stands for others too: how much it is enlarged, and about which of its points.
    enlargement: f32,
    pivot: vec3<f32>,
}

struct Mesh {
    transform: Affine,
    previous: Affine,
    styling: Styling,
    group: DrawGroup,
    tag: u32,
    // Its first joint in `poses`, or `NONE`.
    skin: u32,
    // The most that it is enlarged, if its transform does not tell.
    skin_stretch: f32,
    // Where its bin is in `lists`, or `NONE` if the view does not show it.
    bin: u32,
}

@group(0) @binding(0) var<uniform> portion: Portion;
@group(0) @binding(1) var<storage> slots: array<Slot>;
@group(0) @binding(2) var<storage> updates: array<Update>;
// The draw groups and the models. Then five lists for each portion: its items, the item that each of its
// workgroups begins in, their extras, a table of where the bin of each draw is, and its bins.
@group(0) @binding(3) var<storage> lists: array<vec4<u32>>;
// The arguments of the draws, the lists of `pose.wgsl`, the notes of each portion, and the first matrix
// of each slot's pose.
@group(0) @binding(4) var<storage, read_write> results: array<atomic<u32>>;
@group(0) @binding(5) var<storage> poses: array<mat4x4<f32>>;
@group(0) @binding(6) var<storage, read_write> records: array<Record>;
// The leaves, the rigs and the outfits.
@group(0) @binding(7) var<storage> table: array<vec4<u32>>;
@group(0) @binding(8) var<storage> styles: array<Style>;
@group(1) @binding(0) var pyramid: texture_2d<f32>;

const NONE = 0xffffffffu;
const LEAF_WORDS = 9u;
const OUTFIT_HEAD = 3u;

// The words of an item: the index in the page of a cell, or with `CHUNK` that of a slot; a mask of its
// slots or leaves; its first thread; where its extras are; the first entry of its cell's styles; its
// errors; and its enlargement. The extras of a chunk are its first leaf and a placement.
const ITEM_WORDS = 9u;
const WANTED = 1u;
const FIRST_THREAD = 3u;
const EXTRAS = 4u;
const STYLES = 5u;
const ERRORS = 6u;
const ENLARGEMENT = 8u;

// The words of a bin. The first two are places among the arguments.
const BIN_WORDS = 3u;
const INSTANCE_COUNT_AT = 0u;
const FIRST_INSTANCE_AT = 1u;
const FIRST_RECORD = 2u;

// The vectors of a model. `switches.rs` describes them.
const MODEL_VECTORS = 4u;

fn word(at: u32) -> u32 {
    return lists[at / 4u][at % 4u];
}

fn group_at(index: u32) -> DrawGroup {
    let first = lists[index * 4u];
    let second = lists[index * 4u + 1u];
    let third = lists[index * 4u + 2u];
    let last = lists[index * 4u + 3u];
    return DrawGroup(
        bitcast<vec3<f32>>(first.xyz), first.w, bitcast<vec3<f32>>(second.xyz), second.w,
        bitcast<vec2<f32>>(third.xy), third.z, third.w, last.x, bitcast<f32>(last.y),
    );
}

fn model_vector(model: u32, index: u32) -> vec4<u32> {
    return lists[portion.models_at / 4u + model * MODEL_VECTORS + index];
}

// `stretch_of` in the model crate must agree.
fn stretch_of(transform: Affine) -> f32 {
    let rows = mat3x3(transform[0].xyz, transform[1].xyz, transform[2].xyz);
    let squares = rows * transpose(rows);
    let sums = abs(squares[0]) + abs(squares[1]) + abs(squares[2]);
    return sqrt(max(sums.x, max(sums.y, sums.z)));
}

// The error that the view allows all of a box, in the units of something that is enlarged so much.
fn allowed_error(transform: Affine, center: vec3<f32>, half: vec3<f32>, stretch: f32, errors: vec2<f32>) -> f32 {
    let plane = transform * portion.tolerance.xyz;
    let least = dot(plane, vec4(center, 1.0)) + portion.tolerance.w - dot(abs(plane.xyz), half);
    let allowed = least / stretch;
    // These comparisons leave the least error for what is no number.
    return select(errors.x, min(allowed, errors.y), allowed > errors.x);
}

fn table_word(at: u32) -> u32 {
    return table[at / 4u][at % 4u];
}

fn table_floats(at: u32) -> vec4<f32> {
    return bitcast<vec4<f32>>(vec4(table_word(at), table_word(at + 1u), table_word(at + 2u), table_word(at + 3u)));
}

fn vector(at: u32) -> vec4<f32> {
    return bitcast<vec4<f32>>(table[at]);
}

fn offset_of(leaf: u32) -> Affine {
    return Affine(vector(leaf * LEAF_WORDS), vector(leaf * LEAF_WORDS + 1u), vector(leaf * LEAF_WORDS + 2u));
}

fn leaf_at(index: u32) -> Leaf {
    let at = index * LEAF_WORDS;
    let style = Style(vector(at + 3u), vector(at + 4u), vector(at + 5u));
    let numbers = table[at + 6u];
    let center = table[at + 7u];
    let half = table[at + 8u];
    return Leaf(
        offset_of(index), style, numbers.x, numbers.y, numbers.z, numbers.w,
        bitcast<vec3<f32>>(center.xyz), center.w, bitcast<vec3<f32>>(half.xyz), half.w,
    );
}

// One of the defaults of an outfit or, after those, one of its extras. Returns the garment, or
// `NONE` if it is left off, and where its styling is, or zero. `outfit.rs` describes the words.
fn worn_at(outfit: u32, index: u32) -> vec2<u32> {
    let defaults = table_word(outfit) & 0xffffu;
    if index < defaults {
        let is_left_off = (table_word(outfit + 1u + index / 32u) & (1u << (index % 32u))) != 0u;
        return vec2(select(index, NONE, is_left_off), 0u);
    }
    let extra = outfit + 1u + (defaults + 31u) / 32u + (index - defaults) * 2u;
    return vec2(table_word(extra), table_word(extra + 1u));
}

// Gives a leaf the styling that an outfit has for it.
fn style_leaf(leaf: ptr<function, Leaf>, at: u32) {
    let mask = table_word(at);
    (*leaf).style_mask = mask;
    (*leaf).style = Style(
        table_floats(at + 1u),
        table_floats(at + 1u + (mask & 1u) * 4u),
        table_floats(at + 1u + countOneBits(mask & 3u) * 4u),
    );
}

fn floats(at: u32) -> vec4<f32> {
    return bitcast<vec4<f32>>(vec4(word(at), word(at + 1u), word(at + 2u), word(at + 3u)));
}

fn previous_transform(slot: Slot) -> Affine {
    if slot.upload == portion.upload {
        return updates[slot.update].transform;
    }
    return slot.transform;
}

// Lays the parts of `own` that `mask` names over what comes from above. The alphas of tints multiply.
fn restyle(above: Styling, own: Style, mask: u32) -> Styling {
    let tint = select(above.style.tint, vec4(own.tint.rgb, own.tint.a * above.style.tint.a), (mask & 1u) != 0u);
    let data = select(above.style.data, own.data, (mask & 2u) != 0u);
    let glow = select(above.style.glow, own.glow, (mask & 4u) != 0u);
    return Styling(Style(tint, data, glow), above.is_set || mask != 0u);
}

// For the one mesh of a slot.
fn task_of_slot(index: u32, first_style: u32) -> Task {
    let slot = slots[index];
    var styling = Styling(Style(vec4(1.0), vec4(0.0), vec4(0.0)), false);
    if (slot.content & HAS_STYLE) != 0u {
        styling = Styling(styles[first_style + index % 64u], true);
    }
    return Task(slot, index, slot.transform, previous_transform(slot), styling, NONE, 1u, NONE, vec2(0.0), 1.0, vec3(0.0));
}

fn is_dressed(slot: Slot) -> bool {
    return (slot.content & (MODEL | DRESSED)) == (MODEL | DRESSED);
}

// Makes the meshes of a task those of its slot's outfit.
fn dress(task: ptr<function, Task>) {
    let head = portion.outfits_at + ((*task).slot.content & (DRESSED - 1u));
    let counts = table_word(head + OUTFIT_HEAD);
    (*task).first_leaf = model_vector(table_word(head), 0u).x;
    (*task).errors /= bitcast<vec2<f32>>(model_vector(table_word(head), 3u).yx);
    (*task).count = (counts & 0xffffu) + (counts >> 16u);
    (*task).outfit = head + OUTFIT_HEAD;
}

// Goes from a slot down to a model that is nested in it. The words of a placement are an offset, a
// mask as in `restyle`, and unless that is zero a style.
fn place_model(task: ptr<function, Task>, at: u32) {
    let offset = Affine(floats(at), floats(at + 4u), floats(at + 8u));
    (*task).transform = compose((*task).transform, offset);
    (*task).previous = compose((*task).previous, offset);
    let mask = word(at + 12u);
    if mask != 0u {
        (*task).styling = restyle((*task).styling, Style(floats(at + 13u), floats(at + 17u), floats(at + 21u)), mask);
    }
}

// Makes the meshes of a task the leaves of its slot's model, or from afar its merged ones.
fn show_model(task: ptr<function, Task>) {
    let model = (*task).slot.content & (MODEL - 1u);
    var leaves = model_vector(model, 0u);
    if (*task).errors.y > 0.0 {
        let center = bitcast<vec4<f32>>(model_vector(model, 1u));
        let half = bitcast<vec3<f32>>(model_vector(model, 2u).xyz);
        let transform = (*task).transform;
        // A large model has no leaves here. The CPU has found that it is far.
        if leaves.y == 0u || allowed_error(transform, center.xyz, half, stretch_of(transform), (*task).errors) >= center.w {
            leaves = leaves.zwzw;
        }
        (*task).errors /= bitcast<vec2<f32>>(model_vector(model, 3u).yx);
        (*task).pivot = clamp(vec3(0.0), center.xyz - half, center.xyz + half);
    }
    (*task).first_leaf = leaves.x;
    (*task).count = leaves.y;
}

// Where the words of a thread's item are.
fn item_of(thread: u32) -> u32 {
    var first = word(portion.workgroups_at + thread / 64u);
    var last = word(portion.workgroups_at + thread / 64u + 1u);
    while first < last {
        let middle = (first + last + 1u) / 2u;
        if word(portion.items_at + middle * ITEM_WORDS + FIRST_THREAD) <= thread {
            first = middle;
        } else {
            last = middle - 1u;
        }
    }
    return portion.items_at + first * ITEM_WORDS;
}

// The place of the bit that has so many others before it.
fn nth_bit(mask: vec2<u32>, others: u32) -> u32 {
    let is_high = others >= countOneBits(mask.x);
    let bits = select(mask.x, mask.y, is_high);
    let rank = others - select(0u, countOneBits(mask.x), is_high);
    var place = 0u;
    for (var step = 16u; step > 0u; step /= 2u) {
        place += select(0u, step, countOneBits(bits & ((1u << (place + step)) - 1u)) <= rank);
    }
    return place + select(0u, 32u, is_high);
}

fn task_of(thread: u32) -> Task {
    let at = item_of(thread);
    let first = word(at);
    let bit = nth_bit(vec2(word(at + WANTED), word(at + WANTED + 1u)), thread - word(at + FIRST_THREAD));
    let is_chunk = (first & CHUNK) != 0u;
    var task = task_of_slot(select(first * 64u + bit, first & ~CHUNK, is_chunk), word(at + STYLES));
    task.errors = bitcast<vec2<f32>>(vec2(word(at + ERRORS), word(at + ERRORS + 1u)));
    task.enlargement = bitcast<f32>(word(at + ENLARGEMENT));
    if is_chunk {
        let extras = portion.extras_at + word(at + EXTRAS);
        place_model(&task, extras + 1u);
        task.first_leaf = word(extras) + bit;
    } else if is_dressed(task.slot) {
        dress(&task);
    } else if (task.slot.content & MODEL) != 0u {
        show_model(&task);
    } else if task.enlargement != 1.0 {
        let group = group_at(task.slot.content & (MODEL - 1u));
        task.pivot = clamp(vec3(0.0), group.center - group.half_extents, group.center + group.half_extents);
    }
    return task;
}

// Enlarges a mesh about a point of the world.
fn enlarged(transform: Affine, pivot: vec3<f32>, factor: f32) -> Affine {
    let shift = pivot * (1.0 - factor);
    return transform * factor + Affine(vec4(0.0, 0.0, 0.0, shift.x), vec4(0.0, 0.0, 0.0, shift.y), vec4(0.0, 0.0, 0.0, shift.z));
}

// One of a task's meshes, without a bin. If it is hidden, its draw group has no draw.
fn mesh_of(task: Task, index: u32) -> Mesh {
    var mesh = Mesh(task.transform, task.previous, task.styling, DrawGroup(), task.slot.tag, NONE, 0.0, NONE);
    var group = task.slot.content & (MODEL - 1u);
    var is_shown = (task.slot.content & HIDDEN) == 0u;
    var leaf = Leaf();
    var worn = vec2(index, 0u);
    mesh.group.draw = NONE;
    if task.outfit != NONE {
        worn = worn_at(task.outfit, index);
        if worn.x == NONE {
            return mesh;
        }
    }
    if task.first_leaf != NONE {
        leaf = leaf_at(task.first_leaf + worn.x);
        if leaf.group == NONE {
            return mesh;
        }
        if worn.y != 0u {
            style_leaf(&leaf, task.outfit + worn.y);
        }
        mesh.transform = compose(task.transform, leaf.offset);
        mesh.previous = compose(task.previous, leaf.offset);
        mesh.styling = restyle(task.styling, leaf.style, leaf.style_mask);
        mesh.tag = select(leaf.tag, mesh.tag, (leaf.flags & TAKES_ROOT_TAG) != 0u);
        group = leaf.group;
        is_shown |= (leaf.flags & ALWAYS_SHOWN) != 0u;
    }
    mesh.group = group_at(group);
    if (leaf.flags & (ON_BONE | SKINNED)) != 0u {
        let pose = atomicLoad(&results[portion.poses_at + task.index]);
        let first = select(pose + leaf.first_matrix, 0u, pose == 0u);
        is_shown &= pose != 0u;
        if (leaf.flags & SKINNED) != 0u {
            mesh.skin = first;
            mesh.skin_stretch = stretch_of(task.transform) * bitcast<f32>(leaf.grip);
            mesh.group.center = leaf.center;
            mesh.group.half_extents = leaf.half_extents;
        } else {
            mesh.transform = rows_of(poses[first]);
            mesh.previous = rows_of(poses[portion.previous_at + first]);
            if leaf.grip != 0u {
                let grip = offset_of(task.first_leaf + worn.x + leaf.grip);
                mesh.transform = compose(mesh.transform, grip);
                mesh.previous = compose(mesh.previous, grip);
            }
        }
    }
    mesh.group.draw = select(NONE, mesh.group.draw, is_shown);
    return mesh;
}

// The coarsest level of detail whose error the view allows a mesh, going by its nearest point.
// `next_level` in `catalog.rs` must agree.
fn level_of(mesh: Mesh, errors: vec2<f32>) -> DrawGroup {
    let stretch = select(stretch_of(mesh.transform), mesh.skin_stretch, mesh.skin != NONE);
    let allowed = allowed_error(mesh.transform, mesh.group.center, mesh.group.half_extents, stretch, errors);
    var level = mesh.group;
    while level.coarser != NONE && level.coarser_error <= allowed {
        let next = group_at(level.coarser);
        if next.draw == NONE {
            break;
        }
        level = next;
    }
    return level;
}

// The same with its level of detail and its bin, if the view shows it.
fn binned_mesh_of(task: Task, index: u32) -> Mesh {
    var mesh = mesh_of(task, index);
    if mesh.group.draw == NONE {
        return mesh;
    }
    if mesh.group.coarser != NONE {
        let level = level_of(mesh, task.errors);
        mesh.group.draw = level.draw;
        mesh.group.first_vertex = level.first_vertex;
    }
    if task.enlargement != 1.0 {
        mesh.transform = enlarged(mesh.transform, vec4(task.pivot, 1.0) * task.transform, task.enlargement);
        mesh.previous = enlarged(mesh.previous, vec4(task.pivot, 1.0) * task.previous, task.enlargement);
    }
    mesh.bin = word(portion.table_at + mesh.group.draw);
    return mesh;
}

fn record_of(mesh: Mesh) -> Record {
    let record = make_record(
        mesh.transform,
        mesh.previous,
        mesh.group.flags,
        mesh.group.first_vertex,
        mesh.skin,
        mesh.group.material_slot,
        mesh.tag,
    );
    if mesh.styling.is_set && portion.writes_styles != 0u {
        return with_style(record, mesh.styling.style.tint, mesh.styling.style.data, mesh.styling.style.glow.rgb);
    }
    return record;
}
