//! Runs an example in a window, with a fly camera and an overlay.

use std::{path::PathBuf, time::Duration};

use bevy::{
    camera_controller::free_camera::{FreeCamera, FreeCameraPlugin},
    diagnostic::{DiagnosticsStore, FrameCount, FrameTimeDiagnosticsPlugin},
    ecs::entity::Entities,
    prelude::*,
    render::view::screenshot::{Screenshot, ScreenshotCaptured, save_to_disk},
    time::common_conditions::on_real_timer,
};
use bevy_lineage::{LineagePlugins, instancing::InstancingStats};

use crate::Args;

/// With `--screenshot` and no `--frames`, the picture is of this frame.
const SCREENSHOT_FRAME: u32 = 120;

#[derive(Component)]
struct Overlay;

#[derive(Resource)]
struct Ending {
    frame: u32,
    screenshot: Option<PathBuf>,
}

pub(crate) fn has_display() -> bool {
    // The examples are built for X11 alone, which Wayland desktops provide too.
    !cfg!(target_os = "linux")
        || std::env::var_os("DISPLAY").is_some_and(|display| !display.is_empty())
}

pub(crate) fn run(name: &str, args: &Args, setup: impl FnOnce(&mut App, &Args)) -> AppExit {
    let mut app = args.new_app();
    let window = Window {
        title: format!(
            "{name} ({})",
            if args.stock {
                "stock Bevy"
            } else {
                "bevy_lineage"
            }
        ),
        ..default()
    };
    app.add_plugins((
        DefaultPlugins.set(WindowPlugin {
            primary_window: Some(window),
            ..default()
        }),
        FreeCameraPlugin,
        FrameTimeDiagnosticsPlugin::default(),
    ))
    .add_observer(let_camera_fly)
    .add_systems(Startup, spawn_overlay)
    .add_systems(
        Update,
        update_overlay.run_if(on_real_timer(Duration::from_millis(250))),
    );
    if !args.stock {
        app.add_plugins(LineagePlugins);
    }
    if let Some(frame) = args
        .frames
        .or(args.screenshot.as_ref().map(|_| SCREENSHOT_FRAME))
    {
        app.insert_resource(Ending {
            frame,
            screenshot: args.screenshot.clone(),
        })
        .add_systems(Update, end);
    }
    setup(&mut app, args);
    app.run()
}

fn let_camera_fly(event: On<Add, Camera3d>, mut commands: Commands) {
    commands.entity(event.entity).insert(FreeCamera {
        walk_speed: 30.0,
        run_speed: 200.0,
        ..default()
    });
}

fn spawn_overlay(mut commands: Commands) {
    commands.spawn((
        Overlay,
        Text::default(),
        TextFont::from_font_size(15.0),
        Node {
            margin: UiRect::all(px(10)),
            padding: UiRect::all(px(8)),
            ..default()
        },
        BackgroundColor(Color::BLACK.with_alpha(0.7)),
    ));
}

/// A text for the lower left corner of the window.
pub fn caption(text: &str) -> impl Bundle + use<> {
    (
        Text::new(text),
        TextFont::from_font_size(15.0),
        Node {
            position_type: PositionType::Absolute,
            left: px(10),
            bottom: px(10),
            padding: UiRect::all(px(8)),
            ..default()
        },
        BackgroundColor(Color::BLACK.with_alpha(0.7)),
    )
}

fn update_overlay(
    mut overlay: Single<&mut Text, With<Overlay>>,
    diagnostics: Res<DiagnosticsStore>,
    entities: &Entities,
    stats: Option<Res<InstancingStats>>,
    flying: Query<(), With<FreeCamera>>,
) {
    let frame_time = diagnostics
        .get(&FrameTimeDiagnosticsPlugin::FRAME_TIME)
        .and_then(|time| time.smoothed());
    let draws = stats.map_or_else(
        || "Bevy's own".to_owned(),
        |stats| format!("{} for {} groups", stats.draws, stats.groups),
    );
    let help = match flying.is_empty() {
        true => "",
        false => "\n\nWASD, Q and E fly; Shift is faster\nthe right mouse button looks around",
    };
    overlay.0 = format!(
        "frame     {:.1} ms\nentities  {}\ndraws     {draws}{help}",
        frame_time.unwrap_or_default(),
        entities.count_spawned(),
    );
}

fn end(ending: Res<Ending>, frames: Res<FrameCount>, mut commands: Commands) {
    if frames.0 + 1 != ending.frame {
        return;
    }
    let Some(path) = ending.screenshot.clone() else {
        commands.write_message(AppExit::Success);
        return;
    };
    commands
        .spawn(Screenshot::primary_window())
        .observe(save_to_disk(path))
        .observe(|_: On<ScreenshotCaptured>, mut commands: Commands| {
            commands.write_message(AppExit::Success);
        });
}
