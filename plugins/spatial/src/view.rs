//! What a camera may show.

use bevy_camera::{Camera, primitives::Frustum, visibility::RenderLayers};
use bevy_ecs::prelude::*;
use bevy_lineage_prefab::Prefab;
use bevy_lineage_support::internal::TableRef;
use bevy_math::{Vec3A, Vec4, bounding::BoundingVolume, primitives::ViewFrustum};
use bevy_transform::components::GlobalTransform;

use crate::{body::Piece, region::Planes};

pub(crate) struct View {
    pub(crate) camera: Entity,
    position: Vec3A,
    layers: RenderLayers,
    pub(crate) planes: Planes,
}

impl View {
    /// One for each active camera.
    pub(crate) fn all(world: &World) -> impl Iterator<Item = Self> {
        let cameras = TableRef::having::<Camera>(world).flat_map(TableRef::entities);
        cameras.filter_map(|&camera| {
            let entity = world.entity(camera);
            if !entity.get::<Camera>()?.is_active || entity.contains::<Prefab>() {
                return None;
            }
            let mut planes = Planes::of(entity.get::<Frustum>()?);
            // Bevy draws what is beyond the far plane of a perspective.
            planes.0[ViewFrustum::FAR_PLANE_IDX] = Vec4::W;
            Some(Self {
                camera,
                position: entity.get::<GlobalTransform>()?.translation_vec3a(),
                layers: entity.get().cloned().unwrap_or_default(),
                planes,
            })
        })
    }

    pub(crate) fn shares_a_layer_with(&self, piece: &Piece) -> bool {
        self.layers.intersects(piece.layers())
    }

    /// Whether the layers and the `VisibilityRange` of a piece let it show here.
    pub(crate) fn admits(&self, piece: &Piece) -> bool {
        self.shares_a_layer_with(piece) && piece.is_in_range_from(self.position)
    }
}

impl Piece<'_> {
    pub(crate) fn is_in_range_from(&self, eye: Vec3A) -> bool {
        self.range().is_none_or(|range| {
            let point = if range.use_aabb {
                self.bounds.center()
            } else {
                self.place.translation
            };
            range.is_visible_at_all(eye.distance(point))
        })
    }
}
