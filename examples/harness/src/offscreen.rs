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

const BYTES_PER_PIXEL: u32 = 4;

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
        let mut app = App::new();
        let plugins = DefaultPlugins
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
            .disable::<TerminalCtrlCHandlerPlugin>()
            // A frame is then all of one update, and nothing of another.
            .disable::<PipelinedRenderingPlugin>();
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
    let world = app.sub_app(RenderApp).world();
    let (device, queue) = (
        world.resource::<RenderDevice>(),
        world.resource::<RenderQueue>(),
    );
    let canvas = world
        .resource::<RenderAssets<GpuImage>>()
        .get(&app.world().resource::<Canvas>().0);
    let texture = &canvas.expect("the app has been updated").texture;

    let row = texture.width() * BYTES_PER_PIXEL;
    let padded_row = row.next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
    let buffer = device.create_buffer(&wgpu::BufferDescriptor {
        label: Some("capture"),
        size: u64::from(padded_row * texture.height()),
        usage: BufferUsages::COPY_DST | BufferUsages::MAP_READ,
        mapped_at_creation: false,
    });
    let layout = wgpu::TexelCopyBufferLayout {
        bytes_per_row: Some(padded_row),
        ..default()
    };
    let mut encoder = device.create_command_encoder(&default());
    encoder.copy_texture_to_buffer(
        texture.as_image_copy(),
        wgpu::TexelCopyBufferInfo {
            buffer: &buffer,
            layout,
        },
        texture.size(),
    );
    queue.submit([encoder.finish()]);
    buffer.slice(..).map_async(wgpu::MapMode::Read, |result| {
        result.expect("the picture can be read")
    });
    wait_for_gpu(app);

    let bytes = buffer.slice(..).get_mapped_range();
    let pixels = bytes
        .chunks(padded_row as usize)
        .flat_map(|padded| &padded[..row as usize]);
    RgbaImage::from_raw(texture.width(), texture.height(), pixels.copied().collect())
        .expect("the rows have the picture's width")
}
