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
    frames::settled,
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
        let render = self.app.sub_app(RenderApp).world();
        let drawn = match self.app.world().get_resource::<InstancingStats>() {
            Some(stats) => stats.instances * stats.draws.min(1),
            None => {
                render.resource::<ExtractedSprites>().sprites.len()
                    + render.resource::<RenderMesh2dInstances>().len()
            }
        };
        assert!(drawn >= self.size, "only {drawn} are drawn");
    }
}

/// `size` allows for those that are off the screen, or have crashed. `NoCpuCulling` is no contestant,
/// because Bevy draws no sprite or 2D mesh that has it.
fn compare<P: Plugin>(
    comparisons: &mut Comparisons,
    title: &str,
    size: usize,
    scene: impl Fn(Build) -> P,
) {
    let crowd = |build| crowd(build, size, scene(build));
    comparisons.compare_slow(
        &format!("whole CPU frame of {title}"),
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
    let souls = |build, swarm| {
        crowd(
            build,
            950_000,
            SoulsPlugin {
                build,
                swarm,
                scale: 250.0,
            },
        )
    };
    comparisons.compare_several(
        "whole CPU frame of 1,000,000 souls",
        2,
        &[
            ("as a swarm", &|| souls(Build::Prefabs, true)),
            ("as instances", &|| souls(Build::Prefabs, false)),
            ("Bevy", &|| souls(Build::Stock, false)),
        ],
    );
}
