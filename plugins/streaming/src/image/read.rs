//! Reads and decodes an image file.

use bevy_asset::{
    AssetPath, AssetServer, AssetServerMode, AsyncReadExt, RenderAssetUsages,
    io::{AssetReaderError, ErasedAssetReader, Reader},
    meta::{AssetAction, AssetActionMinimal, AssetMeta, AssetMetaMinimal},
};
use bevy_image::{
    CompressedImageFormats, Image, ImageArrayLayout, ImageFormatSetting, ImageLoader,
    ImageLoaderSettings, ImageSampler, ImageType,
};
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
    let meta = read_meta(&server, &path)
        .await
        .map_err(|error| format!("its `.meta` file cannot be read: {error}"))?;
    let decode = async move {
        let extension = path
            .path()
            .extension()
            .unwrap_or_default()
            .to_string_lossy();
        let kind = match meta.format {
            ImageFormatSetting::Format(format) => ImageType::Format(format),
            _ => ImageType::Extension(&extension),
        };
        // What the game has set wins over the file.
        let is_srgb = settings.is_srgb && meta.is_srgb;
        let sampler = Some(settings.sampler).filter(|it| *it != ImageSampler::Default);
        let usage = Some(settings.asset_usage).filter(|it| *it != RenderAssetUsages::default());
        let (sampler, usage) = (
            sampler.unwrap_or(meta.sampler),
            usage.unwrap_or(meta.asset_usage),
        );
        if lacks_texels(&bytes) {
            return Err("it has fewer texels than its header says. Export it again".to_owned());
        }
        let mut image = Image::from_buffer(&bytes, kind, formats, is_srgb, sampler, usage)
            .map_err(|error| format!("it cannot be decoded: {error}. Export it again, in a format whose Bevy feature is on"))?;
        let format = &mut image.texture_descriptor.format;
        *format = meta.texture_format.unwrap_or(*format);
        if let Some(layout) = meta.array_layout {
            image = cut_into_layers(image, layout)
                .map_err(|error| format!("its `.meta` file does not fit it: {error}"))?;
        }
        image.texture_descriptor.usage = settings.usage | TextureUsages::COPY_DST;
        Ok(image)
    };
    // Bevy's decoders panic on some broken files.
    let guarded =
        bevy_tasks::futures_lite::FutureExt::catch_unwind(core::panic::AssertUnwindSafe(decode));
    let decoded = AsyncComputeTaskPool::get().spawn(guarded).await;
    decoded.unwrap_or_else(|_| Err("it is broken. Export it again".to_owned()))
}

/// Bevy's decoder would panic on such a KTX2 file, and a browser cannot catch that.
fn lacks_texels(file: &[u8]) -> bool {
    ktx2::Reader::new(file).is_ok_and(|reader| {
        let header = reader.header();
        let is_short = |(level, content): (usize, ktx2::Level)| {
            let sides =
                [header.pixel_width, header.pixel_height].map(|it| it.unbounded_shr(level as u32));
            let counts = sides
                .into_iter()
                .chain([header.layer_count, header.face_count]);
            let needed = counts.fold(3, |bytes: u64, it| bytes.saturating_mul(it.max(1).into()));
            let is_packed = header.supercompression_scheme.is_some();
            needed
                > if is_packed {
                    content.uncompressed_byte_length
                } else {
                    content.data.len() as u64
                }
        };
        matches!(
            header.format,
            Some(ktx2::Format::R8G8B8_UNORM | ktx2::Format::R8G8B8_SRGB)
        ) && reader.levels().enumerate().any(is_short)
    })
}

/// The settings that Bevy's own loader would use.
async fn read_meta(
    server: &AssetServer,
    path: &AssetPath<'_>,
) -> Result<ImageLoaderSettings, Failure> {
    let bytes = match reader_of(server, path)?.read_meta_bytes(path.path()).await {
        Err(AssetReaderError::NotFound(_)) => return Ok(ImageLoaderSettings::default()),
        bytes => bytes?,
    };
    // One that names a processor is for a file that has not been processed.
    let is_for_loading = matches!(
        ron::de::from_bytes(&bytes)?,
        AssetMetaMinimal {
            asset: AssetActionMinimal::Load { .. }
        }
    );
    let meta = is_for_loading.then(|| AssetMeta::<ImageLoader, ()>::deserialize(&bytes));
    Ok(match meta.transpose()?.map(|it| it.asset) {
        Some(AssetAction::Load { settings, .. }) => settings,
        _ => ImageLoaderSettings::default(),
    })
}

fn cut_into_layers(mut image: Image, layout: ImageArrayLayout) -> Result<Image, Failure> {
    let count = |whole: u32, tile: u32| whole.checked_div(tile).ok_or("a tile has no size");
    let (rows, columns) = match layout {
        ImageArrayLayout::RowCount { rows } => (rows, 1),
        ImageArrayLayout::RowHeight { pixels } => (count(image.height(), pixels)?, 1),
        ImageArrayLayout::GridCount { columns, rows } => (rows, columns),
        ImageArrayLayout::GridSize {
            tile_width_pixels: width,
            tile_height_pixels: height,
        } => (count(image.height(), height)?, count(image.width(), width)?),
    };
    if columns > 1 {
        return Ok(image.create_stacked_array_from_2d_grid(rows, columns)?);
    }
    image.reinterpret_stacked_2d_as_array(rows)?;
    Ok(image)
}

fn reader_of<'a>(
    server: &'a AssetServer,
    path: &AssetPath<'_>,
) -> Result<&'a dyn ErasedAssetReader, Failure> {
    let source = server.get_source(path.source())?;
    Ok(match server.mode() {
        AssetServerMode::Unprocessed => source.reader(),
        AssetServerMode::Processed => source.processed_reader()?,
    })
}

async fn open<'a>(
    server: &'a AssetServer,
    path: &'a AssetPath<'_>,
) -> Result<Box<dyn Reader + 'a>, Failure> {
    Ok(reader_of(server, path)?.read(path.path()).await?)
}

async fn read_bytes(server: &AssetServer, path: &AssetPath<'_>) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    Reader::read_to_end(&mut open(server, path).await?, &mut bytes).await?;
    Ok(bytes)
}
