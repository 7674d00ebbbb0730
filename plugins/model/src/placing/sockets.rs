//! Children that follow a part of their parent.

use alloc::borrow::Cow;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::internal::children;
use bevy_lineage_prefab::internal::{Carrier, base_of, overriding::origin_in_place};
use bevy_lineage_support::internal::for_each_parallel;
use bevy_math::Affine3A;
use bevy_reflect::Reflect;
use bevy_transform::components::Transform;

use super::{Complaints, local_place, placed_tables};
use crate::finding::Reader;

const SOCKETS_PER_JOB: usize = 128;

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
    found: &mut Vec<Found>,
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
            let places = sockets
                .iter()
                .zip(parents)
                .map(|(it, parent)| seat(world, parent.parent(), it.path()));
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
