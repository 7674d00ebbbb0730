//! Puts a finished texture in its placeholder's place.

use core::any::TypeId;

use bevy_asset::{AssetId, Assets, Handle, ReflectAsset, RenderAssetUsages};
use bevy_ecs::prelude::*;
use bevy_image::{Image, ImageSampler};
use bevy_reflect::{PartialReflect, ReflectRef, TypeInfo};
use bevy_render::{
    MainWorld,
    render_asset::RenderAssets,
    render_resource::{DefaultImageSampler, Texture},
    renderer::RenderDevice,
    texture::GpuImage,
};
use bevy_tasks::AsyncComputeTaskPool;

/// The textures that the render world has yet to get.
#[derive(Resource, Default)]
pub(super) struct Finished(Vec<(AssetId<Image>, Texture)>);

pub(super) fn show(world: &mut World, target: AssetId<Image>, mut image: Image, texture: Texture) {
    // Giving many megabytes back to the system takes milliseconds.
    if let Some((pixels, pool)) = image.data.take().zip(AsyncComputeTaskPool::try_get()) {
        pool.spawn(async move { drop(pixels) }).detach();
    }
    // It tells the size and the format, and Bevy makes no texture of it.
    image.asset_usage = RenderAssetUsages::MAIN_WORLD;
    _ = world.resource_mut::<Assets<Image>>().insert(target, image);
    world.resource_mut::<Finished>().0.push((target, texture));
}

pub(super) fn hand_over(
    mut world: ResMut<MainWorld>,
    mut gpu_images: ResMut<RenderAssets<GpuImage>>,
    (device, default_sampler): (Res<RenderDevice>, Res<DefaultImageSampler>),
) {
    for (target, texture) in core::mem::take(&mut world.resource_mut::<Finished>().0) {
        let Some(image) = world.resource::<Assets<Image>>().get(target) else {
            continue;
        };
        let gpu_image = GpuImage {
            texture_view: texture
                .create_view(&image.texture_view_descriptor.clone().unwrap_or_default()),
            texture,
            sampler: match &image.sampler {
                ImageSampler::Descriptor(descriptor) => {
                    device.create_sampler(&descriptor.as_wgpu())
                }
                ImageSampler::Default => (**default_sampler).clone(),
            },
            texture_descriptor: image.texture_descriptor.clone(),
            texture_view_descriptor: image.texture_view_descriptor.clone(),
            had_data: true,
        };
        gpu_images.insert(target, gpu_image);
    }
}

/// Marks the reflected assets that use one of `images` as changed. A material binds its textures
/// only then.
pub(super) fn touch_users(world: &mut World, images: &[AssetId<Image>]) {
    let Some(registry) = world
        .get_resource::<AppTypeRegistry>()
        .filter(|_| !images.is_empty())
        .cloned()
    else {
        return;
    };
    for (registration, assets) in registry.read().iter_with_data::<ReflectAsset>() {
        let is_stored = world
            .components()
            .get_id(assets.assets_resource_type_id())
            .is_some_and(|id| world.contains_resource_by_id(id));
        if !is_stored || !may_hold_image(registration.type_info()) {
            continue;
        }
        let is_user = |&id: &_| {
            assets
                .get(world, id)
                .is_some_and(|asset| holds(asset.as_partial_reflect(), images))
        };
        for id in assets.ids(world).filter(is_user).collect::<Vec<_>>() {
            assets.get_mut(world, id);
        }
    }
}

/// Structs cannot contain themselves, so this ends.
fn may_hold_image(info: &TypeInfo) -> bool {
    [
        TypeId::of::<Handle<Image>>(),
        TypeId::of::<Option<Handle<Image>>>(),
    ]
    .contains(&info.type_id())
        || (info.as_struct()).is_ok_and(|info| {
            info.iter()
                .filter_map(|field| field.type_info())
                .any(may_hold_image)
        })
}

fn holds(value: &dyn PartialReflect, images: &[AssetId<Image>]) -> bool {
    let optional = || value.try_downcast_ref::<Option<Handle<Image>>>()?.as_ref();
    match (
        value.try_downcast_ref::<Handle<Image>>().or_else(optional),
        value.reflect_ref(),
    ) {
        (Some(handle), _) => images.contains(&handle.id()),
        (None, ReflectRef::Struct(fields)) => (0..fields.field_len())
            .filter_map(|index| fields.field_at(index))
            .any(|field| holds(field, images)),
        (None, _) => false,
    }
}
