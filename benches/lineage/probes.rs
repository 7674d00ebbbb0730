//! Memory and growth. Each figure needs a process of its own, for its heap or its cores.

use std::{process::Command, time::Duration};

use bevy::{prelude::*, render::RenderApp, transform::systems::StaticTransformOptimizations};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use harness::resident_bytes;
use scenes::{Build, city::CityPlugin, rain::RainPlugin, traffic::TrafficPlugin};

use crate::{
    comparison::{headless, time},
    frames::settled,
    propagation::driving,
};

/// Holds a probe's name its size, and whether it gets only one core.
const VARIABLE: &str = "LINEAGE_PROBE";
const INSTANCES: usize = 200_000;

fn median(run: impl FnMut() -> Duration) -> Duration {
    let mut times: Vec<Duration> = std::iter::repeat_with(run).take(31).collect();
    times.sort_unstable();
    times[times.len() / 2]
}

fn megabytes_since(before: usize) -> String {
    format!("{} MB", resident_bytes().saturating_sub(before) / 1_000_000)
}

/// The render world goes, and with it the noop device's buffers.
fn without_gpu(scene: impl Plugin) -> App {
    let mut app = settled(Build::Prefabs, scene);
    app.remove_sub_app(RenderApp);
    app
}

fn probe(name: &str, amount: f32, one_core: bool) -> String {
    if one_core {
        let cores = core_affinity::get_core_ids().unwrap_or_default();
        assert!(
            cores
                .first()
                .is_some_and(|&core| core_affinity::set_for_current(core)),
            "the process cannot be pinned"
        );
    }
    harness::compute_on_all_cores();
    let (build, scale) = (Build::Prefabs, amount);
    // What an empty app takes has been touched before the measuring starts.
    if matches!(name, "Traffic" | "City") {
        drop(without_gpu(|_: &mut App| {}));
    }
    let before = resident_bytes();
    match name {
        "Traffic" => {
            (
                without_gpu(TrafficPlugin { build, scale }),
                megabytes_since(before),
            )
                .1
        }
        "City" => {
            (
                without_gpu(CityPlugin { build, scale }),
                megabytes_since(before),
            )
                .1
        }
        "bare" => {
            let mut app = headless(true);
            let before = resident_bytes();
            TrafficPlugin { build, scale }.spawn(app.world_mut());
            app.update();
            megabytes_since(before)
        }
        #[cfg(feature = "bench_flecs")]
        "Flecs" => {
            let (blueprint, _app) = crate::flecs::Blueprint::of_traffic();
            let before = resident_bytes();
            (blueprint.build(), megabytes_since(before)).1
        }
        "propagation" => {
            let mut traffic = driving(build, StaticTransformOptimizations::Enabled, Some(1), scale);
            let taken = median(|| traffic.run());
            traffic.check();
            format!("{taken:.2?}")
        }
        "frame" => {
            let mut app = settled(build, TrafficPlugin { build, scale });
            format!("{:.2?}", median(|| time(|| app.update())))
        }
        "rain" => {
            let mut app = settled(build, RainPlugin { build, scale });
            let [early, late] = [1000, 9000].map(|frames| {
                (0..frames).for_each(|_| app.update());
                resident_bytes() as f64 / 1e6
            });
            format!("{early:.1} MB, {late:.1} MB")
        }
        "prefabs" => crowd_of(amount as usize),
        _ => unreachable!("{name} is no probe"),
    }
}

/// The frame time of moving instances of so many prefabs, each with a material of its own.
fn crowd_of(prefabs: usize) -> String {
    let mut app = settled(Build::Prefabs, |_: &mut App| {});
    app.add_systems(Update, |mut all: Query<&mut Transform, With<IsA>>| {
        all.par_iter_mut()
            .for_each(|mut place| place.translation.y += 0.01);
    });
    let world = app.world_mut();
    world.spawn(Camera3d::default());
    let (mesh, before) = (Mesh3d(world.add_asset(Cuboid::default())), resident_bytes());
    let spawn = time(|| {
        for _ in 0..prefabs {
            let material = MeshMaterial3d::<StandardMaterial>(world.add_asset(Color::WHITE));
            let prefab = world
                .spawn((Prefab, Instanced, mesh.clone(), material))
                .id();
            world.spawn_instances(prefab, (0..INSTANCES / prefabs).map(|_| ()));
        }
    });
    let frame = median(|| time(|| app.update()));
    let stats = app.world().resource::<InstancingStats>();
    assert_eq!((stats.instances, stats.groups), (INSTANCES, prefabs));
    format!(
        "{spawn:.0?} to spawn, {frame:.2?} a frame, {}",
        megabytes_since(before)
    )
}

/// Does the work of a probe's process. Returns `false` in any other.
pub fn answer() -> bool {
    let Ok(request) = std::env::var(VARIABLE) else {
        return false;
    };
    let words: Vec<&str> = request.split(' ').collect();
    println!(
        "{}",
        probe(
            words[0],
            words[1].parse().unwrap(),
            words[2].parse().unwrap()
        )
    );
    true
}

/// Prints a table of the figures whose title has the filter in it.
pub fn print() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if !arguments.iter().any(|word| word == "--bench")
        || arguments.iter().any(|word| word == "--list")
    {
        return;
    }
    let filter = arguments.iter().find(|word| !word.starts_with('-'));
    let mut rows = vec![
        (
            "memory of Traffic, without GPU buffers".to_owned(),
            "Traffic",
            1.0,
            false,
        ),
        (
            "memory of City, without GPU buffers".to_owned(),
            "City",
            1.0,
            false,
        ),
    ];
    rows.push((
        "memory of the process after 1,000 and 10,000 frames of rain".to_owned(),
        "rain",
        1.0,
        false,
    ));
    if cfg!(feature = "bench_flecs") {
        rows.push((
            "memory of Traffic without meshes in Flecs".to_owned(),
            "Flecs",
            1.0,
            false,
        ));
    }
    for scale in [0.1, 1.0, 10.0] {
        rows.push((
            format!("growth: memory of {scale}× Traffic without meshes"),
            "bare",
            scale,
            false,
        ));
        for (cores, one_core) in [("one core", true), ("all cores", false)] {
            rows.push((
                format!("growth: propagate {scale}× Traffic on {cores}"),
                "propagation",
                scale,
                one_core,
            ));
            if scale <= 1.0 {
                rows.push((
                    format!("growth: frame of {scale}× Traffic on {cores}"),
                    "frame",
                    scale,
                    one_core,
                ));
            }
        }
    }
    for count in [10.0, 100.0, 1000.0, 10_000.0] {
        rows.push((
            format!("growth: 200,000 moving instances of {count} prefabs"),
            "prefabs",
            count,
            false,
        ));
    }

    rows.retain(|row| filter.is_none_or(|filter| row.0.contains(filter)));
    if !rows.is_empty() {
        println!("\n| Probe | Figure |\n|---|---|");
    }
    for (title, name, amount, one_core) in rows {
        let mut process = Command::new(std::env::current_exe().unwrap());
        let output = process
            .env(VARIABLE, format!("{name} {amount} {one_core}"))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{title}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        println!(
            "| {title} | {} |",
            String::from_utf8_lossy(&output.stdout).trim()
        );
    }
}
