//! Runs an example without a window, and says how it went.

use std::{path::PathBuf, time::Duration};

use bevy::{
    log::{Level, LogPlugin},
    prelude::*,
};
use bevy_lineage::{groups::Markers, instancing::InstancingStats};
use wgpu::DeviceType;

use crate::{
    Args, Device, Offscreen, capture,
    timing::{STAGES, add_timers, spawn_time, timed_update},
    wait_for_gpu,
};

const SIZE: UVec2 = UVec2::new(1280, 720);
const FRAMES: u32 = 120;
/// A software adapter takes seconds for each frame.
const SOFTWARE_FRAMES: u32 = 3;
/// Frames before the timed ones, in which assets and pipelines get ready.
const WARM_UP: u32 = 3;

pub(crate) fn run(name: &str, args: &Args, setup: impl FnOnce(&mut App, &Args)) -> AppExit {
    let adapter = Device::find_adapter().filter(|_| !args.noop);
    let software = adapter
        .as_ref()
        .is_some_and(|adapter| adapter.device_type == DeviceType::Cpu);
    match &adapter {
        Some(adapter) if software => println!(
            "Rendering on {}, which is slow. --noop times the CPU alone.",
            adapter.name
        ),
        Some(adapter) => println!("Rendering on {}.", adapter.name),
        None if args.noop => println!("Using wgpu's noop device, which draws nothing."),
        None => println!(
            "There is no graphics adapter. Using wgpu's noop device, so there is no picture."
        ),
    }
    let offscreen = Offscreen {
        device: if adapter.is_some() {
            Device::adapter()
        } else {
            Device::Noop
        },
        size: SIZE,
        lineage: !args.stock,
    };
    let mut app = offscreen.build(|app| {
        app.add_plugins(LogPlugin {
            level: Level::WARN,
            ..default()
        });
        add_timers(app);
        setup(app, args);
    });

    let empty = resident_bytes();
    let frames = args
        .frames
        .unwrap_or(if software { SOFTWARE_FRAMES } else { FRAMES });
    let mut times = Vec::new();
    for _ in 0..frames.saturating_add(WARM_UP) {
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
    print_scene(
        &app,
        resident_bytes().saturating_sub(empty),
        adapter.is_none() || software,
    );
    print_times(&app, &times);

    if adapter.is_none() {
        return AppExit::Success;
    }
    let path = args
        .screenshot
        .clone()
        .unwrap_or_else(|| PathBuf::from(format!("{name}.png")));
    match capture(&app).save(&path) {
        Ok(()) => {
            println!("\nSaved {}", path.display());
            AppExit::Success
        }
        Err(error) => {
            eprintln!("Could not save {}: {error}", path.display());
            AppExit::error()
        }
    }
}

fn resident_bytes() -> usize {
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
        row("groups by mesh and material", stats.groups);
        row("indirect draws", stats.draws);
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
