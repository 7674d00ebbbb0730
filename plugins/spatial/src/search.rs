//! Searches by region and by distance.

use bevy_camera::{Camera, primitives::Frustum};
use bevy_ecs::{entity::EntityHashSet, prelude::*, query::QueryFilter, system::SystemParam};
use bevy_lineage_model::internal::boxes::{distance_to, merge};
use bevy_lineage_prefab::internal::Bases;
use bevy_math::{Rect, Vec3, Vec3A, bounding::Aabb3d};
use bevy_transform::components::GlobalTransform;

use crate::{
    cells::Owner,
    reader::{NeedsIndex, Reader},
    region::Planes,
};

/// Finds the roots of [`Instanced`](bevy_lineage_prefab::Instanced) prefabs' instances by where
/// they are, without going through all of them. `F` limits the results to the roots that match it.
///
/// An instance is found if the box around one of its entities is, hidden or not. One without a mesh
/// or a sprite is a point. As with `GlobalTransform`, places are those of the last `PostUpdate`.
/// A point, a radius or a box that is NaN, infinite or negative finds nothing.
///
/// It only reads, so many systems and threads can ask at once. The index is made when the first
/// system that has this parameter is set up.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use bevy_lineage_spatial::InstanceSearch;
/// # use bevy_math::Vec3;
/// # #[derive(Component)] struct Guard;
/// # #[derive(Component)] struct Alerted;
/// fn alarm(guards: InstanceSearch<With<Guard>>, mut commands: Commands) {
///     for guard in guards.within(Vec3::ZERO, 20.0) {
///         commands.entity(guard).insert(Alerted);
///     }
/// }
/// # bevy_ecs::system::assert_is_system(alarm);
/// ```
#[derive(SystemParam)]
pub struct InstanceSearch<'w, 's, F: QueryFilter + 'static = ()> {
    _index: Local<'s, NeedsIndex<false>>,
    reader: Reader<'w, 's>,
    wanted: Query<'w, 's, (), F>,
    bases: Bases<'w, 's>,
}

impl<F: QueryFilter> InstanceSearch<'_, '_, F> {
    /// The instances that touch a sphere, in no order.
    pub fn within(&self, center: Vec3, radius: f32) -> impl Iterator<Item = Entity> {
        let (is_valid, center) = (is_sphere(center, radius), Vec3A::from(center));
        self.touching(
            is_valid.then_some(move |bounds: &Aabb3d| distance_to(bounds, center) <= radius),
        )
    }

    /// The instances that touch a box, in no order.
    pub fn in_box(&self, region: Aabb3d) -> impl Iterator<Item = Entity> {
        let Aabb3d { min, max } = region;
        let is_valid = min.is_finite() && max.is_finite() && min.cmple(max).all();
        self.touching(
            is_valid.then_some(move |it: &Aabb3d| (it.min.cmple(max) & it.max.cmpge(min)).all()),
        )
    }

    /// The instances that touch a frustum, in no order.
    pub fn in_frustum(&self, frustum: &Frustum) -> impl Iterator<Item = Entity> {
        let planes = Planes::of(frustum);
        self.touching(Some(move |bounds: &Aabb3d| planes.touch(bounds)))
    }

    /// The instances that a camera has in a rectangle, in no order: what dragging the mouse
    /// selects. The corners are logical pixels, as those of `Window::cursor_position`.
    pub fn in_viewport_rect(
        &self,
        camera: &Camera,
        camera_transform: &GlobalTransform,
        rect: Rect,
    ) -> impl Iterator<Item = Entity> {
        let planes = Planes::of_rect(camera, camera_transform, rect);
        self.touching(planes.map(|planes| move |bounds: &Aabb3d| planes.touch(bounds)))
    }

    /// All instances, the nearest first, each with its distance. Only those that are taken cost
    /// time.
    pub fn nearest(&self, point: Vec3) -> impl Iterator<Item = (Entity, f32)> {
        self.nearest_within(point, f32::MAX)
    }

