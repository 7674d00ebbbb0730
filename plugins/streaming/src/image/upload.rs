//! The queue of images, and each frame's share of their upload.

use bevy_asset::{AssetId, AssetPath, AssetServer, Assets};
use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_image::{CompressedImageFormatSupport, CompressedImageFormats, Image};
use bevy_lineage_support::internal::settings;
use bevy_render::{
    render_resource::Texture,
    renderer::{RenderDevice, RenderQueue},
};
use bevy_tasks::{IoTaskPool, Task, futures::check_ready};
use wgpu::{ErrorFilter, TextureUsages};

use super::{
    StreamedImageSettings,
    bands::Bands,
    compat,
    placeholder::{Shape, fit_asset},
    read::{may_be_any_shape, read, read_shape},
    swap, users,
};
use crate::{StreamProgress, StreamingSettings, StreamingStats, stream};

/// The most files that are read or wait for their upload at a time. Decoded images are large.
const READ_AHEAD: usize = 8;

pub(super) enum Source {
    File(AssetPath<'static>, Box<StreamedImageSettings>),
    Reading(Task<Result<Image, String>>),
    Ready(Box<Image>),
}

struct Upload {
    stream: Entity,
    target: AssetId<Image>,
    name: String,
    source: Source,
    /// Reads the header of a file whose placeholder waits for it.
    shape: Option<Task<Option<Shape>>>,
    texture: Option<(Texture, Bands)>,
    /// Tells whether the device has made the texture. A browser takes some frames over that.
    answer: Option<Task<Result<(), String>>>,
    /// When the device that has the texture was inserted.
    device_since: Tick,
}

#[derive(Resource, Default)]
pub(super) struct Uploads(Vec<Upload>);

impl Uploads {
    /// The images that are still placeholders.
    pub(super) fn targets(&self) -> impl Iterator<Item = AssetId<Image>> {
        self.0.iter().map(|upload| upload.target)
    }
}

pub(super) fn enqueue(
    world: &mut World,
    stream: Entity,
    target: AssetId<Image>,
    name: String,
    source: Source,
) {
    let mut shape = None;
    if let Source::File(path, _) = &source
        && may_be_any_shape(path)
        && let Some(server) = world.get_resource::<AssetServer>()
    {
        // A file that is in memory answers at once, and has its placeholder in this very frame.
        let mut reading = Box::pin(read_shape(server.clone(), path.clone()));
        match check_ready(&mut reading) {
            Some(Some(known)) => fit_asset(world, target, known),
            Some(None) => {}
            None => shape = Some(IoTaskPool::get().spawn(reading)),
        }
    }
    match world.get_resource_mut::<Uploads>() {
        Some(mut uploads) => uploads.0.push(Upload {
            stream,
            target,
            name,
            source,
            shape,
            texture: None,
            answer: None,
            device_since: Tick::default(),
        }),
        None => {
            let error =
                format!("{name} is not streamed. Add `StreamingPlugin` or `LineagePlugins`.");
            stream::end(world, stream, Err(error));
        }
    }
}

/// What is left of the frame's bytes.
struct Budget {
    limit: usize,
    spent: usize,
}

/// It also runs once after its last upload, to set the count of bytes back.
pub(super) fn has_work(
    uploads: Res<Uploads>,
    forgotten: Option<Res<compat::Forgotten>>,
    stats: Option<Res<StreamingStats>>,
) -> bool {
    !uploads.0.is_empty()
        || forgotten.is_some_and(|it| !it.0.is_empty())
        || stats.is_some_and(|it| it.uploaded_bytes > 0)
}

pub(super) fn serve(world: &mut World) {
    let _span = tracing::debug_span!("stream_images").entered();
    let mut budget = Budget {
        limit: settings::<StreamingSettings>(world).bytes_per_frame,
        spent: 0,
    };
    let mut uploads = core::mem::take(&mut world.resource_mut::<Uploads>().0);
    let (mut waiting, mut shown) = (0, Vec::new());
    uploads.retain_mut(|upload| {
        if stream::is_cancelled(world, upload.stream)
            || !world.resource::<Assets<Image>>().contains(upload.target)
        {
            _ = world.try_despawn(upload.stream);
            return false;
        }
        let result = upload.advance(world, &mut budget, waiting < READ_AHEAD);
        match result {
            Ok(false) => waiting += 1,
            Ok(true) => {
                shown.push(upload.target);
                stream::end(world, upload.stream, Ok(()));
            }
            Err(ref cause) => {
                let error = format!("The placeholder of {} stays, because {cause}.", upload.name);
                stream::end(world, upload.stream, Err(error));
            }
        }
        result == Ok(false)
    });
    // Observers may have started more.
    let mut queue = world.resource_mut::<Uploads>();
    uploads.append(&mut queue.0);
    queue.0 = uploads;
    users::notify(world, &shown);
    if let Some(mut stats) = world.get_resource_mut::<StreamingStats>() {
        stats.uploaded_bytes = budget.spent;
    }
}

impl Upload {
    /// Starts to read the file if it may, and takes what the reading has found so far.
    fn follow_reading(&mut self, world: &mut World, may_read: bool) -> Result<(), String> {
        if let Some(shape) = self.shape.as_mut().and_then(check_ready) {
            self.shape = None;
            if let Some(shape) = shape {
                fit_asset(world, self.target, shape);
            }
        }
        match &mut self.source {
            Source::File(path, settings) if may_read => {
                let formats = world.get_resource::<CompressedImageFormatSupport>();
                let formats = formats.map_or(CompressedImageFormats::NONE, |formats| formats.0);
                let reading = read(
                    world.resource::<AssetServer>().clone(),
                    path.clone(),
                    formats,
                    *settings.clone(),
                );
                self.source = Source::Reading(IoTaskPool::get().spawn(reading));
            }
            Source::Reading(task) => {
                if let Some(image) = check_ready(task) {
                    let image = image?;
                    fit_asset(world, self.target, Shape::of(&image));
                    self.source = Source::Ready(Box::new(image));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns whether the image is shown from now on.
    fn advance(
        &mut self,
        world: &mut World,
        budget: &mut Budget,
        may_read: bool,
    ) -> Result<bool, String> {
        self.follow_reading(world, may_read)?;
        let Source::Ready(image) = &mut self.source else {
            return Ok(false);
        };
        let Some((device, queue)) = world
            .get_resource_ref::<RenderDevice>()
            .zip(world.get_resource::<RenderQueue>())
        else {
            _ = world
                .resource_mut::<Assets<Image>>()
                .insert(self.target, core::mem::take(&mut **image));
            return Ok(true);
        };
        if budget.spent >= budget.limit {
            return Ok(false);
        }
        // A lost device takes the texture along, so the upload starts again on the new one.
        if core::mem::replace(&mut self.device_since, device.last_changed()) != self.device_since {
            self.texture = None;
        }
        let (texture, bands) = match &mut self.texture {
            Some(started) => started,
            unstarted => unstarted.insert(start(&device, image, &mut self.answer)?),
        };
        if let Some(answer) = &mut self.answer {
            let Some(outcome) = check_ready(answer) else {
                return Ok(false);
            };
            self.answer = None;
            outcome?;
        }

        let limit = if budget.spent == 0 {
            budget.limit.max(bands.block_bytes())
        } else {
            budget.limit
        };
        while let Some((band, data)) = bands.take(limit - budget.spent).zip(image.data.as_ref()) {
            budget.spent += band.bytes.len();
            let place = wgpu::TexelCopyTextureInfo {
                mip_level: band.mip,
                origin: band.origin,
                ..texture.as_image_copy()
            };
            let layout = wgpu::TexelCopyBufferLayout {
                bytes_per_row: Some(band.bytes_per_row),
                ..Default::default()
            };
            queue.write_texture(place, &data[band.bytes], layout, band.size);
        }
        stream::report(
            world,
            self.stream,
            StreamProgress {
                done: bands.taken,
                total: Some(bands.total),
            },
        );
        if bands.taken == bands.total {
            swap::show(
                world,
                self.target,
                core::mem::take(&mut **image),
                texture.clone(),
                self.device_since,
            );
        }
        Ok(bands.taken == bands.total)
    }
}

fn start(
    device: &RenderDevice,
    image: &mut Image,
    late_answer: &mut Option<Task<Result<(), String>>>,
) -> Result<(Texture, Bands), String> {
    image.texture_descriptor.usage |= TextureUsages::COPY_DST;
    // Outside a scope, Bevy would quit on these errors.
    let [outer, inner] = [ErrorFilter::Validation, ErrorFilter::OutOfMemory]
        .map(|filter| device.wgpu_device().push_error_scope(filter));
    let texture = device.create_texture(&image.texture_descriptor);
    let (memory, validity) = (inner.pop(), outer.pop());
    let mut answer = Box::pin(async move {
        let Some(error) = memory.await.or(validity.await) else {
            return Ok(());
        };
        let words =
            Vec::from_iter(error.to_string().split_whitespace().map(str::to_owned)).join(" ");
        Err(format!(
            "the device refuses its texture: {words}. Use a smaller image, or another format"
        ))
    });
    match check_ready(&mut answer) {
        Some(outcome) => outcome?,
        None => *late_answer = Some(IoTaskPool::get().spawn(answer)),
    }
    let bands = Bands::new(image).ok_or("its format cannot be written. Use a colour format")?;
    let length = image.data.as_ref().map_or(0, Vec::len);
    if length < bands.total {
        return Err(format!(
            "it has {length} bytes, where its size and format need {}. Export it again",
            bands.total
        ));
    }
    Ok((texture, bands))
}
