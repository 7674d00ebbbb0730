//! Memory and growth. Each figure needs a process of its own, for its heap or its cores.

use std::{process::Command, time::Duration};

use bevy::{prelude::*, render::RenderApp, transform::systems::StaticTransformOptimizations};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use harness::resident_bytes;
use scenes::{
    Build, city::CityPlugin, metropolis::MetropolisPlugin, plantation::PlantationPlugin,
    rain::RainPlugin, traffic::TrafficPlugin,
};

use crate::{
    comparison::time,
    growth,
    propagation::driving,
    saves,
    setup::{headless, settled},
};

/// Holds the title of the probe that a process is for. It is empty if the process is to list them.
const VARIABLE: &str = "LINEAGE_PROBE";
const BUILD: Build = Build::Prefabs;
const INSTANCES: usize = 200_000;

struct Probe {
    title: String,
    one_core: bool,
    measure: Box<dyn Fn() -> String>,
}

impl Probe {
    fn new(title: impl Into<String>, measure: impl Fn() -> String + 'static) -> Self {
        Self {
            title: title.into(),
            one_core: false,
            measure: Box::new(measure),
        }
    }
}

pub fn median(run: impl FnMut() -> Duration) -> Duration {
    let mut times: Vec<Duration> = std::iter::repeat_with(run).take(31).collect();
    times.sort_unstable();
    times[times.len() / 2]
}

fn megabytes_since(before: usize) -> String {
    format!("{} MB", resident_bytes().saturating_sub(before) / 1_000_000)
}

/// The most that the process has held, where the system tells that.
fn peak_since(before: usize) -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?
            .strip_suffix("kB")?
            .trim()
            .parse::<usize>()
            .ok()
    });
    peak.map_or_else(String::new, |peak| {
        format!(
            "{} MB at most",
            (peak * 1024).saturating_sub(before) / 1_000_000
        )
    })
}

fn soak(mut round: impl FnMut(&mut App, &mut fastrand::Rng)) -> String {
    let (mut app, mut random, before) = (
        headless(true),
        fastrand::Rng::with_seed(1),
        resident_bytes(),
    );
    let sizes = [1, 99].map(|rounds| {
        (0..rounds).for_each(|_| round(&mut app, &mut random));
        megabytes_since(before)
    });
    sizes.join(", ")
}

fn soak_prefabs() -> String {
    soak(|app, random| {
        let (world, large) = (app.world_mut(), random.usize(..41));
        let mut prefabs: Vec<Entity> = (0..41)
            .map(|_| world.spawn((Prefab, Transform::default())).id())
            .collect();
        for (index, &prefab) in prefabs.iter().enumerate() {
            world.spawn_instances(prefab, vec![(); if index == large { 100_000 } else { 50 }]);
        }
        app.update();
        random.shuffle(&mut prefabs);
        prefabs
            .into_iter()
            .for_each(|prefab| app.world_mut().despawn_with_instances(prefab));
        app.update();
    })
}

