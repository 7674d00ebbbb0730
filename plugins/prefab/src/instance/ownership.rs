//! Which of an instance's components are its own, and which follow its prefab.
//!
//! A component is one of three things:
//! - *Given*: it came in the user's bundle, or the user has inserted it. It never follows.
//! - *Written*: something has had mutable access since it was handed out. That need not be a
//!   change, for Bevy flags every new `Mesh3d`. It follows while it equals a value that the prefab
//!   has handed out.
//! - *Untouched*: neither. It follows.
//!
//! The change tick of the instance's `IsA` is its [`Stamp`]: a [`Receipt`] for all its components
//! at once. A sync moves the stamp on without touching the components that stay, so it first notes
//! those that have been written in the instance's record. Instances with equal records share one.
//!
//! Ticks need no `PartialEq`, but cannot tell an insert from a write. So an observer notes inserts.

use bevy_ecs::{
    change_detection::{MAX_CHANGE_AGE, Tick},
    component::ComponentId,
    event::EntityComponentsTrigger,
    prelude::*,
    world::DeferredWorld,
};
use bevy_lineage_support::internal::{TableRef, is_engine_owned, set_changed_tick};
use bevy_platform::hash::FixedHasher;
use indexmap::IndexSet;
use smallvec::SmallVec;

use super::handed::holds_handed_value;
use crate::{
    components::{Blend, IsA, Mixins, Prefab},
    graph::Receipt,
};

/// What an instance was last brought in step with, and when.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub(crate) base: Entity,
    /// The component that carries the tick.
    component: ComponentId,
    pub(super) tick: Tick,
}

fn age(world: &World, tick: Tick) -> u32 {
    (world.read_change_tick().get().wrapping_sub(tick.get())).min(MAX_CHANGE_AGE)
}

impl Stamp {
    pub(crate) fn of(world: &World, entity: Entity) -> Option<Self> {
        Self::of_entity(world, world.get_entity(entity).ok()?)
    }

    fn of_entity(world: &World, entity: EntityRef) -> Option<Self> {
        let (base, component) = match entity.get::<Blend>() {
            Some(blend) => (blend.0, world.component_id::<Blend>()?),
            None => (entity.get::<IsA>()?.0, world.component_id::<IsA>()?),
        };
        let tick = entity.get_change_ticks_by_id(component)?.changed;
        Some(Self {
            base,
            component,
            tick,
        })
    }

    /// Gives the entity this stamp again, after an insert that has changed nothing.
    pub(crate) fn restore(self, world: &mut World, entity: Entity) {
        set_changed_tick(world, entity, self.component, self.tick);
    }

    /// Declares that an instance is in step as of now.
    pub(super) fn renew(world: &mut World, entity: Entity) {
        if let Some(stamp) = Self::of(world, entity) {
            let tick = world.change_tick();
            Self { tick, ..stamp }.restore(world, entity);
        }
    }

    /// Whether something that the prefab got at `since` has been handed to the instance.
    pub(super) fn covers(self, world: &World, since: Tick) -> bool {
        age(world, since) >= age(world, self.tick)
    }

    /// Whether an edit of the prefab at `tick` may have come too late for the instance.
    pub(super) fn may_miss(self, world: &World, tick: Tick) -> bool {
        age(world, tick) <= age(world, self.tick)
    }
}

/// Sorted, so that equal sets are equal.
type Ids = SmallVec<[ComponentId; 4]>;

