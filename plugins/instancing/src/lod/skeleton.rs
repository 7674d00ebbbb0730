//! Finds the joints of a mesh's skin, by which its levels can be right in any pose.

use bevy_asset::{AssetId, Assets};
use bevy_ecs::prelude::*;
use bevy_lineage_detail::internal::Joint;
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_support::internal::TableRef;
use bevy_math::Mat4;
use bevy_mesh::{
    Mesh, Mesh3d,
    skinning::{SkinnedMesh, SkinnedMeshInverseBindposes},
};

/// Those of any entity or prefab part that has the mesh with a skin. It is empty if there is none.
pub(super) fn joints_of(world: &World, mesh: AssetId<Mesh>) -> Vec<Joint> {
    let find = || {
        let tables = TableRef::having::<SkinnedMesh>(world);
        let columns = tables.filter_map(|it| it.column::<Mesh3d>().zip(it.column::<SkinnedMesh>()));
        let (_, skin) = columns
            .flat_map(|it| it.0.iter().zip(it.1))
            .find(|it| it.0.id() == mesh)?;
        let inverses = (world.get_resource::<Assets<SkinnedMeshInverseBindposes>>()?)
            .get(&skin.inverse_bindposes)?;
        let joint = |(&entity, inverse): (&Entity, &Mat4)| Joint {
            pivot: inverse.inverse().w_axis.truncate(),
            parent: ancestors(world, entity)
                .find_map(|above| skin.joints.iter().position(|&it| it == above)),
        };
        Some(skin.joints.iter().zip(inverses.iter()).map(joint).collect())
    };
    find().unwrap_or_default()
}
