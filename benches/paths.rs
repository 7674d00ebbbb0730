//! Runs one core path on one thread, for `benches/compare` to count its instructions.
//!
//! That script builds this file against older commits too, so it uses only what 0.1.1 has.

use std::{env, process, time::Instant};

use bevy::{
    prelude::*,
    tasks::{ComputeTaskPool, TaskPoolBuilder},
};
use bevy_lineage::prelude::*;
use harness::{Device, Offscreen};
use scenes::{
    Build,
    city::CityPlugin,
    traffic::{Car, TrafficPlugin},
};

/// What is counted. Making it does the set-up.
type Work = Box<dyn FnOnce(&mut App)>;

const STEP: Transform = Transform::from_xyz(1.0, 0.0, 0.0);
const PARTS: [&str; 5] = ["chassis", "fore 1", "fore 2", "aft 1", "aft 2"];
const CARS: usize = 10_000;

fn headless() -> App {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, TransformPlugin, LineagePlugins));
    app.finish();
    harness::run_systems_on_one_thread(&mut app);
    frames(&mut app, 1);
    app
}

fn rendering(scene: impl Plugin) -> App {
    let offscreen = Offscreen {
        device: Device::Noop,
        size: UVec2::new(1280, 720),
        lineage: true,
    };
    let mut app = offscreen.build(|app| _ = app.add_plugins(scene));
    harness::run_systems_on_one_thread(&mut app);
    harness::finish_preparing(&mut app);
    frames(&mut app, 20);
    app
}

fn frames(app: &mut App, count: usize) {
    (0..count).for_each(|_| app.update());
}

fn one_frame(app: App) -> (App, Work) {
    (app, Box::new(App::update))
}

/// Returns what spawns so many cars under one parent.
fn car_factory(app: &mut App) -> impl Fn(&mut World, usize) -> Vec<Entity> + use<> {
    let world = app.world_mut();
    let parent = world.spawn((Transform::default(), GroupedChildren)).id();
    let parts = PARTS.map(|name| (Name::new(name), STEP));
    let parts = Children::spawn(SpawnIter(parts.into_iter()));
    let prefab = world.spawn((Prefab, Transform::default(), parts)).id();
    move |world, count| world.spawn_instances(prefab, (0..count).map(|_| (STEP, ChildOf(parent))))
}

fn spawn_cars() -> (App, Work) {
    let mut app = headless();
    let spawn = car_factory(&mut app);
    let work = move |app: &mut App| {
        spawn(app.world_mut(), CARS);
        app.update();
    };
    (app, Box::new(work))
}

fn despawn(mut app: App, mut roots: Vec<Entity>, count: usize) -> (App, Work) {
    frames(&mut app, 2);
    fastrand::Rng::with_seed(1).shuffle(&mut roots);
    let work = move |app: &mut App| {
        (roots[..count].iter()).for_each(|&root| _ = app.world_mut().despawn(root));
        app.update();
    };
    (app, Box::new(work))
}

/// Plain entities. Returns those of each level.
fn trees(world: &mut World, branching: &[usize]) -> Vec<Vec<Entity>> {
    fn grow(world: &mut World, parent: Entity, branching: &[usize], levels: &mut [Vec<Entity>]) {
        levels[0].push(parent);
        for _ in 0..branching.first().copied().unwrap_or(0) {
            let child = world.spawn((STEP, ChildOf(parent))).id();
            grow(world, child, &branching[1..], &mut levels[1..]);
        }
    }
    let mut levels = vec![Vec::new(); branching.len()];
    for _ in 0..branching[0] {
        let root = world.spawn(STEP).id();
        grow(world, root, &branching[1..], &mut levels);
    }
    levels
}

const RIGS: &[usize] = &[1000, 1, 1, 4, 1, 1, 3, 1, 1, 1];

fn moving_rigs(settling: usize, counted: usize) -> (App, Work) {
    let mut app = headless();
    trees(app.world_mut(), RIGS);
    app.add_systems(Update, |mut all: Query<&mut Transform>| {
        all.iter_mut().for_each(|mut it| it.translation.y += 1.0);
    });
    harness::run_systems_on_one_thread(&mut app);
    frames(&mut app, settling);
    (app, Box::new(move |app| frames(app, counted)))
}