fn add(ids: &mut Ids, id: ComponentId) {
    if let Err(index) = ids.binary_search(&id) {
        ids.insert(index, id);
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Record {
    given: Ids,
    /// The components that were written before the stamp.
    written: Ids,
    /// It is a clone or has been loaded, so its values may be older than its stamp says.
    is_unsure: bool,
}

/// Names one of the distinct records. The default is that of an instance with nothing of its own.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct RecordId(u32);

#[derive(Resource)]
pub(super) struct Records {
    /// By entity index. Whatever makes an entity an instance sets its entry.
    by_entity: Vec<RecordId>,
    distinct: IndexSet<Record, FixedHasher>,
    /// `IsA` and `Mixins`.
    links: [ComponentId; 2],
    prefab: ComponentId,
    /// When [`note_old_writes`] last went through the instances. `None` once that was too long ago.
    noted_at: Option<Tick>,
}

impl FromWorld for Records {
    fn from_world(world: &mut World) -> Self {
        Self {
            by_entity: Vec::new(),
            distinct: [Record::default()].into_iter().collect(),
            links: [
                world.register_component::<IsA>(),
                world.register_component::<Mixins>(),
            ],
            prefab: world.register_component::<Prefab>(),
            noted_at: Some(world.change_tick()),
        }
    }
}

impl Records {
    #[inline]
    pub(super) fn id_of(&self, entity: Entity) -> RecordId {
        let id = self.by_entity.get(entity.index_u32() as usize);
        id.copied().unwrap_or_default()
    }

    fn of(&self, entity: Entity) -> &Record {
        &self.distinct[self.id_of(entity).0 as usize]
    }

    #[inline]
    pub(super) fn set(&mut self, entity: Entity, id: RecordId) {
        let index = entity.index_u32() as usize;
        if index >= self.by_entity.len() {
            if id.0 == 0 {
                return;
            }
            self.by_entity.resize(index + 1, RecordId::default());
        }
        self.by_entity[index] = id;
    }

    fn intern(&mut self, record: Record) -> RecordId {
        RecordId(self.distinct.insert_full(record).0 as u32)
    }

    fn store(&mut self, entity: Entity, record: Record) {
        if *self.of(entity) != record {
            let id = self.intern(record);
            self.set(entity, id);
        }
    }
}

/// Markers come and go, and would make the records many.
pub(super) fn is_marker(world: &World, id: ComponentId) -> bool {
    (world.components().get_info(id))
        .is_some_and(|info| info.type_id().is_none() && is_engine_owned(info))
}

/// The record of a new instance that has been given these components.
pub(super) fn record_of_new(world: &mut World, given: &[ComponentId]) -> RecordId {
    let mut record = Record::default();
    for &id in given.iter().filter(|&&id| !is_marker(world, id)) {
        add(&mut record.given, id);
    }
    world.resource_mut::<Records>().intern(record)
}

/// Makes the components of an insert the entity's own, if it was an instance before.
pub(crate) fn note_insert(
    world: &mut DeferredWorld,
    entity: Entity,
    insert: &EntityComponentsTrigger,
) {
    let records = world.resource::<Records>();
    let is_instance = insert.old_archetype.is_some_and(|before| {
        records.links.iter().any(|&id| before.contains(id)) && !before.contains(records.prefab)
    });
    if is_instance {
        note_given(world, entity, insert.components);
    }
}

pub(super) fn note_given(world: &mut DeferredWorld, entity: Entity, ids: &[ComponentId]) {
    let old = world.resource::<Records>().of(entity);
    let mut new = (ids.iter().copied())
        .filter(|&id| !old.given.contains(&id) && !is_marker(world, id))
        .peekable();
    if new.peek().is_some() {
        let mut record = old.clone();
        new.for_each(|id| add(&mut record.given, id));
        world.resource_mut::<Records>().store(entity, record);
    }
}

/// Declares that some components which the entities have been given were only written in place, so
/// that they may still follow the prefab.
pub fn note_written(world: &mut World, entities: &[Entity], ids: &[ComponentId]) {
    if ids.is_empty() {
        return;
    }
    // The entities of one batch have the same record.
    let (mut records, mut last) = (world.resource_mut::<Records>(), None::<(Record, RecordId)>);
    for &entity in entities {
        if last
            .as_ref()
            .is_none_or(|(old, _)| old != records.of(entity))
        {
            let (old, mut new) = (records.of(entity).clone(), records.of(entity).clone());
            new.given.retain(|id| !ids.contains(id));
            ids.iter().for_each(|&id| add(&mut new.written, id));
            last = Some((old, records.intern(new)));
        }
        records.set(entity, last.as_ref().map(|it| it.1).unwrap_or_default());
    }
}

pub(super) fn is_given(world: &World, entity: Entity, id: ComponentId) -> bool {
    world.resource::<Records>().of(entity).given.contains(&id)
}

/// Components that were handed out one at a time, after the stamp.
#[derive(Component, Default)]
#[component(storage = "SparseSet", clone_behavior = Ignore)]
pub(super) struct Receipts(Vec<Receipt>);

/// Declares that some components are, right now, as the prefab handed them out.
pub fn note_restored(world: &mut World, entity: Entity, ids: &[ComponentId]) {
    let new: Vec<Receipt> = ids
        .iter()
        .filter_map(|&id| Receipt::of(world, entity, id))
        .collect();
    if new.is_empty() {
        return;
    }
    let mut instance = world.entity_mut(entity);
    let mut receipts = instance.entry::<Receipts>().or_default();
    let receipts = &mut receipts.get_mut().into_inner().0;
    receipts.retain(|old| !ids.contains(&old.id));
    receipts.extend(new);
    disown(world, entity, ids);
    world.increment_change_tick();
}

/// Takes components out of an instance's record, so that only their ticks count.
pub(crate) fn disown(world: &mut World, entity: Entity, ids: &[ComponentId]) {
    let mut records = world.resource_mut::<Records>();
    let mut record = records.of(entity).clone();
    record.given.retain(|id| !ids.contains(id));
    record.written.retain(|id| !ids.contains(id));
    records.store(entity, record);
}

/// Starts the record of a clone that is about to be filled, so that its observers can add to it.
pub(crate) fn record_clone(world: &mut World, original: Entity, clone: Entity) {
    if let Some(own) = Ownership::of(world, original) {
        let record = Record {
            is_unsure: true,
            ..own.settle(&[]).1
        };
        world.resource_mut::<Records>().store(clone, record);
    }
}

/// Starts the record of an instance that has arrived whole, of whose components only `untouched`
/// are as they were handed out.
pub(super) fn record_adoption(world: &mut World, entity: Entity, untouched: &[ComponentId]) {
    let Ok(instance) = world.get_entity(entity) else {
        return;
    };
    let mut record = Record {
        is_unsure: true,
        ..Record::default()
    };
    for id in instance.archetype().iter_components() {
        if !untouched.contains(&id) && !is_marker(world, id) {
            add(&mut record.written, id);
        }
    }
    world.resource_mut::<Records>().store(entity, record);
    Stamp::renew(world, entity);
}

/// Tells of one instance, or part of one, what is its own.
#[derive(Clone, Copy)]
pub(super) struct Ownership<'w> {
    pub(super) world: &'w World,
    pub(super) entity: Entity,
    pub(super) stamp: Stamp,
    record: &'w Record,
    receipts: &'w [Receipt],
}

/// Looks up once what [`Ownership::of`] does for each entity.
pub(super) struct Owners<'w> {
    world: &'w World,
    records: &'w Records,
    /// `Blend` and `Receipts`, which few entities have.
    rare: [Option<ComponentId>; 2],
}

