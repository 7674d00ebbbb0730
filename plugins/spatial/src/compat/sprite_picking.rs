//! Bevy's settings for picking sprites, found through reflection.
//!
//! Their types exist only with a feature of `bevy_sprite` that also adds its backend to every app,
//! so turning that on here would change the app. The tests of picking sprites depend on these
//! names.

use bevy_ecs::prelude::*;
use bevy_reflect::{GetPath, TypeRegistry};

const SETTINGS: &str = "bevy_sprite::picking_backend::SpritePickingSettings";
const CAMERA_MARKER: &str = "bevy_sprite::picking_backend::SpritePickingCamera";

pub(crate) struct SpritePicking {
    /// A pixel counts if its alpha is above this. With `None` the whole rectangle does.
    pub(crate) alpha_threshold: Option<f32>,
}

impl SpritePicking {
    /// `None` if the app picks no sprites, or none through this camera.
    pub(crate) fn of(world: &World, camera: Entity) -> Option<Self> {
        let registry: &TypeRegistry = &world.get_resource::<AppTypeRegistry>()?.read();
        let registration = registry.get_with_type_path(SETTINGS)?;
        let id = world.components().get_id(registration.type_id())?;
        let home = world.get_entity(world.resource_entities().get(id)?).ok()?;
        let settings = registration.data::<ReflectComponent>()?.reflect(home)?;
        if *settings.path::<bool>("require_markers").ok()? {
            let marker = registry.get_with_type_path(CAMERA_MARKER)?.type_id();
            (world.get_entity(camera).ok()).filter(|it| it.contains_type_id(marker))?;
        }
        Some(Self {
            alpha_threshold: settings.path("picking_mode.0").ok().copied(),
        })
    }
}
