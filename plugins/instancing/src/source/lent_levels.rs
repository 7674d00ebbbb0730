//! An instance that Bevy draws, such as a skinned one, has one mesh for all views. So it is lent
//! the level that the most demanding camera needs.

use bevy_asset::{Assets, Handle};
use bevy_camera::Camera;
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Loan, boxes::stretch_of};
use bevy_lineage_support::internal::{TableRef, settings};
use bevy_math::Affine3A;
use bevy_mesh::{
    Mesh, Mesh3d,
    skinning::{SkinnedMesh, SkinnedMeshInverseBindposes},
};
use bevy_transform::components::GlobalTransform;

use super::Sources;
use crate::{
    InstancingSettings,
    batch::{bounds::MeshBounds, key::DrawGroupKey},
    tolerance::Tolerance,
};

impl Sources {
    /// Adds the instances on loan that need another level, going by where all was in the last
    /// frame.
    pub(crate) fn find_wrong_levels(&mut self, world: &World, touched: &mut Vec<Entity>) {
        self.cameras.clear();
        if !self.levels.are_any() {
            return;
        }
        let pixels = settings::<InstancingSettings>(world).lod_error;
        for table in TableRef::having::<Camera>(world) {
            let (cameras, places) = (table.column::<Camera>(), table.column::<GlobalTransform>());
            let all = (cameras.into_iter().flatten()).zip(places.into_iter().flatten());
            self.cameras.extend(all.filter_map(|(camera, place)| {
                let height = camera
                    .is_active
                    .then(|| camera.physical_viewport_size())??
                    .y;
                let one = Tolerance::of_view(place, &camera.clip_from_view(), height);
                Some(one.times(pixels))
            }));
        }
        for table in TableRef::having::<Loan>(world) {
            let meshes = table.column::<Mesh3d>().unwrap_or_default();
            for (&entity, lent) in table.entities().iter().zip(meshes) {
                let content = self.members.content_of(entity);
                let own = content.and_then(|content| self.models.own_group_of(content));
                if let Some(key) = own.and_then(|own| Some(&self.groups.get(own)?.key))
                    && key.settings.has_levels
                    && self
                        .level_for(world, entity, key)
                        .map_or(key.mesh, Handle::id)
                        != lent.id()
                {
                    touched.push(entity);
                }
            }
        }
    }

    /// `None` for the full mesh.
    pub(crate) fn level_for(
        &self,
        world: &World,
        entity: Entity,
        key: &DrawGroupKey,
    ) -> Option<&Handle<Mesh>> {
        if !key.settings.has_levels {
            return None;
        }
        let bounds = (world.resource::<MeshBounds>().0.get(&key.mesh)).and_then(|it| *it)?;
        let allowed_at = |place: Affine3A| {
            let center = place.transform_point3a(bounds.center);
            let half = place.matrix3.abs() * bounds.half_extents;
            let tolerances = self.cameras.iter().map(|it| it.all_around(center, half));
            Some(tolerances.reduce(f32::min)? / stretch_of(&place))
        };
        let place_of = |entity| Some(world.get::<GlobalTransform>(entity)?.affine());
        // A skin is where its joints put it, and as large as they make it.
        let allowed = match world.get::<SkinnedMesh>(entity) {
            Some(skin) => {
                let all = world.get_resource::<Assets<SkinnedMeshInverseBindposes>>()?;
                let joints = skin
                    .joints
                    .iter()
                    .zip(all.get(&skin.inverse_bindposes)?.iter());
                let places = joints.filter_map(|(&it, &inverse)| {
                    Some(place_of(it)? * Affine3A::from_mat4(inverse))
                });
                places.filter_map(allowed_at).reduce(f32::min)?
            }
            None => allowed_at(place_of(entity)?)?,
        };
        let levels = self.levels.of(key.mesh).iter();
        Some(
            &levels
                .take_while(|level| level.error <= allowed)
                .last()?
                .mesh,
        )
    }
}
