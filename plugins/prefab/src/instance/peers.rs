//! Finds the instances of which [`Differences`](super::differences::Differences) tells the same, so
//! that a save asks it once for all of them.

use bevy_ecs::{
    archetype::Archetype,
    change_detection::{MAX_CHANGE_AGE, Tick},
    component::ComponentId,
    entity::EntityHashMap,
    prelude::*,
};
use bevy_lineage_support::internal::TableRef;

use super::{
    handed::handing_ticks,
    ownership::{Receipts, RecordId, Records},
};
use crate::{
    components::{Blend, Carrier, IsA},
    graph::node,
};

/// Two entities of an archetype with the same likeness differ from their prefab only in values.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Likeness {
    base: Option<Entity>,
    record: RecordId,
    /// A bit for each component that has been written since it was handed out.
    written: u64,
    /// The tick of the stamp, if the prefab has changed since or it is too old to compare.
    outdated: Option<Tick>,
}

/// The entities of one archetype.
pub struct Peers<'w> {
    world: &'w World,
    records: &'w Records,
    now: Tick,
    /// Empty for entities without an `IsA`.
    bases: &'w [IsA],
    stamps: &'w [Tick],
    carriers: &'w [Carrier],
    watched: Vec<&'w [Tick]>,
    /// For each base: how long ago it last changed what it hands out.
    ages: EntityHashMap<u32>,
    last: (Entity, u32),
}

impl<'w> Peers<'w> {
    /// Only the components among `watched` that are in the table are compared. `None` if each
    /// entity has to be looked at by itself.
    pub fn new(
        world: &'w World,
        archetype: &Archetype,
        watched: impl Iterator<Item = ComponentId>,
    ) -> Option<Self> {
        let table = TableRef::of(world, archetype);
        let rare = [
            world.component_id::<Blend>(),
            world.component_id::<Receipts>(),
        ];
        let watched = Vec::from_iter(watched.filter_map(|id| table.changed_ticks(id)));
        let is_rare = rare.into_iter().flatten().any(|id| archetype.contains(id));
        let stamps = world
            .component_id::<IsA>()
            .and_then(|id| table.changed_ticks(id));
        (!is_rare && watched.len() <= u64::BITS as usize).then(|| Self {
            world,
            records: world.resource(),
            now: world.read_change_tick(),
            bases: table.column().unwrap_or_default(),
            stamps: stamps.unwrap_or_default(),
            carriers: table.column().unwrap_or_default(),
            watched,
            ages: EntityHashMap::new(),
            last: (Entity::PLACEHOLDER, 0),
        })
    }

    /// `row` is the entity's in the table. `None` if only some of its parts are folded.
    #[inline]
    pub fn likeness(&mut self, entity: Entity, row: usize) -> Option<Likeness> {
        if self.carriers.get(row).is_some_and(|it| !it.carries_all()) {
            return None;
        }
        let Some(&IsA(base)) = self.bases.get(row) else {
            return Some(Likeness::default());
        };
        if self.last.0 != base {
            self.last = (base, self.age_of(base));
        }
        let stamp = self.stamps[row];
        let is_written = |ticks: &&[Tick]| u64::from(ticks[row].is_newer_than(stamp, self.now));
        Some(Likeness {
            base: Some(base),
            record: self.records.id_of(entity),
            written: (self.watched.iter().map(is_written)).fold(0, |all, bit| all << 1 | bit),
            outdated: (self.now.get().wrapping_sub(stamp.get()) > self.last.1).then_some(stamp),
        })
    }

    fn age_of(&mut self, base: Entity) -> u32 {
        *self.ages.entry(base).or_insert_with(|| {
            let own = node(self.world, base).into_iter().flat_map(|node| {
                (node.values.iter().map(|it| it.since)).chain(node.parts.iter().map(|it| it.since))
            });
            (own.chain(handing_ticks(self.world, base)))
                .map(|tick| self.now.get().wrapping_sub(tick.get()))
                .fold(MAX_CHANGE_AGE - 1, u32::min)
        })
    }
}
