//! Images that reach the GPU over several frames.
//!
//! The handle names a placeholder at first. The texture is filled out of sight, and takes the
//! placeholder's place in the render world once it is whole.

mod bands;
mod compat;
mod late_meshes;
mod placeholder;
mod read;
mod swap;
mod unreflected;
mod upload;
mod users;

use bevy_app::{App, PreUpdate};
use bevy_asset::{AssetPath, AssetServer, Assets, Handle, RenderAssetUsages};
use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_image::{Image, ImageSampler};
use bevy_lineage_support::internal::Turn;
use bevy_render::{ExtractSchedule, RenderApp, render_asset::AssetExtractionSystems};
use wgpu::{Extent3d, TextureDimension, TextureFormat, TextureUsages};

use crate::{StreamProgress, StreamingSystems};

/// How a streamed file is read, and what is shown meanwhile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StreamedImageSettings {
    /// Whether the file holds colours, as by default, or data such as normals.
    pub is_srgb: bool,
    /// The image's sampler.
    pub sampler: ImageSampler,
    /// What the texture is used for, beside being copied to. By default it is only sampled.
    pub usage: TextureUsages,
    /// Without `MAIN_WORLD`, the pixels are freed once they are on the GPU.
    pub asset_usage: RenderAssetUsages,
    /// What the handle names until the texture is whole, and for good if the stream fails or is
    /// cancelled. It is uploaded at once, so keep it small. By default it is one grey pixel.
    /// For a cube, an array or a volume, a flat placeholder gives only its first pixel.
    pub placeholder: Image,
}

impl Default for StreamedImageSettings {
    fn default() -> Self {
        Self {
            is_srgb: true,
            sampler: ImageSampler::Default,
            usage: TextureUsages::TEXTURE_BINDING,
            asset_usage: RenderAssetUsages::default(),
            placeholder: Image::new(
                Extent3d::default(),
                TextureDimension::D2,
                vec![128, 128, 128, 255],
                TextureFormat::Rgba8UnormSrgb,
                RenderAssetUsages::default(),
            ),
        }
    }
}

/// Starts streams of images. Each method returns the image's handle and the stream's entity.
///
/// Dropping the last handle cancels the stream. Every call makes a new image, even of one path.
#[derive(SystemParam)]
pub struct ImageStreams<'w, 's> {
    commands: Commands<'w, 's>,
    images: ResMut<'w, Assets<Image>>,
}

impl ImageStreams<'_, '_> {
    /// Reads and decodes a file off the main thread, and uploads it within the budget.
    pub fn load<'a>(&mut self, path: impl Into<AssetPath<'a>>) -> (Handle<Image>, Entity) {
        self.load_with_settings(path, |_| {})
    }

    /// The same, with other settings than the default ones.
    pub fn load_with_settings<'a>(
        &mut self,
        path: impl Into<AssetPath<'a>>,
        edit: impl FnOnce(&mut StreamedImageSettings),
    ) -> (Handle<Image>, Entity) {
        let (path, mut settings) = (path.into().into_owned(), StreamedImageSettings::default());
        edit(&mut settings);
        let mut placeholder = core::mem::take(&mut settings.placeholder);
        if read::may_be_any_shape(&path) {
            placeholder::withhold(&mut placeholder);
        }
        self.start(
            placeholder,
            format!("`{path}`"),
            upload::Source::File(path, Box::new(settings)),
        )
    }

    /// Uploads an image that the program has made, and shows `placeholder` meanwhile.
    pub fn add(&mut self, image: Image, mut placeholder: Image) -> (Handle<Image>, Entity) {
        placeholder::fit(&mut placeholder, placeholder::Shape::of(&image));
        self.start(
            placeholder,
            "an image".to_owned(),
            upload::Source::Ready(Box::new(image)),
        )
    }

    fn start(
        &mut self,
        placeholder: Image,
        name: String,
        source: upload::Source,
    ) -> (Handle<Image>, Entity) {
        let (handle, stream) = (
            self.images.add(placeholder),
            self.commands.spawn(StreamProgress::default()).id(),
        );
        let target = handle.id();
        (self.commands)
            .queue(move |world: &mut World| upload::enqueue(world, stream, target, name, source));
        (handle, stream)
    }
}

/// Does nothing in an app without images, or the second time.
pub(crate) fn add_to(app: &mut App) {
    let world = app.world();
    if world.contains_resource::<upload::Uploads>()
        || !world.contains_resource::<Assets<Image>>()
        || !world.contains_resource::<AssetServer>()
    {
        return;
    }
    app.init_resource::<upload::Uploads>()
        .init_resource::<swap::Finished>()
        .add_systems(
            PreUpdate,
            upload::serve
                .run_if(upload::has_work)
                .in_set(StreamingSystems::Images)
                .in_set(Turn::Second)
                .after(StreamingSystems::Entities)
                .ambiguous_with_all(),
        );
    unreflected::add_to(app);
    if let Some(render_app) = app.get_sub_app_mut(RenderApp) {
        render_app.add_systems(
            ExtractSchedule,
            (swap::hand_over, unreflected::extract, late_meshes::follow)
                .in_set(StreamingSystems::Images)
                .in_set(Turn::First)
                .after(AssetExtractionSystems)
                .ambiguous_with_all(),
        );
    }
}
