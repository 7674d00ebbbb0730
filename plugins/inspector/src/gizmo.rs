//! Moves the selection with Bevy's transform gizmo.
//!
//! That takes one entity without a parent, so it gets a *handle* which stands where the part does.
//! Bevy would draw it with a camera of its own, which breaks a game's `Single<&Camera>`, so it is
//! painted with egui.

use bevy_app::{App, PostStartup, PostUpdate};
use bevy_camera::Camera;
use bevy_ecs::prelude::*;
use bevy_egui::egui::{self, Color32};
use bevy_gizmos::transform_gizmo::{
    TransformGizmoAxis, TransformGizmoCamera, TransformGizmoFocus, TransformGizmoMode,
    TransformGizmoPlugin, TransformGizmoSettings, TransformGizmoState, TransformGizmoSystems,
    effective_space, gizmo_rotation,
};
use bevy_lineage_diagnostics::{InspectionWorldExt, Part};
use bevy_math::{Affine3A, Vec3};
use bevy_transform::components::{GlobalTransform, Transform};

use crate::{Inspector, pointing::Viewer};

#[derive(Component)]
struct Handle {
    part: Part,
    /// From the world into the space of the part's `Transform`, as it was before the drag.
    to_local: Affine3A,
    /// Where it was when the part was last put there.
    seen: Transform,
}

pub(crate) fn install(app: &mut App) {
    if !app.is_plugin_added::<TransformGizmoPlugin>() {
        // Bevy spawns its camera if the settings are there at `Startup`.
        app.add_plugins(TransformGizmoPlugin)
            .world_mut()
            .remove_resource::<TransformGizmoSettings>();
        app.add_systems(PostStartup, |world: &mut World| {
            _ = world.init_resource::<TransformGizmoSettings>()
        });
    }
    app.add_systems(PostUpdate, follow.before(TransformGizmoSystems));
}

fn local_place(world: &World, part: &Part) -> Option<Transform> {
    world
        .values_of(part)
        .iter()
        .find_map(|it| it.value?.downcast_ref().copied())
}

fn follow(world: &mut World, mut handle: Local<Option<Entity>>) {
    let is_dragged = |&it: &Entity| {
        let state = world.resource::<TransformGizmoState>();
        state.active && state.entity == Some(it)
    };
    if let Some(dragged) = handle.filter(is_dragged)
        && let Some(&place) = world.get::<Transform>(dragged)
        && let Some(mut state) = world.get_mut::<Handle>(dragged)
    {
        let local =
            GlobalTransform::from(state.to_local * place.compute_affine()).compute_transform();
        if core::mem::replace(&mut state.seen, place) != place && local.is_finite() {
            let part = state.part.clone();
            move_part(world, &part, local);
        }
        return;
    }
    let inspector = world.resource::<Inspector>();
    let found = (inspector.selection.clone().filter(|_| inspector.is_open)).and_then(|part| {
        let (global, local) = (part.transform(world)?, local_place(world, &part)?);
        let to_local = local.compute_affine() * global.affine().inverse();
        Some((
            Handle {
                part,
                to_local,
                seen: global.compute_transform(),
            },
            global.compute_transform(),
        ))
    });
    let Some((bundle, camera)) = found.zip(world.resource::<Viewer>().0) else {
        handle.take().inspect(|&it| _ = world.try_despawn(it));
        return;
    };
    fit_size(world, camera);
    if let Ok(mut camera) = world.get_entity_mut(camera) {
        camera.insert_if_new(TransformGizmoCamera);
    }
    match handle.and_then(|it| world.get_entity_mut(it).ok()) {
        Some(mut handle) => _ = handle.insert(bundle),
        None => *handle = Some(world.spawn((bundle, TransformGizmoFocus)).id()),
    }
}

