// What the kernels of `cull.wgsl` are bound to, and how a thread finds its meshes there.
// `record.wgsl`, `slots.wgsl` and the constants of some bits come before it.
//
// An item is a cell, with a slot for each thread, or a chunk of a large model, with a leaf for
// each.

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
    // The error that a level of detail may have at the eye, and how that grows with distance.
    eye: vec3<f32>,
    first_record: u32,
    tolerance: vec2<f32>,
    // The least and the most that a mesh counts as enlarged.
    stretches: vec2<f32>,
    items_at: u32,
    extras_at: u32,
    table_at: u32,
    bins_at: u32,
    bin_count: u32,
    first_slot: u32,
    page_slots: u32,
    item_count: u32,
    // Where in `lists` the arguments begin, and the word that has the first slot's pose.
    arguments_at: u32,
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
    // For a small model, the place in `lists` of a bit for each leaf that was postponed. Else
    // `NONE`.
    postponed_at: u32,
}

struct Mesh {
    transform: Affine,
    previous: Affine,
    styling: Styling,
    group: DrawGroup,
    tag: u32,
    // Its first joint in `poses`, or `NONE`.
    skin: u32,
    // Where its bin is in `lists`, or `NONE` if the view does not show it.
    bin: u32,
}

@group(0) @binding(0) var<uniform> portion: Portion;
@group(0) @binding(1) var<storage> slots: array<Slot>;
@group(0) @binding(2) var<storage> updates: array<Update>;
@group(0) @binding(3) var<storage> groups: array<DrawGroup>;
// The first leaf and the number of leaves of each model. Then four lists for each portion: its
// items, their extras, a table of where the bin of each draw is, and its bins. Then the arguments
// of the draws, and last the first matrix of each slot's pose.
@group(0) @binding(4) var<storage, read_write> lists: array<atomic<u32>>;
@group(0) @binding(5) var<storage> poses: array<mat4x4<f32>>;
@group(0) @binding(6) var<storage, read_write> records: array<Record>;
// The leaves, the rigs and the outfits.
@group(0) @binding(7) var<storage> table: array<vec4<u32>>;
@group(0) @binding(8) var<storage> styles: array<Style>;
@group(1) @binding(0) var pyramid: texture_2d<f32>;

const NONE = 0xffffffffu;
const LEAF_WORDS = 9u;
const OUTFIT_HEAD = 3u;

// The words of an item: the index in the page of a cell, or with `CHUNK` that of a slot; two masks
// with a bit for each thread; where its extras are; and the first entry of its cell's styles. The
// extras of a cell are a word for each thread. Those of a chunk are its first leaf and a placement.
const ITEM_WORDS = 7u;
const WANTED = 1u;
const POSTPONED = 3u;
const EXTRAS = 5u;
const STYLES = 6u;

// The words of a bin. The first two are places among the arguments.
const BIN_WORDS = 4u;
const INSTANCE_COUNT_AT = 0u;
const FIRST_INSTANCE_AT = 1u;
const FIRST_RECORD = 2u;
const EARLY_COUNT = 3u;

fn word(at: u32) -> u32 {
    return atomicLoad(&lists[at]);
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

// Where in `lists` one of a bin's two arguments is.
fn argument(bin: u32, which: u32) -> u32 {
    return portion.arguments_at + word(bin + which);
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
    return Task(slot, index, slot.transform, previous_transform(slot), styling, NONE, 1u, NONE, NONE);
}

fn is_dressed(slot: Slot) -> bool {
    return (slot.content & (MODEL | DRESSED)) == (MODEL | DRESSED);
}

// Makes the meshes of a task those of its slot's outfit.
fn dress(task: ptr<function, Task>) {
    let head = portion.outfits_at + ((*task).slot.content & (DRESSED - 1u));
    let counts = table_word(head + OUTFIT_HEAD);
    (*task).first_leaf = word(table_word(head) * 2u);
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

fn task_of(item: u32, thread: u32) -> Task {
    let at = portion.items_at + item * ITEM_WORDS;
    let first = word(at);
    let extras = portion.extras_at + word(at + EXTRAS);
    let is_chunk = (first & CHUNK) != 0u;
    var task = task_of_slot(select(first * 64u + thread, first & ~CHUNK, is_chunk), word(at + STYLES));
    if is_chunk {
        place_model(&task, extras + 1u);
        task.first_leaf = word(extras) + thread;
    } else if is_dressed(task.slot) {
        dress(&task);
        task.postponed_at = extras + thread;
    } else if (task.slot.content & MODEL) != 0u {
        let model = task.slot.content & (MODEL - 1u);
        task.first_leaf = word(model * 2u);
        task.count = word(model * 2u + 1u);
        task.postponed_at = extras + thread;
    }
    return task;
}

// One of a task's meshes, without a bin. If it is hidden, its draw group has no draw.
fn mesh_of(task: Task, index: u32) -> Mesh {
    var mesh = Mesh(task.transform, task.previous, task.styling, DrawGroup(), task.slot.tag, NONE, NONE);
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
    mesh.group = groups[group];
    if (leaf.flags & (ON_BONE | SKINNED)) != 0u {
        let pose = word(portion.poses_at + task.index);
        let first = select(pose + leaf.first_matrix, 0u, pose == 0u);
        is_shown &= pose != 0u;
        if (leaf.flags & SKINNED) != 0u {
            mesh.skin = first;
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
fn level_of(mesh: Mesh) -> DrawGroup {
    let rows = mat3x3(mesh.transform[0].xyz, mesh.transform[1].xyz, mesh.transform[2].xyz);
    let center = vec4(mesh.group.center, 1.0) * mesh.transform;
    let half = mesh.group.half_extents * mat3x3(abs(rows[0]), abs(rows[1]), abs(rows[2]));
    let distance = length(max(abs(center - portion.eye) - half, vec3(0.0)));
    let squares = rows[0] * rows[0] + rows[1] * rows[1] + rows[2] * rows[2];
    let stretch = sqrt(max(squares.x, max(squares.y, squares.z)));
    let allowed = (portion.tolerance.x + portion.tolerance.y * distance)
        / clamp(stretch, portion.stretches.x, portion.stretches.y);

    var level = mesh.group;
    while level.coarser != NONE && level.coarser_error <= allowed && groups[level.coarser].draw != NONE {
        level = groups[level.coarser];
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
        let level = level_of(mesh);
        mesh.group.draw = level.draw;
        mesh.group.first_vertex = level.first_vertex;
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
