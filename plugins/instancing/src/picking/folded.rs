//! Finds the folded parts that a ray may hit. It reads the prefabs, so it needs no renderer.

use bevy_asset::AssetId;
use bevy_camera::visibility::{InheritedVisibility, Visibility};
use bevy_ecs::{entity::EntityHashMap, prelude::*, system::SystemParam};
use bevy_lineage_prefab::{
    Prefab, Shared,
    internal::{Carrier, FoldedParts},
};
use bevy_math::{
    Affine3A, Ray3d,
    bounding::{Aabb3d, BoundingVolume},
};
use bevy_mesh::{Mesh, Mesh3d};
use bevy_picking::mesh_picking::ray_cast::{
    MeshRayCastSettings, RayCastBackfaces, RayCastVisibility,
};
use bevy_transform::components::{GlobalTransform, Transform};

use super::{Candidate, distance_to};

#[derive(SystemParam)]
pub(super) struct FoldedTargets<'w, 's> {
    carriers: Query<
        'w,
        's,
        (
            Entity,
            &'static GlobalTransform,
            Option<&'static InheritedVisibility>,
            Has<RayCastBackfaces>,
        ),
        With<Carrier>,
    >,
    parts: FoldedParts<'w, 's>,
    values: Query<
        'w,
        's,
        (
            Option<&'static Transform>,
            Option<&'static Visibility>,
            Option<Shared<Mesh3d>>,
        ),
        With<Prefab>,
    >,
}

/// A box around each prefab or part and all that is below it, in its own space.
type Trees = EntityHashMap<Option<Aabb3d>>;

impl FoldedTargets<'_, '_> {
    fn read(&self, part: Entity) -> (Affine3A, Visibility, Option<AssetId<Mesh>>) {
        let (local, visibility, mesh) = self.values.get(part).unwrap_or_default();
        (
            local.map_or(Affine3A::IDENTITY, Transform::compute_affine),
            visibility.copied().unwrap_or_default(),
            mesh.map(|mesh| mesh.id()),
        )
    }

    fn measure(
        &self,
        prefab: Entity,
        trees: &mut Trees,
        box_of: &mut impl FnMut(AssetId<Mesh>) -> Option<Aabb3d>,
    ) -> Option<Aabb3d> {
        if let Some(&known) = trees.get(&prefab) {
            return known;
        }
        let mut stack = vec![(prefab, false)];
        while let Some((node, parts_done)) = stack.pop() {
            if parts_done {
                let below = (self.parts.of(node, None))
                    .filter_map(|part| Some(placed(&trees[&part]?, &self.read(part).0)));
                let own = self.read(node).2.and_then(&mut *box_of);
                let all = below.chain(own).reduce(|a, b| a.merge(&b));
                trees.insert(node, all);
            } else if !trees.contains_key(&node) {
                trees.insert(node, None);
                stack.push((node, true));
                stack.extend(self.parts.of(node, None).map(|part| (part, false)));
            }
        }
        trees[&prefab]
    }

    /// Adds the parts whose bounding box the ray meets, each in the name of its carrier.
    pub(super) fn find(
        &self,
        ray: Ray3d,
        settings: &MeshRayCastSettings,
        box_of: &mut impl FnMut(AssetId<Mesh>) -> Option<Aabb3d>,
        found: &mut Vec<Candidate>,
    ) {
        let any_visibility = matches!(settings.visibility, RayCastVisibility::Any);
        let (mut trees, mut stack) = (Trees::new(), Vec::new());
        for (entity, place, visibility, backfaces) in &self.carriers {
            let Some((base, carrier)) = self.parts.carrier(entity) else {
                continue;
            };
            let meets = |bounds: Option<Aabb3d>, place| distance_to(ray, &bounds?, &place);
            if meets(self.measure(base, &mut trees, box_of), place.affine()).is_none()
                || !(settings.filter)(entity)
            {
                continue;
            }
            let is_shown = visibility.is_none_or(|visibility| visibility.get());
            let carried = self.parts.of(base, Some(carrier));
            stack.extend(carried.map(|part| (part, place.affine(), is_shown)));
            while let Some((part, above, is_shown)) = stack.pop() {
                let (local, visibility, mesh) = self.read(part);
                let place = above * local;
                if meets(trees[&part], place).is_none() {
                    continue;
                }
                let is_shown = visibility == Visibility::Visible
                    || (visibility == Visibility::Inherited && is_shown);
                stack.extend((self.parts.of(part, None)).map(|part| (part, place, is_shown)));
                if let Some(mesh) = mesh
                    && (is_shown || any_visibility)
                    && let Some(distance) = meets(box_of(mesh), place)
                {
                    found.push(Candidate {
                        distance,
                        entity,
                        mesh,
                        place,
                        backfaces,
                    });
                }
            }
        }
    }
}

/// A box around a box that has been transformed.
fn placed(bounds: &Aabb3d, place: &Affine3A) -> Aabb3d {
    Aabb3d::new(
        place.transform_point3a(bounds.center()),
        place.matrix3.abs() * bounds.half_size(),
    )
}