/// Bevy sizes the gizmo by its distance, which says nothing in an orthographic view.
fn fit_size(world: &mut World, camera: Entity) -> Option<()> {
    let (clip, usual) = (
        world.get::<Camera>(camera)?.clip_from_view(),
        TransformGizmoSettings::default(),
    );
    let mut settings = world.get_resource_mut::<TransformGizmoSettings>()?;
    let (factor, length) = match clip.w_axis.w == 1.0 {
        true => (0.0, 0.25 / clip.y_axis.y),
        false => (usual.screen_scale_factor, usual.axis_length),
    };
    (
        settings.screen_scale_factor,
        settings.axis_length,
        settings.rotate_ring_radius,
    ) = (factor, length, length);
    Some(())
}

/// The rounding in the other fields is not to become a difference.
fn move_part(world: &mut World, part: &Part, new: Transform) -> Option<bool> {
    let mut place = local_place(world, part)?;
    match world.resource::<TransformGizmoSettings>().mode {
        TransformGizmoMode::Translate => place.translation = new.translation,
        TransformGizmoMode::Rotate => place.rotation = new.rotation,
        TransformGizmoMode::Scale => place.scale = new.scale,
    }
    Some(part.insert(world, Box::new(place)))
}

pub(crate) fn show_modes(ui: &mut egui::Ui, world: &mut World) {
    use TransformGizmoMode::{Rotate, Scale, Translate};
    if let Some(mut settings) = world.get_resource_mut::<TransformGizmoSettings>() {
        ui.horizontal(|ui| {
            for (mode, name) in [(Translate, "Move"), (Rotate, "Turn"), (Scale, "Scale")] {
                ui.selectable_value(&mut settings.mode, mode, name);
            }
        });
    }
}

pub(crate) fn paint(context: &egui::Context, world: &mut World) -> Option<()> {
    let place = *world
        .query_filtered::<&GlobalTransform, With<Handle>>()
        .single(world)
        .ok()?;
    let (camera, eye) = world
        .get_entity(world.resource::<Viewer>().0?)
        .ok()?
        .get_components::<(&Camera, &GlobalTransform)>()
        .ok()?;
    let (settings, state) = (
        world.get_resource::<TransformGizmoSettings>()?,
        world.resource::<TransformGizmoState>(),
    );
    let size = eye.translation().distance(place.translation()) * settings.screen_scale_factor;
    let size = if settings.screen_scale_factor > 0.0 {
        size
    } else {
        1.0
    };
    let rotation = gizmo_rotation(&place, effective_space(settings));
    let project = |offset: Vec3| {
        let spot = camera
            .world_to_viewport(eye, place.translation() + rotation * offset * size)
            .ok()?;
        Some(egui::pos2(spot.x, spot.y) / context.zoom_factor())
    };
    let painter = context.layer_painter(egui::LayerId::background());
    for (axis, direction, color) in [
        (
            TransformGizmoAxis::X,
            Vec3::X,
            Color32::from_rgb(240, 70, 90),
        ),
        (
            TransformGizmoAxis::Y,
            Vec3::Y,
            Color32::from_rgb(90, 220, 90),
        ),
        (
            TransformGizmoAxis::Z,
            Vec3::Z,
            Color32::from_rgb(70, 140, 255),
        ),
    ] {
        let stroke = (
            if state.axis.or(state.hovered_axis) == Some(axis) {
                5.0
            } else {
                2.5
            },
            color,
        );
        if settings.mode == TransformGizmoMode::Rotate {
            let (a, b) = direction.any_orthonormal_pair();
            let angles = (0..=48).map(|it| (it as f32 / 48.0 * core::f32::consts::TAU).sin_cos());
            let ring =
                angles.map(|(sin, cos)| project((a * sin + b * cos) * settings.rotate_ring_radius));
            painter.line(ring.collect::<Option<_>>()?, stroke);
        } else {
            let tip = project(direction * settings.axis_length)?;
            painter.line_segment([project(Vec3::ZERO)?, tip], stroke);
            painter.circle_filled(tip, 6.0, color);
        }
    }
    Some(())
}
