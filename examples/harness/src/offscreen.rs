//! Apps that render to an image.

use std::time::Duration;

use bevy::{
    app::TerminalCtrlCHandlerPlugin,
    camera::RenderTarget,
    log::LogPlugin,
    prelude::*,
    render::{
        RenderApp, RenderPlugin,
        pipelined_rendering::{PipelinedRenderingPlugin, RenderAppChannels, RenderExtractApp},
        render_asset::RenderAssets,
        texture::GpuImage,
    },
    time::TimeUpdateStrategy,
    window::ExitCondition,
    winit::WinitPlugin,
};
use bevy_lineage::{LineagePlugins, instancing::InstancingStats};
use image::RgbaImage;
use wgpu::{TextureFormat, TextureUsages};

use crate::{Device, read_texture};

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

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    InStep,
    CompilingInTheBackground,
    Pipelined,
}

impl Offscreen {
    /// Builds the app, lets `setup` add to it, and finishes its plugins.
    ///
    /// It has no logger, because a process can have only one.
    pub fn build(self, setup: impl FnOnce(&mut App)) -> App {
        self.build_on(App::new(), setup)
    }

    /// The same, in an app that may have plugins already.
    pub fn build_on(self, app: App, setup: impl FnOnce(&mut App)) -> App {
        self.assemble(app, Mode::InStep, setup)
    }

    /// As [`build`](Self::build), but a frame does not wait for its pipelines, as in a game.
    pub fn build_compiling_in_the_background(self, setup: impl FnOnce(&mut App)) -> App {
        self.assemble(App::new(), Mode::CompilingInTheBackground, setup)
    }

    /// As [`build`](Self::build), but a frame is drawn on another thread while the next is made, as in
    /// a game. The render world is then out of reach until [`stop_pipelining`].
    pub fn build_pipelined(self, setup: impl FnOnce(&mut App)) -> App {
        self.assemble(App::new(), Mode::Pipelined, setup)
    }

    fn assemble(self, mut app: App, mode: Mode, setup: impl FnOnce(&mut App)) -> App {
        let mut plugins = DefaultPlugins
            .set(WindowPlugin {
                primary_window: None,
                exit_condition: ExitCondition::DontExit,
                ..default()
            })
            .set(RenderPlugin {
                render_creation: self.device.into_creation(),
                synchronous_pipeline_compilation: mode != Mode::CompilingInTheBackground,
                ..default()
            })
            .disable::<WinitPlugin>()
            .disable::<LogPlugin>()
            .disable::<TerminalCtrlCHandlerPlugin>();
        // A frame is then all of one update, and nothing of another.
        if mode != Mode::Pipelined && plugins.contains::<PipelinedRenderingPlugin>() {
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

/// Waits until the last frame has been drawn, and takes the render world back from its thread.
pub fn stop_pipelining(app: &mut App) {
    if let Some(mut channels) = app.world_mut().remove_resource::<RenderAppChannels>() {
        let render_app = bevy::tasks::block_on(channels.recv()).expect("the render thread runs");
        app.remove_sub_app(RenderExtractApp);
        app.insert_sub_app(RenderApp, render_app);
    }
}

/// Runs frames until the levels of `AutoLod` have been made, the clips baked, and all are in use.
pub fn finish_preparing(app: &mut App) {
    app.update();
    let pending = |stats: &InstancingStats| stats.simplifying + stats.baking;
    // A software adapter would take the cores from the work that is waited for.
    let mut cameras = app.world_mut().query::<(Entity, &mut Camera)>();
    let active = cameras
        .iter_mut(app.world_mut())
        .filter(|it| it.1.is_active);
    let active = Vec::from_iter(active.map(|it| it.0));
    let mut switch = |app: &mut App, is_on| {
        for &entity in &active {
            if let Ok((_, mut camera)) = cameras.get_mut(app.world_mut(), entity) {
                camera.is_active = is_on;
            }
        }
    };
    switch(app, false);
    app.update();
    while pending(app.world().resource()) > 0 {
        app.update();
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    switch(app, true);
    (0..2).for_each(|_| app.update());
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