/// 25 chunks of 3,000 instances replace each other. Each is of `mixed` out of 20 prefabs.
fn soak_chunks(mixed: usize) -> String {
    #[derive(Component, Clone, Copy)]
    struct Trait<const N: usize>(#[expect(dead_code, reason = "it only takes room")] [u64; 4]);

    fn add<const N: usize>(prefab: &mut EntityWorldMut, kind: usize) {
        if kind >> N & 1 == 1 {
            prefab.insert(Trait::<N>([0; 4]));
        }
    }
    let (mut kinds, mut chunks) = (Vec::new(), [Entity::PLACEHOLDER; 25]);
    soak(|app, random| {
        for kind in kinds.len()..20 {
            let mut prefab = app.world_mut().spawn((Prefab, Transform::default()));
            for add in [add::<0>, add::<1>, add::<2>, add::<3>, add::<4>] {
                add(&mut prefab, kind);
            }
            kinds.push(prefab.id());
        }
        for chunk in &mut chunks {
            let world = app.world_mut();
            world.despawn_tree(*chunk);
            *chunk = world.spawn((GroupedChildren, Transform::default())).id();
            random.shuffle(&mut kinds);
            for &kind in &kinds[..mixed] {
                world.spawn_instances(kind, vec![ChildOf(*chunk); 3000 / mixed]);
            }
            app.update();
        }
    })
}

fn traffic(scale: f32) -> TrafficPlugin {
    TrafficPlugin {
        build: BUILD,
        scale,
    }
}

/// The render world goes, and with it the noop device's buffers.
fn without_gpu(scene: impl Plugin) -> App {
    let mut app = crate::setup::settled_in_step(BUILD, scene);
    app.remove_sub_app(RenderApp);
    app
}

fn memory_of(scene: impl Plugin) -> String {
    // What an empty app takes has been touched before the measuring starts.
    drop(without_gpu(|_: &mut App| {}));
    let before = resident_bytes();
    let _app = without_gpu(scene);
    megabytes_since(before)
}

/// The noop device's buffers are in the process, but count only where they have been written.
fn memory_with_gpu(scene: impl Plugin) -> String {
    drop(settled(BUILD, |_: &mut App| {}));
    let before = resident_bytes();
    let buffers = |app: &App| app.world().resource::<InstancingStats>().gpu_bytes / 1_000_000;
    let mut app = settled(BUILD, scene);
    // Full meshes are drawn until their levels of detail are made, and buffers shrink only a while later.
    let at_first = buffers(&app);
    harness::finish_preparing(&mut app);
    (0..200).for_each(|_| app.update());
    format!(
        "{}, and GPU buffers of {} MB, at first {at_first} MB",
        megabytes_since(before),
        buffers(&app)
    )
}

fn memory_without_meshes(scale: f32) -> String {
    let mut app = headless(true);
    let before = resident_bytes();
    traffic(scale).spawn(app.world_mut());
    app.update();
    megabytes_since(before)
}

#[cfg(feature = "bench_flecs")]
fn memory_in_flecs() -> String {
    let (blueprint, _app) = crate::flecs::Blueprint::of_traffic();
    let before = resident_bytes();
    let _world = blueprint.build();
    megabytes_since(before)
}

fn memory_of_rain() -> String {
    let mut app = settled(
        BUILD,
        RainPlugin {
            build: BUILD,
            scale: 1.0,
        },
    );
    let [early, late] = [1000, 9000].map(|frames| {
        (0..frames).for_each(|_| app.update());
        resident_bytes() as f64 / 1e6
    });
    format!("{early:.1} MB, {late:.1} MB")
}

fn propagation(scale: f32) -> String {
    let mut traffic = driving(BUILD, StaticTransformOptimizations::Enabled, Some(1), scale);
    let taken = median(|| traffic.run());
    traffic.check();
    format!("{taken:.2?}")
}

fn frame(scale: f32) -> String {
    let mut app = settled(BUILD, traffic(scale));
    format!("{:.2?}", median(|| time(|| app.update())))
}

/// The frame time of moving instances of so many prefabs, each with a material of its own.
fn crowd_of(prefabs: usize) -> String {
    let mut app = settled(BUILD, |_: &mut App| {});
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

fn probes() -> Vec<Probe> {
    let mut probes = vec![
        Probe::new("memory of Traffic, without GPU buffers", || {
            memory_of(traffic(1.0))
        }),
        Probe::new("memory of City, without GPU buffers", || {
            memory_of(CityPlugin {
                build: BUILD,
                scale: 1.0,
            })
        }),
        Probe::new("memory of Traffic folded, without GPU buffers", || {
            let (build, scale) = (Build::Folded, 1.0);
            memory_of(TrafficPlugin { build, scale })
        }),
        Probe::new("memory of City folded, without GPU buffers", || {
            let (build, scale) = (Build::Folded, 1.0);
            memory_of(CityPlugin { build, scale })
        }),
        Probe::new("memory of a million folded instances of ten meshes", || {
            let (build, trees) = (Build::Folded, crate::folding::MILLION);
            memory_with_gpu(PlantationPlugin { build, trees })
        }),
        Probe::new("memory of Metropolis, folded", || {
            let (build, scale) = (Build::Folded, 1.0);
            memory_with_gpu(MetropolisPlugin { build, scale })
        }),
        Probe::new(
            "memory of the process after 1,000 and 10,000 frames of rain",
            memory_of_rain,
        ),
        #[cfg(feature = "bench_flecs")]
        Probe::new("memory of Traffic without meshes in Flecs", memory_in_flecs),
    ];
    #[cfg(feature = "bench_flecs")]
    for (title, pair) in crate::flecs::CASES {
        probes.push(Probe {
            one_core: true,
            ..Probe::new(format!("Flecs: {title}"), move || {
                crate::flecs::compare(pair)
            })
        });
    }
    for scale in [0.1, 1.0, 10.0] {
        let title = format!("growth: memory of {scale}× Traffic without meshes");
        probes.push(Probe::new(title, move || memory_without_meshes(scale)));
        for (cores, one_core) in [("one core", true), ("all cores", false)] {
            let title = format!("growth: propagate {scale}× Traffic on {cores}");
            probes.push(Probe {
                one_core,
                ..Probe::new(title, move || propagation(scale))
            });
            if scale <= 1.0 {
                let title = format!("growth: frame of {scale}× Traffic on {cores}");
                probes.push(Probe {
                    one_core,
                    ..Probe::new(title, move || frame(scale))
                });
            }
        }
    }
    for count in [10, 100, 1000, 10_000] {
        let title = format!("growth: 200,000 moving instances of {count} prefabs");
        probes.push(Probe::new(title, move || crowd_of(count)));
    }
    for &(title, size, case) in
        (growth::CASES.iter().chain(growth::files::CASES)).chain(saves::growth::CASES)
    {
        probes.push(Probe::new(format!("linear: {title}"), move || {
            let least = |size| {
                (0..3)
                    .map(|_| case(&mut growth::app(), size))
                    .min()
                    .unwrap()
            };
            let (small, large) = (least(size), least(10 * size));
            format!(
                "{size} in {small:.1?}, ten times as many in {large:.1?}: {:.0}×",
                large.div_duration_f64(small)
            )
        }));
    }
    probes.push(Probe::new(
        "linear: edit one number of 5,000 instances",
        growth::files::edit_one_number,
    ));
    let files = (growth::files::TOO_LARGE.iter())
        .map(|it| ("file", it, growth::files::refusal as fn(&str) -> Duration));
    let saves =
        (saves::growth::TOO_LARGE.iter()).map(|it| ("save", it, saves::growth::refusal as _));
    for (kind, &(title, text), refusal) in files.chain(saves) {
        probes.push(Probe::new(
            format!("linear: refuse a {kind} of {title}"),
            move || {
                let (text, before) = (text(), resident_bytes());
                format!("{:.2?}, {}", refusal(&text), peak_since(before))
            },
        ));
    }
    probes.extend(crate::parts::PROBES.map(|(title, measure)| Probe::new(title, measure)));
    let title = "soak: 41 prefabs, one with 100,000 instances, after 1 and 100 rounds";
    probes.push(Probe::new(title, soak_prefabs));
    for mixed in [1, 2, 4, 10, 20] {
        probes.push(Probe::new(
            format!("soak: 25 chunks, each of {mixed} of 20 prefabs, after 1 and 100 rounds"),
            move || soak_chunks(mixed),
        ));
    }
    probes.extend([
        Probe::new("saves: 200,000 instances of three parts", saves::ours),
        Probe::new("saves: the same trees, by Bevy", saves::bevys),
        Probe::new(
            "stream: the median and the longest frame of Traffic's arrival",
            crate::streaming::frames,
        ),
        Probe::new("saves: frames while those instances load", saves::frames),
    ]);
    probes
}

/// Does the work of a probe's process. Returns `false` in any other.
pub fn answer() -> bool {
    let Ok(title) = std::env::var(VARIABLE) else {
        return false;
    };
    if title.is_empty() {
        let mut criterion = criterion::Criterion::default().configure_from_args();
        for probe in probes() {
            criterion.bench_function(&probe.title, |_| unreachable!("it is only listed"));
        }
        return true;
    }
    let probe = probes()
        .into_iter()
        .find(|probe| probe.title == title)
        .unwrap();
    if probe.one_core {
        let cores = core_affinity::get_core_ids().unwrap_or_default();
        let is_pinned = cores
            .first()
            .is_some_and(|&core| core_affinity::set_for_current(core));
        assert!(is_pinned, "the process cannot be pinned");
    }
    crate::setup::choose_pools();
    println!("{}", (probe.measure)());
    true
}

/// The titles that pass criterion's filter. Criterion tells that only by printing a list, so another
/// process gets our arguments and prints it.
fn chosen_titles() -> Vec<String> {
    let mut process = Command::new(std::env::current_exe().unwrap());
    process.args(std::env::args().skip(1)).arg("--list");
    let output = process.env(VARIABLE, "").output().unwrap();
    let list = String::from_utf8_lossy(&output.stdout);
    let titles = list.lines().filter_map(|it| it.strip_suffix(": benchmark"));
    titles.map(str::to_owned).collect()
}

/// Prints a table of the figures that criterion's filter lets through.
pub fn print() {
    let has = |flag| std::env::args().any(|word| word == flag);
    if !has("--bench") || has("--list") {
        return;
    }
    let (mut probes, titles) = (probes(), chosen_titles());
    probes.retain(|probe| titles.contains(&probe.title));
    if !probes.is_empty() {
        println!("\n| Probe | Figure |\n|---|---|");
    }
    for Probe { title, .. } in probes {
        let mut process = Command::new(std::env::current_exe().unwrap());
        let output = process.env(VARIABLE, &title).output().unwrap();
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
