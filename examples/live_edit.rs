//! A crowd whose prefabs are edited while it stands there.
//!
//! - `1` recolours the warrior's body, and so that of every warrior and giant.
//! - `2` re-bases every third member between warrior and giant.
//! - `3` gives the warrior a hat, or takes it away, and refreshes the crowd.
//!
//! Without a window it presses each key once. `--help` lists the flags.

use bevy::{diagnostic::FrameCount, prelude::*, window::PrimaryWindow};
use bevy_lineage::prelude::*;

#[derive(Resource)]
struct Crowd {
    warrior: Entity,
    giant: Entity,
    members: Vec<Entity>,
    hue: f32,
}

fn main() -> AppExit {
    harness::run("live_edit", |app, args| {
        if args.stock {
            eprintln!("Stock Bevy has no prefabs to edit, so this example has no --stock.");
            std::process::exit(2);
        }
        let across = (40.0 * args.scale.sqrt()).ceil() as usize;
        app.add_systems(
            Startup,
            (move |world: &mut World| gather(world, across), light),
        )
        .add_systems(
            Update,
            (
                recolour.run_if(pressed(KeyCode::Digit1, 1)),
                rebase.run_if(pressed(KeyCode::Digit2, 2)),
                switch_hat.run_if(pressed(KeyCode::Digit3, 3)),
            ),
        );
    })
}

fn pressed(
    key: KeyCode,
    frame: u32,
) -> impl FnMut(Res<ButtonInput<KeyCode>>, Res<FrameCount>, Query<(), With<PrimaryWindow>>) -> bool
{
    move |keys, frames, windows| keys.just_pressed(key) || (windows.is_empty() && frames.0 == frame)
}

fn part<M: Into<Mesh>>(
    world: &mut World,
    name: &'static str,
    mesh: M,
    color: Color,
    height: f32,
) -> impl Bundle + use<M> {
    let mesh: Mesh = mesh.into();
    (
        Name::new(name),
        Mesh3d(world.add_asset::<Mesh>(mesh)),
        MeshMaterial3d::<StandardMaterial>(world.add_asset(color)),
        Transform::from_xyz(0.0, height, 0.0),
    )
}

fn gather(world: &mut World, across: usize) {
    let body = part(
        world,
        "body",
        Capsule3d::new(0.3, 0.7).mesh().longitudes(10).latitudes(6),
        Color::hsl(0.0, 0.7, 0.5),
        0.65,
    );
    let head = part(
        world,
        "head",
        Sphere::new(0.22).mesh().uv(10, 6),
        Color::srgb(0.9, 0.7, 0.55),
        1.5,
    );
    let warrior = world
        .spawn((
            Prefab,
            Instanced,
            Transform::default(),
            Visibility::default(),
            children![body, head],
        ))
        .id();

    // A variant overrides a part by declaring one of the same name.
    let tall = (
        Name::new("body"),
        Transform::from_xyz(0.0, 0.7, 0.0).with_scale(Vec3::new(2.0, 1.1, 2.0)),
    );
    let giant = world.spawn((Prefab, IsA(warrior), children![tall])).id();

    let places = (0..across * across).map(|index| {
        let cell = Vec2::new((index % across) as f32, (index / across) as f32);
        Transform::from_xyz((cell.x - across as f32 / 2.0) * 1.6, 0.0, -cell.y * 1.6)
    });
    let members = world.spawn_instances(warrior, places);
    world.insert_resource(Crowd {
        warrior,
        giant,
        members,
        hue: 0.0,
    });

    let ground = part(
        world,
        "ground",
        Plane3d::new(Vec3::Y, Vec2::splat(1000.0)),
        Color::srgb(0.45, 0.6, 0.35),
        0.0,
    );
    world.spawn(ground);
}

fn light(mut commands: Commands) {
    commands.spawn((
        Camera3d::default(),
        Transform::from_xyz(0.0, 7.0, 10.0).looking_at(Vec3::new(0.0, 0.0, -8.0), Vec3::Y),
    ));
    commands.spawn((
        DirectionalLight {
            shadow_maps_enabled: true,
            ..default()
        },
        Transform::default().looking_to(Vec3::new(1.0, -1.5, -1.0), Vec3::Y),
    ));
    commands.spawn((
        Text::new("1 recolour   2 re-base   3 hats"),
        Node {
            align_self: AlignSelf::End,
            margin: UiRect::all(px(12)),
            ..default()
        },
    ));
}

/// One write, however large the crowd is.
fn recolour(
    mut crowd: ResMut<Crowd>,
    hierarchy: Hierarchy,
    mut materials: ResMut<Assets<StandardMaterial>>,
    mut commands: Commands,
) -> Result {
    crowd.hue = (crowd.hue + 210.0) % 360.0;
    let body = hierarchy
        .lookup(crowd.warrior, "body")
        .ok_or("the warrior has no body")?;
    commands.entity(body).insert(MeshMaterial3d(
        materials.add(Color::hsl(crowd.hue, 0.7, 0.5)),
    ));
    Ok(())
}

/// Each keeps its entity and its place.
fn rebase(crowd: Res<Crowd>, bases: Query<&IsA>, mut commands: Commands) -> Result {
    for &member in crowd.members.iter().step_by(3) {
        let other = if bases.get(member)?.0 == crowd.warrior {
            crowd.giant
        } else {
            crowd.warrior
        };
        commands.entity(member).insert(IsA(other));
    }
    Ok(())
}

fn switch_hat(world: &mut World) {
    let warrior = world.resource::<Crowd>().warrior;
    if let Some(hat) = world.lookup(warrior, "hat") {
        world.despawn(hat);
    } else {
        let hat = part(
            world,
            "hat",
            Cone::new(0.3, 0.5).mesh().resolution(10),
            Color::srgb(0.95, 0.8, 0.2),
            1.87,
        );
        world.spawn((hat, ChildOf(warrior)));
    }
    world.refresh_instances(warrior);
}
