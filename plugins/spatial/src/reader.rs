//! Reading the index from a system.

use bevy_camera::visibility::InheritedVisibility;
use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_lineage_model::internal::{Playback, Poses, SwarmId};
use bevy_lineage_prefab::{InstanceRoot, Instanced, Standalone};
use bevy_math::{Affine3A, bounding::Aabb3d};
use bevy_transform::components::GlobalTransform;
use smallvec::{SmallVec, smallvec};

use crate::{body::Piece, cells::Owner, figure::FigureId, index::Index, view::View};

/// A system that needs the index has been set up before the plugin was added.
#[derive(Resource, Default)]
pub(crate) struct WantedEarly {
    pub(crate) with_swarms: bool,
}

/// As a `Local`, it makes the index when its system is set up.
pub(crate) struct NeedsIndex<const WITH_SWARMS: bool>;

impl<const WITH_SWARMS: bool> FromWorld for NeedsIndex<WITH_SWARMS> {
    fn from_world(world: &mut World) -> Self {
        if world.contains_resource::<crate::Installed>() {
            Index::wake(world, WITH_SWARMS);
        } else {
            world.get_resource_or_init::<WantedEarly>().with_swarms |= WITH_SWARMS;
        }
        Self
    }
}

type Links = (
    (Has<InstanceRoot>, Has<Standalone>),
    Option<&'static ChildOf>,
    Option<&'static Children>,
);
type Whereabouts = (
    Option<&'static GlobalTransform>,
    Option<&'static InheritedVisibility>,
    Option<&'static Playback>,
);

#[derive(SystemParam)]
pub(crate) struct Reader<'w, 's> {
    #[system_param(validation_message = "Add `LineagePlugins` or `SpatialPlugin`")]
    pub(crate) index: Res<'w, Index>,
    links: Query<'w, 's, Links, With<Instanced>>,
    placements: Query<'w, 's, Whereabouts>,
    poses: Option<Res<'w, Poses>>,
}

/// The entity or the member that has an entry.
pub(crate) struct Target<'a> {
    /// For a member, the entity of its swarm.
    pub(crate) entity: Entity,
    pub(crate) member: Option<(SwarmId, usize)>,
    pub(crate) is_shown: bool,
    figure: (FigureId, Owner),
    place: Affine3A,
    playback: Option<&'a Playback>,
}

impl Reader<'_, '_> {
    /// `None` for a camera that is not active.
    pub(crate) fn view_of(&self, camera: Entity) -> Option<&View> {
        self.index.views.iter().find(|it| it.camera == camera)
    }

    /// `None` if an entity has no entry.
    pub(crate) fn owner_of(&self, entity: Entity) -> Option<Owner> {
        let (index, owner) = (
            entity.index_u32() as usize,
            Owner::entity(entity.index_u32()),
        );
        self.index.entries.figure_of(owner)?;
        (self.index.entities[index] == entity).then_some(owner)
    }

    pub(crate) fn is_empty(&self, owner: Owner) -> bool {
        (self.index.entries.figure_of(owner))
            .is_none_or(|figure| self.index.figures.is_empty(figure))
    }

    /// The root of an entity's instance, and whether that root has children. `None` for an entity
    /// that has gone or has been disabled.
    pub(crate) fn root_of(&self, mut entity: Entity) -> Option<(Entity, bool)> {
        let mut links = self.links.get(entity).ok()?;
        while let ((false, false), Some(child_of), _) = links
            && let Ok(above) = self.links.get(child_of.parent())
        {
            (entity, links) = (child_of.parent(), above);
        }
        Some((entity, links.2.is_some()))
    }

    /// The entries of an entity and of its parts.
    pub(crate) fn owners_from(&self, top: Entity) -> impl Iterator<Item = Owner> {
        // Each is an entity's children, from the next to visit on.
        let mut stack: SmallVec<[core::slice::Iter<Entity>; 8]> = smallvec![];
        let mut next = Some(top);
        let entities = core::iter::from_fn(move || {
            loop {
                let Some(entity) = next.take().or_else(|| stack.last_mut()?.next().copied()) else {
                    stack.pop().map(drop)?;
                    continue;
                };
                if let Ok((marks, _, children)) = self.links.get(entity)
                    && (entity == top || marks == (false, false))
                {
                    stack.extend(children.map(IntoIterator::into_iter));
                    return Some(entity);
                }
            }
        });
        entities.filter_map(|entity| self.owner_of(entity))
    }

    /// `None` if its entity has gone or has been disabled since the index was brought up to date.
    pub(crate) fn target(&self, owner: Owner) -> Option<Target<'_>> {
        let (index, member) = (&*self.index, owner.index as usize);
        let swarm = index.swarms.as_ref().and_then(|all| all.get(owner.source));
        let entity = swarm.map_or_else(|| index.entities[member], |(id, _)| id.entity);
        let (place, visibility, playback) = self.placements.get(entity).ok()?;
        let (place, playback) = match swarm {
            Some((_, copy)) => (
                copy.transforms[member].compute_affine(),
                copy.playbacks.get(member).and_then(Option::as_ref),
            ),
            None => (place?.affine(), playback),
        };
        Some(Target {
            entity,
            member: swarm.map(|(id, _)| (id, member)),
            is_shown: visibility.is_none_or(|it| it.get()),
            figure: (index.entries.figure_of(owner)?, owner),
            place,
            playback,
        })
    }

    /// Visits the pieces of a target in its current pose, except some whose box `enter` refuses.
    pub(crate) fn walk(
        &self,
        target: &Target,
        enter: &dyn Fn(&Aabb3d) -> bool,
        visit: &mut dyn FnMut(&Piece),
    ) {
        let playing = target.playback.zip(self.poses.as_deref());
        let sample = |track| {
            playing
                .map(|(it, poses)| it.sample(track, poses.now))
                .unwrap_or_default()
        };
        (self.index.figures).walk(
            target.figure,
            (
                target.place,
                target.is_shown,
                self.index.skins.joints(target.entity),
            ),
            &sample,
            enter,
            visit,
        );
    }

    /// The entries whose boxes have a distance, the nearest first.
    pub(crate) fn by_distance(
        &self,
        distance: impl Fn(&Aabb3d) -> Option<f32> + Copy,
    ) -> impl Iterator<Item = (Owner, f32)> {
        self.index.entries.by_distance(distance)
    }
}
