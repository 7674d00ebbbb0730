//! A user's first program, which draws a row of cars without a window. `.ci/release` builds it
//! outside the checkout.

use bevy::{
    app::ScheduleRunnerPlugin,
    camera::RenderTarget,
    core_pipeline::tonemapping::Tonemapping,
    prelude::*,
    render::{
        RenderPlugin,
        render_resource::TextureFormat,
        view::screenshot::{Screenshot, ScreenshotCaptured},
    },
    window::ExitCondition,
};
use bevy_lineage::{instancing::InstancingStats, prelude::*};

const CARS: usize = 10;
const WIDTH: u32 = 400;
const HEIGHT: u32 = 100;

fn main() -> AppExit {
    let plugins = DefaultPlugins
        .set(WindowPlugin {
            primary_window: None,
            exit_condition: ExitCondition::DontExit,
            ..default()
        })
        .set(RenderPlugin {
            synchronous_pipeline_compilation: true,
            ..default()
        });
    App::new()
        .add_plugins((plugins, ScheduleRunnerPlugin::default(), LineagePlugins))
        .add_systems(Startup, spawn)
        .add_systems(Update, take_picture)
        .add_observer(count_cars)
        .run()
}

fn spawn(world: &mut World) {
    // The cars are counted by their colour, which a highlight would turn white.
    let paint = MeshMaterial3d::<StandardMaterial>(world.add_asset(StandardMaterial {
        unlit: true,
        ..Color::srgb(1.0, 0.0, 0.0).into()
    }));
    let body = (Mesh3d(world.add_asset(Cuboid::default())), paint);
    let place = (Transform::default(), Visibility::default());
    let car = world.spawn((Prefab, Folded, place, children![body])).id();
    let places = (0..CARS).map(|n| Transform::from_xyz(n as f32 * 3.0 - 13.5, 0.0, -15.0));
    world.spawn_instances(car, places);

    let image = Image::new_target_texture(WIDTH, HEIGHT, TextureFormat::Rgba8UnormSrgb, None);
    let target = RenderTarget::from(world.add_asset::<Image>(image));
    world.spawn((Camera3d::default(), Tonemapping::None, target));
}

fn take_picture(target: Single<&RenderTarget>, mut frame: Local<u32>, mut commands: Commands) {
    *frame += 1;
    assert!(*frame < 1000, "no picture has come");
    if *frame == 20 {
        commands.spawn(Screenshot(target.clone()));
    }
}

fn count_cars(
    picture: On<ScreenshotCaptured>,
    stats: Res<InstancingStats>,
    mut commands: Commands,
) {
    let is_red = |x| {
        let color = picture.get_color_at(x, HEIGHT / 2).unwrap().to_srgba();
        color.red > 2.0 * color.green
    };
    let cars = (1..WIDTH).filter(|&x| is_red(x) && !is_red(x - 1)).count();
    assert_eq!((cars, stats.instances, stats.fallbacks), (CARS, CARS, 0));
    println!("{cars} cars are drawn by instancing.");
    commands.write_message(AppExit::Success);
}
