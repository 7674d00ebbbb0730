//! The bounding boxes of the meshes that are drawn per group.

use bevy_asset::{AssetEvent, AssetId, Assets};
use bevy_camera::primitives::{Aabb, MeshAabb};
use bevy_ecs::prelude::*;
use bevy_mesh::Mesh;
use bevy_platform::collections::HashMap;

use crate::assign::InstancesCell;

/// `None` is for a mesh without positions.
#[derive(Resource, Default)]
pub(crate) struct MeshBounds(pub(crate) HashMap<AssetId<Mesh>, Option<Aabb>>);

pub(crate) fn measure_meshes(
    mut bounds: ResMut<MeshBounds>,
    mut events: MessageReader<AssetEvent<Mesh>>,
    meshes: Res<Assets<Mesh>>,
    instances: Res<InstancesCell>,
) {
    for event in events.read() {
        if let AssetEvent::Added { id } | AssetEvent::Modified { id } | AssetEvent::Unused { id } =
            event
        {
            bounds.0.remove(id);
        }
    }
    for (_, group) in instances
        .0
        .iter()
        .flat_map(|instances| instances.groups.iter())
    {
        if !bounds.0.contains_key(&group.key.mesh)
            && let Some(mesh) = meshes.get(group.key.mesh)
        {
            bounds.0.insert(group.key.mesh, mesh.compute_aabb());
        }
    }
}
