//! Runs an example without a window, and says how it went.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use bevy::{
    log::{DEFAULT_FILTER, Level, LogPlugin},
    prelude::*,
};
use bevy_lineage::{groups::Markers, instancing::InstancingStats};
use wgpu::DeviceType;

use crate::{
    Args, Device, Offscreen, capture, choose_executors,
    timing::{STAGES, add_timers, spawn_time, timed_update},
    wait_for_gpu,
};

const SIZE: UVec2 = UVec2::new(1280, 720);
const FRAMES: u32 = 120;
/// Frames before the timed ones, in which assets and pipelines get ready.
const WARM_UP: u32 = 3;
/// The frames that a software adapter draws, each of which can take a minute.
const SOFTWARE_FRAMES: u32 = 2;

pub(crate) fn run(name: &str, args: &Args, setup: impl Fn(&mut App, &Args)) -> AppExit {
    let adapter = Device::find_adapter().filter(|_| !args.noop);
    let hardware = adapter
        .as_ref()
        .is_some_and(|adapter| adapter.device_type != DeviceType::Cpu);
    match &adapter {
        Some(adapter) if hardware => println!("Rendering on {}.", adapter.name),
        Some(adapter) => println!(
            "{} is a software adapter. It draws the picture, and wgpu's noop device is timed.",
            adapter.name
        ),
        None if args.noop => println!("Using wgpu's noop device, which draws nothing."),
        None => println!(
            "There is no graphics adapter. Using wgpu's noop device, so there is no picture."
        ),
    }
    let offscreen = |device| Offscreen {
        device,
        size: SIZE,
        lineage: !args.stock,
    };
    let frames = args.frames.unwrap_or(FRAMES).saturating_add(WARM_UP);

    let mut app = offscreen(if hardware {
        Device::adapter()
    } else {
        Device::Noop
    })
    .build_on(args.new_app(), |app| {
        // Bevy's atmosphere, which no example uses, warns that the noop device cannot draw it.
        let filter =
            format!("{DEFAULT_FILTER},bevy_pbr::atmosphere=error,bevy_render::renderer=error");
        app.add_plugins(LogPlugin {
            level: Level::WARN,
            filter,
            ..default()
        });
        add_timers(app);
        setup(app, args);
    });
    choose_executors(&mut app);
    let empty = resident_bytes();
    let mut times = Vec::new();
    for _ in 0..frames {
        times.push(timed_update(&mut app));
        wait_for_gpu(&app);
        if let Some(exit) = app.should_exit() {
            return exit;
        }
    }
    println!(
        "\n{name}, {}, scale {}",
        if args.stock {
            "stock Bevy"
        } else {
            "bevy_lineage"
        },
        args.scale
    );
    print_scene(&app, resident_bytes().saturating_sub(empty), !hardware);
    print_times(&app, &times);

    if adapter.is_none() {
        return AppExit::Success;
    }
    if !hardware {
        println!("\nDrawing the picture. --noop skips this.");
        drop(app);
        app = offscreen(Device::adapter()).build_on(args.new_app(), |app| setup(app, args));
        draw_last_frames(&mut app, frames);
    }
    save(
        &app,
        &args
            .screenshot
            .clone()
            .unwrap_or_else(|| PathBuf::from(format!("{name}.png"))),
    )
}

/// Runs some frames, with the cameras off until the last few.
fn draw_last_frames(app: &mut App, frames: u32) {
    #[derive(Resource)]
    struct FramesLeft(u32);

    app.insert_resource(FramesLeft(frames)).add_systems(
        First,
        |mut left: ResMut<FramesLeft>, mut cameras: Query<&mut Camera>| {
            cameras
                .iter_mut()
                .for_each(|mut camera| camera.is_active = left.0 <= SOFTWARE_FRAMES);
            left.0 -= 1;
        },
    );
    for _ in 0..frames {
        app.update();
        wait_for_gpu(app);
    }
}

fn save(app: &App, path: &Path) -> AppExit {
    match capture(app).save(path) {
        Ok(()) => {
            println!("Saved {}", path.display());
            AppExit::Success
        }
        Err(error) => {
            eprintln!("Could not save {}: {error}", path.display());
            AppExit::error()
        }
    }
}

/// The memory that the process has in use.
pub fn resident_bytes() -> usize {
    memory_stats::memory_stats().map_or(0, |memory| memory.physical_mem)
}

fn row(label: &str, value: impl std::fmt::Display) {
    println!("  {label:<44}{value:>10}");
}

fn millis(time: Duration) -> String {
    format!("{:.2} ms", time.as_secs_f64() * 1e3)
}

fn print_scene(app: &App, memory: usize, buffers_in_process: bool) {
    let megabytes = |bytes: u64| format!("{} MB", bytes / 1_000_000);
    let world = app.world();
    row("entities", world.entities().count_spawned());
    row("archetypes", world.archetypes().len());
    if let (Some(markers), Some(stats)) = (
        world.get_resource::<Markers>(),
        world.get_resource::<InstancingStats>(),
    ) {
        row("groups with tables of their own", markers.in_use());
        row("meshes and sprites drawn per group", stats.instances);
        row("groups that are drawn", stats.groups);
        row("draws", stats.draws);
        row("GPU buffers for instances", megabytes(stats.gpu_bytes));
    }
    row(
        if buffers_in_process {
            "memory growth, with GPU buffers in use"
        } else {
            "memory growth"
        },
        megabytes(memory as u64),
    );
}

fn print_times(app: &App, times: &[[Duration; 5]]) {
    row("spawn", millis(spawn_time(app)));
    row(
        "first frame",
        millis(
            times[0]
                .iter()
                .sum::<Duration>()
                .saturating_sub(spawn_time(app)),
        ),
    );

    let timed = &times[WARM_UP as usize..];
    let median = |time: &dyn Fn(&[Duration; 5]) -> Duration| {
        let mut times: Vec<Duration> = timed.iter().map(time).collect();
        times.sort_unstable();
        millis(times[times.len() / 2])
    };
    row(
        &format!("CPU time of a frame, median of {}", timed.len()),
        median(&|stages| stages.iter().sum()),
    );
    for (index, stage) in STAGES.into_iter().enumerate() {
        row(&format!("  {stage}"), median(&|stages| stages[index]));
    }
}
