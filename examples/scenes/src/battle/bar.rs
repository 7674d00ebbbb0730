//! The material of a health bar, which faces the camera.

use bevy::{
    asset::uuid_handle, prelude::*, render::render_resource::AsBindGroup, shader::ShaderRef,
};

use crate::{Build, shader::add_shader};

const SHADER: Handle<Shader> = uuid_handle!("8e1d5a34-0c7b-4f26-9d58-b3a47c1e6f90");

#[derive(Asset, AsBindGroup, TypePath, Clone)]
pub(super) struct Bar {}

impl Material for Bar {
    fn vertex_shader() -> ShaderRef {
        SHADER.into()
    }

    fn fragment_shader() -> ShaderRef {
        SHADER.into()
    }

    fn enable_prepass() -> bool {
        false
    }
}

pub(super) fn add_material(app: &mut App, build: Build) {
    app.add_plugins(MaterialPlugin::<Bar>::default());
    add_shader(app, build, (&SHADER, "bar.wgsl"), include_str!("bar.wgsl"));
}
