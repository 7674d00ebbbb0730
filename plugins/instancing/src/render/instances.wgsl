// Keeps the instances of one page, and culls them for one view. `layout.rs` has the CPU's side.

const NONE: u32 = 0xffffffffu;

// Bits of Bevy's `MeshFlags`.
const RANGE_FROM_BOUNDS: u32 = 1u << 27u;
const NEVER_CULLED: u32 = 1u << 28u;
const POSITIVE_DETERMINANT: u32 = 1u << 31u;

// Each column holds one row of the matrix, as in Bevy.
alias Affine = mat3x4<f32>;

struct Row {
    transform: Affine,
    group: u32,
    tag: u32,
    // The last frame in which it was written. `previous` is good only in that frame.
    frame: u32,
}

@group(0) @binding(0) var<storage, read_write> rows: array<Row>;
@group(0) @binding(1) var<storage, read_write> previous: array<Affine>;

struct Update {
    transform: Affine,
    slot: u32,
    group: u32,
    tag: u32,
    is_new: u32,
}

struct ScatterParams {
    first_slot: u32,
    slots: u32,
    updates: u32,
    frame: u32,
}

@group(0) @binding(2) var<uniform> page: ScatterParams;
@group(0) @binding(3) var<storage> updates: array<Update>;

@compute @workgroup_size(64)
fn scatter(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= page.updates {
        return;
    }
    let update = updates[id.x];
    // A slot of an earlier page wraps around.
    let slot = update.slot - page.first_slot;
    if slot >= page.slots {
        return;
    }
    if update.is_new == 1u {
        previous[slot] = update.transform;
    } else {
        previous[slot] = rows[slot].transform;
    }
    rows[slot] = Row(update.transform, update.group, update.tag, page.frame);
}

struct CullParams {
    planes: array<vec4<f32>, 4>,
    lod_origin: vec3<f32>,
    slots: u32,
    frame: u32,
}

struct Group {
    center: vec3<f32>,
    flags: u32,
    half_extents: vec3<f32>,
    material_slot: u32,
    range: vec2<f32>,
    first_vertex: u32,
    first_record: u32,
}

struct DrawArgs {
    elements: u32,
    instances: atomic<u32>,
    rest: array<u32, 3>,
}

// The layout of Bevy's `MeshUniform`.
struct Record {
    transform: Affine,
    previous_transform: Affine,
    normal_matrix: mat2x4<f32>,
    normal_matrix_last: f32,
    flags: u32,
    lightmap_rect: vec2<u32>,
    first_vertex: u32,
    skin: u32,
    material_and_lightmap_slots: u32,
    tag: u32,
    morph: u32,
}

@group(0) @binding(4) var<uniform> view: CullParams;
@group(0) @binding(5) var<storage> groups: array<Group>;
@group(0) @binding(6) var<storage, read_write> draws: array<DrawArgs>;
@group(0) @binding(7) var<storage, read_write> records: array<Record>;

@compute @workgroup_size(64)
fn cull(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= view.slots || rows[id.x].group >= arrayLength(&groups) {
        return;
    }
    let row = rows[id.x];
    let group = groups[row.group];
    if group.first_record == NONE {
        return;
    }

    let axes = transpose(mat3x3(row.transform[0].xyz, row.transform[1].xyz, row.transform[2].xyz));
    let center = vec4(group.center, 1.0) * row.transform;
    if (group.flags & NEVER_CULLED) == 0u {
        for (var side = 0; side < 4; side += 1) {
            let plane = view.planes[side];
            let reach = dot(abs(plane.xyz * axes), group.half_extents);
            if dot(plane, vec4(center, 1.0)) + reach <= 0.0 {
                return;
            }
        }
    }
    let origin = vec3(row.transform[0].w, row.transform[1].w, row.transform[2].w);
    let distance = length(select(origin, center, (group.flags & RANGE_FROM_BOUNDS) != 0u) - view.lod_origin);
    if distance < group.range.x || distance >= group.range.y {
        return;
    }

    // The inverse transpose is the cofactor matrix over the determinant.
    let cofactors = mat3x3(cross(axes[1], axes[2]), cross(axes[2], axes[0]), cross(axes[0], axes[1]));
    let determinant = dot(axes[2], cofactors[2]);
    let normals = cofactors * (1.0 / determinant);
    var before = row.transform;
    if row.frame == view.frame {
        before = previous[id.x];
    }

    records[group.first_record + atomicAdd(&draws[row.group].instances, 1u)] = Record(
        row.transform,
        before,
        mat2x4(vec4(normals[0], normals[1].x), vec4(normals[1].yz, normals[2].xy)),
        normals[2].z,
        group.flags | select(0u, POSITIVE_DETERMINANT, determinant >= 0.0),
        vec2(0u),
        group.first_vertex,
        NONE,
        group.material_slot | 0xffff0000u,
        row.tag,
        NONE,
    );
}
