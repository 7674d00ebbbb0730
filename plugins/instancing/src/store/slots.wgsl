// What is stored for each mesh or model, and what the CPU sends to change it.

// Each column holds one row of the matrix, as in Bevy.
alias Affine = mat3x4<f32>;

struct Slot {
    transform: Affine,
    // A draw group, or a model with the bit `MODEL`. A hidden slot has the bit `HIDDEN`, and one
    // with a `Style` the bit `HAS_STYLE`. With `MODEL` and `DRESSED`, it tells where an outfit is.
    content: u32,
    tag: u32,
    // The upload that last wrote it. While that is the latest one, the mesh has moved in this
    // frame, and `updates[update]` holds where it was before.
    upload: u32,
    update: u32,
}

struct Style {
    tint: vec4<f32>,
    data: vec4<f32>,
    glow: vec4<f32>,
}

struct Update {
    transform: Affine,
    slot: u32,
    content: u32,
    tag: u32,
    before: u32,
}

// The transform of a child.
fn compose(parent: Affine, local: Affine) -> Affine {
    return Affine(
        local * parent[0].xyz + vec4(0.0, 0.0, 0.0, parent[0].w),
        local * parent[1].xyz + vec4(0.0, 0.0, 0.0, parent[1].w),
        local * parent[2].xyz + vec4(0.0, 0.0, 0.0, parent[2].w),
    );
}

fn rows_of(matrix: mat4x4<f32>) -> Affine {
    let rows = transpose(matrix);
    return Affine(rows[0], rows[1], rows[2]);
}
