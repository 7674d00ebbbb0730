//! Prints what Traffic asks of the GPU from four viewpoints, as instances and as stock entities,
//! and the triangles that `AutoLod` saves in a forest.
//!
//! `--scale` sets the size of the city, and `--frames` the number that are timed. Memory and time
//! are what the city adds to the same view of nothing.

use std::time::Duration;

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use harness::{Args, Device, GpuWork, Offscreen, wait_for_gpu};
use scenes::{
    Build,
    forest::ForestPlugin,
    traffic::{TrafficPlugin, Viewpoint},
};

/// Frames in which pipelines get ready, and the buffers of the first upload go.
const SETTLING: usize = 5;
/// A software adapter takes minutes for the full meshes of more trees.
const FOREST_SCALE: f32 = 0.02;
const TIMED: u32 = 5;

fn main() {
    let args = Args::from_env();
    harness::compute_on_all_cores();
    let adapter = Device::find_adapter().filter(|_| !args.noop);
    let is_software =
        (adapter.as_ref()).is_some_and(|adapter| adapter.device_type == wgpu::DeviceType::Cpu);
    let device = match adapter {
        Some(adapter) => {
            println!("Rendering on {}, {}.", adapter.name, adapter.driver_info);
            Device::adapter()
        }
        None => {
            println!("Using wgpu's noop device, which can count only draw calls.");
            Device::Noop
        }
    };
    let timed = args.frames.unwrap_or(TIMED) as usize;
    println!(
        "\n| Viewpoint | Build | Triangles: camera | Cascades | Lamps | Draw calls | Device MB | GPU ms |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for viewpoint in Viewpoint::ALL {
        let measure =
            |build, scale| measure((&device, is_software), viewpoint, build, scale, timed);
        let empty = measure(Build::Stock, None).expect("an empty scene can be drawn");
        for (name, build) in [
            ("bevy_lineage", Build::Prefabs),
            ("bevy_lineage, folded", Build::Folded),
            ("bevy_lineage, cars folded too", Build::Animated),
            ("Bevy", Build::Stock),
            ("Bevy, `NoCpuCulling`", Build::StockGpuCulled),
        ] {
            let figures = measure(build, Some(args.scale))
                .map_or("too large for the device".to_owned(), |work| {
                    row(work, empty)
                });
            println!("| {viewpoint:?} | {name} | {figures} |");
        }
    }
    if !args.noop {
        print_forest(&device, args.scale);
    }
}

/// Levels of detail go by pixels, so this is drawn at full size on any adapter.
fn print_forest(device: &Device, scale: f32) {
    println!("\n| Forest | Triangles: camera | Cascades | Draw calls |\n|---|---|---|---|");
    let offscreen = Offscreen {
        device: device.clone(),
        size: UVec2::new(1280, 720),
        lineage: true,
    };
    let (build, scale) = (Build::Folded, scale * FOREST_SCALE);
    let mut app = offscreen.build(|app| _ = app.add_plugins(ForestPlugin { build, scale }));
    GpuWork::install(&mut app);
    harness::finish_preparing(&mut app);
    for (name, pixels) in [("`AutoLod`, one pixel", 1.0), ("Full meshes", 0.0)] {
        app.insert_resource(InstancingSettings::default().with_lod_error(pixels));
        if let Some(GpuWork {
            triangles: Some(all),
            draws,
            ..
        }) = GpuWork::measure(&mut app, 0)
        {
            println!("| {name} | {} | {} | {draws} |", all.cameras, all.cascades);
        }
    }
}

/// Without a scale, there is no city.
fn measure(
    (device, is_software): (&Device, bool),
    viewpoint: Viewpoint,
    build: Build,
    scale: Option<f32>,
    timed: usize,
) -> Option<GpuWork> {
    let offscreen = Offscreen {
        device: device.clone(),
        // A software adapter would spend nearly all of its time on pixels, unlike a real one.
        size: UVec2::new(1280, 720) / if is_software { 4 } else { 1 },
        lineage: build.has_prefabs(),
    };
    let mut app = offscreen.build(|app| {
        let city = TrafficPlugin {
            build,
            scale: scale.unwrap_or(0.0),
        };
        app.add_plugins((city, viewpoint));
        if is_software {
            app.add_observer(|event: On<Add, Camera>, mut commands: Commands| {
                commands.entity(event.entity).insert(Msaa::Off);
            });
        }
        if scale.is_none() {
            app.add_systems(
                PostStartup,
                |all: Query<Entity, With<ChildOf>>, mut commands: Commands| {
                    all.iter()
                        .for_each(|entity| commands.entity(entity).try_despawn());
                },
            );
        }
    });
    GpuWork::install(&mut app);
    for _ in 0..SETTLING {
        app.update();
        wait_for_gpu(&app);
        if app.should_exit().is_some() {
            return None;
        }
    }
    GpuWork::measure(&mut app, timed)
}

fn row(work: GpuWork, empty: GpuWork) -> String {
    let triangles = work
        .triangles
        .map(|all| [all.cameras, all.cascades, all.lamps]);
    let bytes = (work.bytes.zip(empty.bytes)).map(|(all, empty)| all.saturating_sub(empty));
    let time = (work.time.zip(empty.time)).map(|(all, empty)| all.saturating_sub(empty));
    let millis = |time: Duration| format!("{:.1}", time.as_secs_f64() * 1e3);
    let mut cells = [0, 1, 2]
        .map(|kind| Some(triangles?[kind].to_string()))
        .to_vec();
    cells.extend([
        Some(work.draws.to_string()),
        bytes.map(|bytes| (bytes / 1_000_000).to_string()),
        time.map(millis),
    ]);
    let cells: Vec<String> = cells.into_iter().map(Option::unwrap_or_default).collect();
    cells.join(" | ")
}
