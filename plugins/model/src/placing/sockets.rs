//! Children that follow a part of their parent.

use alloc::{borrow::Cow, sync::Arc};

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::internal::children;
use bevy_lineage_prefab::internal::{Carrier, base_of, overriding::origin_in_place};
use bevy_lineage_support::internal::for_each_parallel;
use bevy_math::Affine3A;
use bevy_reflect::Reflect;
use bevy_transform::components::Transform;
use smallvec::SmallVec;

use super::{
    Complaints, local_place, placed_tables,
    tracks::{Track, Tracks},
};
use crate::{
    facts::Trail,
    finding::{Differences, Reader},
    offsets::PartOffsets,
    pose::{Playback, Poses},
};

const SOCKETS_PER_JOB: usize = 128;
/// The kinds of socket that a job keeps at hand.
const KINDS: usize = 16;

/// On a child of an instance: its `Transform` is from a part of that instance, in its present pose.
///
/// The part may be folded, and then neither it nor the bones above it need an entity. The child
/// still takes its visibility and its tint from its parent.
#[derive(Component, Reflect, Clone, Debug, PartialEq, Eq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[component(on_add = super::note_use, on_remove = super::note_freed)]
#[require(Transform)]
#[type_path = "bevy_lineage"]
pub struct Socket(Cow<'static, str>);

impl Socket {
    /// The path is that of `lookup`, from the parent.
    pub fn new(path: impl Into<Cow<'static, str>>) -> Self {
        Self(path.into())
    }

    /// The path of the part.
    pub fn path(&self) -> &str {
        &self.0
    }
}

/// Each socket, with the place of its part if it has one.
pub(super) type Found = Vec<(Entity, Option<Affine3A>)>;

pub(super) fn find_seats(
    world: &World,
    (found, tracks): (&mut Vec<Found>, &Tracks),
    seats: &mut EntityHashMap<Affine3A>,
    complaints: &mut Complaints,
) {
    let jobs = placed_tables::<Socket>(world).filter_map(|table| {
        let (sockets, parents) = (table.column::<Socket>()?, table.column::<ChildOf>()?);
        let entities = table.entities().chunks(SOCKETS_PER_JOB);
        Some(
            entities.zip(
                sockets
                    .chunks(SOCKETS_PER_JOB)
                    .zip(parents.chunks(SOCKETS_PER_JOB)),
            ),
        )
    });
    let jobs: Vec<_> = jobs.flatten().collect();
    let is_much = jobs.len() > 1;
    for_each_parallel(
        jobs.into_iter(),
        found,
        is_much,
        |(entities, (sockets, parents)), found| {
            let mut crowd = Crowd {
                world,
                tracks,
                poses: world.get_resource(),
                known: SmallVec::new(),
            };
            let places = sockets.iter().zip(parents).map(|(it, parent)| {
                (crowd.seat(parent.parent(), it.path()))
                    .or_else(|| seat(world, parent.parent(), it.path()))
            });
            found.extend(entities.iter().copied().zip(places));
        },
    );
    for (entity, place) in found.iter_mut().flat_map(|it| it.drain(..)) {
        seats.insert(entity, place.unwrap_or_default());
        if place.is_none()
            && let Some((socket, child_of)) = world
                .get::<Socket>(entity)
                .zip(world.get::<ChildOf>(entity))
        {
            complaints.note(
                world,
                "A `Socket` on a child of",
                child_of.parent(),
                socket.path(),
            );
        }
    }
}

/// Finds the seats of sockets whose parts only follow one motion.
struct Crowd<'w> {
    world: &'w World,
    tracks: &'w Tracks,
    poses: Option<&'w Poses>,
    /// For the latest kinds of socket, each by its prefab and path.
    known: SmallVec<[((Entity, &'w str), Arc<Trail>, Arc<Track>); KINDS]>,
}

impl<'w> Crowd<'w> {
    fn seat(&mut self, instance: Entity, path: &'w str) -> Option<Affine3A> {
        let (world, now) = (self.world, self.poses?.now);
        let found = world.get_entity(instance).ok()?;
        let playback = found.get::<Playback>()?;
        let (run, kind) = (playback.only_run(now)?, (base_of(world, instance)?, path));
        let known =
            (self.known.iter()).position(|it| it.2.motion.id == run.motion.id && it.0 == kind);
        if known.is_none() {
            let trail = world.trail(kind.0, path)?;
            let track = self.tracks.of(&trail, &run.motion);
            self.known.truncate(KINDS - 1);
            self.known.insert(0, (kind, trail, track));
        }
        let (_, trail, track) = &self.known[known.unwrap_or(0)];
        let is_above = |origins: &[Entity]| trail.origins.starts_with(origins);
        let own = Differences::of(found);
        let mut moves = own
            .overrides
            .iter()
            .filter(|it| it.get::<Transform>().is_some());
        let mut offsets = own.offsets.into_iter().flat_map(PartOffsets::iter);
        let is_bent = !own.handed.is_empty()
            || moves.any(|it| it.part().is_none_or(|it| is_above(it.origins())))
            || offsets.any(|it| {
                world
                    .trail(kind.0, it.0)
                    .is_some_and(|it| is_above(&it.origins))
            });
        if is_bent || !found.get::<Carrier>()?.carries(*trail.origins.first()?) {
            return None;
        }
        let time = run.position_after(now.saturating_sub(playback.since));
        track.place_at(world, trail, time as f32)
    }
}

/// Where a part is, from its instance.
fn seat(world: &World, instance: Entity, path: &str) -> Option<Affine3A> {
    on_own_part(world, instance, path).or_else(|| {
        let spot = world.find(instance, path)?;
        let parts = (spot.nodes(), &spot.trail.origins[..]);
        let (mut place, mut entity) = (
            world.place_below(spot.entity, parts, spot.attached_at),
            spot.entity,
        );
        while entity != instance {
            place = local_place(world.get_entity(entity).ok()?)? * place;
            entity = world.get::<ChildOf>(entity)?.parent();
        }
        Some(place)
    })
}

/// The same for a part of the instance's prefab, the way to which is known.
fn on_own_part(world: &World, instance: Entity, path: &str) -> Option<Affine3A> {
    let trail = world.trail(base_of(world, instance)?, path)?;
    let (mut entity, mut place) = (instance, Affine3A::IDENTITY);
    for (depth, &origin) in trail.origins.iter().enumerate() {
        if world
            .get::<Carrier>(entity)
            .is_some_and(|it| it.carries(origin))
        {
            let rest = (&trail.nodes[depth..], &trail.origins[depth..]);
            return Some(place * world.place_below(entity, rest, None));
        }
        entity = *(children(world, entity).iter())
            .find(|&&it| origin_in_place(world, it) == Some(origin))?;
        place *= local_place(world.entity(entity))?;
    }
    Some(place)
}
