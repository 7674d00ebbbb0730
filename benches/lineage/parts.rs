//! Knights that each have their own gear, against Bevy with an entity for only what each one wears.

use std::time::Duration;

use bevy::{app::AnimationSystems, camera::visibility::NoCpuCulling, prelude::*};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use harness::resident_bytes;
use scenes::{
    Build,
    parade::{ParadePlugin, Walker},
};

use crate::{
    comparison::{Comparisons, Contestant, time},
    frames::{changing, still},
    probes::median,
    setup::{settled, settled_in_step},
};

/// Each piece of gear, with its bone. The bits of a knight's number tell which he goes without.
const GEAR: [(&str, &str); 12] = [
    ("helmet", "head"),
    ("visor", "head"),
    ("gorget", "neck"),
    ("badge", "chest"),
    ("quiver", "chest"),
    ("belt", "hips"),
    ("pouch", "hips"),
    ("shield", "left forearm"),
    ("left pauldron", "left shoulder"),
    ("right pauldron", "right shoulder"),
    ("left greave", "left shin"),
    ("right greave", "right shin"),
];
const TOOLS: usize = 4;
const COLORS: usize = 8;
const MANY: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
enum Kit {
    /// They all wear everything.
    Uniform,
    /// Gear, a tool, one of a few colours for the sword, and a head that turns.
    Own,
    /// The same, but the head does not turn.
    Gear,
    /// As `Own`, with a colour that no other has.
    OwnColor,
    /// A child that follows a hand.
    Socket,
    /// The same as a part of the prefab, below the hand.
    StayingPart,
}

#[derive(Component, Clone)]
struct Torch;

/// A stock knight's.
#[derive(Component)]
struct Head;

#[derive(Resource)]
struct Tools([Entity; TOOLS]);

/// Without the plugins, names have no index.
fn named(world: &World, root: Entity, name: &str) -> Option<Entity> {
    if world
        .get::<Name>(root)
        .is_some_and(|it| it.as_str() == name)
    {
        return Some(root);
    }
    world
        .get::<Children>(root)?
        .iter()
        .find_map(|it| named(world, it, name))
}

fn bone(world: &World, root: Entity, name: &str) -> ChildOf {
    ChildOf(named(world, root, name).expect("a knight has this bone"))
}

fn color_of(number: usize) -> Color {
    Color::hsl((number / TOOLS % COLORS * 45) as f32, 0.8, 0.5)
}

