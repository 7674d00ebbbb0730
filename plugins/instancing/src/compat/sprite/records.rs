//! The bytes that Bevy's 2D shaders read for each sprite and each mesh.

use bevy_math::Vec4;
use bevy_render::render_resource::ShaderSize;
use bevy_sprite_render::Mesh2dUniform;
use bytemuck::{Pod, Zeroable};

/// Bevy's record of a sprite: three rows of its matrix, its colour and its texture coordinates.
pub(crate) type SpriteRecord = [[f32; 4]; 5];

/// The bytes of Bevy's `Mesh2dUniform`, as its shaders read them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct MeshRecord {
    pub(crate) place: [[f32; 4]; 3],
    /// The matrix for normals, or a styling and one more number.
    pub(crate) normals: [f32; 9],
    pub(crate) flags: u32,
    pub(crate) tag: u32,
    pub(crate) padding: u32,
}

const _: () = assert!(size_of::<MeshRecord>() as u64 == Mesh2dUniform::SHADER_SIZE.get());

impl From<MeshRecord> for Mesh2dUniform {
    fn from(record: MeshRecord) -> Self {
        Self {
            world_from_local: record.place.map(Vec4::from),
            local_from_world_transpose_a: [0, 4].map(|at| Vec4::from_slice(&record.normals[at..])),
            local_from_world_transpose_b: record.normals[8],
            flags: record.flags,
            tag: record.tag,
        }
    }
}