impl<'w> Owners<'w> {
    pub(super) fn new(world: &'w World) -> Self {
        let rare = [
            world.component_id::<Blend>(),
            world.component_id::<Receipts>(),
        ];
        Self {
            world,
            records: world.resource(),
            rare,
        }
    }

    #[inline]
    pub(super) fn of(&self, entity: EntityRef) -> Option<Ownership<'w>> {
        if self
            .rare
            .into_iter()
            .flatten()
            .any(|id| entity.contains_id(id))
        {
            return Ownership::of_entity(self.world, entity);
        }
        let is_a = entity.get_ref::<IsA>()?;
        let stamp = Stamp {
            base: is_a.0,
            component: self.records.links[0],
            tick: is_a.last_changed(),
        };
        Some(Ownership {
            world: self.world,
            entity: entity.id(),
            stamp,
            record: self.records.of(entity.id()),
            receipts: &[],
        })
    }
}

/// A record that is about to be stored, along with a new stamp.
pub(super) struct Settlement(Entity, Record);

impl Settlement {
    /// What is written in the present tick, from here on, counts as handed out.
    pub(super) fn apply(self, world: &mut World) {
        world.resource_mut::<Records>().store(self.0, self.1);
        Stamp::renew(world, self.0);
    }
}

impl<'w> Ownership<'w> {
    pub(super) fn of(world: &'w World, entity: Entity) -> Option<Self> {
        Self::of_entity(world, world.get_entity(entity).ok()?)
    }

    pub(super) fn of_entity(world: &'w World, entity: EntityRef) -> Option<Self> {
        Some(Self::since(
            world,
            entity.id(),
            Stamp::of_entity(world, entity)?,
        ))
    }