/// The parade's knights are followed by `recruits`, each of whom is dressed before the next comes.
fn dress(world: &mut World, build: Build, kit: Kit, recruits: usize) {
    let knights = Vec::from_iter(world.query_filtered::<Entity, With<Walker>>().iter(world));
    let paint = MeshMaterial3d(world.add_asset::<StandardMaterial>(Color::WHITE));
    let mut look = |size: usize| {
        (
            Mesh3d(world.add_asset(Cuboid::from_length(0.1 + size as f32 / 100.0))),
            paint.clone(),
        )
    };
    let (gear, tools): ([_; GEAR.len()], [_; TOOLS]) =
        (core::array::from_fn(&mut look), core::array::from_fn(look));
    let is_worn = |number: usize, piece: usize| kit == Kit::Uniform || number >> piece & 1 == 0;
    let has_gear = !matches!(kit, Kit::Socket | Kit::StayingPart);
    if !build.has_prefabs() {
        let paints: [_; COLORS] = core::array::from_fn(|it| {
            MeshMaterial3d(world.add_asset::<StandardMaterial>(color_of(it * TOOLS)))
        });
        for (number, knight) in knights.into_iter().enumerate() {
            let hand = bone(world, knight, "left hand");
            if !has_gear {
                world.spawn((Torch, Transform::default(), hand));
                continue;
            }
            let mut meshes = vec![
                world
                    .spawn((tools[(number >> GEAR.len()) % TOOLS].clone(), hand))
                    .id(),
            ];
            for piece in (0..GEAR.len()).filter(|&it| is_worn(number, it)) {
                meshes.push(
                    world
                        .spawn((gear[piece].clone(), bone(world, knight, GEAR[piece].1)))
                        .id(),
                );
            }
            for mesh in meshes
                .into_iter()
                .filter(|_| build == Build::StockGpuCulled)
            {
                world.entity_mut(mesh).insert(NoCpuCulling);
            }
            let [sword, head] = ["sword", "head"].map(|it| bone(world, knight, it).0);
            world
                .entity_mut(sword)
                .insert(paints[number % COLORS].clone());
            world.entity_mut(head).insert(Head);
        }
        return;
    }
    let prefab = world.get::<IsA>(knights[0]).expect("it is an instance").0;
    for ((name, on), look) in GEAR.into_iter().zip(gear).filter(|_| has_gear) {
        world.spawn((Name::new(name), look, bone(world, prefab, on)));
    }
    let tools = tools.map(|look| world.spawn((Prefab, Instanced, look)).id());
    world.insert_resource(Tools(tools));
    if kit == Kit::StayingPart {
        world.spawn((
            Torch,
            Transform::default(),
            bone(world, prefab, "left hand"),
        ));
        world.refresh_instances(prefab);
    }
    let paths = GEAR.map(|it| format!("**/{}", it.0));
    let player = world
        .get::<ClipPlayer>(knights[0])
        .expect("he walks")
        .clone();
    for number in 0..knights.len() + recruits {
        let place = Transform::from_xyz((number % 300) as f32, 0.0, (number / 300) as f32);
        let mut knight = match knights.get(number) {
            Some(&knight) => world.entity_mut(knight),
            None => world.spawn((IsA(prefab), player.clone(), Walker, place)),
        };
        let color = match kit {
            Kit::Uniform | Kit::StayingPart => continue,
            Kit::Socket => {
                knight.with_child((Torch, Socket::new("**/left hand")));
                continue;
            }
            Kit::Own | Kit::Gear => color_of(number >> GEAR.len()),
            Kit::OwnColor => Color::linear_rgb(number as f32 / MANY as f32, 0.5, 0.5),
        };
        for piece in (0..GEAR.len()).filter(|&it| !is_worn(number, it)) {
            knight.insert_at(&paths[piece], Visibility::Hidden);
        }
        (knight.insert_at("**/sword", Tint(color)))
            .attach_at("**/left hand", tools[(number >> GEAR.len()) % TOOLS]);
        if kit != Kit::Gear {
            knight.insert(PartOffsets::default());
        }
    }
}

fn gaze(time: &Time, knight: Entity) -> Quat {
    Quat::from_rotation_y((time.elapsed_secs() + knight.index_u32() as f32).sin())
}

fn turn_heads(mut knights: Query<(Entity, &mut PartOffsets), With<Walker>>, time: Res<Time>) {
    knights.par_iter_mut().for_each(|(knight, mut offsets)| {
        offsets.set("**/head", Transform::from_rotation(gaze(&time, knight)));
    });
}

fn turn_stock_heads(mut heads: Query<(Entity, &mut Transform), With<Head>>, time: Res<Time>) {
    (heads.par_iter_mut()).for_each(|(head, mut place)| place.rotation = gaze(&time, head));
}

fn scene(build: Build, [knights, recruits]: [usize; 2], kit: Kit) -> impl Plugin {
    move |app: &mut App| {
        app.add_plugins(ParadePlugin { build, knights })
            .add_systems(PostStartup, move |world: &mut World| {
                dress(world, build, kit, recruits)
            });
        if build.has_prefabs() {
            app.add_systems(Update, turn_heads);
        } else {
            app.add_systems(
                PostUpdate,
                turn_stock_heads
                    .after(AnimationSystems)
                    .before(TransformSystems::Propagate),
            );
        }
    }
}

fn frames(
    build: Build,
    knights: usize,
    kit: Kit,
    change: fn(&mut World, u32),
) -> Box<dyn Contestant> {
    let mut app = settled(build, scene(build, [knights, 0], kit));
    if build.has_prefabs() {
        harness::finish_preparing(&mut app);
    }
    changing(app, knights * if kit == Kit::Own { 7 } else { 2 }, change)
}

