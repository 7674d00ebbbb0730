//! The stock entities through which Bevy prepares the pipelines of 2D meshes.

use bevy_asset::AssetId;
use bevy_camera::visibility::RenderLayers;
use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::copy_component;
use bevy_mesh::{Mesh, Mesh2d};
use bevy_platform::collections::HashMap;
use smallvec::SmallVec;

use super::runs::{Look, Reader, Run};
use crate::{material::MaterialId, proxy};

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
        let stays = proxy::is_intact::<Mesh2d>(world, proxy, key.mesh, key.material)
            && wanted.remove(key).is_some();
        if !stays {
            _ = world.try_despawn(proxy);
        }
        stays
    });
    for (key, (mesh, material, layers)) in wanted.drain() {
        let proxy = proxy::spawn::<Mesh2d>(world, mesh).insert(layers).id();
        copy_component(world, key.material.component, material, proxy);
        proxies.insert(key, proxy);
    }
    world.resource_mut::<Proxies>().0 = proxies;
}
