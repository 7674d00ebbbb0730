//! Apps that render to an image.

use std::time::Duration;

use bevy::{
    app::TerminalCtrlCHandlerPlugin,
    camera::RenderTarget,
    log::LogPlugin,
    prelude::*,
    render::{
        RenderApp, RenderPlugin,
        pipelined_rendering::PipelinedRenderingPlugin,
        render_asset::RenderAssets,
        renderer::{RenderDevice, RenderQueue},
        texture::GpuImage,
    },
    time::TimeUpdateStrategy,
    window::ExitCondition,
    winit::WinitPlugin,
};
use bevy_lineage::LineagePlugins;
use image::RgbaImage;
use wgpu::{BufferUsages, TextureFormat, TextureUsages};

use crate::Device;

/// The image that takes the window's place.
#[derive(Resource)]
struct Canvas(Handle<Image>);

/// An app without a window, in which every frame takes a sixtieth of a second.
pub struct Offscreen {
    /// What it renders on.
    pub device: Device,
    /// The size of the picture, in pixels.
    pub size: UVec2,
    /// Whether it has [`LineagePlugins`].
    pub lineage: bool,
}

impl Offscreen {
    /// Builds the app, lets `setup` add to it, and finishes its plugins.
    ///
    /// It has no logger, because a process can have only one.
    pub fn build(self, setup: impl FnOnce(&mut App)) -> App {
        self.build_on(App::new(), setup)
    }

    /// The same, in an app that may have plugins already.
    pub fn build_on(self, mut app: App, setup: impl FnOnce(&mut App)) -> App {
        let mut plugins = DefaultPlugins
            .set(WindowPlugin {
                primary_window: None,
                exit_condition: ExitCondition::DontExit,
                ..default()
            })
            .set(RenderPlugin {
                render_creation: self.device.into_creation(),
                synchronous_pipeline_compilation: true,
                ..default()
            })
            .disable::<WinitPlugin>()
            .disable::<LogPlugin>()
            .disable::<TerminalCtrlCHandlerPlugin>();
        // A frame is then all of one update, and nothing of another.
        if plugins.contains::<PipelinedRenderingPlugin>() {
            plugins = plugins.disable::<PipelinedRenderingPlugin>();
        }
        app.add_plugins(plugins)
            .insert_resource(TimeUpdateStrategy::ManualDuration(
                Duration::from_secs(1) / 60,
            ));
        if self.lineage {
            app.add_plugins(LineagePlugins);
        }

        let mut image = Image::new_target_texture(
            self.size.x,
            self.size.y,
            TextureFormat::Rgba8UnormSrgb,
            None,
        );
        image.texture_descriptor.usage |= TextureUsages::COPY_SRC;
        let canvas = app.world_mut().resource_mut::<Assets<Image>>().add(image);
        app.insert_resource(Canvas(canvas))
            .add_observer(point_at_canvas);

        setup(&mut app);
        app.finish();
        app.cleanup();
        app
    }
}

fn point_at_canvas(
    event: On<Add, Camera>,
    mut targets: Query<&mut RenderTarget>,
    canvas: Res<Canvas>,
) {
    if let Ok(mut target) = targets.get_mut(event.entity)
        && matches!(*target, RenderTarget::Window(_))
    {
        *target = canvas.0.clone().into();
    }
}

/// Waits until the device has done all that it has been given.
pub fn wait_for_gpu(app: &App) {
    let device = app.world().resource::<RenderDevice>();
    device
        .poll(wgpu::PollType::wait_indefinitely())
        .expect("the device is not lost");
}

/// What the last update of an [`Offscreen`] app drew.
pub fn capture(app: &App) -> RgbaImage {
    let images = app
        .sub_app(RenderApp)
        .world()
        .resource::<RenderAssets<GpuImage>>();
    let canvas = images.get(&app.world().resource::<Canvas>().0);
    let texture = &canvas.expect("the app has been updated").texture;
    RgbaImage::from_raw(
        texture.width(),
        texture.height(),
        read_texture(app, texture, 0),
    )
    .expect("the rows have the picture's width")
}

/// The bytes of one mip level of a colour texture, layer by layer.
pub fn read_texture(app: &App, texture: &wgpu::Texture, mip_level: u32) -> Vec<u8> {
    let (device, queue) = (
        app.world().resource::<RenderDevice>(),
        app.world().resource::<RenderQueue>(),
    );
    let (format, size) = (
        texture.format(),
        texture
            .size()
            .mip_level_size(mip_level, texture.dimension()),
    );
    let (size, (block_width, block_height)) =
        (size.physical_size(format), format.block_dimensions());
    let row =
        size.width / block_width * format.block_copy_size(None).expect("it is a colour format");
    let (padded_row, rows) = (
        row.next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT),
        size.height / block_height,
    );
    let buffer = device.create_buffer(&wgpu::BufferDescriptor {
        label: Some("capture"),
        size: u64::from(padded_row * rows * size.depth_or_array_layers),
        usage: BufferUsages::COPY_DST | BufferUsages::MAP_READ,
        mapped_at_creation: false,
    });
    let layout = wgpu::TexelCopyBufferLayout {
        offset: 0,
        bytes_per_row: Some(padded_row),
        rows_per_image: Some(rows),
    };
    let mut encoder = device.create_command_encoder(&default());
    encoder.copy_texture_to_buffer(
        wgpu::TexelCopyTextureInfo {
            mip_level,
            ..texture.as_image_copy()
        },
        wgpu::TexelCopyBufferInfo {
            buffer: &buffer,
            layout,
        },
        size,
    );
    queue.submit([encoder.finish()]);
    buffer.slice(..).map_async(wgpu::MapMode::Read, |result| {
        result.expect("the texture can be read")
    });
    wait_for_gpu(app);

    let bytes = buffer.slice(..).get_mapped_range();
    bytes
        .chunks(padded_row as usize)
        .flat_map(|padded| &padded[..row as usize])
        .copied()
        .collect()
}
