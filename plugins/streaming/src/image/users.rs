//! Tells the assets and components that hold an image that it has arrived.
//!
//! Bevy expects a handle to name nothing until its image has loaded. So much of it looks only once,
//! and has found the placeholder: a material binds its textures, and a sprite is measured. They
//! look again when they have changed. Reflection finds them, whatever their type.

use core::any::TypeId;

use bevy_asset::{AssetId, Handle, ReflectAsset};
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_image::Image;
use bevy_reflect::{PartialReflect, ReflectRef, TypeInfo, TypeRegistration, TypeRegistry};

use super::compat;

/// The ways from a type to each image handle in it, as indices of fields.
struct Handles(Vec<Vec<usize>>);

impl Handles {
    /// Structs cannot contain themselves, so this ends.
    fn in_type(info: &TypeInfo) -> Self {
        let handles = [
            TypeId::of::<Handle<Image>>(),
            TypeId::of::<Option<Handle<Image>>>(),
        ];
        let fields: Vec<Option<&TypeInfo>> = match info {
            _ if handles.contains(&info.type_id()) => return Self(vec![Vec::new()]),
            TypeInfo::Struct(info) => info.iter().map(|it| it.type_info()).collect(),
            TypeInfo::TupleStruct(info) => info.iter().map(|it| it.type_info()).collect(),
            _ => Vec::new(),
        };
        let mut ways = Vec::new();
        for (index, field) in fields.into_iter().enumerate() {
            for mut way in field.map_or(Vec::new(), |field| Self::in_type(field).0) {
                way.insert(0, index);
                ways.push(way);
            }
        }
        Self(ways)
    }

    fn name_any(&self, value: &dyn PartialReflect, images: &[AssetId<Image>]) -> bool {
        let image_at = |way: &Vec<usize>| {
            let field = way
                .iter()
                .try_fold(value, |value, &index| match value.reflect_ref() {
                    ReflectRef::Struct(fields) => fields.field_at(index),
                    ReflectRef::TupleStruct(fields) => fields.field(index),
                    _ => None,
                })?;
            let optional = || field.try_downcast_ref::<Option<Handle<Image>>>()?.as_ref();
            Some(field.try_downcast_ref().or_else(optional)?.id())
        };
        self.0
            .iter()
            .filter_map(image_at)
            .any(|id| images.contains(&id))
    }
}

/// Whether [`notify`] finds the images of the type of asset that has some `type_name`.
pub(super) fn is_followed(registry: &TypeRegistry, type_name: &str) -> bool {
    registry.get_with_type_path(type_name).is_some_and(|type_| {
        type_.contains::<ReflectAsset>() && !Handles::in_type(type_.type_info()).0.is_empty()
    })
}

/// Marks what holds one of `images` as changed.
pub(super) fn notify(world: &mut World, images: &[AssetId<Image>]) {
    compat::finish_renewing(world);
    if images.is_empty() {
        return;
    }
    let Some(registry) = world.get_resource::<AppTypeRegistry>().cloned() else {
        return;
    };
    let registry = registry.read();
    for (type_, assets) in registry.iter_with_data::<ReflectAsset>() {
        notify_assets(world, type_, assets, images);
    }
    for (type_, component) in registry.iter_with_data::<ReflectComponent>() {
        let Some(id) = world.components().get_id(type_.type_id()) else {
            continue;
        };
        let handles = Handles::in_type(type_.type_info());
        if handles.0.is_empty() {
            continue;
        }
        let holders = (world.archetypes().iter())
            .filter(|archetype| archetype.contains(id))
            .flat_map(|archetype| archetype.entities());
        let users: Vec<Entity> = holders
            .map(|holder| holder.id())
            .filter(|&holder| {
                let value = component.reflect(world.entity(holder));
                value.is_some_and(|value| handles.name_any(value.as_partial_reflect(), images))
            })
            .collect();
        for user in users {
            if let Ok(mut user) = world.get_entity_mut(user) {
                mark_changed(&mut user, id, component, &registry);
                compat::renew(user, id, type_, &registry);
            }
        }
    }
}

fn notify_assets(
    world: &mut World,
    type_: &TypeRegistration,
    assets: &ReflectAsset,
    images: &[AssetId<Image>],
) {
    let handles = Handles::in_type(type_.type_info());
    let is_stored = (world.components().get_id(assets.assets_resource_type_id()))
        .is_some_and(|id| world.contains_resource_by_id(id));
    if !is_stored || handles.0.is_empty() {
        return;
    }
    let is_user = |&id: &_| {
        (assets.get(world, id)).is_some_and(|it| handles.name_any(it.as_partial_reflect(), images))
    };
    for id in assets.ids(world).filter(is_user).collect::<Vec<_>>() {
        assets.get_mut(world, id);
    }
}

/// An immutable component, such as a chunk of a tile map, changes by being inserted again.
fn mark_changed(
    user: &mut EntityWorldMut,
    id: ComponentId,
    component: &ReflectComponent,
    registry: &TypeRegistry,
) {
    if let Ok(mut value) = user.get_mut_by_id(id) {
        value.set_changed();
    } else if let Some(Ok(copy)) = component.reflect(&*user).map(|it| it.reflect_clone()) {
        component.insert(user, copy.as_partial_reflect(), registry);
    }
}
