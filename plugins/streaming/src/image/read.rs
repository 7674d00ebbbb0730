//! Reads and decodes an image file.

use bevy_asset::{
    AssetPath, AssetServer, AssetServerMode, AsyncReadExt,
    io::{ErasedAssetReader, Reader},
};
use bevy_image::{CompressedImageFormats, Image, ImageType};
use bevy_tasks::AsyncComputeTaskPool;
use wgpu::TextureUsages;

use super::{StreamedImageSettings, placeholder::Shape};

type Failure = Box<dyn core::error::Error + Send + Sync>;

/// Whether a file of this kind can hold a cube, an array or a volume.
pub(super) fn may_be_any_shape(path: &AssetPath) -> bool {
    let extension = path.path().extension().unwrap_or_default();
    ["ktx2", "dds", "basis"]
        .iter()
        .any(|kind| extension.eq_ignore_ascii_case(kind))
}

/// Reads no more than the header of a KTX2 file. `None` for any other file.
pub(super) async fn read_shape(server: AssetServer, path: AssetPath<'static>) -> Option<Shape> {
    if path.is_unapproved() {
        return None;
    }
    let mut header = [0; ktx2::Header::LENGTH];
    let mut file = open(&server, &path).await.ok()?;
    file.read_exact(&mut header).await.ok()?;
    Some(Shape::of_ktx2(&ktx2::Header::from_bytes(&header).ok()?))
}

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
        let usage = settings.asset_usage;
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

async fn open<'a>(
    server: &'a AssetServer,
    path: &'a AssetPath<'_>,
) -> Result<Box<dyn Reader + 'a>, Failure> {
    let source = server.get_source(path.source())?;
    let reader: &dyn ErasedAssetReader = match server.mode() {
        AssetServerMode::Unprocessed => source.reader(),
        AssetServerMode::Processed => source.processed_reader()?,
    };
    Ok(reader.read(path.path()).await?)
}

async fn read_bytes(server: &AssetServer, path: &AssetPath<'_>) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    Reader::read_to_end(&mut open(server, path).await?, &mut bytes).await?;
    Ok(bytes)
}
