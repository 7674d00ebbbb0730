//! What an open world costs: its saves, a flight through ten million instances, and its size on the
//! disk. `cargo bench --bench regions` runs it, in a temporary folder.

use std::{
    f32::consts::TAU,
    fs,
    path::Path,
    time::{Duration, Instant},
};

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use fastrand::Rng;

const PER_REGION: usize = 1000;
/// The stored world has so many regions each way.
const SIDE: i32 = 100;
const RADIUS: f32 = 256.0;
/// In each frame. That is 120 m/s at 60 frames a second.
const STRIDE: f32 = 2.0;

/// A frame of the flight takes at least so long, which is eight times as fast as a game would run it.
const PACE: Duration = Duration::from_millis(2);

#[derive(Resource)]
struct Tree(Entity);

fn game(folder: &Path) -> App {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, TransformPlugin, LineagePlugins))
        .add_observer(|it: On<StreamFailed>| panic!("{}", it.error))
        .add_observer(|it: On<RegionFailed>| panic!("{}", it.error))
        .finish();
    let part = |name| (Name::new(name), Transform::default());
    let tree = (
        Prefab,
        Folded,
        Persistent,
        part("Tree"),
        children![part("trunk"), part("crown")],
    );
    let tree = app.world_mut().spawn(tree).id();
    app.insert_resource(Tree(tree));
    let stream = app.world_mut().commands().open_regions(folder).id();
    finish(&mut app, stream);
    app
}

fn frame(app: &mut App) -> Duration {
    let start = Instant::now();
    app.update();
    start.elapsed()
}

/// The time of each frame until a stream has ended, with the command that has started it.
fn finish(app: &mut App, stream: Entity) -> Vec<Duration> {
    let start = Instant::now();
    app.world_mut().flush();
    app.update();
    let mut times = vec![start.elapsed()];
    while app.world().get_entity(stream).is_ok() {
        std::thread::sleep(Duration::from_millis(10));
        times.push(frame(app));
    }
    times
}

fn save(app: &mut App) -> Vec<Duration> {
    let stream = app.world_mut().commands().save_regions().id();
    finish(app, stream)
}

fn plant(app: &mut App, cells: impl Iterator<Item = IVec2>, rng: &mut Rng) -> Vec<Entity> {
    let (world, mut places) = (app.world_mut(), Vec::new());
    for area in cells.map(|it| RegionSettings::default().area_of(it).inflate(-0.01)) {
        places.extend((0..PER_REGION).map(|_| {
            let spot = area.min + area.size() * Vec2::new(rng.f32(), rng.f32());
            Transform::from_xyz(spot.x, rng.f32() * 50.0, spot.y)
                .with_rotation(Quat::from_rotation_y(rng.f32() * TAU))
        }));
    }
    world.spawn_instances(world.resource::<Tree>().0, places)
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}

fn print_size(folder: &Path, count: usize) {
    let files = fs::read_dir(folder).unwrap();
    let bytes: u64 = files.map(|it| it.unwrap().metadata().unwrap().len()).sum();
    println!(
        "on the disk, for each of {count} instances: {} bytes",
        bytes / count as u64
    );
}

fn saves(folder: &Path) {
    let (mut app, mut rng) = (game(folder), Rng::with_seed(1));
    let trees = plant(
        &mut app,
        (0..500).map(|it| IVec2::new(it % 25, it / 25)),
        &mut rng,
    );
    let idle = median(Vec::from_iter((0..20).map(|_| frame(&mut app))));
    let longest = save(&mut app).into_iter().max().unwrap();
    println!(
        "saving {} new instances: the longest frame {longest:.1?}, an idle one {idle:.1?}",
        trees.len()
    );
    let again = (0..9).map(|_| {
        for _ in 0..100 {
            let tree = trees[rng.usize(..trees.len())];
            app.world_mut().get_mut::<Transform>(tree).unwrap().scale *= 1.1;
        }
        app.update();
        app.update();
        let stream = app.world_mut().commands().save_regions().id();
        let start = Instant::now();
        app.world_mut().flush();
        let command = start.elapsed();
        finish(&mut app, stream);
        (command, start.elapsed())
    });
    let (commands, wholes): (Vec<_>, Vec<_>) = again.unzip();
    println!(
        "saving again after 100 have changed: {:.1?} on the main thread, on the disk after {:.1?}",
        median(commands),
        median(wholes)
    );
    drop(app);
    print_size(folder, trees.len());
}

