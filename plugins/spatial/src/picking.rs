//! Ray casts and pointer events for instances, which have no mesh or sprite for Bevy's to find.

mod cast;
mod meshes;
mod pointers;
mod sprites;

use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_math::Ray3d;
use bevy_picking::mesh_picking::ray_cast::{MeshRayCastSettings, RayMeshHit};

use crate::reader::{NeedsIndex, Reader};
use cast::Cast;
use meshes::Meshes;

pub use cast::InstanceHit;
pub(crate) use pointers::add_backends;

/// Casts rays at the meshes that are drawn by instancing, as Bevy's `MeshRayCast` does at the rest.
///
/// `RayCastVisibility::VisibleInView` leaves out what is hidden, and what is outside its
/// `VisibilityRange` for every camera. In an app without a camera, ranges are measured from the
/// start of the ray. What is behind the cameras is still hit.
///
/// It goes through the index of [`InstanceSearch`](crate::InstanceSearch), so instances are where
/// they were in the last `PostUpdate`.
#[derive(SystemParam)]
pub struct InstanceRayCast<'w, 's> {
    _index: Local<'s, NeedsIndex<true>>,
    reader: Reader<'w, 's>,
    meshes: Meshes<'w, 's>,
    hits: Local<'s, Vec<(Entity, RayMeshHit)>>,
}

impl InstanceRayCast<'_, '_> {
    /// The hits, the nearest first, up to the first that `settings.early_exit_test` accepts.
    ///
    /// Each names its [`InstanceHit::entity`].
    pub fn cast_ray(
        &mut self,
        ray: Ray3d,
        settings: &MeshRayCastSettings,
    ) -> &[(Entity, RayMeshHit)] {
        let hits = self.hits(ray, settings).into_iter();
        self.hits.clear();
        self.hits.extend(hits.map(|it| (it.entity, it.hit)));
        &self.hits
    }

    /// As [`cast_ray`](Self::cast_ray), with all that is known of each hit. It only reads, so many
    /// threads can cast at once.
    pub fn hits(&self, ray: Ray3d, settings: &MeshRayCastSettings) -> Vec<InstanceHit> {
        let cast = Cast {
            ray,
            length: f32::MAX,
            settings,
            view: None,
        };
        cast.run(&self.reader, |target, piece| {
            self.meshes.hit(ray, target, piece)
        })
    }
}