fn reparent() -> (App, Work) {
    let mut app = headless();
    let levels = trees(app.world_mut(), &[500, 9, 10]);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut work = move |app: &mut App| {
        for index in 0..500 {
            let [leaf, parent] = [2, index % 2].map(|it| levels[it][rng.usize(..levels[it].len())]);
            app.world_mut().entity_mut(leaf).insert(ChildOf(parent));
        }
        app.update();
    };
    (0..10).for_each(|_| work(&mut app));
    (app, Box::new(work))
}

fn traffic(build: Build) -> TrafficPlugin {
    TrafficPlugin { build, scale: 0.25 }
}

/// One car in `one_in` has driven on.
fn propagate(one_in: Option<usize>) -> (App, Work) {
    let mut app = headless();
    traffic(Build::Prefabs).spawn(app.world_mut());
    let mut cars = app.world_mut().query::<(&mut Car, &mut Transform)>();
    let mut drive = |app: &mut App| {
        let moving = (cars.iter_mut(app.world_mut()).enumerate())
            .filter(|(index, _)| one_in.is_some_and(|step| index % step == 0));
        moving.for_each(|(_, (mut car, mut place))| *place = car.advance(0.02));
    };
    for _ in 0..10 {
        app.update();
        drive(&mut app);
    }
    one_frame(app)
}

/// Still 2D meshes of 300 prefabs.
fn flat_meshes() -> (App, Work) {
    let mut app = rendering(|_: &mut App| {});
    let world = app.world_mut();
    world.spawn(Camera2d);
    for _ in 0..300 {
        let mesh = Mesh2d(world.add_asset(Rectangle::default()));
        let look = (
            mesh,
            MeshMaterial2d::<ColorMaterial>(world.add_asset(Color::WHITE)),
        );
        let prefab = world.spawn((Prefab, Instanced, look)).id();
        world.spawn_instances(prefab, [STEP; 50]);
    }
    frames(&mut app, 10);
    one_frame(app)
}

fn set_up(path: &str) -> (App, Work) {
    match path {
        "spawn_cars" => spawn_cars(),
        "despawn_cars" => {
            let mut app = headless();
            let roots = car_factory(&mut app)(app.world_mut(), CARS);
            despawn(app, roots, 1000)
        }
        "spawn_plain" => {
            let work = |app: &mut App| {
                trees(app.world_mut(), RIGS);
                app.update();
            };
            (headless(), Box::new(work))
        }
        "despawn_plain" => {
            let mut app = headless();
            let roots = trees(app.world_mut(), RIGS).swap_remove(0);
            despawn(app, roots, RIGS[0])
        }
        "reparent_plain" => reparent(),
        "settle_plain" => moving_rigs(1, 30),
        "propagate_plain" => moving_rigs(40, 1),
        "propagate_all" => propagate(Some(1)),
        "propagate_few" => propagate(Some(100)),
        "propagate_none" => propagate(None),
        "frame_idle" => one_frame(rendering(|app: &mut App| {
            app.world_mut().spawn(Camera3d::default());
        })),
        "frame_traffic" => one_frame(rendering(traffic(Build::Prefabs))),
        "frame_city" => one_frame(rendering(CityPlugin {
            build: Build::Prefabs,
            scale: 0.25,
        })),
        "frame_animated" => one_frame(rendering(traffic(Build::Animated))),
        "frame_flat" => flat_meshes(),
        _ => panic!("there is no path `{path}`"),
    }
}

/// Callgrind counts what happens within this function.
#[inline(never)]
fn counted(work: Work, app: &mut App) {
    work(app);
    std::hint::black_box(app);
}

fn main() {
    let path = env::args().nth(1).expect("name a path");
    // Without threads of its own, the pool's tasks run on the thread that waits for them.
    ComputeTaskPool::get_or_init(|| TaskPoolBuilder::new().num_threads(0).build());
    let (mut app, work) = set_up(&path);
    // Simulating the caches is slow, so Callgrind starts on that only now.
    if env::var_os("LINEAGE_CALLGRIND").is_some() {
        let mut vgdb = process::Command::new("vgdb");
        vgdb.args([&format!("--pid={}", process::id()), "instrumentation", "on"]);
        let mut vgdb = vgdb.spawn().expect("vgdb comes with Valgrind");
        // Valgrind listens only while the program runs.
        while vgdb.try_wait().unwrap().is_none() {}
    }
    let start = Instant::now();
    counted(work, &mut app);
    println!("{:.2?}", start.elapsed());
    assert!(app.should_exit().is_none(), "the renderer failed");
    process::exit(0);
}
