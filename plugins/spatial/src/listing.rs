//! Lists the meshes of instances, for those who build something from their triangles.

use bevy_asset::AssetId;
use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_math::bounding::{Aabb3d, IntersectsVolume};
use bevy_mesh::Mesh;
use bevy_transform::components::GlobalTransform;

use crate::{
    cells::Owner,
    reader::{NeedsIndex, Reader},
};

/// One mesh that [`InstanceMeshes`] has found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InstanceMesh {
    /// The full mesh, and never a level of detail.
    pub mesh: AssetId<Mesh>,
    /// Where it is in the world. A skin is not bent by its pose.
    pub transform: GlobalTransform,
    /// The prefab, or the part of a prefab, that it comes from.
    pub part: Entity,
    /// The entity that shows it. For a folded part that is the one which carries it, and for a member
    /// the entity of its swarm.
    pub entity: Entity,
    /// The index that a member had in its swarm in the last `PostUpdate`.
    pub member: Option<usize>,
    /// Whether neither it nor anything above it is hidden.
    pub is_visible: bool,
}

/// Lists the meshes of [`Instanced`](bevy_lineage_prefab::Instanced) prefabs' instances, of their
/// folded parts and of swarms, as a navmesh or a compound collider needs them.
///
/// As with `GlobalTransform`, places are those of the last `PostUpdate`. Disabled instances are left out.
#[derive(SystemParam)]
pub struct InstanceMeshes<'w, 's> {
    _index: Local<'s, NeedsIndex<true>>,
    reader: Reader<'w, 's>,
}

impl InstanceMeshes<'_, '_> {
    /// Those of an instance, of a part with all below it, or of all members of a swarm.
    pub fn of(&self, entity: Entity) -> impl Iterator<Item = InstanceMesh> {
        let swarms = self.reader.index.swarms.iter();
        let members = swarms.flat_map(move |it| it.members_of(entity));
        self.list(self.reader.owners_from(entity).chain(members), |_| true)
    }

    /// Those whose boxes touch a region, in no order.
    pub fn in_box(&self, region: Aabb3d) -> impl Iterator<Item = InstanceMesh> {
        let touches = move |bounds: &Aabb3d| bounds.intersects(&region);
        self.list(self.reader.index.entries.passing(touches), touches)
    }

    /// All of them, in no order.
    pub fn iter(&self) -> impl Iterator<Item = InstanceMesh> {
        self.list(self.reader.index.entries.passing(|_| true), |_| true)
    }

    fn list(
        &self,
        owners: impl Iterator<Item = Owner>,
        is_wanted: impl Fn(&Aabb3d) -> bool,
    ) -> impl Iterator<Item = InstanceMesh> {
        let targets = owners.filter_map(|it| self.reader.target(it));
        targets.flat_map(move |target| {
            let mut found = Vec::new();
            self.reader.walk(&target, &is_wanted, &mut |piece| {
                if let Some((mesh, _)) = piece.outline.mesh.filter(|_| is_wanted(&piece.bounds)) {
                    found.push(InstanceMesh {
                        mesh,
                        transform: piece.place.into(),
                        part: piece.part,
                        entity: target.entity,
                        member: target.member.map(|it| it.1),
                        is_visible: piece.is_shown,
                    });
                }
            });
            found
        })
    }
}
