//! Selects what is clicked in the scene.

use bevy_camera::{Camera, Camera2d, RenderTarget};
use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_egui::input::EguiWantsInput;
use bevy_gizmos::transform_gizmo::TransformGizmoState;
use bevy_input::{ButtonInput, mouse::MouseButton};
use bevy_lineage_diagnostics::Part;
use bevy_lineage_prefab::internal::parts_of;
use bevy_lineage_spatial::{InstanceRayCast, InstanceSearch};
use bevy_math::{Rect, Vec2, Vec3};
use bevy_picking::mesh_picking::ray_cast::{MeshRayCast, MeshRayCastSettings};
use bevy_transform::components::GlobalTransform;
use bevy_window::{PrimaryWindow, Window};

use crate::Inspector;

/// The camera that shows the scene.
#[derive(Resource, Default)]
pub(crate) struct Viewer(pub(crate) Option<Entity>);

/// Those that are drawn later mostly show overlays, and a 2D camera beside a 3D one the HUD.
pub(crate) fn find_viewer(
    cameras: Query<(Entity, &Camera, &RenderTarget, Has<Camera2d>)>,
    mut viewer: ResMut<Viewer>,
) {
    let shown = cameras
        .iter()
        .filter(|it| it.1.is_active && matches!(it.2, RenderTarget::Window(_)));
    viewer.0 = shown.min_by_key(|it| (it.3, it.1.order)).map(|it| it.0);
}

struct Hit {
    entity: Entity,
    /// The instance that it counts for, and the prefab part that has the mesh.
    within: Option<(Entity, Entity)>,
    point: Vec3,
}

pub(crate) fn select(
    (buttons, wants, gizmo): (
        Res<ButtonInput<MouseButton>>,
        Res<EguiWantsInput>,
        Res<TransformGizmoState>,
    ),
    window: Single<&Window, With<PrimaryWindow>>,
    (viewer, cameras): (
        Res<Viewer>,
        Query<(&Camera, &GlobalTransform, Has<Camera2d>)>,
    ),
    (instances, mut meshes, search): (InstanceRayCast, MeshRayCast, InstanceSearch),
    mut commands: Commands,
) {
    if buttons.just_pressed(MouseButton::Left)
        && !wants.wants_any_pointer_input()
        && gizmo.hovered_axis.is_none()
        && let Some(cursor) = window.cursor_position()
        && let Some((camera, place, is_flat)) = viewer.0.and_then(|it| cameras.get(it).ok())
        && let Ok(ray) = camera.viewport_to_world(place, cursor)
    {
        let settings = MeshRayCastSettings::default();
        let instanced = instances.hits(ray, &settings).into_iter().map(|it| Hit {
            entity: it.entity,
            within: Some((it.root, it.part)),
            point: it.hit.point,
        });
        let plain = |entity, point| Hit {
            entity,
            within: None,
            point,
        };
        let others = meshes
            .cast_ray(ray, &settings)
            .iter()
            .map(|it| plain(it.0, it.1.point));
        let spot = Rect::from_center_size(cursor, Vec2::ONE);
        let sprites = is_flat
            .then(|| search.in_viewport_rect(camera, place, spot))
            .into_iter()
            .flatten();
        let sprites = sprites.filter_map(|it| {
            Some(plain(
                it,
                search.bounds(it)?.closest_point(ray.origin).into(),
            ))
        });
        let distance = |it: &Hit| it.point.distance(ray.origin);
        let nearest = (instanced.chain(others).chain(sprites))
            .min_by(|a, b| distance(a).total_cmp(&distance(b)));
        commands.queue(move |world: &mut World| {
            world.resource_mut::<Inspector>().selection = nearest.map(|it| choose(world, &it));
        });
    }
}

/// The first click selects an instance, and the next its part.
fn choose(world: &World, hit: &Hit) -> Part {
    let part = Part::of(world, hit.entity);
    let whole = Part::of(world, hit.within.map_or(part.root(), |it| it.0));
    let selection = world.resource::<Inspector>().selection.iter().cloned();
    if !selection
        .flat_map(|it| core::iter::successors(Some(it), Part::parent))
        .any(|it| it == whole)
    {
        return whole;
    }
    let Some((_, wanted)) = hit.within else {
        return part;
    };
    // A prefab may be nested many times, and a hit does not tell in which.
    let (mut part, mut known) = (part, EntityHashMap::new());
    let distance = |it: &Part| {
        it.transform(world)
            .map_or(f32::MAX, |it| it.translation().distance(hit.point))
    };
    while part.prefab(world) != Some(wanted) {
        let mut below = part.children(world);
        below.retain(|it| {
            it.entity(world).is_none()
                && it
                    .prefab(world)
                    .is_some_and(|it| contains(world, it, wanted, &mut known))
        });
        match below
            .into_iter()
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))
        {
            Some(nearest) => part = nearest,
            None => break,
        }
    }
    part
}

fn contains(
    world: &World,
    prefab: Entity,
    wanted: Entity,
    known: &mut EntityHashMap<bool>,
) -> bool {
    if let Some(&verdict) = known.get(&prefab) {
        return verdict;
    }
    let verdict =
        prefab == wanted || parts_of(world, prefab).any(|it| contains(world, it, wanted, known));
    *known.entry(prefab).or_insert(verdict)
}
