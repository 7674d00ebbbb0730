//! The player places, selects, upgrades and demolishes houses, and undoes that.

use bevy::{math::bounding::Aabb3d, prelude::*};
use bevy_lineage::prelude::*;

use super::{
    Cursor,
    art::{Kind, ROOFS},
    life::Errand,
    prefabs::{Building, Prefabs},
};
use crate::shape::hex;

/// In seconds.
const STAGE: f32 = 2.0;
const SELECTED: Glow = Glow(Color::linear_rgb(0.25, 0.18, 0.02));
const KEYS: [(KeyCode, Order); 5] = [
    (KeyCode::KeyB, Order::Build),
    (KeyCode::KeyR, Order::Turn),
    (KeyCode::KeyU, Order::Upgrade),
    (KeyCode::KeyX, Order::Demolish),
    (KeyCode::KeyZ, Order::Undo),
];

/// Goes with a [`TownPlugin`](super::TownPlugin) that is built from prefabs.
pub struct BuildingPlugin;

/// What the player has asked for. Keys and clicks trigger it.
#[derive(Event, Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// Shows the ghost of a house at the cursor, or puts it away.
    Build,
    /// Turns the ghost.
    Turn,
    /// Builds the ghost if there is room. Without one, it selects the house that the ray hits.
    Click(Ray3d),
    /// Gives the selected house another storey.
    Upgrade,
    /// Takes the selected house away.
    Demolish,
    /// Takes back the latest change that has not been undone.
    Undo,
}

/// The seconds that a house has been built for.
#[derive(Component, Reflect, Default)]
#[reflect(Component, Default)]
struct Construction(f32);

/// It is reflected, so it follows its houses while they are unloaded, demolished and restored.
#[derive(Resource, Reflect, Default)]
#[reflect(Resource)]
struct Player {
    ghost: Option<Entity>,
    selection: Option<Entity>,
    history: Vec<Change>,
}

#[derive(Reflect)]
struct Change {
    house: Entity,
    /// `None` if the house is new.
    #[reflect(ignore)]
    before: Option<Snapshot>,
}

impl Plugin for BuildingPlugin {
    fn build(&self, app: &mut App) {
        app.init_resource::<Player>()
            .add_observer(|order: On<Order>, mut commands: Commands| {
                commands.run_system_cached_with(obey, *order)
            })
            .add_systems(Update, (read_keys, read_clicks, move_ghost, construct));
    }
}

fn read_keys(keys: Res<ButtonInput<KeyCode>>, mut commands: Commands) {
    KEYS.into_iter()
        .filter(|it| keys.just_pressed(it.0))
        .for_each(|it| commands.trigger(it.1));
}

fn read_clicks(
    (buttons, window): (Res<ButtonInput<MouseButton>>, Single<&Window>),
    camera: Single<(&Camera, &GlobalTransform)>,
    mut commands: Commands,
) {
    let cursor = window
        .cursor_position()
        .filter(|_| buttons.just_pressed(MouseButton::Left));
    if let Some(ray) = cursor.and_then(|it| camera.0.viewport_to_world(camera.1, it).ok()) {
        commands.trigger(Order::Click(ray));
    }
}

fn has_room(
    cursor: Res<Cursor>,
    search: InstanceSearch<(Without<Errand>, Without<Preview>)>,
) -> bool {
    search
        .in_box(Aabb3d::new(cursor.0 + Vec3::Y, Vec3::new(2.8, 0.5, 2.8)))
        .next()
        .is_none()
}

fn move_ghost(
    (cursor, search): (
        Res<Cursor>,
        InstanceSearch<(Without<Errand>, Without<Preview>)>,
    ),
    mut ghost: Single<(&mut Transform, &mut Glow), With<Preview>>,
) {
    ghost.0.translation = cursor.0;
    ghost.1.0 = if has_room(cursor, search) {
        Color::linear_rgb(0.0, 0.3, 0.1)
    } else {
        Color::linear_rgb(0.8, 0.0, 0.0)
    };
}

