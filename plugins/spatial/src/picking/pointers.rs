//! The backends of `bevy_picking`. Instances are picked in the apps that pick meshes or sprites,
//! and by the same settings.

use bevy_app::{App, PreUpdate};
use bevy_camera::{Camera, Projection};
use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_model::internal::SwarmId;
use bevy_lineage_prefab::Instanced;
use bevy_lineage_support::internal::{TableRef, Turn};
use bevy_picking::{
    Pickable, PickingSystems,
    backend::{
        HitData, PointerHits,
        ray::{RayId, RayMap},
    },
    mesh_picking::{MeshPickingCamera, MeshPickingSettings, ray_cast::MeshRayCastSettings},
};

use super::{
    cast::{Cast, InstanceHit},
    meshes::Meshes,
    sprites,
};
use crate::{SpatialSystems, compat::sprite_picking::SpritePicking, index::Index, reader::Reader};

pub(crate) fn add_backends(app: &mut App) {
    if !app.world().contains_resource::<RayMap>() {
        return;
    }
    let pick = (pick_meshes, pick_sprites.pipe(send).run_if(has_flat_ray));
    app.add_systems(
        PreUpdate,
        (
            wake.run_if(may_need_index),
            pick.chain().run_if(resource_exists::<Index>),
        )
            .chain()
            .in_set(SpatialSystems::Pick)
            .in_set(PickingSystems::Backend)
            .after(Turn::First)
            .after(Turn::Second)
            .ambiguous_with_all(),
    );
}

fn may_need_index(
    (rays, index, settings): (
        Res<RayMap>,
        Option<Res<Index>>,
        Option<Res<MeshPickingSettings>>,
    ),
    pickable: Query<(), With<Pickable>>,
) -> bool {
    index.is_none_or(|index| !index.has_swarms())
        && rays.iter().next().is_some()
        && (settings.is_some() || !pickable.is_empty())
}

/// Bevy's default plugins pick sprites, so most apps that have rays need no index.
fn wake(world: &mut World) {
    let is_pickable = |entity| world.get::<Pickable>(entity).is_some();
    let may_pick_sprites = || {
        (world.resource::<RayMap>().iter()).any(|(id, _)| is_flat(world.get(id.camera)))
            && (TableRef::having::<Instanced>(world).any(|table| is_pickable(table.entities()[0]))
                || SwarmId::all(world).any(|swarm| is_pickable(swarm.entity)))
    };
    if world.contains_resource::<MeshPickingSettings>() || may_pick_sprites() {
        Index::wake(world, true);
    }
}

fn is_flat(projection: Option<&Projection>) -> bool {
    matches!(projection, Some(Projection::Orthographic(_)))
}

fn has_flat_ray(rays: Res<RayMap>, projections: Query<&Projection>) -> bool {
    rays.iter()
        .any(|(id, _)| is_flat(projections.get(id.camera).ok()))
}

fn pick_meshes(
    rays: Res<RayMap>,
    cameras: Query<(&Camera, Has<MeshPickingCamera>)>,
    pickables: Query<&Pickable>,
    picking: Option<(Res<MeshPickingSettings>, Reader, Meshes)>,
    mut output: MessageWriter<PointerHits>,
) {
    let Some((settings, reader, meshes)) = picking else {
        return;
    };
    let is_hoverable =
        |entity| (pickables.get(entity)).map_or(!settings.require_markers, |it| it.is_hoverable);
    let blocks = |entity| pickables.get(entity).is_ok_and(|it| it.should_block_lower);
    let rules = MeshRayCastSettings::default()
        .with_visibility(settings.ray_cast_visibility)
        .with_filter(&is_hoverable)
        .with_early_exit_test(&blocks);
    output.write_batch(rays.iter().filter_map(|(id, &ray)| {
        let (camera, _) = (cameras.get(id.camera).ok())
            .filter(|&(_, is_marked)| is_marked || !settings.require_markers)?;
        let cast = Cast {
            ray,
            length: f32::MAX,
            settings: &rules,
            view: Some(reader.view_of(id.camera)?),
        };
        report(
            id,
            camera,
            cast.run(&reader, |target, piece| meshes.hit(ray, target, piece)),
        )
    }));
}

fn pick_sprites(world: &World, reader: Option<Reader>) -> Vec<PointerHits> {
    let Some(reader) = reader else {
        return Vec::new();
    };
    let is_pickable = |entity| world.get::<Pickable>(entity).is_some();
    let blocks = |entity| {
        world
            .get::<Pickable>(entity)
            .is_some_and(|it| it.should_block_lower)
    };
    let rules = MeshRayCastSettings::default()
        .with_filter(&is_pickable)
        .with_early_exit_test(&blocks);
    let rays = world.resource::<RayMap>().iter();
    rays.filter_map(|(id, &ray)| {
        let Projection::Orthographic(projection) = world.get(id.camera)? else {
            return None;
        };
        let (settings, length) = (
            SpritePicking::of(world, id.camera)?,
            projection.far - projection.near,
        );
        let cast = Cast {
            ray,
            length,
            settings: &rules,
            view: Some(reader.view_of(id.camera)?),
        };
        let hits = cast.run(&reader, |target, piece| {
            sprites::hit(world, &settings, ray, target, piece)
        });
        report(id, world.get(id.camera)?, hits)
    })
    .collect()
}

fn send(In(hits): In<Vec<PointerHits>>, mut output: MessageWriter<PointerHits>) {
    output.write_batch(hits);
}

fn report(id: &RayId, camera: &Camera, hits: Vec<InstanceHit>) -> Option<PointerHits> {
    // Bevy keeps the last hit of each entity, and that of a swarm should be its nearest member.
    let mut seen = EntityHashSet::new();
    let describe = |it: InstanceHit| {
        let (depth, point, normal) = (it.hit.distance, Some(it.hit.point), Some(it.hit.normal));
        (
            it.entity,
            HitData::new_with_extra(id.camera, depth, point, normal, it),
        )
    };
    let picks: Vec<_> = (hits.into_iter().filter(|it| seen.insert(it.entity)))
        .map(describe)
        .collect();
    (!picks.is_empty()).then(|| PointerHits::new(id.pointer, picks, camera.order as f32))
}
