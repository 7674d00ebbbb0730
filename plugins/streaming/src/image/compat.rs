//! What keeps the first texture that it finds: two components of Bevy's, and its systems that
//! prepare materials.
//!
//! They are known by name, so that streaming does not need Bevy's 3D renderer. The picture tests of
//! `streamed` fail if a name stops matching.

use bevy_ecs::{
    change_detection::Tick, component::ComponentId, prelude::*, schedule::InternedSystemSet,
};
use bevy_mesh::Mesh3d;
use bevy_reflect::{TypeRegistration, TypeRegistry};

const LIGHTMAP: &str = "bevy_pbr::lightmap::Lightmap";
const GENERATED_MAP: &str = "bevy_light::probe::GeneratedEnvironmentMapLight";
const ENVIRONMENT_MAP: &str = "bevy_light::probe::EnvironmentMapLight";

/// Each type of material, by name, with the set of the system that prepares it.
pub(super) fn material_systems(schedule: &Schedule) -> Vec<(String, InternedSystemSet)> {
    let systems = schedule.graph().systems.iter();
    let prepared_by = |(_, system, _): (_, &bevy_ecs::system::ScheduleSystem, _)| {
        let name = system.name().to_string();
        let (function, asset) = name.strip_suffix(">>")?.split_once('<')?;
        let (wrapper, material) = asset.split_once('<')?;
        let ends = |path: &str, names: &[&str]| names.iter().any(|name| path.ends_with(name));
        let is_meant = ends(function, &["::prepare_assets", "::prepare_erased_assets"])
            && ends(
                wrapper,
                &[
                    "::MeshMaterial3d",
                    "::PreparedMaterial2d",
                    "::PreparedUiMaterial",
                ],
            );
        let set = *system.default_system_sets().first()?;
        is_meant.then(|| (material.to_owned(), set))
    };
    systems.filter_map(prepared_by).collect()
}

/// The lightmaps that the renderer has been made to forget, and must be told of again.
#[derive(Resource, Default)]
pub(super) struct Forgotten(pub(super) Vec<(Entity, ComponentId)>);

/// Has Bevy start afresh with a component whose image has arrived.
pub(super) fn renew(
    mut user: EntityWorldMut,
    id: ComponentId,
    type_: &TypeRegistration,
    registry: &TypeRegistry,
) {
    let component = |path| {
        registry
            .get_with_type_path(path)?
            .data::<ReflectComponent>()
    };
    let path = type_.type_info().type_path();
    if path == GENERATED_MAP
        && let Some(generated) = component(ENVIRONMENT_MAP)
    {
        // It was made in the placeholder's size. Bevy makes another where there is none.
        generated.remove(&mut user);
    } else if path == LIGHTMAP
        && let Some(lightmap) = component(LIGHTMAP)
        && let Some(Ok(copy)) = lightmap.reflect(&user).map(|it| it.reflect_clone())
    {
        // The renderer lets go of a lightmap that has been removed, unless it has also changed.
        lightmap.remove(&mut user);
        lightmap.insert(&mut user, copy.as_partial_reflect(), registry);
        let long_ago = Tick::new(user.world().read_change_tick().get().wrapping_sub(1 << 30));
        if let Ok(mut value) = user.get_mut_by_id(id) {
            value.set_last_changed(long_ago);
        }
        let entity = user.id();
        let world = user.into_world_mut();
        choose_pipeline_again(world, entity);
        world
            .get_resource_or_init::<Forgotten>()
            .0
            .push((entity, id));
    }
}

/// Runs in the frame after [`renew`].
pub(super) fn finish_renewing(world: &mut World) {
    let Some(mut forgotten) = world.get_resource_mut::<Forgotten>() else {
        return;
    };
    for (entity, id) in core::mem::take(&mut forgotten.0) {
        if let Some(mut value) = world.get_mut_by_id(entity, id) {
            value.set_changed();
        }
        choose_pipeline_again(world, entity);
    }
}

/// A mesh needs another pipeline with a lightmap than without, which Bevy does not notice by
/// itself.
fn choose_pipeline_again(world: &mut World, entity: Entity) {
    if let Some(mut mesh) = world.get_mut::<Mesh3d>(entity) {
        mesh.set_changed();
    }
}
