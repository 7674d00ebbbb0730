//! Lets Bevy's world serialization save the components of a swarm's members, handles included.

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_asset::{
    AssetServer, EphemeralHandleBehavior, HandleDeserializeProcessor, HandleSerializeProcessor,
};
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Columns, MemberText};
use bevy_reflect::{
    Reflect, ReflectFromReflect, TypeRegistry,
    serde::{ReflectDeserializer, ReflectSerializer},
};
use serde::de::DeserializeSeed;

/// The server's loaders hold the type registry, so the registry must not keep the server alive.
#[derive(Resource)]
struct SharedServer(
    #[expect(dead_code, reason = "it only keeps the server alive")] Arc<Option<AssetServer>>,
);

pub(crate) fn install(world: &mut World) {
    let shared = Arc::new(world.get_resource::<AssetServer>().cloned());
    let server = Arc::downgrade(&shared);
    world.insert_resource(SharedServer(shared));
    let text = MemberText {
        write,
        read: Arc::new(move |text, registry| {
            read(
                text,
                registry,
                server.upgrade().and_then(|it| (*it).clone()),
            )
        }),
    };
    if let Some(columns) = world
        .resource::<AppTypeRegistry>()
        .write()
        .get_mut(TypeId::of::<Columns>())
    {
        columns.insert(text);
    }
}

fn write(value: &dyn Reflect, registry: &TypeRegistry) -> Result<String, String> {
    let handles = HandleSerializeProcessor {
        ephemeral_handle_behavior: EphemeralHandleBehavior::Warn,
    };
    let serializer =
        ReflectSerializer::with_processor(value.as_partial_reflect(), registry, &handles);
    ron::to_string(&serializer).map_err(|error| error.to_string())
}

fn read(
    text: &str,
    registry: &TypeRegistry,
    server: Option<AssetServer>,
) -> Result<Box<dyn Reflect>, String> {
    let mut parser = ron::Deserializer::from_str(text).map_err(|error| error.to_string())?;
    let value = match server {
        Some(mut server) => {
            let mut handles = HandleDeserializeProcessor {
                load_from_path: &mut server,
            };
            ReflectDeserializer::with_processor(registry, &mut handles).deserialize(&mut parser)
        }
        None => ReflectDeserializer::new(registry).deserialize(&mut parser),
    };
    let value = value.map_err(|error| error.to_string())?;
    let maker = (value.get_represented_type_info())
        .and_then(|info| registry.get_type_data::<ReflectFromReflect>(info.type_id()));
    (maker.and_then(|it| it.from_reflect(&*value)))
        .ok_or_else(|| format!("{text} cannot be made through reflection"))
}
