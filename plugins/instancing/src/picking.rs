//! Ray casts and pointer events for instances, which have no `Mesh3d` for Bevy's to find.

mod folded;

use bevy_app::{App, PreUpdate};
use bevy_asset::{AssetId, Assets};
use bevy_camera::{
    Camera,
    primitives::MeshAabb,
    visibility::{InheritedVisibility, RenderLayers},
};
use bevy_ecs::{entity::EntityHashSet, prelude::*, system::SystemParam};
use bevy_lineage_prefab::{Instanced, Shared};
use bevy_math::{Affine3A, Ray3d, bounding::Aabb3d};
use bevy_mesh::{Indices, Mesh, Mesh3d, PrimitiveTopology, VertexAttributeValues};
use bevy_picking::{
    Pickable, PickingSystems,
    backend::{HitData, PointerHits, ray::RayMap},
    mesh_picking::{
        MeshPickingCamera, MeshPickingSettings,
        ray_cast::{
            Backfaces, MeshRayCastSettings, RayCastBackfaces, RayCastVisibility, RayMeshHit,
            SimplifiedMesh, ray_aabb_intersection_3d, ray_mesh_intersection,
        },
    },
};
use bevy_platform::collections::HashMap;
use bevy_transform::components::GlobalTransform;

use crate::batch::bounds::MeshBounds;

/// Casts rays at the instances that are drawn per group, as Bevy's `MeshRayCast` does at the rest.
///
/// A hit names the part that has the mesh, or for a folded part the nearest entity above it.
/// `RayCastVisibility::VisibleInView` counts as `Visible`,
/// because only the GPU knows which instances are in view.
#[derive(SystemParam)]
pub struct InstanceRayCast<'w, 's> {
    targets: Query<
        'w,
        's,
        (
            Entity,
            Shared<Mesh3d>,
            &'static GlobalTransform,
            Option<&'static InheritedVisibility>,
            Option<&'static SimplifiedMesh>,
            Has<RayCastBackfaces>,
        ),
        (With<Instanced>, Without<Mesh3d>),
    >,
    folded: folded::FoldedTargets<'w, 's>,
    meshes: Res<'w, Assets<Mesh>>,
    bounds: Res<'w, MeshBounds>,
    hits: Local<'s, Vec<(Entity, RayMeshHit)>>,
}

/// A mesh whose bounding box a ray meets.
struct Candidate {
    distance: f32,
    entity: Entity,
    mesh: AssetId<Mesh>,
    place: Affine3A,
    backfaces: bool,
}

impl InstanceRayCast<'_, '_> {
    /// The hits, the nearest first, up to the first that `settings.early_exit_test` accepts.
    pub fn cast_ray(
        &mut self,
        ray: Ray3d,
        settings: &MeshRayCastSettings,
    ) -> &[(Entity, RayMeshHit)] {
        let mut candidates = self.boxes_hit(ray, settings);
        candidates.sort_unstable_by(|a, b| a.distance.total_cmp(&b.distance));

        self.hits.clear();
        let mut blocked_at = f32::INFINITY;
        for candidate in candidates {
            if candidate.distance > blocked_at {
                break;
            }
            let mesh = self.meshes.get(candidate.mesh);
            if let Some(hit) = mesh.and_then(|mesh| hit_triangles(ray, mesh, &candidate)) {
                if (settings.early_exit_test)(candidate.entity) {
                    blocked_at = blocked_at.min(hit.distance);
                }
                self.hits.push((candidate.entity, hit));
            }
        }
        self.hits.retain(|(_, hit)| hit.distance <= blocked_at);
        self.hits
            .sort_by(|a, b| a.1.distance.total_cmp(&b.1.distance));
        // A folded instance is hit once, however many of its parts the ray goes through.
        let mut seen = EntityHashSet::new();
        self.hits.retain(|&(entity, _)| seen.insert(entity));
        &self.hits
    }

    fn boxes_hit(&self, ray: Ray3d, settings: &MeshRayCastSettings) -> Vec<Candidate> {
        let mut measured = HashMap::new();
        let mut box_of = |mesh: AssetId<Mesh>| {
            let aabb = self.bounds.0.get(&mesh).copied();
            let aabb = aabb.unwrap_or_else(|| {
                *measured
                    .entry(mesh)
                    .or_insert_with(|| self.meshes.get(mesh)?.compute_aabb())
            });
            aabb.map(|aabb| Aabb3d::new(aabb.center, aabb.half_extents))
        };
        let any_visibility = matches!(settings.visibility, RayCastVisibility::Any);

        let mut found = Vec::new();
        let mut last: Option<(AssetId<Mesh>, Option<Aabb3d>)> = None;
        self.targets.iter().for_each(
            |(entity, mesh, transform, visibility, simplified, backfaces)| {
                let known = last.filter(|(id, _)| *id == mesh.id());
                let (_, aabb) =
                    *last.insert(known.unwrap_or_else(|| (mesh.id(), box_of(mesh.id()))));
                if let Some(aabb) = aabb
                    && (any_visibility || visibility.is_none_or(|visibility| visibility.get()))
                    && let Some(distance) = distance_to(ray, &aabb, &transform.affine())
                    && (settings.filter)(entity)
                {
                    found.push(Candidate {
                        distance,
                        entity,
                        mesh: simplified.map_or(mesh.id(), |simplified| simplified.0.id()),
                        place: transform.affine(),
                        backfaces,
                    });
                }
            },
        );
        self.folded.find(ray, settings, &mut box_of, &mut found);
        found
    }
}

