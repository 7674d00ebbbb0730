//! Animated crowds, against Bevy's `AnimationPlayer` and skinning on plain entities.

use std::time::Duration;

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use scenes::{
    Build,
    battle::BattlePlugin,
    knight::Knight,
    parade::{MaskedGraph, ParadePlugin},
    town::{TownPlugin, TownReady},
    traffic::TrafficPlugin,
};

use crate::{
    comparison::{Comparisons, Contestant},
    frames::{changing, still},
    setup::settled,
};

fn frames(
    build: Build,
    scene: impl Plugin,
    meshes: usize,
    change: fn(&mut World, u32),
) -> Box<dyn Contestant> {
    let mut app = settled(build, scene);
    if build.has_prefabs() {
        harness::finish_preparing(&mut app);
    }
    changing(app, meshes, change)
}

fn parade(build: Build, knights: usize, change: fn(&mut World, u32)) -> Box<dyn Contestant> {
    frames(build, ParadePlugin { build, knights }, knights * 2, change)
}

/// It keeps the town's folder for as long as the app runs.
#[derive(Resource)]
struct Folder(#[expect(dead_code, reason = "it is there to be dropped")] tempfile::TempDir);

fn town(build: Build) -> Box<dyn Contestant> {
    let folder = tempfile::tempdir().unwrap();
    let mut app = settled(
        build,
        TownPlugin {
            build,
            scale: 1.0,
            folder: folder.path().to_owned(),
        },
    );
    app.insert_resource(Folder(folder));
    if build.has_prefabs() {
        while !app.world().contains_resource::<TownReady>() {
            app.update();
        }
        harness::finish_preparing(&mut app);
    }
    changing(app, 30_000, still)
}

fn masked(build: Build, knights: usize, change: fn(&mut World, u32)) -> Box<dyn Contestant> {
    let scene = move |app: &mut App| {
        app.insert_resource(MaskedGraph)
            .add_plugins(ParadePlugin { build, knights });
    };
    frames(build, scene, knights * 2, change)
}

/// The worst for graphs: each player has other weights in each frame, and in every other one clip less.
fn reweigh(world: &mut World, frame: u32) {
    for mut player in world.query::<&mut AnimationPlayer>().iter_mut(world) {
        for (node, active) in player.playing_animations_mut() {
            let is_off = node.index() == 3 && frame.is_multiple_of(2);
            active.set_weight(if is_off {
                0.0
            } else {
                0.5 + (frame % 7) as f32 * 0.1
            });
        }
    }
}

/// The worst for players, which cost nothing only while they play on.
fn restart(world: &mut World, frame: u32) {
    let clip = Knight::clips()[frame as usize % 2].clone();
    for mut player in world.query::<&mut ClipPlayer>().iter_mut(world) {
        player.play(clip.clone(), Duration::from_millis(100));
    }
    for mut player in world.query::<&mut AnimationPlayer>().iter_mut(world) {
        player.rewind_all();
    }
}

pub fn all(comparisons: &mut Comparisons) {
    let scenes: [(&str, &dyn Fn(Build) -> Box<dyn Contestant>); 7] = [
        ("5,000 walking knights", &|build| parade(build, 5000, still)),
        ("5,000 knights that all start a clip", &|build| {
            parade(build, 5000, restart)
        }),
        ("5,000 knights with a masked graph", &|build| {
            masked(build, 5000, still)
        }),
        ("5,000 knights whose graphs all change", &|build| {
            masked(build, 5000, reweigh)
        }),
        ("a battle of 5,000 in 200,000 pieces of scenery", &|build| {
            let battle = BattlePlugin {
                build,
                units: 5000,
                scenery: 200_000,
            };
            frames(build, battle, 215_000, still)
        }),
        ("the town", &town),
        ("Traffic with its wheels turned by a clip", &|build| {
            frames(build, TrafficPlugin { build, scale: 1.0 }, 700_000, still)
        }),
    ];
    for (title, scene) in scenes {
        comparisons.compare_slow(
            &format!("animation: frame of {title}"),
            &[
                ("folded", &|| scene(Build::Animated)),
                ("Bevy", &|| scene(Build::Stock)),
                ("Bevy, NoCpuCulling", &|| scene(Build::StockGpuCulled)),
            ],
        );
    }
    comparisons.compare(
        "animation: frame of 100,000 knights with a masked graph",
        &[
            ("folded", &|| masked(Build::Animated, 100_000, still)),
            ("Bevy with 2,000", &|| masked(Build::Stock, 2000, still)),
            ("Bevy with 2,000, NoCpuCulling", &|| {
                masked(Build::StockGpuCulled, 2000, still)
            }),
        ],
    );
    comparisons.compare(
        "animation: frame of 100,000 walking knights",
        &[
            ("folded", &|| parade(Build::Animated, 100_000, still)),
            ("Bevy with 1,000", &|| parade(Build::Stock, 1000, still)),
            ("Bevy with 1,000, NoCpuCulling", &|| {
                parade(Build::StockGpuCulled, 1000, still)
            }),
        ],
    );
}
