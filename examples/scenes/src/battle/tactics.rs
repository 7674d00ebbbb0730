//! What the knights and the player find by searching: enemies to face, and units to select.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use super::units::{Act, Unit};

/// In metres: how far a knight looks for an enemy.
const REACH: f32 = 3.0;
/// In pixels: a shorter drag is a click.
const SHORTEST_DRAG: f32 = 4.0;

/// Goes with a [`BattlePlugin`](super::BattlePlugin) that is built from prefabs. A knight who is hit
/// turns to the nearest enemy, and the left mouse button selects knights.
pub struct TacticsPlugin;

/// The rectangle that is being dragged.
#[derive(Component)]
struct Lasso {
    start: Vec2,
}

impl Plugin for TacticsPlugin {
    fn build(&self, app: &mut App) {
        app.add_systems(Update, (face_enemies, drag.pipe(select)));
    }
}

fn face_enemies(
    mut changed: Query<(&Unit, &mut Transform), Changed<InstanceData>>,
    units: Query<&Unit>,
    search: InstanceSearch<With<Unit>>,
) {
    changed.par_iter_mut().for_each(|(unit, mut place)| {
        if unit.act == Act::March {
            place.rotation = unit.ahead();
        } else if unit.flashes() {
            let near = search.nearest_within(place.translation, REACH);
            let enemy = (near.filter_map(|(it, _)| units.get(it).ok()))
                .find(|it| it.side != unit.side && it.act != Act::Fall);
            if let Some(way) = enemy.map(|it| it.place() - place.translation) {
                place.rotation = Quat::from_rotation_y(way.x.atan2(way.z));
            }
        }
    });
}

/// Returns the rectangle when the button is let go.
fn drag(
    (windows, mouse): (Query<&Window>, Res<ButtonInput<MouseButton>>),
    mut lassos: Query<(Entity, &Lasso, &mut Node)>,
    mut commands: Commands,
) -> Option<Rect> {
    let cursor = windows.single().ok()?.cursor_position()?;
    let Ok((entity, lasso, mut node)) = lassos.single_mut() else {
        if mouse.just_pressed(MouseButton::Left) {
            let node = Node {
                position_type: PositionType::Absolute,
                ..default()
            };
            commands.spawn((
                Lasso { start: cursor },
                node,
                BackgroundColor(Color::WHITE.with_alpha(0.2)),
            ));
        }
        return None;
    };
    let rect = Rect::from_corners(lasso.start, cursor);
    (node.left, node.top) = (px(rect.min.x), px(rect.min.y));
    (node.width, node.height) = (px(rect.width()), px(rect.height()));
    if mouse.pressed(MouseButton::Left) {
        return None;
    }
    commands.entity(entity).despawn();
    Some(rect)
}

fn select(
    In(rect): In<Option<Rect>>,
    cameras: Query<(&Camera, &GlobalTransform)>,
    (search, rays): (InstanceSearch<With<Unit>>, InstanceRayCast),
    mut units: Query<(&mut Unit, &mut Glow)>,
) {
    let Some((rect, (camera, place))) = rect.zip(cameras.single().ok()) else {
        return;
    };
    let mut chosen = Vec::new();
    if rect.size().length() >= SHORTEST_DRAG {
        chosen.extend(search.in_viewport_rect(camera, place, rect));
    } else if let Ok(ray) = camera.viewport_to_world(place, rect.center()) {
        chosen.extend(rays.hits(ray, &default()).iter().map(|it| it.root));
    }
    for (mut unit, mut glow) in units.iter_mut().filter(|(it, _)| it.is_selected) {
        unit.is_selected = false;
        *glow = unit.glow();
    }
    for entity in chosen {
        if let Ok((mut unit, mut glow)) = units.get_mut(entity) {
            unit.is_selected = true;
            *glow = unit.glow();
        }
    }
}
