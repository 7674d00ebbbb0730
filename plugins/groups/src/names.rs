//! The names of components, for messages.

use bevy_ecs::{component::ComponentId, prelude::*};

/// The short name of a component. Without Bevy's `debug` feature, only reflection knows it.
pub fn component_name(world: &World, id: ComponentId) -> String {
    let info = world.components().get_info(id);
    let reflected = info.and_then(|info| {
        let registry = world.get_resource::<AppTypeRegistry>()?.read();
        Some(
            registry
                .get(info.type_id()?)?
                .type_info()
                .type_path_table()
                .short_path()
                .to_owned(),
        )
    });
    reflected
        .or_else(|| Some(info?.name().shortname().to_string()))
        .unwrap_or_else(|| format!("{id:?}"))
}
