//! Lets a variant take the place of its despawned base, for all that inherit from it.
//!
//! They keep the same values and parts, which only get another author and origin. Resolving would
//! find that out by copying every value again, down the whole line of variants. With the names
//! changed beforehand, it finds nothing to do.

use bevy_ecs::{change_detection::Tick, component::ComponentId, entity::EntityHashMap, prelude::*};
use bevy_lineage_support::internal::changed_tick;

use crate::graph::node::{Node, Prefabs, node};

/// A value whose author has gone, and that a variant now has as its own.
struct Bequest {
    id: ComponentId,
    author: Entity,
    /// What the variant's copy was made from.
    copied_from: Option<(Entity, Tick)>,
    /// The change tick of that copy.
    tick: Tick,
}

/// What a variant, or a part of one, was like while its base was there.
pub(super) struct Successor {
    entity: Entity,
    copied_from: Vec<(ComponentId, Option<(Entity, Tick)>)>,
    origin: Option<Entity>,
}

impl Successor {
    pub(super) fn of(world: &World, entity: Entity) -> Option<Self> {
        let known = node(world, entity)?;
        let held = known.copies.held.iter();
        Some(Self {
            entity,
            copied_from: held.map(|held| (held.receipt.id, held.from)).collect(),
            origin: known.standing.origin,
        })
    }

    /// Call it once all the variants have been released, and before any is resolved.
    pub(super) fn succeed(&self, world: &mut World) {
        let Some(known) = node(world, self.entity) else {
            return;
        };
        let bequests = self.bequests(world, known);
        // The parts that have become origins themselves, by their former origins.
        let is_independent =
            |part| node(world, part).is_some_and(|it| it.standing.origin.is_none());
        let mut origins: EntityHashMap<Entity> = (known.parts.iter())
            .filter(|part| node(world, part.origin).is_none() && is_independent(part.entity))
            .map(|part| (part.origin, part.entity))
            .collect();
        let lost_origin = self.origin.filter(|_| is_independent(self.entity));
        origins.extend(lost_origin.map(|lost| (lost, self.entity)));
        if bequests.is_empty() && origins.is_empty() {
            return;
        }

        let now = world.change_tick();
        let prefabs = world.resource_mut::<Prefabs>().into_inner();
        prefabs.epoch += 1;
        let mut unvisited = vec![self.entity];
        while let Some(entity) = unvisited.pop() {
            let Some(heir) = prefabs.nodes.get_mut(&entity) else {
                continue;
            };
            // With several bases, it may get the same value or part from another.
            if entity != self.entity && heir.bases.len() > 1 {
                prefabs.enqueue(entity);
                continue;
            }
            self.rename(heir, &bequests, &origins, now);
            unvisited.extend(&heir.dependents);
        }
    }

    fn bequests(&self, world: &World, known: &Node) -> Vec<Bequest> {
        // Resolving tells whether a default stays one.
        let values = known.values.iter().filter(|value| !value.is_default);
        let orphaned = values.filter(|value| node(world, value.author).is_none());
        let bequest = |value: &super::Value| {
            let held = self.copied_from.iter().find(|held| held.0 == value.id);
            Some(Bequest {
                id: value.id,
                author: value.author,
                copied_from: held.and_then(|held| held.1),
                tick: changed_tick(world, self.entity, value.id)?,
            })
        };
        orphaned.filter_map(bequest).collect()
    }

    fn rename(
        &self,
        heir: &mut Node,
        bequests: &[Bequest],
        origins: &EntityHashMap<Entity>,
        now: Tick,
    ) {
        heir.reshaped = now;
        for bequest in bequests {
            let mut values = heir.values.iter_mut();
            if let Some(value) =
                values.find(|it| (it.id, it.author) == (bequest.id, bequest.author))
            {
                (value.author, value.author_since) = (self.entity, now);
            }
            let mut copies = heir.copies.held.iter_mut().filter(|it| it.from.is_some());
            let copied = (bequest.id, bequest.copied_from);
            if let Some(held) = copies.find(|it| (it.receipt.id, it.from) == copied) {
                held.from = Some((self.entity, bequest.tick));
            }
        }
        let parts = heir.parts.iter_mut().map(|part| &mut part.origin);
        for origin in parts
            .chain(&mut heir.copies.offered)
            .chain(&mut heir.standing.origin)
        {
            *origin = origins.get(origin).copied().unwrap_or(*origin);
        }
    }
}