/// The first save of what does not suit the copying of values.
fn worst_saves(folder: &Path) {
    let scenes: [(&str, fn(&mut World, Entity, Transform) -> Entity); 4] = [
        ("spawned in no order", |world, tree, place| {
            world.spawn((IsA(tree), place)).id()
        }),
        ("each with a name", |world, tree, place| {
            world.spawn((IsA(tree), place, Name::new("oak"))).id()
        }),
        ("each unfolded into 3 entities", |world, tree, place| {
            world.spawn((IsA(tree), place, Unfolded)).id()
        }),
        ("by `save_instances`", |world, tree, place| {
            world.spawn((IsA(tree), place)).id()
        }),
    ];
    for (index, (name, spawn)) in scenes.into_iter().enumerate() {
        let (mut app, mut rng) = (game(&folder.join(index.to_string())), Rng::with_seed(3));
        let (tree, mut along) = (app.world().resource::<Tree>().0, || rng.f32() * 1400.0);
        let trees = (0..500_000).map(|_| {
            spawn(
                app.world_mut(),
                tree,
                Transform::from_xyz(along(), 0.0, along()),
            )
        });
        let trees = Vec::from_iter(trees);
        let idle = median(Vec::from_iter((0..20).map(|_| frame(&mut app))));
        let mut commands = app.world_mut().commands();
        let stream = match index {
            3 => commands.save_instances(trees, folder.join("all.ron")).id(),
            _ => commands.save_regions().id(),
        };
        let longest = finish(&mut app, stream).into_iter().max().unwrap();
        println!(
            "saving 500000 new instances, {name}: the longest frame {longest:.1?}, an idle one {idle:.1?}"
        );
    }
}

fn flight(folder: &Path) {
    let mut rng = Rng::with_seed(2);
    for rows in (0..SIDE).step_by(5) {
        let mut app = game(folder);
        plant(
            &mut app,
            (0..SIDE * 5).map(|it| IVec2::new(it % SIDE, rows + it / SIDE)),
            &mut rng,
        );
        save(&mut app);
    }
    print_size(folder, (SIDE * SIDE) as usize * PER_REGION);

    let mut app = game(folder);
    let player = app.world_mut().spawn(RegionLoader { radius: RADIUS }).id();
    let middle = SIDE as f32 * RegionSettings::default().size / 2.0;
    let (reach, mut times, mut memory) = (middle - RADIUS, Vec::with_capacity(200_000), Vec::new());
    let (mut all, mut fewest) = (app.world_mut().query::<&Persistent>(), usize::MAX);
    for count in 1..=200_000 {
        let way = count as f32 * STRIDE / reach;
        let place = Transform::from_xyz(
            middle + reach * (way * 0.8).sin(),
            0.0,
            middle + reach * (way * 0.57).sin(),
        );
        app.world_mut().entity_mut(player).insert(place);
        let time = frame(&mut app);
        std::thread::sleep(PACE.saturating_sub(time));
        // The first frames fill the view, as a loading screen would.
        if count > 1000 {
            times.push(time);
            fewest = fewest.min(all.iter(app.world()).len());
        }
        if [4000, 200_000].contains(&count) {
            memory.push(memory_stats::memory_stats().unwrap().physical_mem as f32);
        }
    }
    times.sort_unstable();
    let [median, most, longest] = [500, 999, 1000].map(|it| times[(times.len() - 1) * it / 1000]);
    println!(
        "flying, with at least {fewest} loaded: the median frame {median:.1?}, 99.9% within {most:.1?}, the longest {longest:.1?}"
    );
    println!(
        "memory after 200,000 frames, against 4,000: {:.2}×",
        memory[1] / memory[0]
    );
    assert!(fewest > 20 * PER_REGION, "loading has fallen behind");
}

fn main() {
    let filter = std::env::args()
        .skip(1)
        .find(|it| !it.starts_with('-'))
        .unwrap_or_default();
    for (name, run) in [
        ("saves", saves as fn(&Path)),
        ("worst", worst_saves),
        ("flight", flight),
    ] {
        if name.contains(&filter) {
            run(tempfile::tempdir().unwrap().path());
        }
    }
}
