//! Prints what Traffic and a battle ask of the GPU, as instances and as stock entities, and the
//! triangles that `AutoLod` saves in a forest and in Metropolis.
//!
//! `--scale` sets the size of the scenes, and `--frames` the number that are timed. Memory and time
//! are what a scene adds to the same view of nothing.

use std::time::Duration;

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use harness::{Args, Device, GpuWork, Offscreen, wait_for_gpu};
use scenes::{
    Build,
    battle::BattlePlugin,
    forest::ForestPlugin,
    metropolis::MetropolisPlugin,
    traffic::{TrafficPlugin, Viewpoint},
};

/// Frames in which pipelines get ready, and the buffers of the first upload go.
const SETTLING: usize = 5;
/// A software adapter takes minutes for the full meshes of more trees.
const FOREST_SCALE: f32 = 0.02;
const TIMED: u32 = 5;
const FULL_SIZE: UVec2 = UVec2::new(1280, 720);
const COLUMNS: &str = "Triangles: camera | Cascades | Lamps | Draw calls | Device MB | GPU ms";

/// Where the scenes are drawn, and for how many timed frames.
struct Meter {
    device: Device,
    is_software: bool,
    timed: usize,
}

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
    let meter = Meter {
        device,
        is_software,
        timed: args.frames.unwrap_or(TIMED) as usize,
    };
    print_traffic(&meter, args.scale);
    if !args.noop {
        print_battle(&meter, args.scale);
        print_forest(&meter.device, args.scale);
        print_metropolis(&meter, args.scale);
    }
}

fn print_traffic(meter: &Meter, scale: f32) {
    println!("\n| Traffic | Build | {COLUMNS} |\n|---|---|---|---|---|---|---|---|");
    // A software adapter would spend nearly all of its time on pixels, unlike a real one.
    let size = FULL_SIZE / if meter.is_software { 4 } else { 1 };
    for viewpoint in Viewpoint::ALL {
        let empty = meter.measure_empty(size, |app| {
            let (build, scale) = (Build::Stock, 0.0);
            app.add_plugins((TrafficPlugin { build, scale }, viewpoint))
                .add_systems(PostStartup, despawn_city);
        });
        for (name, build) in [
            ("bevy_lineage", Build::Prefabs),
            ("bevy_lineage, folded", Build::Folded),
            ("bevy_lineage, cars folded too", Build::Animated),
            ("Bevy", Build::Stock),
            ("Bevy, `NoCpuCulling`", Build::StockGpuCulled),
        ] {
            let work = meter.measure(size, build, |app| {
                app.add_plugins((TrafficPlugin { build, scale }, viewpoint));
            });
            println!("| {viewpoint:?} | {name} | {} |", row(work, empty));
        }
    }
}

fn despawn_city(all: Query<Entity, With<ChildOf>>, mut commands: Commands) {
    for entity in all {
        commands.entity(entity).try_despawn();
    }
}

/// The battle of the benchmarks. Its knights have levels of detail, so it is drawn at full size.
fn print_battle(meter: &Meter, scale: f32) {
    println!("\n| Battle | {COLUMNS} |\n|---|---|---|---|---|---|---|");
    let battle = |build, scale: f32| BattlePlugin {
        build,
        units: (5000.0 * scale) as usize,
        scenery: (200_000.0 * scale) as usize,
    };
    let empty = meter.measure_empty(FULL_SIZE, |app| {
        app.add_plugins(battle(Build::Stock, 0.0));
    });
    for (name, build) in [
        ("bevy_lineage", Build::Animated),
        ("Bevy", Build::Stock),
        ("Bevy, `NoCpuCulling`", Build::StockGpuCulled),
    ] {
        let work = meter.measure(FULL_SIZE, build, |app| {
            app.add_plugins(battle(build, scale));
        });
        println!("| {name} | {} |", row(work, empty));
    }
}

/// Levels of detail go by pixels, so this is drawn at full size on any adapter.
fn print_forest(device: &Device, scale: f32) {
    println!("\n| Forest | Triangles: camera | Cascades | Draw calls |\n|---|---|---|---|");
    let offscreen = Offscreen {
        device: device.clone(),
        size: FULL_SIZE,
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

fn print_metropolis(meter: &Meter, scale: f32) {
    println!("\n| Metropolis | {COLUMNS} |\n|---|---|---|---|---|---|---|");
    let (build, size) = (Build::Folded, FULL_SIZE);
    let empty = meter.measure_empty(size, |app| {
        app.add_plugins(TrafficPlugin {
            build: Build::Stock,
            scale: 0.0,
        })
        .add_systems(PostStartup, despawn_city);
    });
    for scale in [scale, scale * 10.0] {
        let work = meter.measure(size, build, |app| {
            app.add_plugins(MetropolisPlugin { build, scale });
        });
        println!("| `--scale {scale}` | {} |", row(work, empty));
    }
}

impl Meter {
    fn measure_empty(&self, size: UVec2, add_scene: impl FnOnce(&mut App)) -> GpuWork {
        let work = self.measure(size, Build::Stock, add_scene);
        work.expect("an empty scene can be drawn")
    }

    /// `None` if the renderer fails.
    fn measure(
        &self,
        size: UVec2,
        build: Build,
        add_scene: impl FnOnce(&mut App),
    ) -> Option<GpuWork> {
        let offscreen = Offscreen {
            device: self.device.clone(),
            size,
            lineage: build.has_prefabs(),
        };
        let mut app = offscreen.build(|app| {
            add_scene(app);
            if self.is_software {
                app.add_observer(|event: On<Add, Camera>, mut commands: Commands| {
                    commands.entity(event.entity).insert(Msaa::Off);
                });
            }
        });
        GpuWork::install(&mut app);
        if build.has_prefabs() {
            harness::finish_preparing(&mut app);
        }
        for _ in 0..SETTLING {
            app.update();
            wait_for_gpu(&app);
            if app.should_exit().is_some() {
                return None;
            }
        }
        GpuWork::measure(&mut app, self.timed)
    }
}

fn row(work: Option<GpuWork>, empty: GpuWork) -> String {
    let Some(work) = work else {
        return "too large for the device".to_owned();
    };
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