/// The worst for outfits: every knight draws his sword or puts it away.
fn toggle_swords(world: &mut World, frame: u32) {
    let visibility = [Visibility::Hidden, Visibility::Inherited][frame as usize % 2];
    if world.contains_resource::<Tools>() {
        for knight in Vec::from_iter(world.query_filtered::<Entity, With<Walker>>().iter(world)) {
            world.entity_mut(knight).insert_at("**/sword", visibility);
        }
    } else {
        let mut all = world.query_filtered::<(&Name, &mut Visibility), With<Mesh3d>>();
        all.iter_mut(world)
            .filter(|it| it.0.as_str() == "sword")
            .for_each(|mut it| *it.1 = visibility);
    }
}

pub fn all(comparisons: &mut Comparisons) {
    for (title, kit, change) in [
        (
            "with their own gear, a tool and a turning head",
            Kit::Own,
            still as fn(&mut World, u32),
        ),
        (
            "that all change their gear in each frame",
            Kit::Own,
            toggle_swords,
        ),
        ("with a socket each", Kit::Socket, still),
        (
            "with a part that stays under a hand",
            Kit::StayingPart,
            still,
        ),
    ] {
        comparisons.compare_slow(
            &format!("parts: frame of 5,000 knights {title}"),
            &[
                ("folded", &|| frames(Build::Animated, 5000, kit, change)),
                ("Bevy", &|| frames(Build::Stock, 5000, kit, change)),
                ("Bevy, NoCpuCulling", &|| {
                    frames(Build::StockGpuCulled, 5000, kit, change)
                }),
            ],
        );
    }
}

/// They are out of view, since what a view needs goes by the meshes that it sees.
fn many(kit: Kit) -> App {
    let leave = |mut camera: Single<&mut Transform, With<Camera>>| camera.translation.y = -1e5;
    let mut app = settled_in_step(Build::Animated, move |app: &mut App| {
        app.add_plugins(scene(Build::Animated, [1, MANY - 1], kit))
            .add_systems(PostStartup, leave);
    });
    harness::finish_preparing(&mut app);
    (0..40).for_each(|_| app.update());
    app
}

fn memory(kit: Kit) -> String {
    let before = resident_bytes();
    let app = many(kit);
    let stats = app.world().resource::<InstancingStats>();
    format!(
        "{} bytes each, and {} on the GPU",
        (resident_bytes() - before) / MANY,
        stats.gpu_bytes / MANY as u64
    )
}

/// The call, and what the next frame takes longer, for each of 1,000 knights.
fn change_gear() -> String {
    const CHANGED: u32 = 1000;
    let (mut app, mut random) = (many(Kit::Own), fastrand::Rng::with_seed(1));
    let world = app.world_mut();
    let (knights, tools) = (
        Vec::from_iter(world.query_filtered::<Entity, With<Walker>>().iter(world)),
        world.resource::<Tools>().0,
    );
    // They stand still, so that the rest of a frame is short and steady.
    knights
        .iter()
        .for_each(|&it| _ = world.entity_mut(it).remove::<Walker>());
    let mut later = Vec::new();
    let call = median(|| {
        let idle = time(|| app.update());
        let call = time(|| {
            for _ in 0..CHANGED {
                let mut knight = app.world_mut().entity_mut(knights[random.usize(..MANY)]);
                knight.attach_at("**/left hand", tools[random.usize(..TOOLS)]);
            }
        });
        later.push(time(|| app.update()).saturating_sub(idle));
        call
    });
    let later: Duration = median(|| later.pop().unwrap_or_default());
    format!(
        "{:.2?} for the call, and {:.2?} in the next frame",
        call / CHANGED,
        later / CHANGED
    )
}

pub const PROBES: [(&str, fn() -> String); 5] = [
    (
        "parts: memory of 100,000 knights with their own gear alone",
        || memory(Kit::Gear),
    ),
    (
        "parts: memory of 100,000 knights that are all alike",
        || memory(Kit::Uniform),
    ),
    (
        "parts: memory of 100,000 knights, no two dressed alike",
        || memory(Kit::Own),
    ),
    ("parts: the same, each with a colour of its own", || {
        memory(Kit::OwnColor)
    }),
    (
        "parts: give one of 100,000 knights another tool",
        change_gear,
    ),
];
