//! A camp whose prefabs and scene come from the files in `assets/hot_reload`.
//!
//! Edit and save one while it runs. Each unit keeps its entity and the way that it faces. A
//! mistake is logged with its line, and changes nothing. `--help` lists the flags.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

/// Radians a second. A file can name any component that is reflected.
#[derive(Component, Reflect, Clone)]
#[reflect(Component)]
struct Spin(f32);

fn main() -> AppExit {
    harness::run("hot_reload", |app, args| {
        if args.stock {
            eprintln!("Stock Bevy has no prefab files, so this example has no --stock.");
            std::process::exit(2);
        }
        let across = (8.0 * args.scale.sqrt()).ceil() as usize;
        app.add_systems(
            Startup,
            move |commands: Commands, assets: Res<AssetServer>| {
                pitch_camp(commands, &assets, across);
            },
        )
        .add_systems(Update, spin);
    })
}

fn pitch_camp(mut commands: Commands, assets: &AssetServer, across: usize) {
    commands.spawn(PrefabSource(assets.load("hot_reload/camp.prefab.ron")));

    let warrior = assets.load("hot_reload/units.prefab.ron#Warrior");
    for index in 0..across * across.div_ceil(2) {
        let (column, row) = ((index % across) as f32, (index / across) as f32);
        let place = Vec3::new(column - (across - 1) as f32 / 2.0, 0.0, row - 2.0) * 1.6;
        commands.spawn((
            PrefabSource(warrior.clone()),
            Transform::from_translation(place),
        ));
    }

    commands.spawn((
        Camera3d::default(),
        Transform::from_xyz(0.0, 7.0, 12.0).looking_at(Vec3::new(0.0, 0.5, -3.0), Vec3::Y),
    ));
    commands.spawn((
        Text::new("Edit and save the files in assets/hot_reload"),
        Node {
            align_self: AlignSelf::End,
            margin: UiRect::all(px(12)),
            ..default()
        },
    ));
}

fn spin(mut units: Query<(&mut Transform, &Spin)>, time: Res<Time>) {
    for (mut place, spin) in &mut units {
        place.rotate_y(spin.0 * time.delta_secs());
    }
}