    /// For an instance whose `IsA` has been replaced, and had `stamp` before.
    pub(super) fn since(world: &'w World, entity: Entity, stamp: Stamp) -> Self {
        Self {
            world,
            entity,
            stamp,
            record: world.resource::<Records>().of(entity),
            receipts: world
                .get::<Receipts>(entity)
                .map_or(&[], |receipts| &receipts.0),
        }
    }

    pub(super) fn is_given(self, id: ComponentId) -> bool {
        self.record.given.contains(&id)
    }

    pub(super) fn is_unsure(self) -> bool {
        self.record.is_unsure
    }

    pub(super) fn is_untouched(self, id: ComponentId) -> bool {
        let stamp = Receipt {
            id,
            tick: self.stamp.tick,
        };
        // Bevy makes all very old ticks equal. In doubt, the value has been written.
        let is_recent = |receipt: &Receipt| age(self.world, receipt.tick) < MAX_CHANGE_AGE;
        let is_noted = || self.world.resource::<Records>().noted_at.is_some();
        let vouches =
            |receipt: &Receipt| receipt.id == id && receipt.is_untouched(self.world, self.entity);
        !self.is_given(id)
            && !self.record.written.contains(&id)
            && ((vouches(&stamp) && (is_recent(&stamp) || is_noted()))
                || (self.receipts.iter()).any(|it| vouches(it) && is_recent(it)))
    }

    /// Whether a component that the instance has is to become what the prefab has.
    pub(super) fn follows(self, id: ComponentId) -> bool {
        self.is_untouched(id)
            || (!self.is_given(id)
                && holds_handed_value(self.world, self.entity, self.stamp.base, id))
    }

    fn components(self) -> impl Iterator<Item = ComponentId> {
        let location = self.world.entities().get_spawned(self.entity).into_iter();
        location.flat_map(move |at| self.world.archetypes()[at.archetype_id].iter_components())
    }

    /// The record that the instance needs once its stamp has moved on. `handed` are the components
    /// that are about to get the prefab's value.
    pub(super) fn settle(self, handed: &[ComponentId]) -> Settlement {
        let mut record = self.record.clone();
        record.is_unsure = false;
        record.given.retain(|id| !handed.contains(id));
        record.written.retain(|id| !handed.contains(id));
        let (instance, now) = (
            self.world.entity(self.entity),
            self.world.read_change_tick(),
        );
        let is_too_old = age(self.world, self.stamp.tick) == MAX_CHANGE_AGE;
        // Most components have not been written, which this finds out sooner than `is_untouched`.
        let is_newer = |&id: &ComponentId| {
            (instance.get_change_ticks_by_id(id))
                .is_some_and(|ticks| ticks.is_changed(self.stamp.tick, now))
        };
        for id in self.components().filter(|id| is_too_old || is_newer(id)) {
            let is_known =
                handed.contains(&id) || self.is_given(id) || record.written.contains(&id);
            if !is_known && !self.is_untouched(id) && !is_marker(self.world, id) {
                add(&mut record.written, id);
            }
        }
        Settlement(self.entity, record)
    }
}

/// Bevy makes all very old ticks equal, which would hide a write. So every few hours the writes are
/// noted in the records, while their ticks still tell.
pub(super) fn note_old_writes(world: &mut DeferredWorld) {
    let now = world.read_change_tick();
    let gap = (world.resource::<Records>().noted_at).map_or(0, |at| age(world, at));
    if gap < MAX_CHANGE_AGE / 3 {
        return;
    }
    let owners = Owners::new(world);
    let tables = TableRef::having::<IsA>(world).filter(|it| !it.has(owners.records.prefab));
    let note = |&entity: &Entity| {
        let own = owners.of(world.entity(entity))?;
        let record = Record {
            is_unsure: own.is_unsure(),
            ..own.settle(&[]).1
        };
        (record != *own.record).then_some((entity, record))
    };
    let notes: Vec<_> = (tables.flat_map(TableRef::entities).filter_map(note)).collect();
    let mut records = world.resource_mut::<Records>();
    (notes.into_iter()).for_each(|(entity, record)| records.store(entity, record));
    records.noted_at = (gap < MAX_CHANGE_AGE).then_some(now);
}

/// The components of an instance that are as they were handed out.
pub(super) fn untouched_components(world: &World, entity: Entity) -> Vec<ComponentId> {
    let all = Ownership::of(world, entity).into_iter();
    all.flat_map(|own| own.components().filter(move |&id| own.is_untouched(id)))
        .collect()
}
