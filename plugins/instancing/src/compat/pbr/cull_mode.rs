//! Lets files state `StandardMaterial::cull_mode`, which reflection ignores.
//!
//! Without it, a leaf or a flag that is seen from both sides would load with only one.

use core::any::TypeId;

use bevy_ecs::prelude::*;
use bevy_lineage_support::internal::ReflectHiddenField;
use bevy_pbr::StandardMaterial;
use bevy_reflect::Reflect;
use bevy_render::render_resource::Face;

fn set(material: &mut dyn Reflect, mode: Option<Face>) {
    if let Some(material) = material.downcast_mut::<StandardMaterial>() {
        material.cull_mode = mode;
    }
}

pub(crate) fn show_to_files(world: &World) {
    let field = ReflectHiddenField {
        name: "cull_mode",
        get: |material| match material
            .downcast_ref()
            .and_then(|it: &StandardMaterial| it.cull_mode)
        {
            None => "None",
            Some(Face::Front) => "Front",
            Some(Face::Back) => "Back",
        },
        choices: &[
            ("None", |it| set(it, None)),
            ("Front", |it| set(it, Some(Face::Front))),
            ("Back", |it| set(it, Some(Face::Back))),
        ],
    };
    if let Some(material) = world
        .resource::<AppTypeRegistry>()
        .write()
        .get_mut(TypeId::of::<StandardMaterial>())
    {
        material.insert(field);
    }
}
