//! The stock entities through which Bevy prepares the pipelines of 2D meshes.

use bevy_asset::AssetId;
use bevy_camera::visibility::{NoFrustumCulling, RenderLayers, Visibility};
use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::copy_component;
use bevy_mesh::{Mesh, Mesh2d};
use bevy_platform::collections::HashMap;
use bevy_render::batching::NoAutomaticBatching;
use bevy_transform::components::Transform;
use smallvec::SmallVec;

use super::runs::{Look, Reader, Run};
use crate::{InstancingProxy, looks::MaterialId};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct MeshKey {
    mesh: AssetId<Mesh>,
    material: MaterialId,
    layers: SmallVec<[u64; 1]>,
}

impl MeshKey {
    pub(super) fn of(world: &World, run: &Run) -> Option<Self> {
        let Look::Mesh {
            mesh,
            material,
            kind,
        } = run.look
        else {
            return None;
        };
        Some(Self {
            mesh: world.get::<Mesh2d>(mesh)?.id(),
            material: kind.read(world.get_entity(material).ok()?)?,
            layers: run.layers.bits().into(),
        })
    }

    fn is_intact(&self, world: &World, proxy: Entity) -> bool {
        world.get_entity(proxy).is_ok_and(|proxy| {
            proxy
                .get::<Mesh2d>()
                .is_some_and(|mesh| mesh.id() == self.mesh)
                && proxy.contains_id(self.material.component)
                && proxy.get::<Visibility>() == Some(&Visibility::Visible)
        })
    }
}

#[derive(Resource, Default)]
pub(super) struct Proxies(pub(super) HashMap<MeshKey, Entity>);

/// The holders of a key's mesh and material, and its layers.
type Wanted = HashMap<MeshKey, (Entity, Entity, RenderLayers)>;

pub(super) fn maintain(world: &mut World, mut wanted: Local<Wanted>) {
    let reader = world.resource::<Reader>();
    if reader.is_needed(world, false) {
        reader.visit(world, |run| {
            if let (Some(key), Look::Mesh { mesh, material, .. }) =
                (MeshKey::of(world, &run), run.look)
            {
                wanted
                    .entry(key)
                    .or_insert_with(|| (mesh, material, run.layers.clone()));
            }
        });
    }
    let mut proxies = core::mem::take(&mut world.resource_mut::<Proxies>().0);
    proxies.retain(|key, &mut proxy| {
        let stays = key.is_intact(world, proxy) && wanted.remove(key).is_some();
        if !stays {
            _ = world.try_despawn(proxy);
        }
        stays
    });
    for (key, (mesh, material, layers)) in wanted.drain() {
        let proxy = (
            InstancingProxy,
            world.get::<Mesh2d>(mesh).cloned().unwrap_or_default(),
            // At z = 0, its sort key is the material's depth bias.
            Transform::from_scale(bevy_math::Vec3::ZERO),
            (
                Visibility::Visible,
                layers,
                NoFrustumCulling,
                NoAutomaticBatching,
            ),
        );
        let proxy = world.spawn(proxy).id();
        copy_component(world, key.material.component, material, proxy);
        proxies.insert(key, proxy);
    }
    world.resource_mut::<Proxies>().0 = proxies;
}