fn house_at(
    In(ray): In<Ray3d>,
    rays: InstanceRayCast,
    houses: Query<(), With<Building>>,
) -> Option<Entity> {
    rays.hits(ray, &default())
        .first()
        .map(|it| it.root)
        .filter(|&it| houses.contains(it))
}

fn construct(
    mut sites: Query<(Entity, &mut Construction)>,
    (prefabs, time): (Res<Prefabs>, Res<Time>),
    mut commands: Commands,
) {
    for (house, mut work) in &mut sites {
        let before = (work.0 / STAGE) as usize;
        work.0 += time.delta_secs();
        match (work.0 / STAGE) as usize {
            stage if stage == before => {}
            1 => _ = commands.entity(house).insert(IsA(prefabs.of(Kind::Shell))),
            _ => {
                _ = commands
                    .entity(house)
                    .insert(IsA(prefabs.of(Kind::House)))
                    .remove::<Construction>()
            }
        }
    }
}

fn select(world: &mut World, house: Option<Entity>) {
    let old = std::mem::replace(&mut world.resource_mut::<Player>().selection, house);
    _ = old.map(|it| {
        world
            .get_entity_mut(it)
            .map(|mut it| _ = it.remove::<Glow>())
    });
    _ = house.map(|it| _ = world.entity_mut(it).insert(SELECTED));
}

fn remember(world: &mut World, house: Entity) -> Result {
    let before = Some(world.snapshot(house)?);
    world
        .resource_mut::<Player>()
        .history
        .push(Change { house, before });
    Ok(())
}

fn obey(In(order): In<Order>, world: &mut World) -> Result {
    let [site, house, manor] =
        [Kind::Site, Kind::House, Kind::Manor].map(|it| world.resource::<Prefabs>().of(it));
    let Player {
        ghost, selection, ..
    } = *world.resource();
    match (
        order,
        ghost,
        selection.filter(|&it| world.get::<Building>(it).is_some()),
    ) {
        (Order::Build, None, _) => {
            let look = (Tint(Color::WHITE.with_alpha(0.6)), Glow::default());
            world.resource_mut::<Player>().ghost =
                Some(world.spawn((IsA(house), Preview, look)).id());
        }
        (Order::Build, Some(ghost), _) => {
            world.despawn(ghost);
            world.resource_mut::<Player>().ghost = None;
        }
        (Order::Turn, Some(ghost), _) => world
            .get_mut::<Transform>(ghost)
            .ok_or("no ghost")?
            .rotate_y(0.4),
        (Order::Click(_), Some(ghost), _) if world.run_system_cached(has_room)? => {
            let place = *world.get::<Transform>(ghost).ok_or("no ghost")?;
            let roof = Tint(hex(
                ROOFS[world.resource::<Player>().history.len() % ROOFS.len()]
            ));
            let house = world
                .spawn((IsA(site), place, roof, Construction(0.0)))
                .id();
            world.resource_mut::<Player>().history.push(Change {
                house,
                before: None,
            });
        }
        (Order::Click(ray), None, _) => {
            let house = world.run_system_cached_with(house_at, ray)?;
            select(world, house);
        }
        (Order::Upgrade, _, Some(selected)) if world.is_instance_of(selected, house) => {
            remember(world, selected)?;
            world.entity_mut(selected).insert(IsA(manor));
        }
        (Order::Demolish, _, Some(selected)) => {
            remember(world, selected)?;
            world.despawn(selected);
        }
        (Order::Undo, ..) => undo(world)?,
        _ => {}
    }
    Ok(())
}

fn undo(world: &mut World) -> Result {
    let latest = world.resource::<Player>().history.last();
    if latest.is_some_and(|it| world.get::<Unloaded>(it.house).is_some()) {
        info!("That house is too far away.");
    } else if let Some(Change { house, before }) = world.resource_mut::<Player>().history.pop() {
        select(world, None);
        _ = world.try_despawn(house);
        before.map(|it| world.restore(&it)).transpose()?;
    }
    Ok(())
}