#[inline]
fn distance_to(ray: Ray3d, aabb: &Aabb3d, place: &Affine3A) -> Option<f32> {
    passes_near(ray, aabb, place).then(|| ray_aabb_intersection_3d(ray, aabb, place))?
}

/// Tests a sphere around the box, which needs no inverse and rules nearly all instances out.
#[inline]
fn passes_near(ray: Ray3d, aabb: &Aabb3d, affine: &Affine3A) -> bool {
    let half = (aabb.max - aabb.min) * 0.5;
    let radius_squared = (affine.matrix3.abs() * half).length_squared();
    let offset = affine.transform_point3a(aabb.min + half) - bevy_math::Vec3A::from(ray.origin);
    offset.cross((*ray.direction).into()).length_squared() <= radius_squared * 1.01
}

fn hit_triangles(ray: Ray3d, mesh: &Mesh, candidate: &Candidate) -> Option<RayMeshHit> {
    if mesh.primitive_topology() != PrimitiveTopology::TriangleList {
        return None;
    }
    let vectors = |attribute| mesh.try_attribute(attribute).ok()?.as_float3();
    let (positions, normals) = (
        vectors(Mesh::ATTRIBUTE_POSITION)?,
        vectors(Mesh::ATTRIBUTE_NORMAL),
    );
    let uvs = match mesh.try_attribute(Mesh::ATTRIBUTE_UV_0) {
        Ok(VertexAttributeValues::Float32x2(uvs)) => Some(&uvs[..]),
        _ => None,
    };
    let affine = candidate.place;
    let backfaces = if candidate.backfaces {
        Backfaces::Include
    } else {
        Backfaces::Cull
    };
    match mesh.try_indices().ok() {
        Some(Indices::U16(indices)) => ray_mesh_intersection(
            ray,
            &affine,
            positions,
            normals,
            Some(indices),
            uvs,
            backfaces,
        ),
        Some(Indices::U32(indices)) => ray_mesh_intersection(
            ray,
            &affine,
            positions,
            normals,
            Some(indices),
            uvs,
            backfaces,
        ),
        None => {
            ray_mesh_intersection::<u32>(ray, &affine, positions, normals, None, uvs, backfaces)
        }
    }
}

/// Instances are picked in the apps that pick meshes, and by the same settings.
pub(crate) fn add_backend(app: &mut App) {
    if app.world().contains_resource::<MeshPickingSettings>() {
        app.add_systems(
            PreUpdate,
            pick_instances
                .in_set(PickingSystems::Backend)
                .ambiguous_with_all(),
        );
    }
}

fn pick_instances(
    settings: Res<MeshPickingSettings>,
    rays: Res<RayMap>,
    cameras: Query<(&Camera, Option<&RenderLayers>, Has<MeshPickingCamera>)>,
    targets: Query<(Option<&Pickable>, Option<&RenderLayers>)>,
    mut ray_cast: InstanceRayCast,
    mut output: MessageWriter<PointerHits>,
) {
    for (id, &ray) in rays.iter() {
        let Some((camera, seen_layers, _)) = cameras
            .get(id.camera)
            .ok()
            .filter(|&(.., marked)| marked || !settings.require_markers)
        else {
            continue;
        };
        let filter = |entity| {
            targets.get(entity).is_ok_and(|(pickable, layers)| {
                let hoverable =
                    pickable.map_or(!settings.require_markers, |pickable| pickable.is_hoverable);
                hoverable
                    && seen_layers
                        .unwrap_or_default()
                        .intersects(layers.unwrap_or_default())
            })
        };
        let blocks = |entity| matches!(targets.get(entity), Ok((Some(pickable), _)) if pickable.should_block_lower);
        let cast = MeshRayCastSettings::default()
            .with_visibility(settings.ray_cast_visibility)
            .with_filter(&filter)
            .with_early_exit_test(&blocks);

        let describe = |(entity, hit): &(Entity, RayMeshHit)| {
            (
                *entity,
                HitData::new(id.camera, hit.distance, Some(hit.point), Some(hit.normal)),
            )
        };
        let hits: Vec<_> = ray_cast.cast_ray(ray, &cast).iter().map(describe).collect();
        if !hits.is_empty() {
            output.write(PointerHits::new(id.pointer, hits, camera.order as f32));
        }
    }
}
