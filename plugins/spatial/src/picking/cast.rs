//! Follows a ray through the index, the nearest boxes first, until something blocks it.

use core::cell::Cell;

use bevy_ecs::prelude::*;
use bevy_math::{
    Ray3d,
    bounding::{Aabb3d, RayCast3d},
};
use bevy_picking::mesh_picking::ray_cast::{MeshRayCastSettings, RayCastVisibility, RayMeshHit};
use bevy_reflect::Reflect;

use crate::{
    body::Piece,
    reader::{Reader, Target},
    view::View,
};

/// Where a ray has met an instance. A pointer event has one too:
/// `event.hit.extra_as::<InstanceHit>()`.
#[derive(Reflect, Clone, Debug)]
#[reflect(Clone, Debug)]
#[type_path = "bevy_lineage"]
#[non_exhaustive]
pub struct InstanceHit {
    /// The part that was hit. For a folded part it is the entity that carries it, and for a member
    /// the entity of its swarm. Filters and pointer events get this one.
    pub entity: Entity,
    /// The root of the instance, or the entity of the swarm.
    pub root: Entity,
    /// The prefab, or the part of a prefab, that the mesh or the sprite comes from.
    pub part: Entity,
    /// The index that a member had in its swarm in the last `PostUpdate`.
    pub member: Option<usize>,
    /// The point, the normal and the distance. For a sprite the rest is empty.
    pub hit: RayMeshHit,
}

pub(super) struct Cast<'a> {
    pub(super) ray: Ray3d,
    pub(super) length: f32,
    pub(super) settings: &'a MeshRayCastSettings<'a>,
    /// The view of the camera that the ray of a pointer comes from.
    pub(super) view: Option<&'a View>,
}

impl Cast<'_> {
    /// `test` finds where the ray meets a piece. An entity or a member is hit once, however many of
    /// its pieces the ray goes through.
    pub(super) fn run(
        &self,
        reader: &Reader,
        test: impl Fn(&Target, &Piece) -> Option<RayMeshHit>,
    ) -> Vec<InstanceHit> {
        let mut hits = Vec::new();
        if !self.ray.origin.is_finite() || !self.ray.direction.is_finite() {
            return hits;
        }
        let (line, mut blocked_at) = (RayCast3d::from_ray(self.ray, self.length), self.length);
        let distance_to = |bounds: &Aabb3d| line.aabb_intersection_at(bounds);
        for (owner, distance) in reader.by_distance(distance_to) {
            if distance > blocked_at {
                break;
            }
            let Some(target) = reader
                .target(owner)
                .filter(|it| (self.settings.filter)(it.entity))
            else {
                continue;
            };
            let (reach, mut nearest) = (Cell::new(blocked_at), None);
            let enter = |bounds: &Aabb3d| distance_to(bounds).is_some_and(|it| it <= reach.get());
            reader.walk(&target, &enter, &mut |piece| {
                if enter(&piece.bounds)
                    && self.may_hit(piece, &reader.index.views)
                    && let Some(hit) = test(&target, piece).filter(|it| it.distance <= reach.get())
                {
                    reach.set(hit.distance);
                    nearest = Some((piece.part, hit));
                }
            });
            let Some((part, hit)) = nearest else {
                continue;
            };
            let Target { entity, member, .. } = target;
            if (self.settings.early_exit_test)(entity) {
                blocked_at = hit.distance;
            }
            let root = if member.is_none() {
                reader.root_of(entity)
            } else {
                None
            };
            let root = root.map_or(entity, |(root, _)| root);
            let member = member.map(|(_, index)| index);
            hits.push(InstanceHit {
                entity,
                root,
                part,
                member,
                hit,
            });
        }
        hits.retain(|it| it.hit.distance <= blocked_at);
        hits.sort_by(|a, b| a.hit.distance.total_cmp(&b.hit.distance));
        hits
    }

    fn may_hit(&self, piece: &Piece, views: &[View]) -> bool {
        let is_in_range = || match self.view {
            Some(view) => view.admits(piece),
            None if views.is_empty() => piece.is_in_range_from(self.ray.origin.into()),
            None => piece.range().is_none() || views.iter().any(|view| view.admits(piece)),
        };
        self.view.is_none_or(|view| view.shares_a_layer_with(piece))
            && match self.settings.visibility {
                RayCastVisibility::Any => true,
                RayCastVisibility::Visible => piece.is_shown,
                RayCastVisibility::VisibleInView => piece.is_shown && is_in_range(),
            }
    }
}
