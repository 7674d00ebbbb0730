//! Reads and decodes an image file.

use bevy_asset::{AssetPath, AssetServer, AssetServerMode, RenderAssetUsages};
use bevy_image::{CompressedImageFormats, Image, ImageType};
use bevy_tasks::AsyncComputeTaskPool;
use wgpu::TextureUsages;

use super::StreamedImageSettings;

/// The asset server would hand the image to the renderer whole, or share it with a caller who
/// wants that, so only its sources are used.
pub(super) async fn read(
    server: AssetServer,
    path: AssetPath<'static>,
    formats: CompressedImageFormats,
    settings: StreamedImageSettings,
) -> Result<Image, String> {
    if path.is_unapproved() {
        return Err(
            "its path leaves the asset source. Move the file, or register another source"
                .to_owned(),
        );
    }
    let bytes = read_bytes(&server, &path)
        .await
        .map_err(|error| format!("it cannot be read: {error}. Check the path"))?;
    let decode = async move {
        let extension = path
            .path()
            .extension()
            .unwrap_or_default()
            .to_string_lossy();
        let kind = ImageType::Extension(&extension);
        let usage = RenderAssetUsages::default();
        let mut image = Image::from_buffer(&bytes, kind, formats, settings.is_srgb, settings.sampler, usage)
            .map_err(|error| format!("it cannot be decoded: {error}. Export it again, in a format whose Bevy feature is on"))?;
        image.texture_descriptor.usage = settings.usage | TextureUsages::COPY_DST;
        Ok(image)
    };
    // Bevy's decoders panic on some broken files.
    let guarded =
        bevy_tasks::futures_lite::FutureExt::catch_unwind(core::panic::AssertUnwindSafe(decode));
    let decoded = AsyncComputeTaskPool::get().spawn(guarded).await;
    decoded.unwrap_or_else(|_| Err("it is broken. Export it again".to_owned()))
}

async fn read_bytes(
    server: &AssetServer,
    path: &AssetPath<'_>,
) -> Result<Vec<u8>, Box<dyn core::error::Error + Send + Sync>> {
    let source = server.get_source(path.source())?;
    let reader = match server.mode() {
        AssetServerMode::Unprocessed => source.reader(),
        AssetServerMode::Processed => source.processed_reader()?,
    };
    let mut bytes = Vec::new();
    reader
        .read(path.path())
        .await?
        .read_to_end(&mut bytes)
        .await?;
    Ok(bytes)
}
