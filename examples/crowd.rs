//! Thousands of your own model, with its clips: `--model FILE` takes a glTF. It first prints the audit,
//! and how much sooner than Bevy the plugins have a frame of that crowd ready. Without a file, it
//! shows a generated one.
//!
//! The scene is in `examples/scenes/src/crowd.rs`. `--help` lists the flags.

use std::time::{Duration, Instant};

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use harness::{Args, Device, Offscreen};
use scenes::{Build, crowd::CrowdPlugin, model::Model};

fn main() -> AppExit {
    let (mut args, folder) = (
        Args::from_env(),
        tempfile::tempdir().expect("there is a temporary folder"),
    );
    let file = args.model.get_or_insert_with(|| {
        let file = folder.path().join("totem.glb");
        std::fs::write(&file, Model::totem(9).glb()).expect("the temporary folder can be written");
        file
    });
    let name = file.file_name().unwrap_or_default().into();
    let crowd = CrowdPlugin {
        build: Build::Folded,
        file: name,
        count: ((2000.0 * args.scale) as usize).max(1),
    };
    harness::compute_on_all_cores();
    if let Err(error) = compare(&args, &crowd) {
        // Bevy adds a backtrace to some errors.
        eprintln!("{}", error.lines().next().unwrap_or_default());
        return AppExit::error();
    }
    harness::run_with("crowd", args, |app, args| {
        app.add_plugins(CrowdPlugin {
            build: Build::from_flags(args.stock, args.no_cpu_culling),
            ..crowd.clone()
        });
    })
}

fn compare(args: &Args, crowd: &CrowdPlugin) -> Result<(), String> {
    let [ours, stock, culled] = [Build::Folded, Build::Stock, Build::StockGpuCulled].map(|build| {
        move || {
            let offscreen = Offscreen {
                device: Device::Noop,
                size: UVec2::new(1280, 720),
                lineage: build.has_prefabs(),
            };
            let mut app = offscreen.build_on(args.new_app(), |app| {
                _ = app.add_plugins(CrowdPlugin {
                    build,
                    ..crowd.clone()
                })
            });
            app.update();
            if let Some(failure) = app.world_mut().remove_resource::<scenes::crowd::Failure>() {
                return Err(failure.0);
            }
            (0..5).for_each(|_| app.update());
            if build.has_prefabs() {
                harness::finish_preparing(&mut app);
                println!("The audit:\n{}\n", app.world().audit());
            }
            Ok((
                median_frame(&mut app),
                app.world().entities().count_spawned(),
            ))
        }
    });
    let (ours, bevys) = (ours()?, stock()?.min(culled()?));
    println!(
        "A frame of {} on the CPU, without pipelined rendering:",
        crowd.count
    );
    println!("  bevy_lineage  {:>9.2?}  {:>8} entities", ours.0, ours.1);
    println!("  Bevy          {:>9.2?}  {:>8} entities", bevys.0, bevys.1);
    println!("  {:.1}× as fast\n", bevys.0.div_duration_f64(ours.0));
    if cfg!(debug_assertions) {
        println!("That is of a debug build. Add `--release` for what a game would get.\n");
    }
    Ok(())
}

fn median_frame(app: &mut App) -> Duration {
    let mut times = [(); 9].map(|()| {
        let start = Instant::now();
        app.update();
        start.elapsed()
    });
    times.sort_unstable();
    times[times.len() / 2]
}
