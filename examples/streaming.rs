//! The camera crosses an endless world, whose regions and textures are streamed in and out. A click fells
//! trees, Space hovers, and B flies back. The next run goes on in the same world, which is stored in the
//! temporary folder. The graph shows the time of each frame, up to 50 ms, and in red those that miss 60 FPS by far.
//!
//! The scene is in `examples/scenes/src/endless.rs`. `--help` lists the flags.

use std::time::Instant;

use bevy::prelude::*;
use scenes::{Build, endless::EndlessPlugin};

const BARS: usize = 120;
const FULL_BAR_MS: f32 = 50.0;
const SLOW_MS: f32 = 20.0;

#[derive(Component)]
struct Graph;

fn main() -> AppExit {
    harness::run("streaming", |app, args| {
        app.add_plugins(EndlessPlugin {
            build: Build::from_flags(args.stock, args.no_cpu_culling),
            scale: args.scale,
            folder: std::env::temp_dir().join(format!("bevy_lineage_streaming_{}", args.scale)),
        })
        .add_systems(PostStartup, spawn_graph)
        .add_systems(Update, update_graph);
    })
}

fn spawn_graph(mut commands: Commands, camera: Single<Entity, With<Camera3d>>) {
    let frame = Node {
        position_type: PositionType::Absolute,
        right: px(10),
        bottom: px(10),
        height: px(100),
        align_items: AlignItems::End,
        ..default()
    };
    let bars = (0..BARS).map(|_| Node {
        width: px(3),
        ..default()
    });
    commands.spawn((
        harness::caption("a click fells trees; Space hovers; B flies back"),
        UiTargetCamera(*camera),
    ));
    commands.spawn((
        Graph,
        frame,
        UiTargetCamera(*camera),
        BackgroundColor(Color::BLACK.with_alpha(0.7)),
        Children::spawn(SpawnIter(bars)),
    ));
}

/// The bars are overwritten in turn, from left to right.
fn update_graph(
    graph: Single<&Children, With<Graph>>,
    mut bars: Query<(&mut Node, &mut BackgroundColor)>,
    mut last: Local<Option<Instant>>,
    mut frame: Local<usize>,
) {
    let millis = last
        .replace(Instant::now())
        .map_or(0.0, |last| last.elapsed().as_secs_f32() * 1e3);
    if let Ok((mut bar, mut color)) = bars.get_mut(graph[*frame % BARS]) {
        bar.height = percent((millis / FULL_BAR_MS).min(1.0) * 100.0);
        color.0 = if millis > SLOW_MS {
            Color::srgb(1.0, 0.3, 0.2)
        } else {
            Color::srgb(0.4, 0.9, 0.5)
        };
    }
    *frame += 1;
}
