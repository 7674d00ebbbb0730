//! The stock entities through which Bevy prepares what a draw group needs and we cannot ask for.

use bevy_camera::visibility::{NoFrustumCulling, Visibility, VisibilityRange};
use bevy_color::Color;
use bevy_ecs::{
    lifecycle::HookContext, prelude::*, relationship::RelationshipHookMode, world::DeferredWorld,
};
use bevy_lineage_model::{Tint, internal::Surface};
use bevy_lineage_support::internal::TableRef;
use bevy_math::Vec3;
use bevy_mesh::Mesh2d;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use bevy_render::batching::NoAutomaticBatching;
use bevy_transform::components::Transform;

use super::key::DrawGroupKey;

/// Marks a stock entity that the plugin has spawned in order to draw instances or swarms.
///
/// Filter these out of queries over all meshes with `Without<InstancingProxy>`.
/// One that is despawned comes back, and one that is loaded from a save goes.
#[derive(Component, Reflect, Clone, Copy, Debug, Default)]
#[reflect(Component, Default, Clone, Debug)]
#[type_path = "bevy_lineage"]
#[component(on_insert = note_if_loaded)]
pub struct InstancingProxy;

/// A save of a whole world has the proxies too, and nobody would look after those.
fn note_if_loaded(mut world: DeferredWorld, context: HookContext) {
    if matches!(context.relationship_hook_mode, RelationshipHookMode::Skip) {
        // Bevy has yet to give it the rest of its components.
        world.commands().entity(context.entity).try_insert(Loaded);
    }
}

/// On a proxy that has been loaded from a save.
#[derive(Component)]
struct Loaded;

pub(crate) fn any_loaded(world: &World) -> bool {
    TableRef::having::<Loaded>(world).next().is_some()
}

pub(crate) fn despawn_loaded(world: &mut World) {
    let loaded = TableRef::having::<Loaded>(world).flat_map(TableRef::entities);
    for proxy in loaded.copied().collect::<Vec<_>>() {
        _ = world.try_despawn(proxy);
    }
}

/// Spawns a 2D mesh that Bevy specialises and queues as it would the draw group's members.
pub(super) fn spawn_flat(world: &mut World, key: &DrawGroupKey, surface: &Surface) -> Entity {
    let mesh = surface.mesh_holder.get::<Mesh2d>(world).cloned();
    let mut proxy = world.spawn((
        InstancingProxy,
        mesh.unwrap_or_default(),
        key.layers.0.clone(),
        // It covers no pixel in a pass that we do not take over, such as wireframes. At z = 0, its
        // sort key is the material's depth bias.
        Transform::from_scale(Vec3::ZERO),
        Visibility::Visible,
        NoFrustumCulling,
        // A batch would be drawn by a call that names another entity.
        NoAutomaticBatching,
    ));
    if key.settings.is_faded {
        // Any alpha below 1 has Bevy queue it as blended. The members' records have their own.
        proxy.insert(Tint(Color::NONE));
    }
    let proxy = proxy.id();
    let material = key.material.component;
    surface.material_holder.copy_to(world, material, proxy);
    proxy
}

/// Whether such a proxy is still there, with its mesh and its material.
pub(super) fn is_flat_intact(world: &World, proxy: Entity, key: &DrawGroupKey) -> bool {
    world.get_entity(proxy).is_ok_and(|proxy| {
        proxy.get::<Mesh2d>().map(|mesh| mesh.id()) == Some(key.mesh)
            && proxy.contains_id(key.material.component)
            && proxy.get::<Visibility>() == Some(&Visibility::Visible)
    })
}

/// Bevy's shaders look a fading range up in a table, which holds only the ranges of entities.
pub(super) fn spawn_range(world: &mut World, range: &VisibilityRange) -> Entity {
    world.spawn((InstancingProxy, range.clone())).id()
}
