//! Whole frames of the 2D scenes, on wgpu's noop device.

use std::time::Duration;

use bevy::{
    prelude::*,
    render::RenderApp,
    sprite_render::{ExtractedSprites, RenderMesh2dInstances},
};
use bevy_lineage::instancing::InstancingStats;
use scenes::{Build, asteroids::AsteroidsPlugin, rain::RainPlugin, souls::SoulsPlugin};

use crate::{
    comparison::{Comparisons, Contestant, time},
    setup::settled,
};

struct Crowd {
    app: App,
    /// The fewest that the last frame must have drawn.
    size: usize,
}

fn crowd(build: Build, size: usize, scene: impl Plugin) -> Box<dyn Contestant> {
    Box::new(Crowd {
        app: settled(build, scene),
        size,
    })
}

impl Contestant for Crowd {
    fn run(&mut self) -> Duration {
        time(|| self.app.update())
    }

    fn check(&mut self) {
        assert!(self.app.should_exit().is_none(), "the renderer failed");
        harness::stop_pipelining(&mut self.app);
        let (world, render) = (self.app.world(), self.app.sub_app(RenderApp).world());
        // Sprites that the plugins have handed to Bevy have no entity there.
        let sprites = render.resource::<ExtractedSprites>().sprites.iter();
        let sprites = sprites.filter(|it| world.get_entity(it.main_entity).is_ok());
        let stats = world.get_resource::<InstancingStats>();
        let drawn = stats.map_or(0, |stats| stats.instances * stats.draws.min(1))
            + sprites.count()
            + render.resource::<RenderMesh2dInstances>().len();
        assert!(drawn >= self.size, "only {drawn} are drawn");
    }
}

/// `size` allows for those that are off the screen, or have crashed. `NoCpuCulling` is no contestant,
/// because Bevy draws no sprite or 2D mesh that has it.
pub fn compare<P: Plugin>(
    comparisons: &mut Comparisons,
    title: &str,
    size: usize,
    scene: impl Fn(Build) -> P,
) {
    let crowd = |build| crowd(build, size, scene(build));
    comparisons.compare_slow(
        &format!("2D: {title}"),
        &[
            ("bevy_lineage", &|| crowd(Build::Prefabs)),
            ("Bevy", &|| crowd(Build::Stock)),
        ],
    );
}

pub fn all(comparisons: &mut Comparisons) {
    compare(comparisons, "rain, 50,000 sprites", 48_000, |build| {
        RainPlugin { build, scale: 1.0 }
    });
    compare(comparisons, "rain, 500,000 sprites", 480_000, |build| {
        RainPlugin { build, scale: 10.0 }
    });
    compare(
        comparisons,
        "asteroids, 200,000 2D meshes",
        150_000,
        |build| AsteroidsPlugin { build, scale: 20.0 },
    );
    for (title, has_history) in [("", false), (", with every 16th entity id taken", true)] {
        let souls = |build, swarm| {
            crowd(build, 950_000, move |app: &mut App| {
                if has_history {
                    take_every_16th_id(app.world_mut());
                }
                let scale = 250.0;
                app.add_plugins(SoulsPlugin {
                    build,
                    swarm,
                    scale,
                });
            })
        };
        comparisons.compare_several(
            &format!("2D: 1,000,000 souls{title}"),
            2,
            &[
                ("as a swarm", &|| souls(Build::Prefabs, true)),
                ("as instances", &|| souls(Build::Prefabs, false)),
                ("Bevy", &|| souls(Build::Stock, false)),
            ],
        );
    }
}

/// Bevy's hash tables are slow with a million ids in a row, which a game with a past seldom has.
fn take_every_16th_id(world: &mut World) {
    let all: Vec<Entity> = (0..1_070_000).map(|_| world.spawn_empty().id()).collect();
    for &entity in all.chunks(16).rev().flat_map(|some| some[1..].iter().rev()) {
        world.despawn(entity);
    }
}
