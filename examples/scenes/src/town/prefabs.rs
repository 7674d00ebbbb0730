//! The town as folded instances in an open world.

use std::{path::PathBuf, time::Duration};

use bevy::{prelude::*, time::common_conditions::on_real_timer};
use bevy_lineage::prelude::*;

use super::{
    Cursor, REGION,
    art::Kind,
    folk::{self, Gear, LOOKS, TUNICS},
    land::Plan,
    life::{self, Errand, SIGHT},
};
use crate::{knight::Knight, shape::hex};

/// It is there once the land around the camera has been loaded.
#[derive(Resource)]
pub struct TownReady;

/// On the prefab of each stage of a house.
#[derive(Component, Reflect, Clone, Default)]
#[reflect(Component, Default)]
pub(super) struct Building;

#[derive(Resource)]
pub(super) struct Prefabs {
    things: [Entity; Kind::ALL.len()],
    gear: [Entity; Gear::ALL.len()],
    villagers: [Entity; LOOKS.len()],
}

impl Prefabs {
    pub(super) fn of(&self, kind: Kind) -> Entity {
        self.things[kind as usize]
    }
}

pub(super) fn install(app: &mut App, radius: f32, folder: PathBuf) {
    let is_save_due = on_real_timer(Duration::from_secs(30)).or_else(on_message::<AppExit>);
    app.insert_resource(RegionSettings {
        size: REGION,
        ..default()
    })
    // A selection and a glance are over when the game is.
    .insert_resource(
        SaveSettings::default()
            .leave_out::<Glow>()
            .leave_out::<PartOffsets>(),
    )
    .add_systems(
        Startup,
        (spawn_prefabs, move |world: &mut World| {
            open(world, radius, &folder)
        })
            .chain(),
    )
    .add_observer(settle)
    .add_systems(Update, (life::walk.pipe(carry), look_at_cursor).chain())
    .add_systems(
        Last,
        (|mut commands: Commands| _ = commands.save_regions()).run_if(is_save_due),
    );
}

fn spawn_prefabs(world: &mut World) {
    let paint = MeshMaterial3d::<StandardMaterial>(world.add_asset(StandardMaterial {
        perceptual_roughness: 0.9,
        reflectance: 0.1,
        ..default()
    }));
    let common = (
        Prefab,
        Folded,
        AutoLod::default(),
        Persistent,
        Transform::default(),
        Visibility::default(),
    );
    // A white tint keeps the colour of an instance off a part.
    let undyed = Tint(Color::WHITE);
    let things = Kind::ALL.map(|kind| {
        let root = world.spawn((common, Name::new(format!("{kind:?}")))).id();
        for piece in kind.pieces() {
            let mesh = Mesh3d(world.add_asset(piece.mesh));
            let mut part = world.spawn((Name::new(piece.name), mesh, paint.clone(), ChildOf(root)));
            if !piece.is_dyed {
                part.insert(undyed);
            }
        }
        if kind.is_building() {
            world.entity_mut(root).insert(Building);
        }
        root
    });
    let gear = Gear::ALL.map(|gear| {
        let mesh = Mesh3d(world.add_asset(gear.mesh()));
        world
            .spawn((
                Prefab,
                Name::new(format!("{gear:?}")),
                mesh,
                paint.clone(),
                undyed,
            ))
            .id()
    });

    let (knight, base) = (
        Knight::new(world),
        world
            .spawn((common, Name::new("Villager"), PartOffsets::default()))
            .id(),
    );
    let skeleton = knight.build_skeleton(world, base);
    let bodies = LOOKS.map(|it| Mesh3d(world.add_asset(folk::body(it))));
    let tunic = Mesh3d(world.add_asset(folk::tunic(Color::WHITE)));
    world.spawn((
        Name::new("tunic"),
        tunic,
        skeleton.skin(),
        paint.clone(),
        ChildOf(base),
    ));
    world.spawn((
        Name::new("body"),
        bodies[0].clone(),
        skeleton.skin(),
        paint,
        undyed,
        ChildOf(base),
    ));
    let villagers = [0, 1, 2].map(|index| {
        let mut variant = world.spawn((Prefab, IsA(base), Name::new(format!("Villager {index}"))));
        variant.insert_at("body", bodies[index].clone()).id()
    });
    world.insert_resource(Prefabs {
        things,
        gear,
        villagers,
    });
}

fn open(world: &mut World, radius: f32, folder: &PathBuf) {
    let camera = world
        .query_filtered::<Entity, With<Camera>>()
        .single(world)
        .expect("the scene has a camera");
    world.entity_mut(camera).insert(RegionLoader { radius });
    // The first frames are a loading screen.
    world.insert_resource(
        StreamingSettings::default().with_time_per_frame(Duration::from_millis(100)),
    );
    (world.commands().open_regions(folder)).observe(
        |_: On<StreamFinished>, mut commands: Commands| {
            commands.insert_resource(StreamingSettings::default());
            commands.insert_resource(TownReady);
        },
    );
}

fn path_to(gear: Gear) -> String {
    format!("**/{}", gear.joint())
}

fn settle(region: On<RegionEntered>, prefabs: Res<Prefabs>, mut commands: Commands) {
    let plan = Plan::of(region.cell);
    for kind in Kind::ALL {
        let things = plan.things.iter().filter(|it| it.kind == kind);
        commands.spawn_instances(
            prefabs.of(kind),
            Vec::from_iter(things.map(|it| (it.place, Tint(hex(it.dye))))),
        );
    }
    for person in plan.people {
        let (errand, [walk, ..]) = (person.errand, Knight::clips());
        let player = ClipPlayer::new(walk).with_offset(errand.progress * 7.0);
        let tunic = Tint(hex(TUNICS[person.tunic]));
        let mut villager = commands.spawn((
            IsA(prefabs.villagers[person.looks]),
            errand,
            errand.place(),
            tunic,
            player,
        ));
        for gear in person
            .gear
            .into_iter()
            .chain(errand.carries().then_some(errand.load))
        {
            villager.attach_at(path_to(gear), prefabs.gear[gear as usize]);
        }
    }
}

fn carry(In(arrived): In<Vec<(Entity, Errand)>>, prefabs: Res<Prefabs>, mut commands: Commands) {
    for (villager, errand) in arrived {
        let (mut villager, path) = (commands.entity(villager), path_to(errand.load));
        match errand.carries() {
            true => villager.attach_at(path, prefabs.gear[errand.load as usize]),
            false => villager.detach_at(path),
        };
    }
}

fn look_at_cursor(
    (cursor, search): (Res<Cursor>, InstanceSearch<With<Errand>>),
    mut villagers: Query<(&Transform, &mut PartOffsets)>,
    mut looking: Local<Vec<Entity>>,
) {
    for villager in looking.drain(..) {
        _ = villagers
            .get_mut(villager)
            .map(|mut it| it.1.remove("**/head"));
    }
    looking.extend(search.within(cursor.0, SIGHT));
    let mut all = villagers.iter_many_mut(&*looking);
    while let Some((place, mut offsets)) = all.fetch_next() {
        offsets.set(
            "**/head",
            Transform::from_rotation(life::glance(place, cursor.0)),
        );
    }
}
