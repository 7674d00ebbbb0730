//! A material whose vertex shader sways each tree by a phase of its own.

use bevy::{
    asset::uuid_handle,
    pbr::{ExtendedMaterial, MaterialExtension},
    prelude::*,
    render::render_resource::AsBindGroup,
    shader::ShaderRef,
};

use crate::{Build, shader::add_shader};

const SHADER: Handle<Shader> = uuid_handle!("0b6f7f0e-52a1-4c55-8f0e-3f4d9a6c21d7");

#[derive(Asset, AsBindGroup, TypePath, Clone)]
pub(super) struct Wind {}

impl MaterialExtension for Wind {
    fn vertex_shader() -> ShaderRef {
        SHADER.into()
    }
}

type Leaves = ExtendedMaterial<StandardMaterial, Wind>;

pub(super) fn add_material(app: &mut App, build: Build) {
    app.add_plugins(MaterialPlugin::<Leaves>::default());
    add_shader(
        app,
        build,
        (&SHADER, "wind.wgsl"),
        include_str!("wind.wgsl"),
    );
}

pub(super) fn leaves(world: &mut World, base_color: Color) -> MeshMaterial3d<Leaves> {
    let base = StandardMaterial {
        base_color,
        perceptual_roughness: 0.9,
        ..default()
    };
    MeshMaterial3d(world.add_asset(Leaves {
        base,
        extension: Wind {},
    }))
}
