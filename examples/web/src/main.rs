//! A valley of windmills, in a window or in a browser. Click to let the wind blow.
//!
//! It has a prefab from a file, clips, a swarm with levels of detail, tints, sprites and a streamed
//! image. The README says how to build it for the web. Given a path, it saves a picture there and ends.

use std::f32::consts::TAU;

use bevy::{
    animation::{AnimatedBy, AnimationTargetId, animated_field},
    asset::AssetMetaCheck,
    core_pipeline::tonemapping::Tonemapping,
    light::CascadeShadowConfigBuilder,
    prelude::*,
    render::{
        RenderPlugin,
        view::screenshot::{Screenshot, ScreenshotCaptured, save_to_disk},
    },
    window::WindowResolution,
};
use bevy_lineage::{instancing::InstancingStats, prelude::*};

const MILLS: usize = 12;
const BUSHES: usize = 600;

fn main() -> AppExit {
    let window = Window {
        resolution: WindowResolution::new(640, 400),
        ..default()
    };
    let plugins = DefaultPlugins
        .set(WindowPlugin {
            primary_window: Some(window),
            ..default()
        })
        .set(AssetPlugin {
            meta_check: AssetMetaCheck::Never,
            ..default()
        })
        .set(RenderPlugin {
            synchronous_pipeline_compilation: true,
            ..default()
        });
    App::new()
        .add_plugins((plugins, LineagePlugins))
        .insert_resource(ClearColor(Color::srgb(0.55, 0.75, 0.95)))
        .add_systems(
            Startup,
            (set_the_stage, plant_bushes, hang_flags, load_mill),
        )
        .add_systems(Update, (blow, report))
        .run()
}

fn set_the_stage(
    mut commands: Commands,
    mut images: ImageStreams,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
    mut time: ResMut<Time<Virtual>>,
) {
    time.pause();
    let eye = Transform::from_xyz(0.0, 8.0, 20.0).looking_at(Vec3::new(0.0, 1.0, 0.0), Vec3::Y);
    commands.spawn((Camera3d::default(), Tonemapping::None, eye));
    // WebGL2 has one cascade.
    let cascades = CascadeShadowConfigBuilder {
        num_cascades: 1,
        maximum_distance: 60.0,
        ..default()
    };
    let sun = DirectionalLight {
        illuminance: 4000.0,
        shadow_maps_enabled: true,
        ..default()
    };
    commands.spawn((
        sun,
        cascades.build(),
        Transform::from_xyz(2.0, 3.0, 2.0).looking_at(Vec3::ZERO, Vec3::Y),
    ));
    let fields = StandardMaterial {
        perceptual_roughness: 1.0,
        ..images.load("fields.png").0.into()
    };
    let ground = meshes.add(Plane3d::new(Vec3::Y, Vec2::splat(30.0)));
    commands.spawn((Mesh3d(ground), MeshMaterial3d(materials.add(fields))));
}

fn plant_bushes(
    mut commands: Commands,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
) {
    let look = (
        Mesh3d(meshes.add(Sphere::new(0.35))),
        MeshMaterial3d(materials.add(Color::WHITE)),
    );
    let mut swarm = Swarm::<()>::new(
        commands
            .spawn((Prefab, Instanced, AutoLod::default(), look))
            .id(),
    );
    for index in 0..BUSHES {
        let (turn, far) = (index as f32 * 2.4, 11.0 + (index as f32).sqrt() * 0.7);
        swarm.push(
            Transform::from_xyz(turn.cos() * far, 0.2, turn.sin() * far),
            (),
        );
        swarm.insert(
            index,
            Tint(Color::hsl(40.0 + (index % 7) as f32 * 15.0, 0.6, 0.35)),
        );
    }
    commands.spawn(swarm);
}

fn hang_flags(mut commands: Commands) {
    let overlay = Camera {
        order: 1,
        clear_color: ClearColorConfig::None,
        ..default()
    };
    commands.spawn((Camera2d, overlay));
    let flag = commands
        .spawn((
            Prefab,
            Instanced,
            Sprite::from_color(Color::WHITE, Vec2::new(12.0, 18.0)),
        ))
        .id();
    let flags = (0..40).map(|it| {
        let place = Transform::from_xyz(it as f32 * 16.0 - 312.0, 188.0, 0.0);
        (
            place,
            SpriteTint::new(Color::hsl(it as f32 * 45.0 % 360.0, 0.8, 0.55)),
        )
    });
    commands.spawn_instances(flag, flags);
}

fn load_mill(mut commands: Commands, assets: Res<AssetServer>) {
    let source = PrefabSource(assets.load_prefab("mill.prefab.ron#Mill"));
    let mill = commands
        .spawn((Prefab, Name::new("Turning mill"), source))
        .id();
    commands.add_observer(move |loaded: On<PrefabLoaded>, mut commands: Commands| {
        if loaded.entity == mill {
            commands.run_system_cached_with(build_mills, mill);
        }
    });
}

fn build_mills(In(mill): In<Entity>, world: &mut World) -> Result {
    let (target, mut clip) = (
        AnimationTargetId::from_iter(["sails"]),
        AnimationClip::default(),
    );
    let keys = (0..=4).map(|it| (it as f32, Quat::from_rotation_z(it as f32 * TAU / 4.0)));
    let curve = AnimatableCurve::new(
        animated_field!(Transform::rotation),
        AnimatableKeyframeCurve::new(keys)?,
    );
    clip.add_curve_to_target(target, curve);
    let clip = world.add_asset(clip);
    world
        .entity_mut(mill)
        .insert_at("sails", (target, AnimatedBy(mill)));

    let places = (0..MILLS).map(|it| {
        Transform::from_xyz(
            (it % 4) as f32 * 4.5 - 6.75,
            0.0,
            (it / 4) as f32 * 5.0 - 5.0,
        )
    });
    let mills = world.spawn_instances(mill, places);
    world
        .entity_mut(mills[9])
        .insert_at("roof", Tint(Color::srgb(0.3, 0.6, 3.0)));

    // A browser has no files, so a game there keeps this text in the browser's storage.
    let text = world.instances_to_ron(&mills)?;
    mills.into_iter().for_each(|it| _ = world.despawn(it));
    for (index, mill) in world.instances_from_ron(&text)?.into_iter().enumerate() {
        world
            .entity_mut(mill)
            .insert(ClipPlayer::new(clip.clone()).with_offset(index as f32 * 0.17));
    }
    Ok(())
}

fn blow(mouse: Res<ButtonInput<MouseButton>>, mut time: ResMut<Time<Virtual>>) {
    if mouse.just_pressed(MouseButton::Left) {
        time.toggle();
    }
}

/// Says so when all has been loaded, made and drawn for some frames.
fn report(
    stats: Res<InstancingStats>,
    (mills, streams): (Query<(), With<ClipPlayer>>, Query<(), With<StreamProgress>>),
    mut calm_frames: Local<u32>,
    mut commands: Commands,
) {
    if mills.is_empty() || !streams.is_empty() || stats.simplifying + stats.baking > 0 {
        return;
    }
    *calm_frames = calm_frames.saturating_add(1);
    if *calm_frames != 10 {
        return;
    }
    info!(
        "Ready: {} instanced, {} drawn by Bevy.",
        stats.instances, stats.fallbacks
    );
    if let Some(path) = std::env::args().nth(1) {
        let end = |_: On<ScreenshotCaptured>, mut exit: MessageWriter<AppExit>| {
            _ = exit.write(AppExit::Success)
        };
        commands
            .spawn(Screenshot::primary_window())
            .observe(save_to_disk(path))
            .observe(end);
    }
}
