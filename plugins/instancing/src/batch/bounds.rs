//! The bounding boxes of the meshes that are drawn by instancing.

use bevy_asset::{AssetEvent, AssetId, Assets};
use bevy_camera::primitives::{Aabb, MeshAabb};
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::Space;
use bevy_mesh::Mesh;
use bevy_platform::collections::{HashMap, HashSet};

use super::{groups::DrawGroups, key::DrawGroupKey};

/// `None` is for a mesh that has no positions, or has not been loaded.
#[derive(Resource, Default)]
pub(crate) struct MeshBounds(pub(crate) HashMap<AssetId<Mesh>, Option<Aabb>>);

impl MeshBounds {
    /// The box that a draw group's members are culled by. `None` if they never are.
    pub(crate) fn of(&self, key: &DrawGroupKey) -> Option<Aabb> {
        if !key.settings.is_culled {
            return None;
        }
        (key.settings.fixed_bounds()).or_else(|| *self.0.get(&key.mesh)?)
    }

    /// Measures a 2D mesh, unless that has been done.
    pub(crate) fn add(world: &mut World, mesh: AssetId<Mesh>) {
        if !world.resource::<Self>().0.contains_key(&mesh) {
            let found = world.resource::<Assets<Mesh>>().get(mesh);
            let bounds = found.and_then(Mesh::compute_aabb);
            world.resource_mut::<Self>().0.insert(mesh, bounds);
        }
    }

    /// Measures the meshes that have changed, and those of new draw groups.
    pub(crate) fn measure<'a>(
        &mut self,
        events: impl Iterator<Item = &'a AssetEvent<Mesh>>,
        meshes: &Assets<Mesh>,
        groups: &mut DrawGroups,
    ) {
        let measure = |id| meshes.get(id)?.compute_aabb();
        let mut resized = HashSet::new();
        for event in events {
            match *event {
                AssetEvent::Added { id } | AssetEvent::Modified { id } => {
                    if let Some(bounds) = self.0.get_mut(&id)
                        && core::mem::replace(bounds, measure(id)) != *bounds
                    {
                        resized.insert(id);
                    }
                }
                AssetEvent::Unused { id } => _ = self.0.remove(&id),
                _ => {}
            }
        }
        if !resized.is_empty() {
            let users = groups.iter().filter(|(_, group)| {
                group.key.space == Space::Solid && resized.contains(&group.key.mesh)
            });
            for id in users.map(|(id, _)| id).collect::<Vec<_>>() {
                groups.mark_changed(id);
            }
        }
        for group in groups.changed().iter().filter_map(|&id| groups.get(id)) {
            let mesh = group.key.mesh;
            self.0.entry(mesh).or_insert_with(|| measure(mesh));
        }
    }
}
