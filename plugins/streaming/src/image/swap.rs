//! Puts a finished texture in its placeholder's place.
//!
//! Bevy uploads every image that has changed, unless it is for the main world alone. So the asset
//! passes for such an image until the change has been extracted. From then on it is an ordinary
//! image, which Bevy uploads again when it is edited or the device has been lost.

use bevy_asset::{AssetEvent, AssetId, Assets, RenderAssetUsages};
use bevy_ecs::{change_detection::Tick, message::MessageCursor, prelude::*};
use bevy_image::{Image, ImageSampler};
use bevy_render::{
    MainWorld,
    render_asset::{ExtractedAssets, RenderAssets},
    render_resource::{DefaultImageSampler, Texture},
    renderer::RenderDevice,
    texture::GpuImage,
};
use bevy_tasks::AsyncComputeTaskPool;

struct Filled {
    target: AssetId<Image>,
    texture: Texture,
    /// When the device that has the texture was inserted.
    device_since: Tick,
    usage: RenderAssetUsages,
}

/// The textures that the render world has yet to get.
#[derive(Resource, Default)]
pub(super) struct Finished(Vec<Filled>);

pub(super) fn show(
    world: &mut World,
    target: AssetId<Image>,
    mut image: Image,
    texture: Texture,
    device_since: Tick,
) {
    let usage = core::mem::replace(&mut image.asset_usage, RenderAssetUsages::MAIN_WORLD);
    if !usage.contains(RenderAssetUsages::MAIN_WORLD)
        && let Some((pixels, pool)) = image.data.take().zip(AsyncComputeTaskPool::try_get())
    {
        // Giving many megabytes back to the system takes milliseconds.
        pool.spawn(async move { drop(pixels) }).detach();
    }
    _ = world.resource_mut::<Assets<Image>>().insert(target, image);
    world.resource_mut::<Finished>().0.push(Filled {
        target,
        texture,
        device_since,
        usage,
    });
}

/// Runs after Bevy has extracted the images.
pub(super) fn hand_over(
    mut world: ResMut<MainWorld>,
    mut gpu_images: ResMut<RenderAssets<GpuImage>>,
    mut extracted: ResMut<ExtractedAssets<GpuImage>>,
    (device, default_sampler): (Res<RenderDevice>, Res<DefaultImageSampler>),
    mut cursor: Local<MessageCursor<AssetEvent<Image>>>,
) {
    let finished = core::mem::take(&mut world.resource_mut::<Finished>().0);
    let events = world.resource::<Messages<AssetEvent<Image>>>();
    if finished.is_empty() {
        return cursor.clear(events);
    }
    let events: Vec<AssetEvent<Image>> = cursor.read(events).copied().collect();
    let device_since = (world.get_resource_ref::<RenderDevice>()).map(|it| it.last_changed());
    let mut images = world.resource_mut::<Assets<Image>>();
    for filled in finished {
        let target = filled.target;
        let Some(image) = images.get_mut_untracked(target) else {
            continue;
        };
        image.asset_usage = filled.usage;
        if device_since == Some(filled.device_since) && fits(&filled.texture, image) {
            let view = image.texture_view_descriptor.clone();
            let gpu_image = GpuImage {
                texture_view: (filled.texture).create_view(&view.clone().unwrap_or_default()),
                texture: filled.texture,
                sampler: match &image.sampler {
                    ImageSampler::Descriptor(descriptor) => {
                        device.create_sampler(&descriptor.as_wgpu())
                    }
                    ImageSampler::Default => (**default_sampler).clone(),
                },
                texture_descriptor: image.texture_descriptor.clone(),
                texture_view_descriptor: view,
                had_data: true,
            };
            gpu_images.insert(target, gpu_image);
            // Bevy then drops a placeholder that still waits for `RenderAssetBytesPerFrame`.
            extracted.added.insert(target);
            // One change is ours. Another is an edit that the texture lacks.
            if events.iter().filter(|it| it.is_modified(target)).count() <= 1 {
                continue;
            }
        }
        if let Some(image) = images.get_mut(target) {
            image.into_inner();
        }
    }
}

/// An observer may have changed the image's shape, as `reinterpret_stacked_2d_as_array` does.
fn fits(texture: &Texture, image: &Image) -> bool {
    let wanted = &image.texture_descriptor;
    (texture.size(), texture.format()) == (wanted.size, wanted.format)
}