    /// As [`nearest`](Self::nearest), up to a distance. Use this when there may be none that is
    /// wanted.
    pub fn nearest_within(&self, point: Vec3, radius: f32) -> impl Iterator<Item = (Entity, f32)> {
        let distance = move |bounds: &Aabb3d| {
            // The square of a huge distance is infinite.
            Some(distance_to(bounds, point.into()).min(f32::MAX)).filter(|&it| it <= radius)
        };
        let found = is_sphere(point, radius).then(|| self.reader.by_distance(distance));
        let mut seen = EntityHashSet::new();
        (found.into_iter().flatten())
            .filter_map(move |(owner, distance)| Some((self.result(owner, &mut seen)?, distance)))
    }

    /// Whether a result is an instance of `prefab` or of one of its variants.
    pub fn is_instance_of(&self, instance: Entity, prefab: Entity) -> bool {
        self.bases.includes(instance, prefab)
    }

    /// The box in the world around an instance, or around a part with those below it. For a folded one
    /// that plays a clip it covers the whole clip.
    pub fn bounds(&self, instance: Entity) -> Option<Aabb3d> {
        let entries = &self.reader.index.entries;
        let each = self
            .showing(instance)
            .filter_map(|owner| entries.bounds_of(owner));
        let all = each.reduce(|a, b| merge(&a, &b));
        all.or_else(|| entries.bounds_of(self.reader.owners_from(instance).next()?))
    }

    /// Whether an active camera has any part of an instance in view: it is not hidden, shares a
    /// render layer, is within its `VisibilityRange` and touches the frustum. It may still be
    /// behind something.
    pub fn is_in_view(&self, instance: Entity, camera: Entity) -> bool {
        let reader = &self.reader;
        let Some(view) = reader.view_of(camera) else {
            return false;
        };
        if self.showing(instance).next().is_none() {
            let target = reader.owner_of(instance).and_then(|it| reader.target(it));
            return target.is_some_and(|it| it.is_shown)
                && self
                    .bounds(instance)
                    .is_some_and(|it| view.planes.touch(&it));
        }
        let is_seen = core::cell::Cell::new(false);
        let enter = |bounds: &Aabb3d| !is_seen.get() && view.planes.touch(bounds);
        let mut targets = self.showing(instance).filter_map(|it| reader.target(it));
        targets.any(|target| {
            reader.walk(&target, &enter, &mut |piece| {
                if piece.is_shown && enter(&piece.bounds) && view.admits(piece) {
                    is_seen.set(true);
                }
            });
            is_seen.get()
        })
    }

    /// The entries at and below an entity that are more than a point.
    fn showing(&self, top: Entity) -> impl Iterator<Item = Owner> {
        self.reader
            .owners_from(top)
            .filter(|&owner| !self.reader.is_empty(owner))
    }

    /// Without a test it finds nothing.
    fn touching(
        &self,
        test: Option<impl Fn(&Aabb3d) -> bool + Copy>,
    ) -> impl Iterator<Item = Entity> {
        let (found, mut seen) = (
            test.map(|test| self.reader.index.entries.passing(test)),
            EntityHashSet::new(),
        );
        (found.into_iter().flatten()).filter_map(move |owner| self.result(owner, &mut seen))
    }

    /// The root of an entry's instance, if that is wanted and has not been a result yet.
    fn result(&self, owner: Owner, seen: &mut EntityHashSet) -> Option<Entity> {
        if owner.source != Owner::ENTITIES {
            return None;
        }
        let entity = self.reader.index.entities[owner.index as usize];
        let (root, has_parts) = self.reader.root_of(entity)?;
        if !self.wanted.contains(root) {
            return None;
        }
        if !has_parts {
            return Some(root);
        }
        // A root counts as a point only if nothing in its instance has a size.
        let counts =
            !self.reader.is_empty(owner) || (entity == root && self.showing(root).next().is_none());
        (counts && seen.insert(root)).then_some(root)
    }
}

fn is_sphere(center: Vec3, radius: f32) -> bool {
    center.is_finite() && radius.is_finite() && radius >= 0.0
}
