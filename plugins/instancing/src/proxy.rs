//! The stock entities for which Bevy prepares the pipelines of a group.

use bevy_asset::{AsAssetId, AssetId};
use bevy_camera::visibility::{NoFrustumCulling, Visibility};
use bevy_ecs::prelude::*;
use bevy_math::Vec3;
use bevy_mesh::Mesh;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use bevy_render::batching::NoAutomaticBatching;
use bevy_transform::components::Transform;

use crate::material::MaterialId;

/// Marks the stock mesh entity through which a group of instances is drawn.
///
/// A proxy is not drawn itself. Filter it out of queries over all meshes, and out of saves, with
/// `Without<InstancingProxy>`. One that is despawned comes back.
#[derive(Component, Reflect, Clone, Copy, Debug, Default)]
#[reflect(Component, Default, Clone, Debug)]
#[type_path = "bevy_lineage"]
pub struct InstancingProxy;

/// Spawns a proxy with the `Mesh3d` or `Mesh2d` of `holder`. It has no material yet.
pub(crate) fn spawn<M: Component + Clone + Default>(
    world: &mut World,
    holder: Entity,
) -> EntityWorldMut<'_> {
    let mesh = world.get::<M>(holder).cloned().unwrap_or_default();
    world.spawn((
        InstancingProxy,
        mesh,
        // It covers no pixel in a pass that we do not take over, such as wireframes. At z = 0, its
        // sort key in 2D is the material's depth bias.
        Transform::from_scale(Vec3::ZERO),
        Visibility::Visible,
        NoFrustumCulling,
        // A batch would be drawn by a call that names another entity.
        NoAutomaticBatching,
    ))
}

/// Whether a proxy is still there, with its mesh and its material.
pub(crate) fn is_intact<M: AsAssetId<Asset = Mesh>>(
    world: &World,
    proxy: Entity,
    mesh: AssetId<Mesh>,
    material: MaterialId,
) -> bool {
    world.get_entity(proxy).is_ok_and(|proxy| {
        proxy.get().map(M::as_asset_id) == Some(mesh)
            && proxy.contains_id(material.component)
            && proxy.get::<Visibility>() == Some(&Visibility::Visible)
    })
}
