//! The apps that are measured. They have Bevy's default executor, thread pools and pipelined rendering.
//!
//! With `LINEAGE_SERIAL` set they have the single-threaded executor, a compute thread for each core
//! and no pipelined rendering. A frame's time is then the sum of its work, which suits a profiler.

use bevy::{prelude::*, render::pipelined_rendering::RenderAppChannels};
use bevy_lineage::LineagePlugins;
use harness::{Device, Offscreen};
use scenes::Build;

const SETTLING: usize = 6;

fn is_serial() -> bool {
    std::env::var_os("LINEAGE_SERIAL").is_some()
}

/// Call it before any app is built.
pub fn choose_pools() {
    if is_serial() {
        harness::compute_on_all_cores();
    }
}

pub fn choose_executors(app: &mut App) {
    if is_serial() {
        harness::run_systems_on_one_thread(app);
    }
}

/// An app without a renderer that has had its first frame.
pub fn headless(lineage: bool) -> App {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, TransformPlugin));
    if lineage {
        app.add_plugins(LineagePlugins);
    }
    app.finish();
    choose_executors(&mut app);
    app.update();
    app
}

/// An app on the noop device whose scene has had its first frames.
pub fn settled(build: Build, scene: impl Plugin) -> App {
    settle(build, scene, !is_serial())
}

/// The same without pipelined rendering, so that its render world is at hand.
pub fn settled_in_step(build: Build, scene: impl Plugin) -> App {
    settle(build, scene, false)
}

fn settle(build: Build, scene: impl Plugin, is_pipelined: bool) -> App {
    let offscreen = Offscreen {
        device: Device::Noop,
        size: UVec2::new(1280, 720),
        lineage: build.has_prefabs(),
    };
    let add = |app: &mut App| _ = app.add_plugins(scene);
    let mut app = if is_pipelined {
        offscreen.build_pipelined(add)
    } else {
        offscreen.build(add)
    };
    choose_executors(&mut app);
    (0..SETTLING).for_each(|_| app.update());
    app
}

/// Runs a frame until it has been drawn. With pipelined rendering, that is during the next one.
pub fn draw_frame(app: &mut App) {
    app.update();
    if app.world().contains_resource::<RenderAppChannels>() {
        app.update();
    }
}
