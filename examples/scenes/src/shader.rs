//! Shaders that work with the plugins and without them.

use bevy::prelude::*;

use crate::Build;

/// Adds a shader in which `$NUMBER` and `$TINT` stand for those of the mesh `index`. A game without
/// the plugins has its number in the `MeshTag`, and its colour in the material.
pub(crate) fn add_shader(
    app: &mut App,
    build: Build,
    (handle, path): (&Handle<Shader>, &str),
    text: &str,
) {
    let [number, tint] = if build.has_prefabs() {
        [
            "bevy_lineage::instance::get_instance_data(index).x",
            "bevy_lineage::instance::get_tint(index)",
        ]
    } else {
        ["bitcast<f32>(mesh_functions::get_tag(index))", "vec4(1.0)"]
    };
    let shader = Shader::from_wgsl(text.replace("$NUMBER", number).replace("$TINT", tint), path);
    let mut shaders = app.world_mut().resource_mut::<Assets<Shader>>();
    shaders
        .insert(handle, shader)
        .expect("an id from a UUID is always valid");
}
