//! A small game of plain Bevy, taken through the steps of `docs/adopting.md`. It must play the same
//! after each.

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use harness::{Device, Offscreen};

use crate::{fixture::Game, logs};

#[derive(Resource, Clone, Copy, PartialEq, PartialOrd)]
enum Step {
    Bevy,
    Plugins,
    Prefabs,
    Instanced,
    Folded,
    Grouped,
    Shared,
}

#[derive(Component, Clone)]
struct Pace(f32);

#[derive(Component, Clone)]
struct Health(u32);

/// What the player would notice.
#[derive(Resource, Debug, Default, PartialEq)]
struct Score {
    kills: u32,
    /// The sum of the places at which a tank's muzzle was when it died.
    wrecks: Vec3,
    hulls: usize,
}

const TANKS: u16 = 120;

fn muster(
    mut commands: Commands,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
    step: Res<Step>,
) {
    let look = (
        Mesh3d(meshes.add(Cuboid::default())),
        MeshMaterial3d(materials.add(Color::WHITE)),
    );
    let tank = || {
        let muzzle = (Name::new("muzzle"), Transform::from_xyz(0.0, 0.0, 2.0));
        let turret = (
            Name::new("turret"),
            look.clone(),
            Transform::from_xyz(0.0, 1.0, 0.0),
        );
        (
            Pace(0.5),
            look.clone(),
            children![(turret, children![muzzle])],
        )
    };
    commands.spawn((Camera3d::default(), Transform::from_xyz(60.0, 5.0, 90.0)));
    let mut army = commands.spawn((Transform::default(), Visibility::default()));
    army.insert_if(GroupedChildren, || *step >= Step::Grouped);
    let army = army.id();
    let recruits = (0..TANKS).map(move |n| {
        let place = Transform::from_xyz(n.into(), 0.0, 0.0);
        (ChildOf(army), place, Health(3 + u32::from(n % 9)))
    });
    if *step < Step::Prefabs {
        return recruits.for_each(|recruit| _ = commands.spawn((tank(), recruit)));
    }
    let mut prefab = commands.spawn((Prefab, Name::new("Tank"), tank()));
    prefab.insert_if(Instanced, || *step >= Step::Instanced);
    prefab.insert_if(Folded, || *step >= Step::Folded);
    let prefab = prefab.id();
    commands.spawn_instances(prefab, recruits);
}

fn drive(mut tanks: Query<(&mut Transform, &mut Health, &Pace)>) {
    for (mut place, mut health, pace) in &mut tanks {
        place.translation.z += pace.0;
        health.0 -= 1;
    }
}

fn drive_shared(mut tanks: Query<(&mut Transform, &mut Health, Shared<Pace>)>) {
    for (mut place, mut health, pace) in &mut tanks {
        place.translation.z += pace.0;
        health.0 -= 1;
    }
}

fn explode(
    mut commands: Commands,
    tanks: Query<(Entity, &Health)>,
    children: Query<&Children>,
    parts: Query<(&Name, &GlobalTransform)>,
    mut score: ResMut<Score>,
) {
    for (tank, _) in tanks.iter().filter(|(_, health)| health.0 == 0) {
        let mut below = parts.iter_many(children.iter_descendants(tank));
        let (_, muzzle) = below.find(|(name, _)| name.as_str() == "muzzle").unwrap();
        score.wrecks += muzzle.translation();
        score.kills += 1;
        commands.entity(tank).despawn();
    }
}

fn explode_folded(
    mut commands: Commands,
    tanks: Query<(Entity, &Health)>,
    parts: PartTransforms,
    mut score: ResMut<Score>,
) {
    for (tank, _) in tanks.iter().filter(|(_, health)| health.0 == 0) {
        score.wrecks += parts
            .part_transform(tank, "**/muzzle")
            .unwrap()
            .translation();
        score.kills += 1;
        commands.entity(tank).despawn();
    }
}

fn count(hulls: Query<(), (With<Mesh3d>, With<Health>)>, mut score: ResMut<Score>) {
    score.hulls = hulls.iter().count();
}

fn count_instanced(
    hulls: Query<Shared<Mesh3d>, (With<Health>, Without<InstancingProxy>)>,
    mut score: ResMut<Score>,
) {
    score.hulls = hulls.iter().count();
}

fn play(step: Step, frames: u32) -> Game {
    logs::install();
    let offscreen = Offscreen {
        device: Device::Noop,
        size: UVec2::splat(100),
        lineage: step >= Step::Plugins,
    };
    let mut app = offscreen.build(|app| {
        logs::watch(app);
        app.insert_resource(step)
            .init_resource::<Score>()
            .add_systems(Startup, muster);
        if step >= Step::Shared {
            app.share_component::<Pace>()
                .add_systems(PreUpdate, drive_shared);
        } else {
            app.add_systems(PreUpdate, drive);
        }
        if step >= Step::Folded {
            app.add_systems(Update, explode_folded);
        } else {
            app.add_systems(Update, explode);
        }
        if step >= Step::Instanced {
            app.add_systems(Last, count_instanced);
        } else {
            app.add_systems(Last, count);
        }
    });
    harness::run_systems_on_one_thread(&mut app);
    logs::take(bevy::log::Level::WARN);
    (0..frames).for_each(|_| app.update());
    Game { app }
}

#[test]
fn the_game_plays_the_same_after_each_step() {
    let score = |step| play(step, 6).remove_resource::<Score>().unwrap();
    let expected = score(Step::Bevy);
    assert_eq!((expected.kills, expected.hulls), (55, 65));
    use Step::*;
    for step in [Plugins, Prefabs, Instanced, Folded, Grouped, Shared] {
        assert_eq!(score(step), expected);
        logs::assert_quiet();
    }
}

#[test]
fn the_audit_points_to_the_next_step() {
    for (step, expected) in [
        (Step::Plugins, "240 entities look like"),
        (Step::Prefabs, "Add it to /Tank."),
        (
            Step::Instanced,
            "/Tank: 120 instances of 3 entities would have 1 each",
        ),
        (Step::Folded, "nothing was found"),
    ] {
        let audit = play(step, 2).audit();
        assert!(audit.contains(expected), "{audit}");
    }
}
